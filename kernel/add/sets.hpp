// Operations for sets of states, which are ADDs with the leaves 0 and 1.
#pragma once

#include "add/store.hpp"
#include "core/flat.hpp"

namespace planner::add {

// A diagram that equals `f` on the set, and is usually smaller (Coudert and Madre 1990). All its
// values are values of `f` on the set, which must not be empty.
Ref restrict(Store& store, Ref f, Ref set);

// The largest value over all values of these variables.
Ref max_out(Store& store, Ref f, const std::vector<uint32_t>& variables);

// The share of all states that lie in the set, as its logarithm to base 2.
double log_share(Store& store, Ref set);

// A diagram in any order, from this store or another. `variables` renumbers its tests.
Ref load(Store& store, const Flat& flat, const std::vector<uint32_t>& variables);

}  // namespace planner::add
