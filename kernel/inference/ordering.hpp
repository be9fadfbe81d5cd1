// Greedy orders for variable elimination.
#pragma once

#include <cstdint>
#include <vector>

#include "core/budget.hpp"

namespace planner::inference {

struct Graph {
  std::vector<double> bits;                   // log2 of each variable's number of values
  std::vector<std::vector<uint32_t>> scopes;  // of the factors
  std::vector<int32_t> phases;                // lower ones go first; a negative one never goes
  std::vector<std::pair<uint32_t, uint32_t>> precedences;
};

struct Ordering {
  std::vector<uint32_t> variables;
  double widest_bits = 0;  // log2 of the entries of the largest table that is made
  double cost = 0;         // the entries of all products
};

// Next goes the variable that adds the least to the graph. Attempts differ in how they weigh that,
// and in how they break ties. It gives up, with an infinite cost, once it passes `most_cost`.
Ordering greedy_order(const Graph& graph, uint32_t attempt, double most_cost, Budget& budget);

}  // namespace planner::inference
