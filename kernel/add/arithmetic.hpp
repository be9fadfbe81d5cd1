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
// more than a tie. Both results are right only on the set `care`.
Pair contest(Store& store, Ref holder, Ref challenger, Ref care, double floor);

// A 0/1 set as the variables at and below the level see it, whatever those above it are.
Ref projected(Store& store, Ref set, uint32_t level);

}  // namespace planner::add
