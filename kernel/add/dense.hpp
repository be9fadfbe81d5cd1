// Between ADDs and dense tables. A table's variables are in the store's order, and the last changes
// fastest.
#pragma once

#include <span>
#include <vector>

#include "add/store.hpp"

namespace planner::add {

// Adds the values of `f` to the table.
void add_to_dense(const Store& store, Ref f, const std::vector<uint32_t>& variables,
                  std::span<double> table);

template <class Number>
Ref from_dense(Store& store, const std::vector<uint32_t>& variables, std::span<const Number> table);

}  // namespace planner::add
