#include "matrix/rows.hpp"

#include <cmath>

#include "array/average.hpp"

namespace planner::matrix {

namespace {

// Scales a row whose sum misses 1 by more than rounding. A NaN fails the test.
bool normalise(std::span<double> row, double sum, double least, double tolerance) {
  if (!(least >= 0 && std::abs(sum - 1) <= tolerance)) return false;
  if (std::abs(sum - 1) > 0x1p-53 * double(row.size()))
    for (double& chance : row) chance /= sum;
  return true;
}

PLANNER_VECTORISED bool copy_dense(const double* from, std::span<double> to, double tolerance) {
  constexpr size_t kLanes = 8;
  double sums[kLanes] = {}, lows[kLanes] = {}, sum = 0, least = 0;
  size_t i = 0;
  for (; i + kLanes <= to.size(); i += kLanes) {
#pragma omp simd
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const double x = to[i + lane] = from[i + lane];
      sums[lane] += x, lows[lane] = x < lows[lane] ? x : lows[lane];
    }
  }
  for (; i < to.size(); ++i) sum += to[i] = from[i], least = std::min(least, from[i]);
  for (size_t lane = 0; lane < kLanes; ++lane)
    sum += sums[lane], least = std::min(least, lows[lane]);
  return normalise(to, sum, least, tolerance);
}

void require(bool fits) {
  if (!fits) throw std::invalid_argument("the arrays of a matrix do not fit together");
}

}  // namespace

int64_t copy_rows(Budget& budget, std::span<const Block> sources, std::span<const int32_t> blocks,
                  std::span<const int32_t> rows, size_t width, double tolerance,
                  std::span<int64_t> starts, std::span<uint32_t> columns, std::span<double> chances,
                  size_t threads) {
  const size_t count = rows.size();
  require(blocks.size() == count);
  for (size_t i = 0; i < count; ++i)
    require(size_t(blocks[i]) < sources.size() && size_t(rows[i]) < sources[blocks[i]].rows);
  if (starts.empty()) {
    require(chances.size() == count * width);
    for (const Block& block : sources) require(block.starts.empty());
    std::vector<uint8_t> is_good(count);
    array::in_slabs(budget, count, 4 * width, threads, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        const Block& block = sources[blocks[i]];
        is_good[i] = copy_dense(block.data + rows[i] * block.stride,
                                chances.subspan(i * width, width), tolerance);
      }
    });
    const auto bad = std::ranges::find(is_good, 0);
    return bad == is_good.end() ? -1 : bad - is_good.begin();
  }
  require(starts.size() == count + 1 && columns.size() == chances.size());
  size_t filled = starts[0] = 0;
  for (size_t i = 0; i < count; ++i) {
    const Block& block = sources[blocks[i]];
    const bool is_dense = block.starts.empty();
    const size_t begin = is_dense ? rows[i] * block.stride : block.starts[rows[i]];
    const size_t end = is_dense ? begin + width : block.starts[rows[i] + 1];
    require(begin <= end && (is_dense || end <= block.columns.size()));
    require(end - begin <= chances.size() - filled);
    double sum = 0, least = 0;
    for (size_t e = begin; e < end; ++e) {
      const double chance = block.data[e];
      if (chance == 0) continue;
      const size_t column = is_dense ? e - begin : size_t(block.columns[e]);
      require(column < width);
      columns[filled] = uint32_t(column), chances[filled++] = chance;
      sum += chance, least = std::min(least, chance);
    }
    if (!normalise(chances.subspan(starts[i], filled - starts[i]), sum, least, tolerance)) return i;
    starts[i + 1] = filled;
    budget.tick(1 + (end - begin) / 64);
  }
  return -1;
}

}  // namespace planner::matrix
