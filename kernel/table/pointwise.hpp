// Loops that treat each state of a dense table on its own.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace planner::table {

// The least and the greatest of some numbers.
using Bounds = std::pair<double, double>;

// result[i] = factor * source[places[i]]. Every place lies within the source.
void gather(const double* source, std::span<const uint32_t> places, double factor, double* result,
            size_t threads);

// Gives the distinct places in ascending order, and replaces each place by its rank among those.
std::vector<uint32_t> rank_places(std::span<uint32_t> places);

// What a backup found for some entries, and what becomes of it for each state.
struct Spreading {
  std::span<const uint32_t> entries;  // for each state
  const double *best, *shared_rewards;
  const int32_t* choices;
  double* values;   // which may be `best` itself, if each state has its own place there
  int32_t* policy;  // holds the last one

  // Gives the bounds of the values, and whether the policy changed.
  std::pair<Bounds, bool> run(size_t threads) const;
};

Bounds bounds_of(std::span<const double> f);

// The bounds of f - g, where equal values differ by 0.
Bounds difference_bounds(std::span<const double> f, const double* g, size_t threads);

}  // namespace planner::table
