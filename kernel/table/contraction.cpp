#include "table/contraction.hpp"

#include <array>
#include <span>
#include <stdexcept>

#include "core/parallel.hpp"

namespace planner::table {

namespace {

constexpr size_t kCellsInABlock = 64;

template <size_t FixedRun, bool HasMore>
[[gnu::always_inline]] inline void fill(const Contraction::Block& block, const double* source,
                                        const uint32_t* choices, double* __restrict result) {
  const size_t run = FixedRun ? FixedRun : block.run;
  const Contraction::Row* rows = block.rows.data();
  for (const auto& cell : block.cells) {
    const Contraction::Row& row = rows[choices[cell.choice]];
    const double* from = source + cell.source;
    const double* __restrict f = from + row.first.offset;
    const double* __restrict g = from + row.second.offset;
    const double p = row.first.weight, q = row.second.weight;
    if constexpr (FixedRun >= 2) {
      // Left to itself, the compiler unrolls so short a loop and then fails to vectorise it.
      constexpr size_t kWidth = std::min<size_t>(FixedRun, 4);
      using Lanes [[gnu::vector_size(8 * kWidth), gnu::aligned(8), gnu::may_alias]] = double;
      for (size_t i = 0; i < run; i += kWidth)
        *reinterpret_cast<Lanes*>(result + i) =
            p * *reinterpret_cast<const Lanes*>(f + i) + q * *reinterpret_cast<const Lanes*>(g + i);
    } else {
      for (size_t i = 0; i < run; ++i) result[i] = p * f[i] + q * g[i];
    }
    for (uint32_t t = row.more_begin; HasMore && t < row.more_end; ++t) {
      const auto [offset, weight] = block.more[t];
      for (size_t i = 0; i < run; ++i) result[i] += weight * from[offset + i];
    }
    result += run;
  }
}

PLANNER_VECTORISED void fill_block(const Contraction::Block& block, const double* source,
                                   const uint32_t* choices, double* __restrict result) {
  if (!block.more.empty()) {
    if (block.run == 1) return fill<1, true>(block, source, choices, result);
    return fill<0, true>(block, source, choices, result);
  }
  switch (block.run) {
    case 1:
      return fill<1, false>(block, source, choices, result);
    case 2:
      return fill<2, false>(block, source, choices, result);
    case 4:
      return fill<4, false>(block, source, choices, result);
    case 8:
      return fill<8, false>(block, source, choices, result);
    case 16:
      return fill<16, false>(block, source, choices, result);
    case 32:
      return fill<32, false>(block, source, choices, result);
    default:
      return fill<0, false>(block, source, choices, result);
  }
}

}  // namespace

Contraction::Contraction(std::shared_ptr<const Draw> draw, std::vector<Axis> axes,
                         size_t value_stride)
    : draw_(std::move(draw)) {
  for (const auto& outcomes : draw_->rows) {
    std::vector<Term> terms;
    for (auto [value, probability] : outcomes) terms.push_back({value * value_stride, probability});
    source_size_ = std::max(source_size_, terms.at(terms.size() - 1).offset + 1);
    // Two halves are exact, and unlike a weight of 0 they are safe with minus infinity.
    if (terms.size() == 1) terms.assign(2, {terms[0].offset, 0.5});
    const uint32_t begin = uint32_t(block_.more.size());
    block_.more.insert(block_.more.end(), terms.begin() + 2, terms.end());
    block_.rows.push_back({terms[0], terms[1], begin, uint32_t(block_.more.size())});
  }

  size_t choices = 1;
  for (const auto [size, source_stride, choice_stride] : axes)
    source_size_ += (size - 1) * source_stride, choices += (size - 1) * choice_stride;
  if (choices > draw_->choices.size()) throw std::logic_error("a draw has too few choices");
  last_choice_ = draw_->choices.size() - choices;

  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
  for (; !axes.empty() && !axes.back().choice_stride && axes.back().source_stride == block_.run;
       axes.pop_back())
    block_.run *= axes.back().size;
  auto& cells = block_.cells = {{0, 0}};
  for (; !axes.empty() && cells.size() < kCellsInABlock; axes.pop_back()) {
    const auto [size, source_stride, choice_stride] = axes.back();
    for (size_t i = 0, added = (size - 1) * cells.size(); i < added; ++i)
      cells.push_back(
          {uint32_t(cells[i].source + source_stride), uint32_t(cells[i].choice + choice_stride)});
  }
  outer_.assign(axes.rbegin(), axes.rend());
  for (const Axis& axis : outer_) blocks_ *= axis.size;
}

void Contraction::run(const double* source, size_t first_choice, double* result) const {
  const uint32_t* choices = &draw_->choices[first_choice];
  std::array<uint32_t, 32> digits{};  // a table has fewer than 2^32 entries
  for (size_t block = 0; block < blocks_; ++block) {
    fill_block(block_, source, choices, result);
    result += block_.cells.size() * block_.run;
    for (size_t i = 0; i < outer_.size(); ++i) {
      const auto [size, source_stride, choice_stride] = outer_[i];
      if (++digits[i] < size) {
        source += source_stride, choices += choice_stride;
        break;
      }
      source -= (size - 1) * source_stride, choices -= (size - 1) * choice_stride;
      digits[i] = 0;
    }
  }
}

}  // namespace planner::table
