// From a table over classes to an ADD over the variables that tell the classes apart.
#pragma once

#include <span>
#include <vector>

#include "add/store.hpp"

namespace planner::lumped {

// `axes` has, for each axis of the table, the diagram whose leaves are the places 0, 1, ... on it.
// Each tests only levels above those of the next, and the last axis changes fastest.
template <class Number>
Ref to_diagram(add::Store& store, const std::vector<Ref>& axes, std::span<const Number> table);

}  // namespace planner::lumped
