#include "add/sums.hpp"

#include "add/arithmetic.hpp"
#include "add/traversal.hpp"

namespace planner::add {

namespace {

// For each level, the number of joint values that the variables have above it; and then of all.
std::vector<long double> counts_above(const Order& order, const std::vector<uint32_t>& variables) {
  std::vector<long double> counts(order.size() + 1, 1);
  for (uint32_t v : variables) counts[order.level(v) + 1] = order.arity(order.level(v));
  for (size_t level = 1; level < counts.size(); ++level) counts[level] *= counts[level - 1];
  return counts;
}

}  // namespace

Ref sum_out(Store& store, Ref f, const std::vector<uint32_t>& variables) {
  const auto counts = counts_above(store.order(), variables);
  Memo<Ref, Ref> done(store.budget());
  const auto from = [&](const auto& self, uint32_t top, Ref f) -> Ref {
    const uint32_t level = std::min(f.level(), store.order().size());
    if (counts[level] < counts.back()) {
      const auto child_for = [&](uint32_t x) { return self(self, level + 1, store.child(f, x)); };
      store.budget().tick();
      if (const Ref* known = done.find(f)) {
        f = *known;
      } else if (counts[level] == counts[level + 1]) {
        f = done.store(f, store.node(level, child_for));
      } else {
        Ref sum = child_for(0);
        for (uint32_t value = 1; value < store.order().arity(level); ++value)
          sum = plus(store, sum, child_for(value));
        f = done.store(f, sum);
      }
    }
    return times(store, f, Ref::leaf(double(counts[level] / counts[top])));
  };
  return from(from, 0, f);
}

// One pass up gives each node's mean, and one pass down the share of all states that reach it.
std::vector<double> sums_by_value(Store& store, Ref f, const std::vector<uint32_t>& variables) {
  const Order& order = store.order();
  const Flat flat = flatten(store, f);
  std::vector<long double> means, shares(flat.tests.size());
  const auto mean = [&](int32_t to) -> long double {
    return to < 0 ? flat.leaves[~to] : means[to];
  };
  size_t next = 0;
  for (int32_t test : flat.tests) {
    long double sum = 0;
    const uint32_t arity = order.arity(order.level(test));
    for (uint32_t value = 0; value < arity; ++value) sum += mean(flat.children[next++]);
    means.push_back(sum / arity);
  }
  std::vector<size_t> starts(order.size());
  std::vector<long double> parts;
  for (uint32_t variable : variables) {
    const uint32_t arity = order.arity(order.level(variable));
    starts[variable] = parts.size();
    parts.insert(parts.end(), arity, mean(int32_t(means.size()) - 1) / arity);
  }
  if (!shares.empty()) shares.back() = 1;
  for (size_t node = shares.size(); node-- > 0;) {
    const uint32_t arity = order.arity(order.level(flat.tests[node]));
    for (uint32_t value = arity; value-- > 0;) {
      const int32_t child = flat.children[--next];
      parts.at(starts[flat.tests[node]] + value) +=
          shares[node] / arity * (mean(child) - means[node]);
      if (child >= 0) shares[child] += shares[node] / arity;
    }
  }
  const long double count = counts_above(order, variables).back();
  std::vector<double> sums;
  for (long double part : parts) sums.push_back(double(part * count));
  return sums;
}

}  // namespace planner::add
