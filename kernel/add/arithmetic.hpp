// Pointwise operations on two ADDs.
#pragma once

#include "add/store.hpp"
#include "core/ties.hpp"

namespace planner::add {

Ref plus(Store& store, Ref f, Ref g);

// Equal values differ by 0, even infinite ones.
Ref minus(Store& store, Ref f, Ref g);

// 0 times infinity is 0.
Ref times(Store& store, Ref f, Ref g);

Ref maximum(Store& store, Ref f, Ref g);

// The better of two diagrams at each point, and 1 where that is the challenger, who must win by
// more than a tie.
Pair contest(Store& store, Ref holder, Ref challenger, double floor);

}  // namespace planner::add
