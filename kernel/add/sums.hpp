// Sums of an ADD over the values of variables.
#pragma once

#include "add/store.hpp"

namespace planner::add {

// The sum over all values of these variables, also of those that a path does not test.
Ref sum_out(Store& store, Ref f, const std::vector<uint32_t>& variables);

// For each value of each of these variables in turn, the sum of `f` where the variable has that
// value. `f` tests no other variable, and is at least 0.
std::vector<double> sums_by_value(Store& store, Ref f, const std::vector<uint32_t>& variables);

}  // namespace planner::add
