// The Bellman backup on a table whose successors lie at fixed distances from each entry.
//
// The table is cut into blocks of equal size. Within a block, an action is a pattern: a list of
// runs of entries that all make the same move. Many blocks share a pattern. A term of the reward
// that all actions share is a pattern too, whose moves have only a reward.
#pragma once

#include <cstdint>
#include <span>

#include "core/budget.hpp"

namespace planner::lumped {

struct Run {
  uint32_t move, start, length;
};

struct Backup {
  size_t block_size, action_count, term_count;
  const int64_t* patterns;    // for each block, those of the actions and then those of the terms
  const int64_t* run_starts;  // for each pattern, and then the end
  const Run* runs;            // sorted by move within a pattern
  const double* rewards;      // for each move
  const int64_t* outcome_starts;
  const int64_t* offsets;  // from an entry to its successor
  const double* weights;   // the successor's probability, times the discount
  double tie_floor;
  bool is_given;  // whether `choices` tells which action to take

  // Gives each entry the value and the number of its action, and returns the least and the largest
  // value. That is minus infinity for an entry that lies in no run of an action that it may take.
  std::pair<double, double> run(const double* future, std::span<double> values, uint16_t* choices,
                                const Budget& budget, size_t threads) const;
};

}  // namespace planner::lumped
