// Grouping of nearby values: the heart of APRICODD (St-Aubin, Hoey and Boutilier 2000).
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace planner {

// Numbers the intervals [lower, upper] by group, so that each group fits in a span of `width`.
// A wider interval is never widened. Sweeping from the left gives the fewest groups.
inline std::vector<int64_t> group_intervals(std::span<const double> lower,
                                            std::span<const double> upper, double width) {
  std::vector<size_t> by_lower(lower.size());
  std::iota(by_lower.begin(), by_lower.end(), 0);
  std::ranges::stable_sort(by_lower, {}, [&](size_t i) { return lower[i]; });

  std::vector<int64_t> groups(lower.size());
  std::vector<double> ends;  // how far each group may reach; ascending
  for (size_t i : by_lower) {
    auto group = std::ranges::lower_bound(ends, upper[i]);
    if (group == ends.end()) group = ends.insert(group, lower[i] + width);
    groups[i] = group - ends.begin();
  }
  return groups;
}

}  // namespace planner
