// Expectations of ADDs, with no primed copy of the variables and no product diagrams.
#pragma once

#include <span>

#include "add/transition.hpp"

namespace planner::add {

// The sum over v of P(v) * cases[v], where the leaves of `table` name the rows P (see rows.hpp).
// A case of probability 0 is never visited. With certain rows this is if-then-else.
Ref mix(Store& store, Ref table, std::span<const Ref> cases);

// The index of the value of the variable at `level`: also the table that leaves it unchanged.
Ref identity(Store& store, uint32_t level);

// The expected value of `f` after the transition, as a function of the variables before it.
Ref expect(Store& store, Ref f, const Transition& transition);

}  // namespace planner::add
