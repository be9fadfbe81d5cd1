#include "xadd/building.hpp"

#include "exact/factoring.hpp"

namespace planner::xadd {

namespace {

// An inequality with its two cases, in which any other inequalities may occur.
struct Choice {
  Id test;
  Edge cases[2];

  Choice given(const Store& store, Id other, uint32_t value) const {
    return {test, {store.cofactor(cases[0], other, value), store.cofactor(cases[1], other, value)}};
  }
  Id top(const Store& store) const { return store.first(store.top(cases[0]), store.top(cases[1])); }
  Mask mask(Store& store) const {
    return store.tests()[test].mask | store.mask(cases[0]) | store.mask(cases[1]);
  }
};

// The one case that counts in the region, or 0 if both do.
Edge only_case(Store& store, const Choice& choice, Region region) {
  if (choice.cases[0] == choice.cases[1]) return choice.cases[0];
  const geometry::Signs signs = store.regions().signs(region, choice.test);
  for (bool outcome : {false, true})
    if (!signs.allows(store.tests()[choice.test].is_strict, outcome)) return choice.cases[!outcome];
  return 0;
}

bool agree(Store& store, const Leaf& a, const Leaf& b, Region region) {
  const auto same = [&](Id p, Id q) {
    return p == q || store.regions().vanishes(store.polynomial(p) - store.polynomial(q), region);
  };
  return a.infinity == b.infinity && a.is_limit == b.is_limit &&
         std::ranges::equal(a.annotations, b.annotations, same) && same(a.value, b.value);
}

// Of two different leaves, the one that serves for both because the other's part of the region has
// no interior and they agree there; or 0.
Edge common_leaf(Store& store, const Choice& choice, Region region) {
  Regions& regions = store.regions();
  const geometry::Signs signs = regions.signs(region, choice.test);
  for (bool outcome : {false, true}) {
    const bool is_thin = regions.is_thin(region) || !(outcome ? signs.above : signs.below);
    if (is_thin && agree(store, store.leaf(choice.cases[0]), store.leaf(choice.cases[1]),
                         regions.split(region, choice.test)[outcome]))
      return choice.cases[!outcome];
  }
  return 0;
}

// Whether different leaves meet somewhere along the test's boundary. If not, the test can go, even
// if neither case would do for the other.
bool separates(Store& store, const Choice& choice, Region region) {
  if (only_case(store, choice, region)) return false;
  const Id top = choice.top(store);
  if (!top) return !common_leaf(store, choice, region);
  return store.cached(
      Operation::kSeparates, {choice.test, choice.cases[0], choice.cases[1]}, region,
      choice.mask(store), [&](Region region) {
        const auto parts = store.regions().split(region, top);
        for (uint32_t value : {0, 1})
          if (parts[value] && separates(store, choice.given(store, top, value), parts[value]))
            return true;
        return false;
      });
}

// Moves the test below those that precede it (kHoist), or all the way down and out (kRemove).
Edge sink(Store& store, Operation operation, const Choice& choice, Region region) {
  if (const Edge only = only_case(store, choice, region)) return prune(store, only, region);
  const Id top = choice.top(store);
  if (operation == Operation::kRemove && !top)
    if (const Edge common = common_leaf(store, choice, region)) return common;
  return store.cached(
      operation, {choice.test, choice.cases[0], choice.cases[1]}, region, choice.mask(store),
      [&](Region region) {
        if (operation == Operation::kHoist ? !store.precedes(top, choice.test) : !top)
          return branch(store, choice.test, region, [&](uint32_t value, Region part) {
            return prune(store, choice.cases[value], part);
          });
        return branch(store, top, region, [&](uint32_t value, Region part) {
          return sink(store, operation, choice.given(store, top, value), part);
        });
      });
}

// The test splits the region, and each case was built for its part.
Edge join(Store& store, Choice choice, Region region) {
  if (choice.cases[0] == choice.cases[1]) return choice.cases[0];
  if (!separates(store, choice, region)) return sink(store, Operation::kRemove, choice, region);
  if (store.precedes(choice.top(store), choice.test))
    return sink(store, Operation::kHoist, choice, region);
  const Edge joined = store.make(choice.test, {choice.cases[0], choice.cases[1]});
  store.annotation_pruned(joined, region);
  return joined;
}

}  // namespace

Edge branch(Store& store, Id test, Region region, CaseFor case_for) {
  if (is_finite(test)) {
    Ids children;
    for (uint32_t value = 0; value < store.arity(test); ++value)
      children += case_for(value, region);
    return children.find_first_not_of(children[0]) == Ids::npos
               ? children[0]
               : store.make(test, std::move(children));
  }
  const auto [fails, holds] = store.regions().split(region, test);
  if (!fails || !holds) return case_for(!fails, region);
  return join(store, {test, {case_for(0, fails), case_for(1, holds)}}, region);
}

Edge decide(Store& store, const Polynomial& p, bool is_strict, Region region, CaseFor case_for) {
  if (p.is_constant()) return case_for(p.constant().sign() >= int(is_strict), region);
  const geometry::Literal literal = store.tests().literal(p, is_strict);
  const auto factors = p.degree() == 2 ? exact::linear_factors(p, store.budget()) : std::nullopt;
  if (!factors)
    return branch(store, literal.test, region, [&](uint32_t value, Region part) {
      return case_for(value == literal.outcome, part);
    });
  const Polynomial &first = factors->first, &second = factors->second;
  return decide(store, first, true, region, [&](bool is_positive, Region part) {
    if (is_positive) return decide(store, second, is_strict, part, case_for);
    return decide(store, first, false, part, [&](bool is_zero, Region rest) {
      return is_zero ? case_for(!is_strict, rest)
                     : decide(store, second * -1, is_strict, rest, case_for);
    });
  });
}

Edge prune(Store& store, Edge f, Region region) {
  return is_leaf(f) ? f : map_leaves(store, Operation::kPrune, f, region, 0, [](Edge leaf, Region) {
    return leaf;
  });
}

Edge map_leaves(Store& store, Operation name, Edge f, Region region, Mask also_read,
                FunctionRef<Edge(Edge, Region)> replace) {
  if (is_leaf(f)) return replace(f, region);
  return store.cached(name, {f}, region, store.mask(f) | also_read, [&](Region region) {
    const Node& node = store.node(f);
    return branch(store, node.test, region, [&](uint32_t value, Region part) {
      return map_leaves(store, name, node.children[value], part, also_read, replace);
    });
  });
}

}  // namespace planner::xadd
