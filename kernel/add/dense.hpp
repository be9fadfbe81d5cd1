// ADDs to and from dense tables. A table lists some variables in the store's order, and the last
// of them changes fastest.
#pragma once

#include <span>
#include <vector>

#include "add/store.hpp"

namespace planner::add {

// `f` tests no other variables than these.
void to_dense(const Store& store, Ref f, const std::vector<uint32_t>& variables,
              std::span<double> table);

Ref from_dense(Store& store, const std::vector<uint32_t>& variables, std::span<const double> table);

}  // namespace planner::add
