#include "add/traversal.hpp"

#include <cmath>
#include <numeric>

#include "add/arithmetic.hpp"
#include "add/expectation.hpp"

namespace planner::add {

namespace {

constexpr size_t kWorthBuckets = 32;  // values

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

// Comparisons of unsorted values are hard to predict. So a long list is first dealt into buckets
// of equal width, most of which then hold a value or two.
void sort_by_value(std::span<std::pair<double, uint32_t>> pairs, size_t deals_left = 3) {
  const auto value_of = [](const auto& pair) { return pair.first; };
  if (pairs.size() < kWorthBuckets || !deals_left)
    return void(std::ranges::sort(pairs, {}, value_of));
  const auto [low, high] = std::ranges::minmax(pairs, {}, value_of);
  const double scale = double(pairs.size() - 1) / (high.first - low.first);
  if (!std::isnormal(scale)) return void(std::ranges::sort(pairs, {}, value_of));
  const auto bucket = [&, least = low.first](double x) { return size_t((x - least) * scale); };
  std::vector<uint32_t> ends(pairs.size() + 1);
  for (const auto& pair : pairs) ++ends[bucket(pair.first) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (const auto& pair : std::vector(pairs.begin(), pairs.end()))
    pairs[ends[bucket(pair.first)]++] = pair;
  for (uint32_t begin = 0; uint32_t end : ends) {
    if (end - begin > 1) sort_by_value(pairs.subspan(begin, end - begin), deals_left - 1);
    begin = end;
  }
}

// Each value with its index, ascending.
std::vector<std::pair<double, uint32_t>> ranked(const std::vector<double>& values) {
  std::vector<std::pair<double, uint32_t>> pairs(values.size());
  for (uint32_t i = 0; i < values.size(); ++i) pairs[i] = {values[i], i};
  sort_by_value(pairs);
  return pairs;
}

}  // namespace

Flat flatten(Store& store, Ref f) {
  if (f.is_leaf()) return {{}, {}, {f.value()}};
  Flat flat;
  NodeMarks& nodes = store.nodes().begin_traversal();
  Memo<uint64_t, int32_t> leaves(store.budget());
  const auto visit = [&](const auto& self, Ref f) -> int32_t {
    if (f.is_leaf()) {
      if (const int32_t* known = leaves.find(key_of(f))) return *known;
      flat.leaves.push_back(f.value());
      return leaves.store(key_of(f), ~int32_t(flat.leaves.size() - 1));
    }
    return nodes.get(f.level(), f.start(), [&] {
      const uint32_t arity = store.order().arity(f.level());
      Scratch<int32_t> children(arity);
      for (uint32_t value = 0; value < arity; ++value)
        children[value] = self(self, store.child(f, value));
      for (int32_t child : children.view()) flat.children.push_back(child);
      flat.tests.push_back(int32_t(store.order().variable(f.level())));
      return int32_t(flat.tests.size() - 1);
    });
  };
  visit(visit, f);
  return flat;
}

std::vector<double> leaves(Store& store, Ref f) {
  if (f.is_leaf()) return {f.value()};
  std::vector<double> values = flatten(store, f).leaves;
  std::ranges::sort(values);
  return values;
}

std::pair<double, double> bounds(Store& store, Ref f) {
  double low = INFINITY, high = -INFINITY;
  NodeMarks& nodes = store.nodes().begin_traversal();
  const auto visit = [&](const auto& self, Ref f) -> void {
    if (f.is_leaf()) {
      low = std::min(low, f.value()), high = std::max(high, f.value());
      return;
    }
    nodes.get(f.level(), f.start(), [&] {
      for (uint32_t value = 0; value < store.order().arity(f.level()); ++value)
        self(self, store.child(f, value));
      return 0;
    });
  };
  visit(visit, f);
  return {low, high};
}

Ref relabel(Store& store, Ref f, std::span<const double> values) {
  Flat flat = flatten(store, f);
  if (values.size() != flat.leaves.size()) throw std::invalid_argument("one value for each leaf");
  size_t rank = 0;
  for (auto [value, index] : ranked(flat.leaves)) flat.leaves[index] = values[rank++];
  return rebuild(store, flat, flat.leaves);
}

double merge_ties(std::vector<double>& values) {
  const auto sorted = ranked(values);
  double moved = 0;
  for (size_t first = 0, end = 1; first < sorted.size(); first = end++) {
    const double low = sorted[first].first, reach = low + kTie * std::abs(low);
    while (end < sorted.size() && sorted[end].first <= reach) ++end;
    if (end - first == 1) continue;
    const double middle = sorted[(first + end) / 2].first;
    moved = std::max({moved, middle - low, sorted[end - 1].first - middle});
    for (size_t i = first; i < end; ++i) values[sorted[i].second] = middle;
  }
  return moved;
}

std::pair<Ref, double> merge_ties(Store& store, Ref f) {
  Flat flat = flatten(store, f);
  const double moved = merge_ties(flat.leaves);
  return {moved == 0 ? f : rebuild(store, flat, flat.leaves), moved};
}

void reorder(Store& store, std::vector<uint32_t> variables, const std::function<void()>& also) {
  const Order old = store.order();
  store.set_order(old.rearranged(std::move(variables)));
  try {
    // Nodes of both orders share the table until the old ones are collected.
    Memo<Ref, Ref> moved(store.budget());
    const auto move = [&](const auto& self, Ref f) -> Ref {
      if (f.is_leaf()) return f;
      if (const Ref* known = moved.find(f)) return *known;
      Scratch<Ref> cases(old.arity(f.level()));
      for (uint32_t value = 0; value < old.arity(f.level()); ++value)
        cases[value] = self(self, store.child(f, value));
      const Ref test = identity(store, store.order().level(old.variable(f.level())));
      return moved.store(f, mix(store, test, cases.view()));
    };
    store.roots().for_each([&](Ref root) { move(move, root); });
    if (also) also();
    store.roots().for_each([&](Ref& root) { root = move(move, root); });
  } catch (...) {
    store.set_order(old);
    throw;
  }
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
