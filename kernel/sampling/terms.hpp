// A value function that is a sum of tables, whose entries are learned.
#pragma once

#include "sampling/flat_model.hpp"

namespace planner::sampling {

// The entries of all tables, as a mix of two arrays.
template <class Number>
struct Weights {
  Number *first, *second;
  double share;  // of the second
  double operator[](size_t i) const { return first[i] + share * (second[i] - first[i]); }
};

class Terms {
 public:
  // Each table lies after the one before it, and the last variable of its scope changes fastest.
  // A variable's ramps rise from -1/2 to 1/2 one after another, over equal parts of its values.
  Terms(const FlatModel& model, const std::vector<std::vector<uint32_t>>& scopes,
        uint32_t most_ramps);

  size_t size() const { return size_; }
  size_t ramp_count() const { return ramp_starts_.back(); }
  size_t state_count() const { return model_.state_count; }
  size_t action_count() const { return model_.actions.size(); }

  double value(const int32_t* state, Weights<const double> weights) const;

  // Moves the value of a state toward its target, by this share of their difference. The entries
  // that it reads get one more visit, and divide the move in inverse proportion to their visits.
  void learn(const int32_t* state, double target, double rate, Weights<double> weights,
             double* visits) const;

  // Writes, for each state, each action's reward plus the discounted expectation of the value.
  // The next values count as independent. Minus infinity marks an action that is not legal, and
  // all actions in a terminal state. Gives the number of entries that were read.
  // Unless `ramps` is null, it gets the expected ramps of the next state under each action.
  uint64_t action_values(std::span<const int32_t> states, Weights<const double> weights,
                         double discount, double* values, float* ramps) const;

 private:
  struct Axis {
    uint32_t variable;
    size_t stride;
  };
  struct Term {
    size_t start;
    std::vector<Axis> axes;
    size_t place(const int32_t* state) const {
      size_t found = start;
      for (auto [variable, stride] : axes) found += size_t(state[variable]) * stride;
      return found;
    }
  };
  class Lookahead;

  const FlatModel& model_;
  std::vector<Term> terms_;
  std::vector<std::vector<uint32_t>> readers_;  // of each variable
  std::vector<size_t> ramp_starts_{0};
  size_t size_ = 0;
};

}  // namespace planner::sampling
