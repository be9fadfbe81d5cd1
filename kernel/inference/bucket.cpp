#include "inference/bucket.hpp"

#include <cmath>

#include "core/parallel.hpp"

namespace planner::inference {

namespace {

constexpr size_t kBlockEntries = 128, kBlocksBetweenPolls = 1 << 15;

// For each operand, where each entry of a block of the last axes lies in it.
using Offsets = std::vector<std::vector<size_t>>;

template <bool AreLogs>
void products(const std::vector<const double*>& starts, const Bucket& bucket, size_t value,
              const Offsets& offsets, double* __restrict result) {
  for (size_t k = 0; k < starts.size(); ++k) {
    const double* from = starts[k] + value * bucket.operands[k].strides.back();
    const std::vector<size_t>& at = offsets[k];
    if (k == 0) {
      for (size_t i = 0; i < at.size(); ++i) result[i] = from[at[i]];
    } else {
      for (size_t i = 0; i < at.size(); ++i)
        result[i] = AreLogs ? result[i] + from[at[i]] : result[i] * from[at[i]];
    }
  }
}

// `terms` has one block for each value of the variable.
void reduce(std::span<const double> terms, bool are_logs, double weight, std::span<double> result) {
  const size_t size = result.size();
  std::copy_n(terms.begin(), size, result.begin());
  for (size_t first = size; first < terms.size(); first += size) {
    if (are_logs || weight == 0) {
      for (size_t i = 0; i < size; ++i) result[i] = std::max(result[i], terms[first + i]);
    } else {
      for (size_t i = 0; i < size; ++i) result[i] += terms[first + i];
    }
  }
  for (size_t i = 0; are_logs && weight > 0 && i < size; ++i) {
    double sum = 0;
    for (size_t j = i; j < terms.size(); j += size)
      if (terms[j] > -INFINITY)
        sum += terms[j] == result[i] ? 1 : std::exp((terms[j] - result[i]) / weight);
    if (sum > 1) result[i] += weight * std::log(sum);
  }
}

}  // namespace

void Bucket::eliminate(bool are_logs, double weight, std::span<double> result, size_t threads,
                       const Budget& budget) const {
  size_t outer = arities.size() - 1, size = 1;
  Offsets offsets(operands.size(), {0});
  for (; outer > 0 && size * arities.back() < 2 * kBlockEntries; size *= arities[--outer])
    for (size_t k = 0; k < operands.size(); ++k)
      for (size_t i = 0; i < (arities[outer - 1] - 1) * size; ++i)
        offsets[k].push_back(offsets[k][i] + operands[k].strides[outer - 1]);

  const auto work = [&](size_t begin, size_t end) {
    std::vector<double> terms(size * arities.back());
    std::vector<const double*> starts(operands.size());
    for (size_t block = begin; block < end; ++block) {
      for (size_t k = 0; k < operands.size(); ++k) starts[k] = operands[k].values;
      for (size_t axis = outer, rest = block; rest > 0; rest /= arities[axis]) {
        const size_t digit = rest % arities[--axis];
        for (size_t k = 0; k < operands.size(); ++k) starts[k] += digit * operands[k].strides[axis];
      }
      for (size_t value = 0; value < arities.back(); ++value)
        (are_logs ? products<true> : products<false>)(starts, *this, value, offsets,
                                                      &terms[value * size]);
      reduce(terms, are_logs, weight, result.subspan(block * size, size));
    }
  };
  for (size_t first = 0, count = result.size() / size; first < count;
       first += kBlocksBetweenPolls) {
    budget.poll();
    in_parallel(std::min(kBlocksBetweenPolls, count - first),
                size * arities.back() * operands.size(), threads,
                [&](size_t begin, size_t end) { work(first + begin, first + end); });
  }
}

}  // namespace planner::inference
