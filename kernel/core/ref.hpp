// An edge of an ADD, in 64 bits: either a leaf, which is its own value, or a node.
//
// Half of the nodes of a dense diagram are leaves, and these need neither memory nor a table
// lookup. A node is a NaN whose payload holds its level and the place of its children, so finding
// the top level of several operands reads no memory either.
#pragma once

#include <bit>
#include <cstdint>
#include <stdexcept>

#include "core/hash.hpp"

namespace planner {

class Ref {
 public:
  static constexpr uint32_t kLevels = (1 << 20) - 1;

  constexpr Ref() = default;

  static Ref leaf(double value) {
    if (value != value) [[unlikely]]
      throw std::domain_error("the result is undefined");
    return Ref(std::bit_cast<uint64_t>(value + 0.0));  // adding 0 turns -0 into 0
  }

  static constexpr Ref node(uint32_t level, uint32_t start) {
    return Ref(uint64_t(kFirstNode + level) << 32 | start);
  }

  // Neither a leaf nor a node: names an operation in a cache key.
  static constexpr Ref tag(uint32_t number) { return Ref(uint64_t(kPositiveNan) << 32 | number); }

  // A node's level. For a leaf the subtraction wraps around to a number below every level.
  uint32_t level() const { return uint32_t(bits_ >> 32) - kFirstNode; }
  bool is_leaf() const { return level() >= kLevels; }
  double value() const { return std::bit_cast<double>(bits_); }
  uint32_t start() const { return uint32_t(bits_); }

  // False for a node, as NaN equals nothing.
  bool is(double constant) const { return value() == constant; }

  auto operator<=>(const Ref&) const = default;

 private:
  static constexpr uint32_t kFirstNode = 0xFFF00001;  // just past minus infinity
  static constexpr uint32_t kPositiveNan = 0x7FF80000;

  constexpr explicit Ref(uint64_t bits) : bits_(bits) {}

  uint64_t bits_ = 0;
};

inline Ref& node_of(Ref& edge) { return edge; }
inline uint64_t sharing_hash(Ref edge, uint64_t hash) { return hash_of(edge, hash); }

}  // namespace planner
