#include "inference/ordering.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "core/hash.hpp"

namespace planner::inference {

namespace {

constexpr size_t kMostNeighboursCounted = 100;  // beyond this, no two are taken to be adjacent

class Eliminator {
 public:
  Eliminator(const Graph& graph, uint32_t attempt)
      : graph_(graph),
        attempt_(attempt),
        neighbours_(graph.bits.size()),
        keys_(graph.bits.size()),
        waits_(graph.bits.size()),
        successors_(graph.bits.size()),
        marks_(graph.bits.size()) {
    for (const auto& scope : graph.scopes)
      for (uint32_t v : scope)
        neighbours_[v].insert(neighbours_[v].end(), scope.begin(), scope.end());
    for (uint32_t v = 0; v < neighbours_.size(); ++v) tidy(v, v);
    for (auto [first, second] : graph.precedences)
      successors_[first].push_back(second), ++waits_[second];
    for (uint32_t v = 0; v < neighbours_.size(); ++v) rate(v);
  }

  Ordering run(double most_cost, Budget& budget) {
    Ordering found;
    while (!queue_.empty()) {
      const uint32_t chosen = std::get<3>(queue_.extract(queue_.begin()).value());
      const std::vector<uint32_t> around = std::move(neighbours_[chosen]);
      found.variables.push_back(chosen);
      found.widest_bits = std::max(found.widest_bits, bits_of(around));
      found.cost += std::exp2(std::min(1000.0, bits_of(around) + graph_.bits[chosen]));
      if (found.cost > most_cost) return {{}, INFINITY, INFINITY};

      std::vector<uint32_t> affected = successors_[chosen];
      for (uint32_t v : successors_[chosen]) --waits_[v];
      for (uint32_t v : around) {
        const size_t before = neighbours_[v].size();
        neighbours_[v].insert(neighbours_[v].end(), around.begin(), around.end());
        tidy(v, chosen);
        affected.push_back(v);
        if (neighbours_[v].size() >= before && around.size() <= kMostNeighboursCounted)
          affected.insert(affected.end(), neighbours_[v].begin(), neighbours_[v].end());
      }
      std::ranges::sort(affected);
      affected.erase(std::unique(affected.begin(), affected.end()), affected.end());
      budget.tick(affected.size());
      for (uint32_t v : affected) rate(v);
    }
    return found;
  }

 private:
  using Key = std::tuple<int32_t, double, double, uint32_t>;

  void tidy(uint32_t v, uint32_t gone) {
    auto& own = neighbours_[v];
    std::erase_if(own, [&](uint32_t other) { return other == v || other == gone; });
    std::ranges::sort(own);
    own.erase(std::unique(own.begin(), own.end()), own.end());
  }

  double bits_of(const std::vector<uint32_t>& variables) const {
    double sum = 0;
    for (uint32_t v : variables) sum += graph_.bits[v];
    return sum;
  }

  // The arcs that eliminating `v` would add, each counted once or by the sizes of its ends.
  double fill(uint32_t v, bool is_weighted) {
    const auto& own = neighbours_[v];
    if (own.size() > kMostNeighboursCounted) return 1e3 * double(own.size() * own.size());
    double sum = 0;
    for (size_t i = 0; i + 1 < own.size(); ++i) {
      const auto& theirs = neighbours_[own[i]];
      const bool is_hub = theirs.size() > 8 * own.size();
      ++mark_;
      if (!is_hub)
        for (uint32_t other : theirs) marks_[other] = mark_;
      for (size_t j = i + 1; j < own.size(); ++j)
        if (is_hub ? !std::ranges::binary_search(theirs, own[j]) : marks_[own[j]] != mark_)
          sum += is_weighted ? graph_.bits[own[i]] * graph_.bits[own[j]] : 1;
    }
    return sum;
  }

  void rate(uint32_t v) {
    if (graph_.phases[v] < 0 || waits_[v] > 0) return;
    queue_.erase(keys_[v] == Key{} ? Key{-1, 0, 0, 0} : keys_[v]);
    const double noise = double(hash_step(hash_step(attempt_, v + 1), 1) % 1024) / 1024;
    const double size = bits_of(neighbours_[v]), added = fill(v, attempt_ % 3 != 0);
    const double first = attempt_ % 3 == 2 ? size + std::log2(1 + added) : added;
    const double shaken = attempt_ < 6 ? first : first * (1 + noise / (attempt_ % 3 == 2 ? 8 : 2));
    queue_.insert(keys_[v] = {graph_.phases[v], shaken, attempt_ < 3 ? size + 1 : noise + 1, v});
  }

  const Graph& graph_;
  uint32_t attempt_;
  std::vector<std::vector<uint32_t>> neighbours_;  // ascending
  std::vector<Key> keys_;
  std::set<Key> queue_;
  std::vector<uint32_t> waits_;
  std::vector<std::vector<uint32_t>> successors_;
  std::vector<uint64_t> marks_;
  uint64_t mark_ = 0;
};

}  // namespace

Ordering greedy_order(const Graph& graph, uint32_t attempt, double most_cost, Budget& budget) {
  return Eliminator(graph, attempt).run(most_cost, budget);
}

}  // namespace planner::inference
