#include "array/average.hpp"

#include <numeric>

namespace planner::array {

namespace {

// Lines are cut into parts of this length, so that what the rows of one part read stays in cache.
constexpr size_t kPart = 256;

struct Matrix {
  const size_t* starts;
  const Node* offsets;
  const double* probabilities;
};

// Four doubles at any address, which stay in one register.
using Four [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]] = double;

template <size_t kCount>
[[gnu::always_inline]] inline void mean_of_lanes(const Matrix& matrix, size_t begin, size_t end,
                                                 const double* from, double* to) {
  Four sums[kCount] = {};
  for (size_t e = begin; e < end; ++e) {
    const Four* lanes = reinterpret_cast<const Four*>(from + matrix.offsets[e]);
#pragma GCC unroll 4
    for (size_t i = 0; i < kCount; ++i) sums[i] += matrix.probabilities[e] * lanes[i];
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < kCount; ++i) reinterpret_cast<Four*>(to)[i] = sums[i];
}

PLANNER_VECTORISED void mean_of_lines(Matrix matrix, std::span<const Node> rows, size_t count,
                                      size_t inner, const double* from, double* to) {
  for (const Node row : rows) {
    const size_t begin = matrix.starts[row], end = matrix.starts[row + 1];
    double* line = to + row * inner;
    size_t i = 0;
    for (; i + 16 <= count; i += 16) mean_of_lanes<4>(matrix, begin, end, from + i, line + i);
    for (; i + 4 <= count; i += 4) mean_of_lanes<1>(matrix, begin, end, from + i, line + i);
    for (; i < count; ++i) {
      double sum = 0;
      for (size_t e = begin; e < end; ++e)
        sum += matrix.probabilities[e] * from[matrix.offsets[e] + i];
      line[i] = sum;
    }
  }
}

void mean_of_rows(Matrix matrix, std::span<const Node> rows, const double* from, double* to) {
  const auto term = [&](size_t e) { return matrix.probabilities[e] * from[matrix.offsets[e]]; };
  for (const Node row : rows) {
    size_t e = matrix.starts[row];
    const size_t end = matrix.starts[row + 1];
    double sum = 0, other = 0;  // two chains of additions, which do not wait for each other
    for (; e + 2 <= end; e += 2) sum += term(e), other += term(e + 1);
    to[row] = (e < end ? sum + term(e) : sum) + other;
  }
}

}  // namespace

Average::Average(Node first, std::span<const Node> bases, size_t inner, size_t width,
                 std::span<const Node> offsets, std::span<const double> probabilities)
    : first_(first), inner_(Node(inner)), bases_(bases.begin(), bases.end()) {
  const bool is_shared = probabilities.size() == width;
  if (!width || !inner || bases.empty() || offsets.empty() || offsets.size() % width ||
      !(is_shared || probabilities.size() == offsets.size()))
    throw std::invalid_argument("the arrays of an average do not fit together");
  if (size_t{std::ranges::max(bases)} + std::ranges::max(offsets) + inner > first)
    throw std::invalid_argument("an average reads a node that comes after it");
  offsets_.reserve(offsets.size()), probabilities_.reserve(offsets.size());
  starts_.reserve(offsets.size() / width + 1);
  for (size_t start = 0; start < offsets.size(); start += width) {
    const double* chances = &probabilities[is_shared ? 0 : start];
    for (size_t e = 0; e < width;) {
      const Node offset = offsets[start + e];
      double sum = 0;
      for (; e < width && offsets[start + e] == offset; ++e) sum += chances[e];
      if (sum != 0) offsets_.push_back(offset), probabilities_.push_back(sum);
    }
    starts_.push_back(offsets_.size());
  }
  needed_rows_.resize(row_count()), needed_entries_ = offsets_.size();
  std::iota(needed_rows_.begin(), needed_rows_.end(), 0);
}

void Average::apply(double* values, const Budget& budget, size_t threads) const {
  const Matrix matrix{starts_.data(), offsets_.data(), probabilities_.data()};
  const size_t rows = needed_rows_.size(), parts = (inner_ + kPart - 1) / kPart;
  if (!rows) return;
  // One item is one row of one part of one base.
  const size_t each = (needed_entries_ / rows + 1) * std::min<size_t>(inner_, kPart);
  in_slabs(budget, bases_.size() * parts * rows, each, threads, [&](size_t item, size_t end) {
    while (item < end) {
      const size_t count = std::min(rows - item % rows, end - item);
      const size_t base = item / rows / parts, start = item / rows % parts * kPart;
      const std::span own(&needed_rows_[item % rows], count);
      const double* from = values + bases_[base] + start;
      double* to = values + first_ + base * row_count() * inner_ + start;
      if (inner_ == 1) {
        mean_of_rows(matrix, own, from, to);
      } else {
        mean_of_lines(matrix, own, std::min(kPart, inner_ - start), inner_, from, to);
      }
      item += count;
    }
  });
}

void Average::keep(const uint8_t* is_marked) {
  std::erase_if(needed_rows_, [&](Node row) {
    for (size_t base = 0; base < bases_.size(); ++base) {
      const uint8_t* line = is_marked + first_ + (base * row_count() + row) * inner_;
      if (std::find(line, line + inner_, 1) != line + inner_) return false;
    }
    needed_entries_ -= starts_[row + 1] - starts_[row];
    return true;
  });
}

}  // namespace planner::array
