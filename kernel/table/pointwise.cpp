#include "table/pointwise.hpp"

#include <atomic>
#include <bit>
#include <cmath>
#include <mutex>

#include "core/parallel.hpp"

namespace planner::table {

namespace {

constexpr size_t kTile = 512;
constexpr size_t kCostOfSpreading = 16;  // in entries of a pass, as it often writes fresh memory

PLANNER_VECTORISED Bounds widened(Bounds bounds, std::span<const double> values) {
  double low = bounds.first, high = bounds.second;
#pragma omp simd reduction(min : low) reduction(max : high)
  for (size_t i = 0; i < values.size(); ++i) {
    low = values[i] < low ? values[i] : low;
    high = values[i] > high ? values[i] : high;
  }
  return {low, high};
}

// Tells whether the policy changed. Where the entries follow each other, no gathering is needed.
PLANNER_VECTORISED bool spread(const Spreading& all, size_t begin, size_t end) {
  const auto [entries, best, shared_rewards, choices, values, policy] = all;
  uint32_t jumps = 0;
  int32_t changes = 0;
  for (size_t i = begin + 1; i < end; ++i) jumps |= entries[i] ^ (entries[i - 1] + 1);
  const size_t shift = entries[begin] - begin;
  if (jumps) {
    for (size_t i = begin; i < end; ++i) {
      const uint32_t entry = entries[i];
      values[i] = best[entry] + shared_rewards[i];
      changes |= std::exchange(policy[i], choices[entry]) ^ choices[entry];
    }
  } else {
#pragma omp simd
    for (size_t i = begin; i < end; ++i) values[i] = best[i + shift] + shared_rewards[i];
    for (size_t i = begin; i < end; ++i) changes |= policy[i] ^ choices[i + shift];
    if (changes) std::copy(choices + (begin + shift), choices + (end + shift), policy + begin);
  }
  return changes;
}

PLANNER_VECTORISED std::vector<uint32_t> ranked(std::span<uint32_t> places) {
  struct Word {
    uint32_t bits, first_rank;
  };
  uint32_t last = 0;
  for (uint32_t place : places) last = std::max(last, place);
  std::vector<Word> words(last / 32 + 1);
  for (uint32_t place : places) words[place / 32].bits |= 1u << place % 32;
  std::vector<uint32_t> distinct;
  for (size_t i = 0; i < words.size(); ++i) {
    words[i].first_rank = uint32_t(distinct.size());
    for (uint32_t bits = words[i].bits; bits; bits &= bits - 1)
      distinct.push_back(uint32_t(32 * i + std::countr_zero(bits)));
  }
  for (uint32_t& place : places) {
    const auto [bits, first_rank] = words[place / 32];
    place = first_rank + std::popcount(bits & ((1u << place % 32) - 1));
  }
  return distinct;
}

// The bounds of what `fill(begin, end, spare)` points to, for tiles that cover [0, count).
template <class Fill>
Bounds bounds_by_tiles(size_t count, size_t cost_of_one, size_t threads, Fill fill) {
  Bounds all{INFINITY, -INFINITY};
  std::mutex mutex;
  in_parallel(count, cost_of_one, threads, [&](size_t begin, size_t end) {
    Bounds own{INFINITY, -INFINITY};
    for (double spare[kTile]; begin < end; begin += kTile) {
      const size_t size = std::min(kTile, end - begin);
      own = widened(own, {fill(begin, begin + size, spare), size});
    }
    const std::lock_guard lock(mutex);
    all = {std::min(all.first, own.first), std::max(all.second, own.second)};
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

std::vector<uint32_t> rank_places(std::span<uint32_t> places) { return ranked(places); }

std::pair<Bounds, bool> Spreading::run(size_t threads) const {
  std::atomic<bool> has_changed = false;
  const auto fill = [&](size_t begin, size_t end, double*) {
    if (spread(*this, begin, end) && !has_changed) has_changed = true;
    return values + begin;
  };
  const Bounds bounds = bounds_by_tiles(entries.size(), kCostOfSpreading, threads, fill);
  return {bounds, has_changed};
}

Bounds bounds_of(std::span<const double> f) { return widened({INFINITY, -INFINITY}, f); }

Bounds difference_bounds(std::span<const double> f, const double* g, size_t threads) {
  return bounds_by_tiles(f.size(), 2, threads, [&](size_t begin, size_t end, double* differences) {
    for (size_t i = begin; i < end; ++i) differences[i - begin] = f[i] == g[i] ? 0 : f[i] - g[i];
    return differences;
  });
}

}  // namespace planner::table
