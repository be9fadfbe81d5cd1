#include "table/pointwise.hpp"

#include <cmath>
#include <mutex>

#include "core/parallel.hpp"

namespace planner::table {

namespace {

// The bounds of `value(i)` for each i below `count`.
template <class Value>
Bounds bounds_of(size_t count, size_t threads, Value value) {
  constexpr size_t kLanes = 4;  // independent chains of comparisons
  Bounds all{INFINITY, -INFINITY};
  std::mutex mutex;
  in_parallel(count, 2, threads, [&](size_t begin, size_t end) {
    double low[kLanes], high[kLanes];
    std::fill_n(low, kLanes, INFINITY), std::fill_n(high, kLanes, -INFINITY);
    const auto note = [&](size_t lane, double x) {
      low[lane] = std::min(low[lane], x), high[lane] = std::max(high[lane], x);
    };
    for (; begin + kLanes <= end; begin += kLanes)
      for (size_t lane = 0; lane < kLanes; ++lane) note(lane, value(begin + lane));
    for (; begin < end; ++begin) note(0, value(begin));
    const std::lock_guard lock(mutex);
    all = {std::min(all.first, std::ranges::min(low)),
           std::max(all.second, std::ranges::max(high))};
  });
  return all;
}

}  // namespace

void gather(const double* source, std::span<const uint32_t> places, double factor, double* result,
            size_t threads) {
  in_parallel(places.size(), 2, threads, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) result[i] = factor * source[places[i]];
  });
}

std::pair<Bounds, bool> Spreading::run(size_t threads) const {
  std::once_flag first_change;
  bool has_changed = false;
  in_parallel(entries.size(), 2, threads, [&](size_t begin, size_t end) {
    int32_t changes = 0;
    for (size_t i = begin; i < end; ++i)
      changes |= std::exchange(policy[i], choices[entries[i]]) ^ choices[entries[i]];
    if (changes) std::call_once(first_change, [&] { has_changed = true; });
  });
  const auto value = [&](size_t i) { return values[i] = best[entries[i]] + shared_rewards[i]; };
  return {bounds_of(entries.size(), threads, value), has_changed};
}

Bounds difference_bounds(std::span<const double> f, const double* g, size_t threads) {
  return bounds_of(f.size(), threads, [&](size_t i) { return f[i] == g[i] ? 0 : f[i] - g[i]; });
}

}  // namespace planner::table
