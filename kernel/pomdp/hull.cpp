#include "pomdp/hull.hpp"

#include <algorithm>

namespace planner::pomdp {

namespace {

constexpr int kRounds = 7;
constexpr size_t kOffers = 24;
constexpr double kLargestRatio = 1e7;  // a belief that exceeds x by more would spoil the tableau

uint64_t support_of(Vector x) {
  uint64_t support = 0;
  for (size_t s = 0; s < x.size(); ++s) support |= uint64_t(x[s] > 0) << s;
  return support;
}

}  // namespace

void Hull::add(Vector belief) {
  for (size_t s = 0; s < belief.size(); ++s) by_state_[s].push_back(float(belief[s]));
  supports_.push_back(support_of(belief));
  beliefs_.emplace_back(belief.begin(), belief.end());
  gains_.push_back(0);
}

Packing::Entries Hull::shares(Vector x, std::vector<uint32_t> offered) const {
  double mass = 0;
  std::vector<uint32_t> states;
  for (uint32_t s = 0; s < x.size(); ++s)
    if (x[s] > 0) states.push_back(s), mass += x[s];
  std::vector<double> inverses, column(states.size()), profits(gains_.size());
  for (uint32_t s : states) inverses.push_back(mass / x[s]);
  const auto support = support_of(x);
  const double negligible = 1e-10 * std::ranges::max(gains_);

  Packing packing(states.size());
  std::vector<uint32_t> refused;
  std::vector<float> costs;
  for (int round = 0;; ++round) {
    for (uint32_t point : offered) {
      if (supports_[point] & ~support) continue;
      for (size_t row = 0; row < states.size(); ++row)
        column[row] = beliefs_[point][states[row]] * inverses[row];
      if (std::ranges::all_of(column, [](double ratio) { return ratio < kLargestRatio; }))
        packing.add(point, gains_[point], column);
      else
        refused.push_back(point);
    }
    packing.improve(negligible);
    if (round == kRounds) break;
    costs.assign(gains_.size(), 0);
    for (const auto& [row, price] : packing.prices()) {
      const float factor = float(price * inverses[row]);
      const float* chances = by_state_[states[row]].data();
      for (size_t point = 0; point < costs.size(); ++point) costs[point] += factor * chances[point];
    }
    for (size_t point = 0; point < costs.size(); ++point)
      profits[point] = gains_[point] - costs[point];
    for (uint32_t point : refused) profits[point] = 0;
    if ((offered = offers(profits, support, negligible)).empty()) break;
  }

  // Whatever the tableau has lost to rounding, the sum is scaled to fit.
  auto found = packing.shares();
  std::vector<double> sum(x.size());
  for (const auto& [point, share] : found)
    add_scaled(sum.data(), beliefs_[point].data(), share, sum.size());
  double scale = 2 * mass;
  for (size_t s = 0; s < x.size(); ++s)
    if (sum[s] > 0) scale = std::min(scale, x[s] / sum[s]);
  for (auto& entry : found) entry.second *= scale;
  return found;
}

std::vector<uint32_t> Hull::offers(std::span<const double> profits, uint64_t support,
                                   double negligible) const {
  std::vector<std::pair<double, uint32_t>> best;  // a heap, with the least profit on top
  for (uint32_t point = 0; point < profits.size(); ++point) {
    if (!(profits[point] > (best.size() < kOffers ? negligible : -best.front().first))) continue;
    if (supports_[point] & ~support) continue;
    if (best.size() == kOffers) std::ranges::pop_heap(best), best.pop_back();
    best.emplace_back(-profits[point], point);
    std::ranges::push_heap(best);
  }
  std::vector<uint32_t> points;
  for (const auto& entry : best) points.push_back(entry.second);
  return points;
}

}  // namespace planner::pomdp
