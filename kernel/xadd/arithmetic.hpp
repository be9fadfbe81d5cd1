// Pointwise operations on XADDs.
#pragma once

#include "xadd/building.hpp"

namespace planner::xadd {

// Minus infinity wins a sum, equal infinities differ by 0, and 0 times infinity is 0. A maximum
// keeps the annotations of its winner: on a tie `f`, unless only `g` is reached. Comparisons give 0
// or 1.
Edge apply(Store& store, Operation operation, Edge f, Edge g, Region region);

// The condition's leaves are 0 and 1.
Edge where(Store& store, Edge condition, Edge then, Edge otherwise, Region region);

}  // namespace planner::xadd
