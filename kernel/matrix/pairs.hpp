// Backups on an MDP that lists its legal pairs of a state and an action, with a row for each.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/budget.hpp"

namespace planner::matrix {

// The pairs of state s are those from `firsts[s]` to `firsts[s + 1]`. A policy has a pair for each
// state, or -1 where there is none. The rows are dense if there are no `starts`.
class Pairs {
 public:
  // The arrays must outlive this.
  Pairs(std::shared_ptr<Budget> budget, std::span<const int64_t> firsts,
        std::span<const double> rewards, std::span<const int64_t> starts,
        std::span<const uint32_t> columns, std::span<const double> chances, size_t threads);

  size_t states() const { return firsts_.size() - 1; }
  size_t pairs() const { return rewards_.size(); }
  size_t widest() const;  // the most entries of a row

  // The best value of each state, and the first pair that ties with it. `policy` comes in as a
  // guess. No pair is worth more than its ceiling plus `drift`, so one that is still `margin` short
  // of the best is skipped (Hastings and van Nunen 1977). The others get new ceilings. If it
  // `has_values`, those of the guess are given.
  void best(const double* future, double discount, double floor, double drift, double margin,
            double* ceilings, double* values, int64_t* policy, bool has_values) const;
  // Backs the states up in place, forwards and then backwards. A pair keeps its place in a tie.
  void improve(double discount, double floor, double* values, int64_t* policy) const;
  // What each of these pairs is worth, and 0 for -1.
  void follow(std::span<const int64_t> pairs, const double* future, double discount,
              double* values) const;
  // Gives the number of entries in a policy's sparse rows, and writes them with the discount if
  // they fit. The arrays hold the rows of the pairs in `written` already, where -2 stands for
  // nothing.
  size_t chain(std::span<const int64_t> policy, int64_t* written, double discount, int64_t* starts,
               std::span<uint32_t> columns, double* weights, double* rewards) const;

 private:
  double mean(int64_t pair, const double* future) const;

  std::shared_ptr<Budget> budget_;
  std::span<const int64_t> firsts_, starts_;
  std::span<const double> rewards_, chances_;
  std::span<const uint32_t> columns_;
  size_t threads_;
};

}  // namespace planner::matrix
