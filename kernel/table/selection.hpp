// From the values of all actions to the value of each state.
#pragma once

#include <cstdint>
#include <span>

namespace planner::table {

// An action's values for some states: its expectations plus its rewards. A reward of NaN means
// that the action is not legal.
struct Candidate {
  const double* futures;
  const double* rewards;  // null if all are `reward`
  double reward;
};

enum class Rule { kBest, kGiven, kRandom };

// With `kBest`, the first action within a tie of the best goes to `choices`. With `kGiven`, the
// actions come from there. With `kRandom`, all legal ones are equally likely.
void select(std::span<const Candidate> candidates, Rule rule, double tie_floor,
            std::span<double> values, int32_t* choices);

}  // namespace planner::table
