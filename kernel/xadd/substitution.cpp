#include "xadd/substitution.hpp"

#include "xadd/arithmetic.hpp"

namespace planner::xadd {

namespace {

// Bindings are a tuple of variable, diagram, variable, diagram, ...
Mask mask_after(Store& store, Edge f, Id bindings) {
  Mask mask = store.mask(f);
  const Ids& items = store.items(bindings);
  for (size_t i = 1; i < items.size(); i += 2) mask |= store.mask(items[i]);
  return mask;
}

// `f` has no finite test, and each variable is bound to a leaf.
Edge with_leaves(Store& store, Edge f, Id bindings, Region region) {
  const Ids& items = store.items(bindings);
  const auto replaced = [&](const Polynomial& p) {
    const auto value_of = [&](uint32_t variable) -> const Polynomial* {
      for (size_t i = 0; i < items.size(); i += 2)
        if (items[i] == variable) return &store.value(items[i + 1]);
      return nullptr;
    };
    return p.substituted(value_of, store.budget());
  };
  if (is_leaf(f)) region = Regions::kWhole;
  return store.cached(Operation::kSubstitute, {f, bindings}, region, mask_after(store, f, bindings),
                      [&](Region region) {
                        if (is_leaf(f)) {
                          Leaf leaf = store.leaf(f);
                          leaf.value = store.intern(replaced(store.value(f)));
                          for (auto& annotation : leaf.annotations)
                            annotation = store.intern(replaced(store.polynomial(annotation)));
                          return store.make(std::move(leaf));
                        }
                        const Node& node = store.node(f);
                        const Polynomial margin = replaced(store.tests().margin(node.test));
                        return decide(store, margin, store.tests()[node.test].is_strict, region,
                                      [&](uint32_t value, Region part) {
                                        return with_leaves(store, node.children[value], bindings,
                                                           part);
                                      });
                      });
}

// Splits on the tests of the bound diagrams, until they are leaves.
Edge with_diagrams(Store& store, Edge f, const Ids& items, Region region) {
  Ids needed;
  Id test = 0;
  for (size_t i = 0; i < items.size(); i += 2) {
    const bool is_itself =
        is_leaf(items[i + 1]) && store.value(items[i + 1]) == Polynomial::variable(items[i]);
    if (is_itself || !(store.mask(f) & exact::mask_of(items[i]))) continue;
    needed.append(items, i, 2);
    test = store.first(test, store.top(items[i + 1]));
  }
  if (needed.empty()) return prune(store, f, region);
  const Id bindings = store.tuple(needed);
  if (!test) return with_leaves(store, f, bindings, region);
  return store.cached(Operation::kResolve, {f, bindings}, region, mask_after(store, f, bindings),
                      [&](Region region) {
                        return branch(store, test, region, [&](uint32_t value, Region part) {
                          Ids narrowed = needed;
                          for (size_t i = 1; i < needed.size(); i += 2)
                            narrowed[i] = store.cofactor(needed[i], test, value);
                          return with_diagrams(store, f, narrowed, part);
                        });
                      });
}

class Expectation {
 public:
  Expectation(Store& store, const Substitution& substitution)
      : store_(store), chances_(substitution.chances), name_(store.new_operation()) {
    for (auto [variable, value] : substitution.values) bindings_ += {variable, value};
  }

  Edge of(Edge f) {
    const Id test = store_.top(f);
    if (!is_finite(test)) return with_diagrams(store_, f, bindings_, Regions::kWhole);
    return store_.cached(name_, {f}, Regions::kWhole, 0, [&](Region whole) {
      Edge sum = store_.zero();
      for (uint32_t value = 0; value < store_.arity(test); ++value) {
        const Edge weight = chance(test, value);
        if (weight == store_.zero()) continue;
        const Edge term =
            apply(store_, Operation::kTimes, weight, of(store_.node(f).children[value]), whole);
        sum = apply(store_, Operation::kPlus, sum, term, whole);
      }
      return sum;
    });
  }

 private:
  Edge chance(Id test, uint32_t value) {
    if (const auto found = chances_.find(test - kFinite); found != chances_.end())
      return found->second.at(value);
    return branch(store_, test, Regions::kWhole, [&](uint32_t other, Region) {
      return other == value ? store_.one() : store_.zero();
    });
  }

  Store& store_;
  const std::map<uint32_t, std::vector<Edge>>& chances_;
  Operation name_;
  Ids bindings_;
};

}  // namespace

Edge substitute(Store& store, Edge f, const Substitution& substitution) {
  return Expectation(store, substitution).of(f);
}

}  // namespace planner::xadd
