// Pointwise operations on AADDs.
//
// Each takes out of its cache key whatever it can apply to the result afterwards, so that all
// affine images of two nodes share one entry.
#pragma once

#include "aadd/store.hpp"

namespace planner::aadd {

Result plus(Store& store, Edge f, Edge g);
Result times(Store& store, Edge f, Edge g);

// The better of two diagrams at each point, and where that is the challenger, who must win by
// more than about `tie`. What a tie gives up is counted in the error.
Decision contest(Store& store, Edge holder, Edge challenger, double tie);

// The mean of two cases under an ADD of rows (see rows.hpp).
Result mix(Store& store, Ref table, Edge f, Edge g);

}  // namespace planner::aadd
