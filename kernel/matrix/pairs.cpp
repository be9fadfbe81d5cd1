#include "matrix/pairs.hpp"

#include "array/average.hpp"
#include "core/ties.hpp"

namespace planner::matrix {

namespace {

PLANNER_VECTORISED double dot(const double* x, const double* y, size_t count) {
  constexpr size_t kLanes = 16;
  double sums[kLanes] = {}, sum = 0;
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma omp simd
    for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += x[i + lane] * y[i + lane];
  }
  for (; i < count; ++i) sum += x[i] * y[i];
  for (const double part : sums) sum += part;
  return sum;
}

bool are_starts(std::span<const int64_t> starts, size_t total) {
  return !starts.empty() && starts[0] == 0 && size_t(starts.back()) == total &&
         std::ranges::is_sorted(starts);
}

}  // namespace

Pairs::Pairs(std::shared_ptr<Budget> budget, std::span<const int64_t> firsts,
             std::span<const double> rewards, std::span<const int64_t> starts,
             std::span<const uint32_t> columns, std::span<const double> chances, size_t threads)
    : budget_(std::move(budget)),
      firsts_(firsts),
      starts_(starts),
      rewards_(rewards),
      chances_(chances),
      columns_(columns),
      threads_(threads) {
  uint32_t last = 0;
  for (const uint32_t column : columns) last = std::max(last, column);
  const bool fits =
      are_starts(firsts, pairs()) && last < states() &&
      (starts.empty() ? chances.size() == pairs() * states()
                      : starts.size() == pairs() + 1 && columns.size() == chances.size() &&
                            are_starts(starts, chances.size()));
  if (!fits) throw std::invalid_argument("the arrays of the pairs do not fit together");
}

[[gnu::always_inline]] inline double Pairs::mean(int64_t pair, const double* future) const {
  if (starts_.empty()) return dot(&chances_[pair * states()], future, states());
  double sum = 0;
  for (int64_t e = starts_[pair]; e < starts_[pair + 1]; ++e)
    sum += chances_[e] * future[columns_[e]];
  return sum;
}

// Each step is done for a run of states before the next, so that no branch waits for a mean.
void Pairs::best(const double* future, double discount, double floor, double drift, double margin,
                 double* ceilings, double* values, int64_t* policy, bool has_values) const {
  constexpr size_t kRun = 256;
  struct Rival {
    int64_t pair;
    size_t state;
    double value;
  };
  const auto value_of = [&](int64_t pair) {
    return rewards_[pair] + (discount ? discount * mean(pair, future) : 0);
  };
  const auto tying = [&](double most) { return most - kTie * std::max(std::abs(most), floor); };
  const auto back_up = [&](size_t begin, size_t end, Rival* rivals) {
    for (size_t s = begin; s < end; ++s) {
      const bool has_pairs = firsts_[s] < firsts_[s + 1];
      policy[s] = has_pairs ? std::clamp(policy[s], firsts_[s], firsts_[s + 1] - 1) : -1;
      if (!has_values) values[s] = has_pairs ? value_of(policy[s]) : 0;
    }
    size_t count = 0;
    for (size_t s = begin; s < end; ++s) {
      const int64_t guess = policy[s], stop = firsts_[s + 1];
      const double least = values[s] - 4 * kTie * std::abs(values[s]) - margin - drift;
      for (int64_t pair = firsts_[s]; pair < stop; ++pair) {
        rivals[count].pair = pair, rivals[count].state = s;
        count += (pair != guess) & (ceilings[pair] >= least);
      }
    }
    double guessed[kRun];
    for (size_t s = begin; s < end; ++s) {
      guessed[s - begin] = values[s];
      if (policy[s] >= 0) ceilings[policy[s]] = values[s] - drift;
    }
    for (Rival& rival : std::span(rivals, count)) rival.value = value_of(rival.pair);
    for (const auto& [pair, s, value] : std::span(rivals, count))
      ceilings[pair] = value - drift, values[s] = std::max(values[s], value);
    // The sign bit marks a pair that does not tie with the best, so the least unmarked one wins.
    const auto marked = [&](int64_t pair, double value, size_t s) {
      return uint64_t(pair) | uint64_t(value < tying(values[s])) << 63;
    };
    for (size_t s = begin; s < end; ++s) policy[s] = marked(policy[s], guessed[s - begin], s);
    for (const auto& [pair, s, value] : std::span(rivals, count))
      policy[s] = std::min<uint64_t>(policy[s], marked(pair, value, s));
  };
  budget_->tick(1 + chances_.size() / 64);
  const size_t each = chances_.size() / states() + 1;
  array::in_slabs(*budget_, states(), each, threads_, [&](size_t begin, size_t end) {
    std::vector<Rival> rivals;
    for (size_t stop; begin < end; begin = stop) {
      stop = std::min(end, begin + kRun);
      rivals.resize(std::max<size_t>(rivals.size(), firsts_[stop] - firsts_[begin]));
      back_up(begin, stop, rivals.data());
    }
  });
}

void Pairs::improve(double discount, double floor, double* values, int64_t* policy) const {
  const auto back_up = [&](size_t s) {
    double most = -INFINITY, held = -INFINITY;
    int64_t chosen = -1;
    for (int64_t pair = firsts_[s]; pair < firsts_[s + 1]; ++pair) {
      const double value = rewards_[pair] + discount * mean(pair, values);
      held = pair == policy[s] ? value : held;
      chosen = value > most ? pair : chosen, most = std::max(most, value);
    }
    if (chosen >= 0) values[s] = most;
    if (exceeds(most, held, floor)) policy[s] = chosen;
  };
  for (size_t s = 0; s < states(); ++s) back_up(s);
  budget_->poll();
  for (size_t s = states(); s-- > 0;) back_up(s);
  budget_->tick(1 + chances_.size() / 32);
}

void Pairs::follow(std::span<const int64_t> pairs, const double* future, double discount,
                   double* values) const {
  const size_t each = chances_.size() / (this->pairs() + 1) + 1;
  budget_->tick(1 + each * pairs.size() / 64);
  array::in_slabs(*budget_, pairs.size(), each, threads_, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i)
      values[i] = pairs[i] < 0 ? 0 : rewards_[pairs[i]] + discount * mean(pairs[i], future);
  });
}

size_t Pairs::widest() const {
  int64_t most = starts_.empty() ? states() : 0;
  for (size_t i = 1; i < starts_.size(); ++i) most = std::max(most, starts_[i] - starts_[i - 1]);
  return most;
}

size_t Pairs::chain(std::span<const int64_t> policy, int64_t* written, double discount,
                    int64_t* starts, std::span<uint32_t> columns, double* weights,
                    double* rewards) const {
  if (starts_.empty()) throw std::invalid_argument("dense rows make no sparse chain");
  const auto width = [&](int64_t pair) { return pair < 0 ? 0 : starts_[pair + 1] - starts_[pair]; };
  bool fits = true;
  for (size_t s = 0; fits && s < states(); ++s)
    fits = policy[s] == written[s] || width(policy[s]) == starts[s + 1] - starts[s];
  for (size_t s = starts[0] = 0; !fits && s < states(); ++s)
    starts[s + 1] = starts[s] + width(policy[s]), written[s] = -2;
  const size_t entries = starts[states()];
  if (entries > columns.size()) return entries;
  array::in_slabs(*budget_, states(), 4 * entries / states(), threads_, [&](size_t s, size_t end) {
    for (; s < end; ++s) {
      if (const int64_t pair = policy[s]; std::exchange(written[s], pair) != pair) {
        rewards[s] = pair < 0 ? 0 : rewards_[pair];
        for (int64_t e = 0, to = starts[s], count = width(pair); e < count; ++e) {
          columns[to + e] = columns_[starts_[pair] + e];
          weights[to + e] = discount * chances_[starts_[pair] + e];
        }
      }
    }
  });
  return entries;
}

}  // namespace planner::matrix
