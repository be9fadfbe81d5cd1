#include "table/contraction.hpp"

#include <stdexcept>

#include "core/parallel.hpp"

namespace planner::table {

namespace {

// A block of this many entries stays in the first-level cache, and so does its list of cells.
constexpr size_t kBlockEntries = 512;

// The offsets of the `index`-th combination of the axes.
Contraction::Offsets offsets_of(std::span<const Axis> axes, size_t index) {
  Contraction::Offsets offsets{0, 0};
  for (size_t i = axes.size(); i-- > 0; index /= axes[i].size) {
    offsets.source += index % axes[i].size * axes[i].source_stride;
    offsets.choice += index % axes[i].size * axes[i].choice_stride;
  }
  return offsets;
}

template <size_t FixedRun, bool HasMore>
[[gnu::always_inline]] inline void fill(const Contraction::Block& block, const double* source,
                                        const uint32_t* choices, double* __restrict result) {
  const size_t run = FixedRun ? FixedRun : block.run;
  const Contraction::Row* rows = block.rows.data();
  for (const auto& cell : block.cells) {
    const Contraction::Row& row = rows[choices[cell.choice]];
    const double* from = source + cell.source;
    const double *f = from + row.first.offset, *g = from + row.second.offset;
    const double p = row.first.weight, q = row.second.weight;
    for (size_t i = 0; i < run; ++i) result[i] = p * f[i] + q * g[i];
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
    default:
      return fill<0, false>(block, source, choices, result);
  }
}

}  // namespace

Contraction::Contraction(std::vector<Axis> axes, size_t value_stride,
                         std::span<const uint32_t> choices,
                         const std::vector<std::vector<Outcome>>& rows) {
  size_t last_value = 0;
  for (const auto& outcomes : rows) {
    std::vector<Term> terms;
    for (auto [value, probability] : outcomes) terms.push_back({value * value_stride, probability});
    // Two halves are exact, and unlike a weight of 0 they are safe with minus infinity.
    if (terms.size() == 1) terms.assign(2, {terms[0].offset, 0.5});
    const uint32_t begin = uint32_t(block_.more.size());
    block_.more.insert(block_.more.end(), terms.begin() + 2, terms.end());
    block_.rows.push_back({terms[0], terms[1], begin, uint32_t(block_.more.size())});
    last_value = std::max(last_value, terms.back().offset);
  }
  block_.choices.assign(choices.begin(), choices.end());
  source_size_ += last_value;
  for (const Axis& axis : axes) source_size_ += (axis.size - 1) * axis.source_stride;

  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
  size_t inner = axes.size(), cells = 1;
  const auto extends_run = [&](const Axis& axis) {
    return axis.choice_stride == 0 && axis.source_stride == block_.run;
  };
  while (inner > 0 && block_.run < 8 * kBlockEntries && extends_run(axes[inner - 1]))
    block_.run *= axes[--inner].size;
  axes.resize(inner);
  while (inner > 0 && cells * block_.run < kBlockEntries) cells *= axes[--inner].size;
  for (size_t cell = 0; cell < cells; ++cell)
    block_.cells.push_back(offsets_of(std::span(axes).subspan(inner), cell));
  outer_.assign(axes.begin(), axes.begin() + inner);
  for (const Axis& axis : outer_) blocks_ *= axis.size;
}

void Contraction::run(std::span<const double> source, std::span<double> result,
                      size_t threads) const {
  const size_t entries = block_.cells.size() * block_.run;
  if (source.size() < source_size_ || result.size() != blocks_ * entries)
    throw std::invalid_argument("the tables do not fit this contraction");
  in_parallel(blocks_, entries, threads, [&](size_t begin, size_t end) {
    // An odometer over the outer axes spares each block the divisions of `offsets_of`.
    Offsets at = offsets_of(outer_, begin);
    std::vector<size_t> digits(outer_.size());
    for (size_t i = outer_.size(), rest = begin; i-- > 0; rest /= outer_[i].size)
      digits[i] = rest % outer_[i].size;
    for (size_t block = begin; block < end; ++block) {
      fill_block(block_, &source[at.source], &block_.choices[at.choice], &result[block * entries]);
      for (size_t i = outer_.size(); i-- > 0;) {
        const auto [size, source_stride, choice_stride] = outer_[i];
        at = {at.source + source_stride, at.choice + choice_stride};
        if (++digits[i] < size) break;
        at = {at.source - size * source_stride, at.choice - size * choice_stride};
        digits[i] = 0;
      }
    }
  });
}

}  // namespace planner::table
