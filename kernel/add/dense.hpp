// Between ADDs and dense tables. A table's variables are in the store's order, and the last changes
// fastest.
#pragma once

#include <span>
#include <vector>

#include "add/store.hpp"
#include "core/flat.hpp"

namespace planner::add {

// Adds the values of `f` to the table.
void add_to_dense(const Store& store, Ref f, const std::vector<uint32_t>& variables,
                  std::span<double> table);

template <class Number>
Ref from_dense(Store& store, const std::vector<uint32_t>& variables, std::span<const Number> table);

// The reduced diagram of a table, with ties merged. It is built level by level and in no store,
// which takes a fraction of the time and memory. `arities` are by variable.
Flat flat_of_table(Budget& budget, const std::vector<uint32_t>& arities,
                   const std::vector<uint32_t>& variables, std::span<const double> table);

}  // namespace planner::add
