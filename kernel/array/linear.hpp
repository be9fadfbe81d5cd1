// Linear equations x = b + P x, for a sparse matrix P whose rows sum to 1 at most.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/budget.hpp"

namespace planner::array {

// The first rows are states. Any others are chance nodes, which read only rows before them.
class LinearSystem {
 public:
  // The arrays are those of the compressed sparse row form, and must outlive the system.
  LinearSystem(std::shared_ptr<Budget> budget, size_t states, std::span<const int64_t> starts,
               std::span<const uint32_t> columns, std::span<const double> weights);

  size_t states() const { return states_; }
  size_t rows() const { return starts_.size() - 1; }

  // Does one step, and gives the least and the most that it added to a state with a row. In place,
  // a state is updated after those that it leads to, as far as cycles allow (Gauss-Seidel).
  std::pair<double, double> sweep(const double* b, double* x, bool is_in_place);

  // Gaussian elimination, for one strongly connected component after the other. It fails, with `x`
  // partly changed, if that takes more work than given or the equations are singular.
  bool eliminate(const double* b, double* x, double most_work);
  // Writes b + P x to `y`, where all rows are states. Gives the least and the most of y - x.
  std::pair<double, double> step(const double* b, const double* x, double* y, size_t threads) const;
  // Elimination in the rows' own order, which suits a narrow band or ring. It fails, and changes
  // nothing, if that would take more work than given.
  bool solve_banded(const double* b, double* x, double most_work, bool is_ring);
  // BiCGSTAB (van der Vorst 1992) on symmetric Gauss-Seidel sweeps. It tells whether such a sweep
  // changes no row by more than `precision` within so many steps. If not, `x` is of no use.
  bool solve_by_krylov(const double* b, double* x, double precision, size_t steps);

 private:
  double row_value(size_t row, const double* b, const double* x) const;
  void find_components();

  std::shared_ptr<Budget> budget_;
  size_t states_;
  std::span<const int64_t> starts_;
  std::span<const uint32_t> columns_;
  std::span<const double> weights_;
  std::vector<uint32_t> order_, component_ends_;  // a row comes after those that it reads
  std::vector<double> scratch_;
};

}  // namespace planner::array
