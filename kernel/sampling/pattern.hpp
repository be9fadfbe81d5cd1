// An MDP over a few variables whose probabilities are only known to lie in intervals, and its
// optimistic backup (Givan, Leach and Dean 2000). The variables are drawn in their order, each by
// the distribution within its intervals that is best after the draws before it.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace planner::sampling {

struct Pattern {
  struct Interval {
    uint32_t value;
    double least, most;
  };
  using Row = std::vector<Interval>;  // of the values that are possible

  // A function of some of the variables. In a CPT, each entry is the number of a row.
  struct Table {
    std::vector<std::pair<uint32_t, size_t>> strides;
    std::vector<double> entries;
  };

  struct Action {
    std::vector<std::pair<uint32_t, uint32_t>> changes;  // variables, ascending, with their CPTs
    std::vector<uint32_t> rewards;
  };

  std::vector<uint32_t> arities;  // the last variable changes fastest
  std::vector<Row> rows;
  std::vector<Table> tables;  // the first are the variables' usual CPTs
  std::vector<Action> actions;

  // Writes the best reward plus expectation of `future` for the states from `begin` to `end`.
  // Gives the number of entries that were read.
  uint64_t backup(const double* future, double* best, size_t begin, size_t end) const;
};

}  // namespace planner::sampling
