// When two values count as equal.
#pragma once

#include <algorithm>
#include <cmath>

namespace planner {

// Values this close, relative to their size, are taken to differ only by rounding.
constexpr double kTie = 0x1p-46;

// Whether x is above y by more than a tie. Sizes below `floor` count as `floor`.
inline bool exceeds(double x, double y, double floor) {
  // No branches, so that loops over tables can be vectorised.
  const double size = std::max(std::max(std::abs(x), std::abs(y)), floor);
  return (x > y) & ((y == -INFINITY) | (x - y > kTie * size));
}

}  // namespace planner
