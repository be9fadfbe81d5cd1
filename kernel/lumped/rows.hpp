// Finds the equal rows of a table.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/budget.hpp"

namespace planner::lumped {

struct DistinctRows {
  std::vector<uint32_t> numbers;  // of each row's kind, in the order of first appearance
  std::vector<int64_t> starts;    // of the first row of each kind
};

// From each of the `starts` on, the table has `count` rows of `width` entries. Rows are equal if
// their bits are.
DistinctRows distinct_rows(const double* table, std::span<const int64_t> starts, size_t count,
                           size_t width, const Budget& budget);

}  // namespace planner::lumped
