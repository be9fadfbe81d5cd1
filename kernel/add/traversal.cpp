#include "add/traversal.hpp"

#include <cmath>

#include "add/arithmetic.hpp"

namespace planner::add {

namespace {

// A key that is never all zero, unlike the leaf 0 itself.
uint64_t key_of(Ref f) { return ~std::bit_cast<uint64_t>(f); }

// Builds the flat diagram again, with other leaves.
Ref rebuild(Store& store, const Flat& flat, std::span<const double> leaves) {
  std::vector<Ref> nodes;
  nodes.reserve(flat.tests.size());
  const int32_t* children = flat.children.data();
  for (int32_t variable : flat.tests) {
    const uint32_t level = store.order().level(variable);
    nodes.push_back(store.node(level, [&](uint32_t value) {
      return children[value] < 0 ? Ref::leaf(leaves[~children[value]]) : nodes[children[value]];
    }));
    children += store.order().arity(level);
  }
  return nodes.empty() ? Ref::leaf(leaves[0]) : nodes.back();
}

// Each value with its index, ascending.
std::vector<std::pair<double, uint32_t>> ranked(const std::vector<double>& values) {
  std::vector<std::pair<double, uint32_t>> pairs(values.size());
  for (uint32_t i = 0; i < values.size(); ++i) pairs[i] = {values[i], i};
  std::ranges::sort(pairs, {}, [](const auto& pair) { return pair.first; });
  return pairs;
}

}  // namespace

Flat flatten(const Store& store, Ref f) {
  Flat flat;
  Memo<uint64_t, int32_t> indices(store.budget());
  const auto visit = [&](const auto& self, Ref f) -> int32_t {
    if (const int32_t* known = indices.find(key_of(f))) return *known;
    if (f.is_leaf()) {
      flat.leaves.push_back(f.value());
      return indices.store(key_of(f), ~int32_t(flat.leaves.size() - 1));
    }
    const uint32_t arity = store.order().arity(f.level());
    Scratch<int32_t> children(arity);
    for (uint32_t value = 0; value < arity; ++value)
      children[value] = self(self, store.child(f, value));
    for (int32_t child : children.view()) flat.children.push_back(child);
    flat.tests.push_back(int32_t(store.order().variable(f.level())));
    return indices.store(key_of(f), int32_t(flat.tests.size() - 1));
  };
  visit(visit, f);
  return flat;
}

std::vector<double> leaves(const Store& store, Ref f) {
  std::vector<double> values = flatten(store, f).leaves;
  std::ranges::sort(values);
  return values;
}

std::pair<double, double> bounds(const Store& store, Ref f) {
  const auto [low, high] = std::ranges::minmax(flatten(store, f).leaves);
  return {low, high};
}

Ref relabel(Store& store, Ref f, std::span<const double> values) {
  Flat flat = flatten(store, f);
  if (values.size() != flat.leaves.size()) throw std::invalid_argument("one value for each leaf");
  size_t rank = 0;
  for (auto [value, index] : ranked(flat.leaves)) flat.leaves[index] = values[rank++];
  return rebuild(store, flat, flat.leaves);
}

std::pair<Ref, double> merge_ties(Store& store, Ref f) {
  Flat flat = flatten(store, f);
  const auto sorted = ranked(flat.leaves);
  double moved = 0;
  for (size_t first = 0, end = 1; first < sorted.size(); first = end++) {
    const double low = sorted[first].first, reach = low + kTie * std::abs(low);
    while (end < sorted.size() && sorted[end].first <= reach) ++end;
    if (end - first == 1) continue;
    const double middle = sorted[(first + end) / 2].first;
    moved = std::max({moved, middle - low, sorted[end - 1].first - middle});
    for (size_t i = first; i < end; ++i) flat.leaves[sorted[i].second] = middle;
  }
  return {moved == 0 ? f : rebuild(store, flat, flat.leaves), moved};
}

std::vector<std::pair<uint32_t, uint32_t>> witness(const Store& store, Ref f) {
  std::vector<std::pair<uint32_t, uint32_t>> path;
  while (!f.is_leaf()) {
    // The diagram is reduced, so every child but the leaf 0 leads on to another leaf.
    uint32_t value = 0;
    while (store.child(f, value).is(0)) ++value;
    path.emplace_back(store.order().variable(f.level()), value);
    f = store.child(f, value);
  }
  return path;
}

}  // namespace planner::add
