// Actions that only pick a target from an interval, so that their best is a maximum over a range.
#pragma once

#include <cmath>

#include "array/average.hpp"
#include "core/ties.hpp"

namespace planner::array {

// A state may pick any place from its `low` up to, and not including, its `high`. That is the
// action `origin + place`, which earns the state's `shift` and the place's reward.
class Window {
 public:
  std::vector<Node> targets;  // by place
  std::vector<double> rewards;
  std::vector<int32_t> low, high, origin;  // by state
  std::vector<double> shift;

  // Builds a segment tree of the places' values.
  void prepare(const double* values) {
    for (leaves_ = 1; leaves_ < targets.size();) leaves_ *= 2;
    tree_.resize(2 * leaves_, -INFINITY);
    for (size_t place = 0; place < targets.size(); ++place)
      tree_[leaves_ + place] = std::max<double>(-INFINITY, values[targets[place]] + rewards[place]);
    for (size_t i = leaves_; --i > 0;) tree_[i] = std::max(tree_[2 * i], tree_[2 * i + 1]);
  }

  // The best value of a state whose interval is not empty, and the first action that ties with it.
  std::pair<double, int32_t> best(Node state, double floor) const {
    double most = -INFINITY;
    for (size_t l = leaves_ + low[state], r = leaves_ + high[state]; l < r;) {
      most = std::max(most, std::max(tree_[l], tree_[r - 1]));
      l = (l + 1) / 2, r /= 2;
    }
    const double value = most + shift[state];
    const double enough = most - kTie * std::max({std::abs(most), std::abs(value), floor});
    size_t i = leaves_ + low[state];
    while (tree_[i] < enough) i = (i + 1) >> __builtin_ctzll(i + 1);
    while (i < leaves_) i = 2 * i + (tree_[2 * i] < enough);
    return {value, origin[state] + int32_t(i - leaves_)};
  }

 private:
  size_t leaves_ = 0;
  std::vector<double> tree_;
};

}  // namespace planner::array
