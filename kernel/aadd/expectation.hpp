// Expectations of AADDs, by the same recursion as for ADDs.
#pragma once

#include "aadd/store.hpp"
#include "add/expectation.hpp"

namespace planner::aadd {

// The mean of any number of cases under an ADD of rows.
Result mix(Store& store, Ref table, std::span<const Result> cases);

Result expect(Store& store, Edge f, const add::Transition& transition);

}  // namespace planner::aadd
