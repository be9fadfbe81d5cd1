// Copies the rows of a user's transition matrices into one matrix, and checks them on the way.
#pragma once

#include <cstdint>
#include <span>

#include "core/budget.hpp"

namespace planner::matrix {

// A matrix in compressed sparse rows or, with no `starts`, a dense one whose rows lie `stride`
// apart.
struct Block {
  size_t rows, stride;
  const double* data;
  std::span<const int64_t> starts;
  std::span<const int32_t> columns;
};

// Row i of the result is row `rows[i]` of block `blocks[i]`, scaled to sum to 1. The result is
// dense if it has no `starts`, and else leaves zeros out. Gives the first i that is no
// distribution, or -1.
int64_t copy_rows(Budget& budget, std::span<const Block> sources, std::span<const int32_t> blocks,
                  std::span<const int32_t> rows, size_t width, double tolerance,
                  std::span<int64_t> starts, std::span<uint32_t> columns, std::span<double> chances,
                  size_t threads);

}  // namespace planner::matrix
