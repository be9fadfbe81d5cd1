#include "table/selection.hpp"

#include "core/parallel.hpp"
#include "core/ties.hpp"

namespace planner::table {

namespace {

constexpr size_t kTile = 256;

// Calls `each(i, value)` for one candidate's states from `first` on.
template <class Each>
[[gnu::always_inline]] inline void for_values(const Candidate& candidate, size_t first,
                                              size_t count, Each each) {
  const double *futures = candidate.futures + first, reward = candidate.reward;
  if (const double* rewards = candidate.rewards) {
    for (size_t i = 0; i < count; ++i) each(i, futures[i] + rewards[first + i]);
  } else {
    for (size_t i = 0; i < count; ++i) each(i, futures[i] + reward);
  }
}

// Every comparison with NaN is false, so an illegal action never wins.
PLANNER_VECTORISED void best_of_tile(std::span<const Candidate> candidates, double tie_floor,
                                     size_t first, size_t count, double* values, int32_t* choices) {
  double best[kTile], enough[kTile], chosen[kTile];
  std::fill_n(best, count, -INFINITY), std::fill_n(chosen, count, 0);
  for (const Candidate& candidate : candidates)
    for_values(candidate, first, count,
               [&](size_t i, double value) { best[i] = value > best[i] ? value : best[i]; });
  for (size_t i = 0; i < count; ++i)
    enough[i] = best[i] - kTie * std::max(std::abs(best[i]), tie_floor);
  for (size_t number = candidates.size(); number-- > 0;)
    for_values(candidates[number], first, count,
               [&, name = double(number)](size_t i, double value) {
                 chosen[i] = value >= enough[i] ? name : chosen[i];
               });
  for (size_t i = 0; i < count; ++i)
    values[first + i] = best[i], choices[first + i] = int32_t(chosen[i]);
}

}  // namespace

void select(std::span<const Candidate> candidates, Rule rule, double tie_floor,
            std::span<double> values, int32_t* choices) {
  if (rule == Rule::kBest) {
    for (size_t first = 0; first < values.size(); first += kTile)
      best_of_tile(candidates, tie_floor, first, std::min(kTile, values.size() - first),
                   values.data(), choices);
    return;
  }
  for (size_t state = 0; state < values.size(); ++state) {
    double sum = 0, count = 0;
    for (const Candidate& candidate :
         rule == Rule::kGiven ? candidates.subspan(std::max(0, choices[state]), 1) : candidates)
      for_values(candidate, state, 1, [&](size_t, double value) {
        if (!std::isnan(value)) sum += value, ++count;
      });
    values[state] = sum / std::max(1.0, count);
  }
}

}  // namespace planner::table
