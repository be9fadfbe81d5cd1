#include "lumped/diagram.hpp"

#include <cstring>
#include <string_view>

#include "add/traversal.hpp"

namespace planner::lumped {

namespace {

constexpr size_t kRecentParts = 1024, kLongestPart = 4096;  // in bytes

// A part of the table that one axis and those after it span, and its diagram.
struct Part {
  std::string_view bytes;
  Ref diagram;
};

struct Axis {
  Flat places;
  size_t stride;
  std::vector<Ref> slices, nodes;  // what the leaves and the nodes of `places` have become
  std::vector<Part> recent;        // by their hash, as parts often repeat
};

template <class Number>
Ref build(add::Store& store, Axis* axis, const Axis* end, const Number* table);

template <class Number>
Ref build_anew(add::Store& store, Axis* axis, const Axis* end, const Number* table) {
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

template <class Number>
Ref build(add::Store& store, Axis* axis, const Axis* end, const Number* table) {
  if (axis == end) return Ref::leaf(*table);
  const std::string_view bytes(reinterpret_cast<const char*>(table),
                               axis->slices.size() * axis->stride * sizeof(Number));
  if (bytes.size() > kLongestPart) return build_anew(store, axis, end, table);
  Part& part = axis->recent[std::hash<std::string_view>()(bytes) % kRecentParts];
  if (part.bytes != bytes) part = {bytes, build_anew(store, axis, end, table)};
  return part.diagram;
}

}  // namespace

template <class Number>
Ref to_diagram(add::Store& store, const std::vector<Ref>& diagrams, std::span<const Number> table) {
  std::vector<Axis> axes(diagrams.size());
  size_t size = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    Axis& axis =
        axes[i] = {add::flatten(store, diagrams[i]), size, {}, {}, std::vector<Part>(kRecentParts)};
    axis.slices.resize(axis.places.leaves.size()), axis.nodes.resize(axis.places.tests.size());
    size *= axis.slices.size();
  }
  if (size != table.size()) throw std::invalid_argument("wrong size of table");
  return build(store, axes.data(), axes.data() + axes.size(), table.data());
}

template Ref to_diagram(add::Store&, const std::vector<Ref>&, std::span<const double>);
template Ref to_diagram(add::Store&, const std::vector<Ref>&, std::span<const uint16_t>);

}  // namespace planner::lumped
