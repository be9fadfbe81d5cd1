// Ways to solve the equations of a chain that take its rows in their own order.
#include <algorithm>
#include <cmath>
#include <mutex>

#include "array/average.hpp"
#include "array/linear.hpp"

namespace planner::array {

std::pair<double, double> LinearSystem::step(const double* b, const double* x, double* y,
                                             size_t threads) const {
  std::pair<double, double> ends(INFINITY, -INFINITY);
  std::mutex turn;
  budget_->poll();
  in_slabs(*budget_, rows(), 4 * columns_.size() / rows(), threads, [&](size_t row, size_t end) {
    double low = INFINITY, high = -INFINITY;
    const uint32_t* columns = columns_.data();
    const double* weights = weights_.data();
    for (int64_t e = starts_[row]; row < end; ++row) {
      double sum = 0;
      for (const int64_t stop = starts_[row + 1]; e < stop; ++e) sum += weights[e] * x[columns[e]];
      sum += b[row];
      y[row] = sum, low = std::min(low, sum - x[row]), high = std::max(high, sum - x[row]);
    }
    const std::lock_guard lock(turn);
    ends = {std::min(ends.first, low), std::max(ends.second, high)};
  });
  return ends;
}

bool LinearSystem::solve_banded(const double* b, double* x, double most_work, bool is_ring) {
  const int64_t count = rows(), half = (count + 1) / 2;
  // Folding a ring, so that its two ends lie side by side, makes it a band of twice the width.
  const auto place = [&](int64_t i) {
    return !is_ring ? i : i < half ? 2 * i : 2 * (count - i) - 1;
  };
  const auto row_at = [&](int64_t i) { return !is_ring ? i : i % 2 ? count - 1 - i / 2 : i / 2; };
  int64_t below = 0, above = 0;
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t e = starts_[row]; e < starts_[row + 1]; ++e) {
      const int64_t step = place(columns_[e]) - place(row);
      below = std::max(below, -step), above = std::max(above, step);
    }
    if (double(count) * double(below + 4) * double(above + 4) > most_work) return false;
  }
  if (double(count * above) * sizeof(double) > budget_->bytes_left()) return false;
  // Once row i is eliminated, its x is `sums[i]` plus a sum over the next `above` places.
  std::vector<double> upper(count * above), sums(count + above), line(below + 1 + above);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = row_at(i);
    std::ranges::fill(line, 0);
    for (int64_t e = starts_[row]; e < starts_[row + 1]; ++e)
      line[place(columns_[e]) - i + below] += weights_[e];
    double sum = size_t(row) < states_ ? b[row] : 0;
    for (int64_t k = std::max<int64_t>(0, below - i); k < below; ++k) {
      const double factor = line[k], *earlier = upper.data() + (i - below + k) * above;
      sum += factor * sums[i - below + k];
      for (int64_t j = 0; j < above; ++j) line[k + 1 + j] += factor * earlier[j];
    }
    if (!(line[below] < 1)) return false;
    const double scale = 1 / (1 - line[below]);
    for (int64_t j = 0; j < above; ++j) upper[i * above + j] = scale * line[below + 1 + j];
    sums[i] = scale * sum;
    budget_->tick(1 + below * above / 64);
  }
  for (int64_t i = count; i-- > 0;) {
    double sum = sums[i];
    for (int64_t j = above; j-- > 0;) sum += upper[i * above + j] * sums[i + 1 + j];
    x[row_at(i)] = sums[i] = sum;
  }
  return true;
}

bool LinearSystem::solve_by_krylov(const double* b, double* x, double precision, size_t steps) {
  const size_t count = rows();
  if (sizeof(double) * double(7 * count + weights_.size()) > budget_->bytes_left()) return false;
  // A row's own entry is solved for, so a state that mostly stays where it is takes no more sweeps.
  std::vector<double> scales(count), weights(weights_.begin(), weights_.end());
  for (size_t row = 0; row < count; ++row) {
    double stays = 0;
    for (int64_t e = starts_[row]; e < starts_[row + 1]; ++e)
      if (columns_[e] == row) stays += std::exchange(weights[e], 0);
    if (!(stays < 1)) return false;
    scales[row] = 1 / (1 - stays);
    for (int64_t e = starts_[row]; stays > 0 && e < starts_[row + 1]; ++e)
      weights[e] *= scales[row];
  }
  // Sweeps `to` forwards and then backwards, and tells each row's new value as it gets it.
  const auto smooth = [&](double* to, auto constant, auto each) {
    const auto updated = [&](size_t row) {
      double sum = constant(row);
      for (int64_t e = starts_[row]; e < starts_[row + 1]; ++e) sum += weights[e] * to[columns_[e]];
      return to[row] = sum;
    };
    for (size_t row = 0; row < count; ++row) updated(row);
    for (size_t row = count; row-- > 0;) each(row, updated(row));
    budget_->tick(1 + columns_.size() / 32), budget_->poll();
  };
  const auto paid = [&](size_t row) { return row < states_ ? scales[row] * b[row] : 0.0; };
  const auto nothing = [](size_t) { return 0.0; };

  // The equations are those of a fixed point of `smooth`, and the letters are the usual ones.
  std::vector<double> r(count), v(count), t(count), work(x, x + count);
  double rho = 0, largest = 0;
  smooth(work.data(), paid, [&](size_t i, double y) {
    r[i] = y - x[i], rho += r[i] * r[i], largest = std::max(largest, std::abs(r[i]));
  });
  const std::vector<double> shadow = r;
  std::vector<double> p = work = r;
  for (; steps && largest > precision; --steps) {
    double along = 0, ts = 0, tt = 0, next_rho = 0;
    smooth(work.data(), nothing,
           [&](size_t i, double y) { along += shadow[i] * (v[i] = p[i] - y); });
    const double alpha = rho / along;
    for (size_t i = 0; i < count; ++i) work[i] = r[i] -= alpha * v[i];
    smooth(work.data(), nothing,
           [&](size_t i, double y) { t[i] = r[i] - y, ts += t[i] * r[i], tt += t[i] * t[i]; });
    const double omega = tt > 0 ? ts / tt : 0;
    if (!std::isfinite(alpha * omega)) return false;
    largest = 0;
    for (size_t i = 0; i < count; ++i) {
      x[i] += alpha * p[i] + omega * r[i], r[i] -= omega * t[i];
      next_rho += shadow[i] * r[i], largest = std::max(largest, std::abs(r[i]));
    }
    const double beta = next_rho / rho * alpha / omega;
    rho = next_rho;
    for (size_t i = 0; i < count; ++i) work[i] = p[i] = r[i] + beta * (p[i] - omega * v[i]);
  }
  smooth(x, paid, [](size_t, double) {});
  return largest <= precision;
}

}  // namespace planner::array
