// The reachable states with their moves, and Bellman backups on them.
//
// A move does not list its successors. It leads to a chance node that draws one variable, and so on
// down to a state. Chance nodes are shared, so independent noise costs a sum and not a product.
#pragma once

#include "sparse/budgeted_vector.hpp"

namespace planner::sparse {

// The number of a state, or `kChance` plus that of a chance node.
using Target = uint32_t;
constexpr Target kChance = 1u << 31;

struct Move {
  uint32_t action;
  Target target;
  double reward;
};

struct Branch {
  Target target;
  uint32_t probability;  // its place in `Graph::probabilities`
};

struct Graph {
  explicit Graph(Budget& budget)
      : move_starts(budget), twins(budget), moves(budget), branch_starts(budget), branches(budget) {
    move_starts.push(0), branch_starts.push(0);
  }

  uint32_t expanded_states() const { return twins.size(); }
  uint32_t chance_nodes() const { return branch_starts.size() - 1; }

  // A terminal state has no move. A legal action that does the same as the state's first move has
  // none either, and is counted in `twins`.
  BudgetedVector<uint32_t> move_starts, twins;
  BudgetedVector<Move> moves;
  BudgetedVector<uint32_t> branch_starts;  // children come before their parents
  BudgetedVector<Branch> branches;
  std::vector<double> probabilities;
};

// One backup of the first `values.size()` states, which need the first `chances.size()` chance
// nodes.
struct Backup {
  const Graph& graph;
  std::span<const double> future;  // already discounted
  std::span<double> chances, values;
  size_t threads;

  // A later action wins only by more than a tie. A terminal state gets 0, and the action -1.
  void best(std::span<double> choices, double tie_floor) const;

  // Backs up under the given actions or, if there are none, with each legal action equally likely.
  void follow(std::span<const double> choices) const;
};

}  // namespace planner::sparse
