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

  size_t size() const { return blocks_ * block_.cells.size() * block_.run; }

  // How many entries of the source it spans, and the greatest `first_choice` that it can take.
  size_t source_size() const { return source_size_; }
  size_t last_choice() const { return last_choice_; }

  struct Term {
    size_t offset;
    double weight;
  };
  // Every row has two terms or more, so that the usual case of two needs no branch.
  struct Row {
    Term first, second;
    uint32_t more_begin, more_end;
  };
  struct Cell {
    uint32_t source, choice;
  };

  // The result is a list of blocks, a block a list of cells, and a cell a run of entries that
  // share one row and are contiguous in the source: the part that vector instructions take.
  struct Block {
    size_t run = 1;
    std::vector<Cell> cells;
    std::vector<Row> rows;
    std::vector<Term> more;
  };

 private:
  std::shared_ptr<const Draw> draw_;
  Block block_;
  std::vector<Axis> outer_;
  size_t blocks_ = 1, source_size_ = 1, last_choice_ = 0;
};

}  // namespace planner::table
