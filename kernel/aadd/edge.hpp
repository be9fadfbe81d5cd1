// An edge of an affine ADD (Sanner and McAllester 2005), and a result with its rounding error.
#pragma once

#include <cmath>

#include "core/hash.hpp"
#include "core/ref.hpp"

namespace planner::aadd {

constexpr double kRounding = 0x1p-53;

// Weights this close, relative to their size, are taken to differ only by rounding.
constexpr double kSnap = 0x1p-46;

// The function offset + scale * node. A node spans exactly [0, 1], so bounds cost O(1). The only
// leaf is 0, and the scale is positive unless the edge leads to it.
struct Edge {
  double offset = 0, scale = 0;
  Ref node;

  static Edge constant(double value) { return {value + 0.0, 0, Ref()}; }
  bool is_constant() const { return node.is_leaf(); }
  uint32_t level() const { return node.level(); }
  double top() const { return offset + scale; }
  double magnitude() const { return std::max(std::abs(offset), std::abs(top())); }

  // shift + factor * this, for a factor of at least 0.
  Edge mapped(double shift, double factor) const {
    const double new_offset = shift + factor * offset, new_scale = factor * scale;
    return new_scale == 0 ? constant(new_offset) : Edge{new_offset + 0.0, new_scale, node};
  }

  // (this - origin) / unit, where 1 / unit might overflow.
  Edge in_units(double origin, double unit) const {
    const double new_offset = (offset - origin) / unit, new_scale = scale / unit;
    return new_scale == 0 ? constant(new_offset) : Edge{new_offset + 0.0, new_scale, node};
  }
};

// How far apart two edges to one node are, at most.
inline double distance(const Edge& f, const Edge& g) {
  const double at_bottom = f.offset - g.offset;
  return std::max(std::abs(at_bottom), std::abs(at_bottom + (f.scale - g.scale)));
}

// The true function is within `error` of the edge's, everywhere. Weights are rounded and nearly
// equal nodes are shared, and adding up what that really cost is far tighter than the worst case.
struct Result {
  Edge edge;
  double error = 0;

  Result mapped(double shift, double factor) const {
    return {edge.mapped(shift, factor), error * factor};
  }
};

// The nearest number with `Bits` bits of mantissa. Cutting the bits off would put a boundary
// exactly at round numbers such as 0.5, which rounding errors straddle all the time.
template <int Bits>
double rounded(double x) {
  constexpr uint64_t kUnit = uint64_t{1} << (52 - Bits);
  return std::bit_cast<double>((std::bit_cast<uint64_t>(x) + kUnit / 2) & ~(kUnit - 1));
}

// The hash is far coarser than the tolerance of sharing, so close weights nearly always meet.
// When they do not, a node is merely stored twice.
inline uint64_t sharing_hash(const Edge& edge, uint64_t hash) {
  return hash_of(Edge{rounded<24>(2 + edge.offset), rounded<22>(edge.scale), edge.node}, hash);
}

inline Ref& node_of(Edge& edge) { return edge.node; }

}  // namespace planner::aadd
