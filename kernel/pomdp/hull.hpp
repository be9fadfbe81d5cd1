// Writes a belief as a sum of known ones and a remainder, so as to take over most of their gains.
#pragma once

#include "pomdp/packing.hpp"
#include "pomdp/transition_block.hpp"

namespace planner::pomdp {

class Hull {
 public:
  // With more states than this, the time is better spent on more beliefs.
  static constexpr size_t kMostStates = 64;

  explicit Hull(size_t states) : by_state_(states) {}

  // Beliefs are numbered in the order in which they are added.
  void add(Vector belief);
  void set_gain(uint32_t point, double gain) { gains_[point] = gain; }

  // Shares of beliefs whose sum is nowhere above x. The search starts from those of `first`.
  Packing::Entries shares(Vector x, std::vector<uint32_t> first) const;

 private:
  // The beliefs within `support` that would gain most beyond their price.
  std::vector<uint32_t> offers(std::span<const double> profits, uint64_t support,
                               double negligible) const;

  std::vector<std::vector<float>> by_state_;  // for pricing, which need not be exact
  std::vector<std::vector<double>> beliefs_;
  std::vector<double> gains_;
  std::vector<uint64_t> supports_;
};

}  // namespace planner::pomdp
