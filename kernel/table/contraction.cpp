#include "table/contraction.hpp"

#include <array>
#include <span>
#include <stdexcept>

#include "core/parallel.hpp"

namespace planner::table {

namespace {

using Block = Contraction::Block;
using Term = Contraction::Term;

constexpr size_t kCellsInABlock = 64;
constexpr size_t kSums = 4;               // that are kept in registers at once
constexpr size_t kLongRun = 4 * kSums;    // which has enough vectors for these
constexpr size_t kMostSpanned = 1 << 10;  // entries, by the repeats of a cell

struct Inputs {
  const double* source;
  const uint32_t* choices;
};

// Calls `each(first)` for tiles that cover [0, count). The last may overlap the one before.
template <class Each>
[[gnu::always_inline]] inline void for_tiles(size_t count, size_t tile, Each each) {
  for (size_t first = 0; first < count; first += tile) each(std::min(first, count - tile));
}

template <size_t Width>
struct Lanes {
  using Type [[gnu::vector_size(8 * Width), gnu::aligned(8), gnu::may_alias]] = double;
};
template <>
struct Lanes<1> {
  using Type = double;
};

// Fills `Count` vectors of `Width` entries each, which lie one step apart.
template <size_t Width, size_t Count>
[[gnu::always_inline]] inline void fill_tile(const auto& row, const double* source,
                                             size_t source_step, double* result,
                                             size_t result_step) {
  using Vector = typename Lanes<Width>::Type;
  const auto at = [&](const Term& term, size_t i) {
    return source + term.offset + i * source_step;
  };
  Vector sums[Count];
  for (size_t i = 0; i < Count; ++i)
    sums[i] = row[0].weight * *reinterpret_cast<const Vector*>(at(row[0], i));
  for (size_t term = 1; term < row.size(); ++term)
    for (size_t i = 0; i < Count; ++i)
      sums[i] += row[term].weight * *reinterpret_cast<const Vector*>(at(row[term], i));
  for (size_t i = 0; i < Count; ++i) *reinterpret_cast<Vector*>(result + i * result_step) = sums[i];
}

// Calls `each(row, from, to)` for every cell. Rows of two terms are passed in registers.
template <bool HasPairs>
[[gnu::always_inline]] inline void for_cells(const Block& block, Inputs inputs, double* result,
                                             auto each) {
  const Term* terms = block.terms.data();
  const uint32_t* starts = block.row_starts.data();
  for (const auto cell : block.cells) {
    const size_t row = inputs.choices[cell.choice];
    const double* from = inputs.source + cell.source;
    if constexpr (HasPairs)
      each(std::array{terms[2 * row], terms[2 * row + 1]}, from, result + cell.result);
    else
      each(std::span(terms + starts[row], terms + starts[row + 1]), from, result + cell.result);
  }
}

[[gnu::flatten]] PLANNER_VECTORISED void fill_long_pairs(const Block& block, Inputs inputs,
                                                         double* result) {
  for_cells<true>(block, inputs, result,
                  [run = block.run](auto row, const double* from, double* to) {
                    const double *f = from + row[0].offset, *g = from + row[1].offset;
                    const double p = row[0].weight, q = row[1].weight;
#pragma omp simd
                    for (size_t i = 0; i < run; ++i) to[i] = p * f[i] + q * g[i];
                  });
}

[[gnu::flatten]] PLANNER_VECTORISED void fill_long_runs(const Block& block, Inputs inputs,
                                                        double* result) {
  for_cells<false>(block, inputs, result,
                   [run = block.run](auto row, const double* from, double* to) {
                     for_tiles(run, kLongRun,
                               [&](size_t i) { fill_tile<4, kSums>(row, from + i, 4, to + i, 4); });
                   });
}

template <size_t Width, bool HasPairs>
[[gnu::always_inline]] inline void fill_repeats(const Block& block, Inputs inputs, double* result) {
  const size_t run = Width == 1 ? 1 : block.run;
  const Contraction::Loop repeats = block.repeats;
  const size_t source_step = repeats.source_stride, result_step = repeats.result_stride;
  for_cells<HasPairs>(block, inputs, result, [&](auto row, const double* from, double* to) {
    for_tiles(run, Width, [&](size_t i) {
      if (HasPairs || repeats.size == 1) {
#pragma GCC unroll 2
        for (size_t j = 0; j < repeats.size; ++j)
          fill_tile<Width, 1>(row, from + i + j * source_step, 0, to + i + j * result_step, 0);
        return;
      }
      for_tiles(repeats.size, kSums, [&](size_t j) {
        fill_tile<Width, kSums>(row, from + i + j * source_step, source_step,
                                to + i + j * result_step, result_step);
      });
    });
  });
}

template <bool HasPairs>
[[gnu::always_inline]] inline void fill_short(const Block& block, Inputs inputs, double* result) {
  if (block.run >= 4) return fill_repeats<4, HasPairs>(block, inputs, result);
  if (block.run >= 2) return fill_repeats<2, HasPairs>(block, inputs, result);
  fill_repeats<1, HasPairs>(block, inputs, result);
}

[[gnu::flatten]] PLANNER_VECTORISED void fill_short_pairs(const Block& block, Inputs inputs,
                                                          double* result) {
  fill_short<true>(block, inputs, result);
}

[[gnu::flatten]] PLANNER_VECTORISED void fill_short_runs(const Block& block, Inputs inputs,
                                                         double* result) {
  fill_short<false>(block, inputs, result);
}

// Takes out the innermost axes along which a row stays the same, if they make one long enough.
Contraction::Loop take_repeats(std::vector<Contraction::Loop>& loops) {
  for (size_t end = loops.size(); end-- > 0;) {
    Contraction::Loop joined = loops[end];
    if (joined.choice_stride || joined.result_stride > kMostSpanned / kSums) continue;
    size_t begin = end;
    for (; begin > 0; joined.size *= loops[--begin].size) {
      const auto [size, source_stride, choice_stride, result_stride] = loops[begin - 1];
      const bool continues = !choice_stride && source_stride == joined.size * joined.source_stride;
      if (!continues || size * result_stride > kMostSpanned) break;
    }
    if (joined.size < kSums) continue;
    loops.erase(loops.begin() + begin, loops.begin() + end + 1);
    return joined;
  }
  return {};
}

}  // namespace

Contraction::Contraction(std::shared_ptr<const Draw> draw, std::vector<Axis> axes,
                         size_t value_stride)
    : draw_(std::move(draw)) {
  auto& terms = block_.terms;
  for (const auto& outcomes : draw_->rows) {
    const size_t last = outcomes.at(outcomes.size() - 1).value * value_stride;
    source_size_ = std::max(source_size_, last + 1);
    // Two halves are exact, and unlike a weight of 0 they are safe with minus infinity.
    if (outcomes.size() == 1)
      terms.insert(terms.end(), 2, {last, 0.5});
    else
      for (auto [value, probability] : outcomes)
        terms.push_back({value * value_stride, probability});
    block_.row_starts.push_back(uint32_t(terms.size()));
  }

  size_t choices = 1;
  std::vector<Loop> loops;
  for (auto axis = axes.rbegin(); axis != axes.rend(); size_ *= axis++->size) {
    const auto [size, source_stride, choice_stride] = *axis;
    source_size_ += (size - 1) * source_stride, choices += (size - 1) * choice_stride;
    if (size > 1) loops.insert(loops.begin(), {size, source_stride, choice_stride, size_});
  }
  if (choices > draw_->choices.size()) throw std::logic_error("a draw has too few choices");
  last_choice_ = draw_->choices.size() - choices;

  for (; !loops.empty() && !loops.back().choice_stride && loops.back().source_stride == block_.run;
       loops.pop_back())
    block_.run *= loops.back().size;
  if (block_.run < kLongRun) block_.repeats = take_repeats(loops);
  auto& cells = block_.cells = {{0, 0, 0}};
  for (; !loops.empty() && cells.size() < kCellsInABlock; loops.pop_back()) {
    const auto [size, source_stride, choice_stride, result_stride] = loops.back();
    for (size_t i = 0, added = (size - 1) * cells.size(); i < added; ++i)
      cells.push_back({uint32_t(cells[i].source + source_stride),
                       uint32_t(cells[i].choice + choice_stride),
                       uint32_t(cells[i].result + result_stride)});
  }
  outer_.assign(loops.rbegin(), loops.rend());
  for (const Loop& loop : outer_) blocks_ *= loop.size;
}

void Contraction::run(const double* source, size_t first_choice, double* result) const {
  const uint32_t* choices = &draw_->choices[first_choice];
  const bool has_pairs = block_.terms.size() == 2 * draw_->rows.size();
  const auto fill = block_.run < kLongRun ? (has_pairs ? fill_short_pairs : fill_short_runs)
                                          : (has_pairs ? fill_long_pairs : fill_long_runs);
  std::array<uint32_t, 32> digits{};  // a table has fewer than 2^32 entries
  for (size_t block = 0; block < blocks_; ++block) {
    fill(block_, {source, choices}, result);
    for (size_t i = 0; i < outer_.size(); ++i) {
      const auto [size, source_stride, choice_stride, result_stride] = outer_[i];
      const bool wraps = ++digits[i] == size;
      const ptrdiff_t steps = wraps ? 1 - ptrdiff_t(size) : 1;
      source += steps * ptrdiff_t(source_stride), choices += steps * ptrdiff_t(choice_stride);
      result += steps * ptrdiff_t(result_stride);
      if (!wraps) break;
      digits[i] = 0;
    }
  }
}

}  // namespace planner::table
