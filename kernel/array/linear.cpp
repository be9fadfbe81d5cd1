#include "array/linear.hpp"

#include <algorithm>
#include <cmath>
#include <queue>

#include "core/components.hpp"

namespace planner::array {

LinearSystem::LinearSystem(std::shared_ptr<Budget> budget, size_t states,
                           std::span<const int64_t> starts, std::span<const uint32_t> columns,
                           std::span<const double> weights)
    : budget_(std::move(budget)),
      states_(states),
      starts_(starts),
      columns_(columns),
      weights_(weights) {
  if (starts.size() <= states || starts[0] != 0 || size_t(starts.back()) != columns.size() ||
      !std::ranges::is_sorted(starts) || weights.size() != columns.size() ||
      (!columns.empty() && std::ranges::max(columns) >= rows()))
    throw std::invalid_argument("these arrays are no square sparse matrix");
}

inline double LinearSystem::row_value(size_t row, const double* b, const double* x) const {
  double sum = 0, other = 0;  // two chains of additions, which do not wait for each other
  int64_t e = starts_[row];
  for (; e + 2 <= starts_[row + 1]; e += 2)
    sum += weights_[e] * x[columns_[e]], other += weights_[e + 1] * x[columns_[e + 1]];
  if (e < starts_[row + 1]) sum += weights_[e] * x[columns_[e]];
  return sum + other + (row < states_ ? b[row] : 0);
}

std::pair<double, double> LinearSystem::sweep(const double* b, double* x, bool is_in_place) {
  double low = INFINITY, high = -INFINITY;
  const auto update = [&](size_t row, double value) {
    if (row < states_ && starts_[row] < starts_[row + 1])
      low = std::min(low, value - x[row]), high = std::max(high, value - x[row]);
    x[row] = value;
  };
  budget_->poll();
  if (is_in_place) {
    if (order_.empty()) {
      find_components();
      for (size_t row = states_; row < rows(); ++row) x[row] = row_value(row, b, x);
    }
    for (const uint32_t row : order_) update(row, row_value(row, b, x));
    return {low, high};
  }
  scratch_.resize(states_);
  for (size_t row = states_; row < rows(); ++row) x[row] = row_value(row, b, x);
  for (size_t row = 0; row < states_; ++row) scratch_[row] = row_value(row, b, x);
  for (size_t row = 0; row < states_; ++row) update(row, scratch_[row]);
  return {low, high};
}

void LinearSystem::find_components() {
  Components found =
      planner::find_components(*budget_, starts_, columns_, [](int64_t) { return true; });
  order_ = std::move(found.order), component_ends_ = std::move(found.ends);
}

// A pivot is the sum of the chances to move on, and not 1 less the chance to stay, so no digits
// cancel even where a component is hard to leave (Grassmann, Taksar and Heyman 1985).
bool LinearSystem::eliminate(const double* b, double* x, double most_work) {
  if (order_.empty()) find_components();
  std::vector<uint32_t> place(rows());
  for (uint32_t i = 0; i < rows(); ++i) place[order_[i]] = i;
  // Once row i is eliminated, it says that its x is `x[i]` plus a sum over later places.
  std::vector<std::pair<uint32_t, double>> upper;
  std::vector<size_t> upper_starts(rows() + 1);
  std::vector<double> weight(rows()), leaks(rows());
  std::vector<uint8_t> is_present(rows());
  std::vector<uint32_t> later;
  std::priority_queue<uint32_t, std::vector<uint32_t>, std::greater<>> earlier;
  uint32_t begin = 0;
  for (const uint32_t end : component_ends_) {
    upper.clear(), upper_starts[begin] = 0;
    for (uint32_t i = begin; i < end; ++i) {
      const auto add = [&](uint32_t j, double amount) {
        weight[j] += amount;
        if (j == i || std::exchange(is_present[j], 1)) return;
        j < i ? earlier.push(j) : later.push_back(j);
      };
      const uint32_t row = order_[i];
      double constant = row < states_ ? b[row] : 0, leak = 0, missing = 1;
      for (int64_t e = starts_[row]; e < starts_[row + 1]; ++e) {
        missing -= weights_[e];
        if (place[columns_[e]] < begin) {
          constant += weights_[e] * x[columns_[e]], leak += weights_[e];
        } else {
          add(place[columns_[e]], weights_[e]);
        }
      }
      if (missing > 0x1p-52 * double(starts_[row + 1] - starts_[row] + 1)) leak += missing;
      size_t work = 1;
      while (!earlier.empty()) {
        const uint32_t j = earlier.top();
        const double factor = std::exchange(weight[j], 0);
        earlier.pop(), is_present[j] = 0, constant += factor * x[order_[j]];
        leak += factor * leaks[j];
        for (size_t e = upper_starts[j]; e < upper_starts[j + 1]; ++e)
          add(upper[e].first, factor * upper[e].second);
        work += 8 + upper_starts[j + 1] - upper_starts[j];
      }
      double pivot = leak;
      for (const uint32_t j : later) pivot += weight[j];
      weight[i] = 0, leaks[i] = leak / pivot;
      budget_->tick(1 + work / 64);
      if ((most_work -= double(work)) < 0 || !(pivot > 0)) return false;
      if (2.0 * sizeof(upper[0]) * double(upper.size()) > budget_->bytes_left()) return false;
      for (const uint32_t j : later)
        upper.emplace_back(j, std::exchange(weight[j], 0) / pivot), is_present[j] = 0;
      later.clear(), upper_starts[i + 1] = upper.size(), x[row] = constant / pivot;
    }
    for (uint32_t i = end; i-- > begin;)
      for (size_t e = upper_starts[i]; e < upper_starts[i + 1]; ++e)
        x[order_[i]] += upper[e].second * x[order_[upper[e].first]];
    begin = end;
  }
  return true;
}

}  // namespace planner::array
