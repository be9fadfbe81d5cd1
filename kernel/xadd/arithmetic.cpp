#include "xadd/arithmetic.hpp"

namespace planner::xadd {

namespace {

using enum Operation;

// The operand that is the result, or 0.
Edge shortcut(Store& store, Operation operation, Edge f, Edge g) {
  const Edge zero = store.zero(), one = store.one(), lowest = store.infinity(-1);
  switch (operation) {
    case kPlus:
      return f == lowest || g == zero ? f : g == lowest || f == zero ? g : 0;
    case kMinus:
      return f == g ? zero : g == zero ? f : 0;
    case kTimes:
      return f == zero || g == one ? f : g == zero || f == one ? g : 0;
    case kMaximum:
      return f == g || g == lowest ? f : f == lowest ? g : 0;
    default:
      return f == g ? (operation == kAtLeast ? one : zero) : 0;
  }
}

// Branches on whether leaf f is above leaf g or, unless strict, equal to it.
Edge compare(Store& store, Edge f, Edge g, bool is_strict, Region region, CaseFor case_for) {
  const Leaf &a = store.leaf(f), &b = store.leaf(g);
  if (a.infinity || b.infinity || a.value == b.value)
    return case_for(a.infinity - b.infinity >= int(is_strict), region);
  return decide(store, store.value(f) - store.value(g), is_strict, region, case_for);
}

Edge better(Store& store, Edge holder, Edge challenger, Region region) {
  const Leaf &a = store.leaf(holder), &b = store.leaf(challenger);
  // Curved leaves often just touch, and a test for that would take the result out of the class.
  if (!a.infinity && !b.infinity &&
      std::max(store.value(holder).degree(), store.value(challenger).degree()) > 1) {
    const Polynomial lead = store.value(challenger) - store.value(holder);
    if (lead.degree() > 1) {
      const geometry::Literal ahead = store.tests().literal(lead, true);
      const geometry::Signs signs = store.regions().signs(region, ahead.test);
      if (signs.below != signs.above) return signs.above == ahead.outcome ? challenger : holder;
    }
  }
  return compare(store, challenger, holder, b.is_limit || !a.is_limit, region,
                 [&](bool wins, Region) { return wins ? challenger : holder; });
}

Edge product(Store& store, Edge f, Edge g, Region region) {
  if (store.leaf(g).infinity) std::swap(f, g);
  const int sign = store.leaf(f).infinity;
  if (!sign) return store.make(store.value(f).times(store.value(g), store.budget()));
  return compare(store, g, store.zero(), true, region, [&](bool is_positive, Region part) {
    if (is_positive) return store.infinity(sign);
    return compare(store, g, store.zero(), false, part, [&](bool is_zero, Region) {
      return is_zero ? store.zero() : store.infinity(-sign);
    });
  });
}

Edge on_leaves(Store& store, Operation operation, Edge f, Edge g, Region region) {
  const int a = store.leaf(f).infinity, b = store.leaf(g).infinity;
  switch (operation) {
    case kPlus:
      if (a || b) return store.infinity(std::min(a, b));
      return store.make(Leaf{store.intern(store.value(f) + store.value(g)),
                             0,
                             {},
                             store.leaf(f).is_limit || store.leaf(g).is_limit});
    case kMinus:
      return a != b ? store.infinity(a - b) : store.make(store.value(f) - store.value(g));
    case kTimes:
      return product(store, f, g, region);
    case kMaximum:
      return better(store, f, g, region);
    default:
      return compare(store, f, g, operation == kExceeds, region,
                     [&](bool holds, Region) { return holds ? store.one() : store.zero(); });
  }
}

}  // namespace

Edge apply(Store& store, Operation operation, Edge f, Edge g, Region region) {
  if (const Edge known = shortcut(store, operation, f, g)) return prune(store, known, region);
  if ((operation == kPlus || operation == kTimes) && g < f) std::swap(f, g);
  return store.cached(operation, {f, g}, region, store.mask(f) | store.mask(g), [&](Region region) {
    const Id test = store.first(store.top(f), store.top(g));
    if (!test) return on_leaves(store, operation, f, g, region);
    return branch(store, test, region, [&](uint32_t value, Region part) {
      return apply(store, operation, store.cofactor(f, test, value), store.cofactor(g, test, value),
                   part);
    });
  });
}

Edge where(Store& store, Edge condition, Edge then, Edge otherwise, Region region) {
  if (is_leaf(condition) || then == otherwise)
    return prune(store, condition == store.zero() ? otherwise : then, region);
  const Mask mask = store.mask(condition) | store.mask(then) | store.mask(otherwise);
  return store.cached(kWhere, {condition, then, otherwise}, region, mask, [&](Region region) {
    const Id test =
        store.first(store.top(condition), store.first(store.top(then), store.top(otherwise)));
    return branch(store, test, region, [&](uint32_t value, Region part) {
      return where(store, store.cofactor(condition, test, value), store.cofactor(then, test, value),
                   store.cofactor(otherwise, test, value), part);
    });
  });
}

}  // namespace planner::xadd
