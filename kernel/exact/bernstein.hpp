// Bounds on a polynomial over a box.
#pragma once

#include <map>

#include "exact/polynomial.hpp"

namespace planner::exact {

// The range of the Bernstein coefficients where the box is bounded and they are few, which closes
// in on the true range as the square of the box's width. Otherwise, by interval arithmetic.
Interval enclosure(const Polynomial& p, const std::map<uint32_t, Interval>& box, Budget& budget);

}  // namespace planner::exact
