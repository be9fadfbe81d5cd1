#include "lumped/diagram.hpp"

#include <cstring>

#include "add/traversal.hpp"

namespace planner::lumped {

namespace {

struct Axis {
  Flat places;
  size_t stride;
  std::vector<Ref> slices, nodes;  // what the leaves and the nodes of `places` have become
};

template <class Number>
Ref build(add::Store& store, Axis* axis, const Axis* end, const Number* table) {
  if (axis == end) return Ref::leaf(*table);
  const size_t stride = axis->stride;
  bool all_same = true;
  for (size_t place = 0; place < axis->slices.size(); ++place, table += stride) {
    const bool repeats = place && !std::memcmp(table, table - stride, stride * sizeof(Number));
    axis->slices[place] = repeats ? axis->slices[place - 1] : build(store, axis + 1, end, table);
    all_same &= repeats || !place;
  }
  if (all_same) return axis->slices[0];
  const Flat& places = axis->places;
  store.budget().tick(places.tests.size());
  const int32_t* children = places.children.data();
  for (size_t node = 0; node < places.tests.size(); ++node) {
    const uint32_t level = store.order().level(places.tests[node]);
    axis->nodes[node] = store.node(level, [&](uint32_t value) {
      const int32_t child = children[value];
      return child < 0 ? axis->slices[size_t(places.leaves[~child])] : axis->nodes[child];
    });
    children += store.order().arity(level);
  }
  return axis->nodes.back();
}

}  // namespace

template <class Number>
Ref to_diagram(add::Store& store, const std::vector<Ref>& diagrams, std::span<const Number> table) {
  std::vector<Axis> axes(diagrams.size());
  size_t size = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    Axis& axis = axes[i] = {add::flatten(store, diagrams[i]), size, {}, {}};
    axis.slices.resize(axis.places.leaves.size()), axis.nodes.resize(axis.places.tests.size());
    size *= axis.slices.size();
  }
  if (size != table.size()) throw std::invalid_argument("wrong size of table");
  return build(store, axes.data(), axes.data() + axes.size(), table.data());
}

template Ref to_diagram(add::Store&, const std::vector<Ref>&, std::span<const double>);
template Ref to_diagram(add::Store&, const std::vector<Ref>&, std::span<const uint16_t>);

}  // namespace planner::lumped
