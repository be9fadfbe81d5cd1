// Averaging one variable out of a dense table.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/rows.hpp"

namespace planner::table {

// A variable's distribution: for each setting of its parents, the number of a row.
struct Draw {
  std::vector<uint32_t> choices;
  std::vector<std::vector<Outcome>> rows;
};

// An axis of the result, and how far one step along it moves in the two inputs.
struct Axis {
  size_t size, source_stride, choice_stride;
};

// result[i] = the sum over v of rows[choices[i]](v) * source[i, v].
class Contraction {
 public:
  // `axes` go from the outermost in. `value_stride` is that of the averaged axis in the source.
  Contraction(std::shared_ptr<const Draw> draw, std::vector<Axis> axes, size_t value_stride);

  void run(const double* source, size_t first_choice, double* result) const;

  size_t size() const { return size_; }

  // How many entries of the source it spans, and the greatest `first_choice` that it can take.
  size_t source_size() const { return source_size_; }
  size_t last_choice() const { return last_choice_; }

  struct Term {
    size_t offset;
    double weight;
  };
  struct Cell {
    uint32_t source, choice, result;
  };
  struct Loop {
    size_t size = 1, source_stride = 0, choice_stride = 0, result_stride = 0;
  };

  // The result is a list of blocks, and a block a list of cells. The entries of a cell share one
  // row. They are a run that is contiguous in the source, which vector instructions take; where
  // that is short, it is repeated along another axis.
  struct Block {
    size_t run = 1;
    Loop repeats;
    std::vector<Cell> cells;
    std::vector<Term> terms;  // two or more for each row, so that the usual case needs no branch
    std::vector<uint32_t> row_starts = {0};
  };

 private:
  std::shared_ptr<const Draw> draw_;
  Block block_;
  std::vector<Loop> outer_;
  size_t size_ = 1, blocks_ = 1, source_size_ = 1, last_choice_ = 0;
};

}  // namespace planner::table
