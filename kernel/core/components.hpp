// The strongly connected components of a directed graph, by Tarjan's algorithm.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/budget.hpp"

namespace planner {

// A component comes after those that it leads to. Within one, the nodes are in the order in which
// their visits ended.
struct Components {
  std::vector<uint32_t> order, ends;
};

// The graph is in compressed sparse row form. Only the edges for which `counts(edge)` holds count.
template <class Counts>
Components find_components(Budget& budget, std::span<const int64_t> starts,
                           std::span<const uint32_t> targets, Counts counts) {
  constexpr uint32_t kNew = 0, kDone = UINT32_MAX;
  struct Visit {
    uint32_t node, number, first_ended;
    int64_t edge;
  };
  std::vector<uint32_t> lowest(starts.size() - 1, kNew), ended;
  std::vector<Visit> path;
  Components found;
  uint32_t count = 0;
  const auto enter = [&](uint32_t node) {
    path.push_back({node, lowest[node] = ++count, uint32_t(ended.size()), starts[node]});
    budget.tick();
  };
  for (uint32_t root = 0; root < lowest.size(); ++root) {
    if (lowest[root] == kNew) enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      if (visit.edge < starts[visit.node + 1]) {
        if (!counts(visit.edge)) {
          ++visit.edge;
        } else if (const uint32_t next = targets[visit.edge]; lowest[next] == kNew) {
          enter(next);
        } else {
          lowest[visit.node] = std::min(lowest[visit.node], lowest[next]), ++visit.edge;
        }
        continue;
      }
      ended.push_back(visit.node);
      if (lowest[visit.node] == visit.number) {
        for (size_t i = visit.first_ended; i < ended.size(); ++i)
          found.order.push_back(ended[i]), lowest[ended[i]] = kDone;
        ended.resize(visit.first_ended), found.ends.push_back(uint32_t(found.order.size()));
      }
      path.pop_back();
    }
  }
  return found;
}

}  // namespace planner
