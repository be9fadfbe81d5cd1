#include "aadd/arithmetic.hpp"

namespace planner::aadd {

namespace {

enum Tag : uint32_t { kPlus, kTimes, kComplement, kContest };

constexpr int kKeyBits = 44;

double key_ratio(double ratio) { return rounded<kKeyBits>(ratio); }

// A difference of offsets lies in [-1, 1], and its rounding error does not shrink with it.
double key_gap(double gap) { return rounded<kKeyBits>(6 + gap); }

// Two operands, scaled together to span [0, 1].
struct Joint {
  Joint(const Edge& first, const Edge& second)
      : low(std::min(first.offset, second.offset)),
        range(std::max(first.offset - low + first.scale, second.offset - low + second.scale)),
        f(first.in_units(low, range)),
        g(second.in_units(low, range)) {}

  Weights exact() const { return {g.offset - f.offset, f.scale, g.scale}; }

  double low, range;
  Edge f, g;
};

// 1 - node.
Result complement(Store& store, Ref node) {
  const auto compute = [&] {
    return Decision{
        store.node(node.level(),
                   [&](uint32_t value) -> Result {
                     const Edge child = store.child(node, value);
                     if (child.is_constant()) return {Edge::constant(1 - child.offset)};
                     return complement(store, child.node).mapped(1 - child.top(), child.scale);
                   }),
        {}};
  };
  return store.cached({Ref::tag(kComplement), node, {}, {}}, {}, compute).result;
}

Result scaled(Store& store, const Edge& f, double factor) {
  if (factor >= 0) return {f.mapped(0, factor)};
  if (f.is_constant()) return {Edge::constant(f.offset * factor)};
  return complement(store, f.node).mapped(f.top() * factor, f.scale * -factor);
}

}  // namespace

Result plus(Store& store, Edge f, Edge g) {
  // The larger scale divides, so the ratio lies in [0, 1].
  if (std::pair(f.scale, f.node) < std::pair(g.scale, g.node)) std::swap(f, g);
  const double offset = f.offset + g.offset + 0.0;
  if (g.is_constant() || f.node == g.node) return {{offset, f.scale + g.scale, f.node}};
  const Edge unit{0, 1, f.node}, other = g.in_units(g.offset, f.scale);
  const auto compute = [&] {
    const uint32_t level = std::min(f.level(), g.level());
    return Decision{store.node(level,
                               [&](uint32_t value) {
                                 return plus(store, store.cofactor(unit, level, value),
                                             store.cofactor(other, level, value));
                               }),
                    {}};
  };
  const Key key{Ref::tag(kPlus), f.node, g.node, {key_ratio(other.scale)}};
  return store.cached(key, {other.scale}, compute).result.mapped(offset, f.scale);
}

Result times(Store& store, Edge f, Edge g) {
  if (f.is_constant()) return scaled(store, g, f.offset);
  if (g.is_constant()) return scaled(store, f, g.offset);
  if (g.node < f.node) std::swap(f, g);
  const double f_unit = std::abs(f.offset) + f.scale, g_unit = std::abs(g.offset) + g.scale;
  f = f.in_units(0, f_unit), g = g.in_units(0, g_unit);
  const auto compute = [&] {
    const uint32_t level = std::min(f.level(), g.level());
    return Decision{store.node(level,
                               [&](uint32_t value) {
                                 return times(store, store.cofactor(f, level, value),
                                              store.cofactor(g, level, value));
                               }),
                    {}};
  };
  // A scale is 1 - |offset| here, so it changes by as much as the offset: hence the factors of 2.
  const Key key{Ref::tag(kTimes),
                f.node,
                g.node,
                {key_ratio(f.offset / f.scale), key_ratio(g.offset / g.scale)}};
  return store.cached(key, {2 * f.offset, 2 * g.offset}, compute).result.mapped(0, f_unit * g_unit);
}

Decision contest(Store& store, Edge holder, Edge challenger, double tie) {
  // The least and the most that the challenger can be ahead. Over one node they move together.
  const double gap = challenger.offset - holder.offset, slope = challenger.scale - holder.scale;
  const bool shares = holder.node == challenger.node;
  const double least = gap + (shares ? std::min(0.0, slope) : -holder.scale);
  const double most = gap + (shares ? std::max(0.0, slope) : challenger.scale);
  if (most <= tie) return {{holder, std::max(0.0, most)}, Ref::leaf(0)};
  if (least > tie) return {{challenger}, Ref::leaf(1)};

  const Joint joint(holder, challenger);
  tie /= joint.range;
  const auto compute = [&] {
    const uint32_t level = std::min(holder.level(), challenger.level());
    Scratch<Ref> wins(store.order().arity(level));
    const auto child_for = [&](uint32_t value) {
      const Decision below = contest(store, store.cofactor(joint.f, level, value),
                                     store.cofactor(joint.g, level, value), tie);
      wins[value] = below.wins;
      return below.result;
    };
    const Result best = store.node(level, child_for, tie / 16);
    return Decision{best, store.adds().node(level, [&](uint32_t value) { return wins[value]; })};
  };
  // The gap is only as exact as the values are, which a tie tells; so that sets the key's grid.
  const int coarseness = (std::max(std::ilogb(tie), 3 - kKeyBits) - 3) & ~1;
  const double grid = std::ldexp(1.0, coarseness);
  const Weights exact = joint.exact();
  Key key{Ref::tag(kContest - coarseness + kKeyBits), holder.node, challenger.node, exact};
  for (double& weight : key.weights) weight = double(int64_t((weight + 2) / grid + 0.5));
  Decision decision = store.cached(key, exact, compute);
  decision.result = decision.result.mapped(joint.low, joint.range);
  return decision;
}

Result mix(Store& store, Ref table, Edge f, Edge g) {
  if (same_bits(f, g)) return {f};
  if (table.is_leaf()) {
    if (Rows::is_certain(table.value())) return {table.is(0) ? f : g};
    const auto row = store.adds().rows().outcomes(table.value());
    return plus(store, f.mapped(0, row[0].probability), g.mapped(0, row[1].probability));
  }
  const Joint joint(f, g);
  const auto compute = [&] {
    const uint32_t level = std::min({table.level(), f.level(), g.level()});
    return Decision{store.node(level,
                               [&](uint32_t value) {
                                 return mix(store, store.adds().cofactor(table, level, value),
                                            store.cofactor(joint.f, level, value),
                                            store.cofactor(joint.g, level, value));
                               }),
                    {}};
  };
  const Weights exact = joint.exact();
  const Key key{
      table, f.node, g.node, {key_gap(exact[0]), key_ratio(exact[1]), key_ratio(exact[2])}};
  return store.cached(key, exact, compute).result.mapped(joint.low, joint.range);
}

}  // namespace planner::aadd
