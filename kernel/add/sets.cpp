#include "add/sets.hpp"

#include <cmath>

#include "add/arithmetic.hpp"
#include "add/expectation.hpp"
#include "add/traversal.hpp"

namespace planner::add {

Ref restrict(Store& store, Ref f, Ref set) {
  if (f.is_leaf() || set.is_leaf()) return f;
  if (set.level() < f.level()) return restrict(store, f, projected(store, set, f.level()));
  return store.cache.get({Ref::tag(kRestrict), f, set}, [&] {
    const uint32_t level = f.level();
    // A value that the set rules out takes the result of its neighbour.
    uint32_t first = 0;
    while (store.cofactor(set, level, first).is(0)) ++first;
    Ref last = restrict(store, store.child(f, first), store.cofactor(set, level, first));
    return store.node(level, [&](uint32_t value) {
      const Ref part = store.cofactor(set, level, value);
      return value <= first || part.is(0) ? last
                                          : last = restrict(store, store.child(f, value), part);
    });
  });
}

Ref max_out(Store& store, Ref f, const std::vector<uint32_t>& variables) {
  std::vector<bool> is_taken_out;
  for (uint32_t variable : variables) {
    const uint32_t level = store.order().level(variable);
    is_taken_out.resize(std::max<size_t>(is_taken_out.size(), level + 1));
    is_taken_out[level] = true;
  }
  Memo<Ref, Ref> done(store.budget());
  const auto visit = [&](const auto& self, Ref f) -> Ref {
    if (f.level() >= is_taken_out.size()) return f;
    if (const Ref* known = done.find(f)) return *known;
    store.budget().tick();
    const auto child_for = [&](uint32_t value) { return self(self, store.child(f, value)); };
    if (!is_taken_out[f.level()]) return done.store(f, store.node(f.level(), child_for));
    Ref best = child_for(0);
    for (uint32_t value = 1; value < store.order().arity(f.level()); ++value)
      best = maximum(store, best, child_for(value));
    return done.store(f, best);
  };
  return visit(visit, f);
}

double log_share(Store& store, Ref set) {
  Memo<Ref, double> done(store.budget());
  const auto visit = [&](const auto& self, Ref f) -> double {
    if (f.is_leaf()) return std::log2(f.value());
    if (const double* known = done.find(f)) return *known;
    const uint32_t arity = store.order().arity(f.level());
    double largest = -INFINITY, sum = 0;
    for (uint32_t value = 0; value < arity; ++value)
      largest = std::max(largest, self(self, store.child(f, value)));
    for (uint32_t value = 0; value < arity; ++value)
      sum += std::exp2(self(self, store.child(f, value)) - largest);
    return done.store(f, largest + std::log2(sum / arity));
  };
  return visit(visit, set);
}

Ref load(Store& store, const Flat& flat, const std::vector<uint32_t>& variables) {
  std::vector<Ref> nodes, cases;
  const auto target = [&](int32_t reference) {
    return reference < 0 ? Ref::leaf(flat.leaves.at(~reference)) : nodes.at(reference);
  };
  size_t next = 0;
  for (int32_t test : flat.tests) {
    store.budget().tick();
    const uint32_t level = store.order().level(variables.at(test));
    cases.resize(store.order().arity(level));
    for (Ref& child : cases) child = target(flat.children.at(next++));
    const bool is_in_order =
        std::ranges::all_of(cases, [&](Ref child) { return child.level() > level; });
    nodes.push_back(is_in_order ? store.node(level, [&](uint32_t value) { return cases[value]; })
                                : mix(store, identity(store, level), cases));
  }
  return target(int32_t(nodes.size()) - 1);
}

}  // namespace planner::add
