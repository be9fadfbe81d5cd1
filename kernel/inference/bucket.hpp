// One step of variable elimination on dense tables, which never stores the product.
#pragma once

#include <span>
#include <vector>

#include "core/budget.hpp"

namespace planner::inference {

struct Operand {
  const double* values;
  std::vector<size_t> strides;  // along each axis of the result, and last along the variable
};

struct Bucket {
  std::vector<Operand> operands;
  std::vector<size_t> arities;  // of each axis of the result, and last of the variable

  // The sum of the products over the variable or, with a weight of 0, their maximum. On logarithms,
  // any weight w gives the power sum (sum of product^(1/w))^w.
  void eliminate(bool are_logs, double weight, std::span<double> result, size_t threads,
                 const Budget& budget) const;
};

}  // namespace planner::inference
