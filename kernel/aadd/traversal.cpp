#include "aadd/traversal.hpp"

#include "aadd/expectation.hpp"
#include "add/traversal.hpp"

namespace planner::aadd {

AffineFlat flatten(Store& store, Edge f, Ref infinite) {
  AffineFlat flat;
  Memo<add::Pair, int32_t> indices(store.budget());
  const auto leaf = [&](double value) {
    if (std::ranges::count(flat.leaves, value) == 0) flat.leaves.push_back(value);
    return ~int32_t(std::ranges::find(flat.leaves, value) - flat.leaves.begin());
  };
  // A constant edge may still lead to tests of `infinite`, whose value its scale must let through.
  const auto add_weights = [&](const Edge& edge, Ref infinite) {
    flat.offsets.push_back(edge.offset);
    flat.scales.push_back(edge.is_constant() && !infinite.is(0) ? 1 : edge.scale);
  };
  const auto visit = [&](const auto& self, Ref node, Ref infinite) -> int32_t {
    if (infinite.is(-INFINITY) || (node.is_leaf() && infinite.is(0))) return leaf(infinite.value());
    if (const int32_t* known = indices.find({node, infinite})) return *known;
    const uint32_t level = std::min(node.level(), infinite.level());
    const uint32_t arity = store.order().arity(level);
    const Edge whole{0, node.is_leaf() ? 0.0 : 1.0, node};
    const auto mask = [&](uint32_t value) { return store.adds().cofactor(infinite, level, value); };
    Scratch<int32_t> children(arity);
    for (uint32_t value = 0; value < arity; ++value)
      children[value] = self(self, store.cofactor(whole, level, value).node, mask(value));
    for (uint32_t value = 0; value < arity; ++value) {
      flat.children.push_back(children[value]);
      add_weights(store.cofactor(whole, level, value), mask(value));
    }
    flat.tests.push_back(int32_t(store.order().variable(level)));
    return indices.store({node, infinite}, int32_t(flat.tests.size() - 1));
  };
  visit(visit, f.node, infinite);
  add_weights(f, infinite);
  return flat;
}

std::vector<Ref> nodes_of(Store& store, Edge f) {
  std::vector<Ref> found;
  NodeMarks& marks = store.nodes().begin_traversal();
  const auto visit = [&](const auto& self, Ref node) -> void {
    if (node.is_leaf()) return;
    marks.get(node.level(), node.start(), [&] {
      for (uint32_t value = 0; value < store.order().arity(node.level()); ++value)
        self(self, store.child(node, value).node);
      found.push_back(node);
      return 0;
    });
  };
  visit(visit, f.node);
  return found;
}

Result from_add(Store& store, Ref f) {
  Memo<Ref, Result> done(store.budget());
  const auto convert = [&](const auto& self, Ref f) -> Result {
    if (f.is_leaf()) return {Edge::constant(f.value())};
    if (const Result* known = done.find(f)) return *known;
    store.budget().tick();
    const auto child_for = [&](uint32_t value) { return self(self, store.adds().child(f, value)); };
    return done.store(f, store.node(f.level(), child_for));
  };
  return convert(convert, f);
}

Ref to_add(Store& store, Edge f) {
  Memo<Edge, Ref> done(store.budget());
  const auto convert = [&](const auto& self, Edge f) -> Ref {
    if (f.is_constant()) return Ref::leaf(f.offset);
    if (const Ref* known = done.find(f)) return *known;
    store.budget().tick();
    const auto child_for = [&](uint32_t value) {
      return self(self, store.cofactor(f, f.level(), value));
    };
    return done.store(f, store.adds().node(f.level(), child_for));
  };
  return convert(convert, f);
}

void to_dense(Store& store, Edge f, std::span<const uint32_t> variables, std::span<double> table) {
  if (f.is_constant()) return void(std::ranges::fill(table, f.offset));
  if (variables.empty()) throw std::invalid_argument("the diagram tests another variable");
  const uint32_t level = store.order().level(variables[0]), arity = store.order().arity(level);
  for (size_t value = 0, size = table.size() / arity; value < arity; ++value)
    to_dense(store, store.cofactor(f, level, value), variables.subspan(1),
             table.subspan(value * size, size));
}

double reorder(Store& store, std::vector<uint32_t> variables) {
  const Order old = store.order();
  Memo<Ref, Result> moved(store.budget());
  const auto move = [&](const auto& self, Edge f) -> Result {
    if (f.is_constant()) return {f};
    if (const Result* known = moved.find(f.node)) return known->mapped(f.offset, f.scale);
    Scratch<Result> cases(old.arity(f.level()));
    for (uint32_t value = 0; value < old.arity(f.level()); ++value)
      cases[value] = self(self, store.child(f.node, value));
    const Ref test = add::identity(store.adds(), store.order().level(old.variable(f.level())));
    return moved.store(f.node, mix(store, test, cases.view())).mapped(f.offset, f.scale);
  };
  add::reorder(store.adds(), std::move(variables), [&] {
    store.follow_adds();
    store.roots().for_each([&](Edge root) { move(move, root); });
  });
  double error = 0;
  store.roots().for_each([&](Edge& root) {
    if (root.is_constant()) return;
    error = std::max(error, moved.find(root.node)->error);
    root = move(move, root).edge;
  });
  return error;
}

}  // namespace planner::aadd
