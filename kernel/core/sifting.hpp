// Finding a better variable order for one diagram (Rudell 1993).
#pragma once

#include "core/budget.hpp"
#include "core/flat.hpp"
#include "core/order.hpp"

namespace planner {

// Moves each variable in turn to the level at which the diagram is smallest. This works on a copy,
// so stores need neither reference counts nor a table for each level. Gives the variables from the
// root down, and the size that the diagram has in that order.
std::pair<std::vector<uint32_t>, size_t> sift(const Flat& diagram, const Order& order,
                                              Budget& budget);

}  // namespace planner
