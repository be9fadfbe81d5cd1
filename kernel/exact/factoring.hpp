// Quadratics that are products of two linear polynomials, so that their tests stay linear.
#pragma once

#include "exact/polynomial.hpp"

namespace planner::exact {

// Two linear polynomials whose product is the quadratic, if there are such with exact coefficients.
std::optional<std::pair<Polynomial, Polynomial>> linear_factors(const Polynomial& quadratic,
                                                                Budget& budget);

}  // namespace planner::exact
