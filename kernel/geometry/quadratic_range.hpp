// The exact range of a quadratic over a bounded polytope.
#pragma once

#include "geometry/tests.hpp"

namespace planner::geometry {

// Over the closure. The time is exponential in the number of axes.
Interval quadratic_range(const Polynomial& quadratic, const Polytope& polytope, const Tests& tests,
                         Budget& budget);

}  // namespace planner::geometry
