// Expectations of ADDs, with no primed copy of the variables and no product diagrams.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "add/store.hpp"

namespace planner::add {

// The sum over v of P(v) * cases[v], where the leaves of `table` name the rows P (see rows.hpp).
// A case of probability 0 is never visited. With certain rows this is if-then-else.
Ref mix(Store& store, Ref table, std::span<const Ref> cases);

// The index of the value of the variable at `level`: also the table that leaves it unchanged.
Ref identity(Store& store, uint32_t level);

// Variables that are drawn anew, independently, each with its table. The others keep their value.
struct Transition {
  std::vector<std::pair<uint32_t, Add>> tables;
};

// The expected value of `f` after the transition, as a function of the variables before it.
Ref expect(Store& store, Ref f, const Transition& transition);

}  // namespace planner::add
