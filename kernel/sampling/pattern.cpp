#include "sampling/pattern.hpp"

#include <algorithm>
#include <limits>

namespace planner::sampling {

namespace {

constexpr double kForbidden = -std::numeric_limits<double>::infinity();

class Backup {
 public:
  uint64_t work = 0;

  Backup(const Pattern& pattern, const double* future)
      : pattern_(pattern),
        future_(future),
        strides_(pattern.arities.size(), 1),
        values_(strides_.size()),
        entries_(pattern.tables.size()),
        outcomes_(strides_.size()) {
    for (size_t v = strides_.size(); v-- > 1;) strides_[v - 1] = strides_[v] * pattern.arities[v];
  }

  double best(size_t state) {
    look_up_tables(state);
    usual_.clear();
    size_t start = 0;
    for (uint32_t v = 0; v < strides_.size(); ++v) start += add(v, row(v), usual_);
    const double idle = expectation(drawn_ = usual_, 0, start);
    double found = kForbidden;
    for (const Pattern::Action& action : pattern_.actions) {
      double reward = 0;
      for (uint32_t table : action.rewards) reward += entries_[table];
      if (reward == kForbidden) continue;
      const bool is_idle = std::ranges::all_of(action.changes, [&](auto change) {
        return entries_[change.first] == entries_[change.second];
      });
      found = std::max(found, reward + (is_idle ? idle : changed_expectation(action, start)));
    }
    work += 2 * pattern_.actions.size() + 4 * entries_.size();
    return found;
  }

 private:
  struct Drawn {
    uint32_t variable;
    const Pattern::Row* row;
  };

  void look_up_tables(size_t state) {
    for (size_t v = values_.size(); v-- > 0; state /= pattern_.arities[v])
      values_[v] = state % pattern_.arities[v];
    for (size_t i = 0; i < entries_.size(); ++i) {
      size_t place = 0;
      for (auto [variable, stride] : pattern_.tables[i].strides)
        place += values_[variable] * stride;
      entries_[i] = pattern_.tables[i].entries[place];
    }
  }

  const Pattern::Row& row(uint32_t table) const { return pattern_.rows[size_t(entries_[table])]; }

  size_t shift(uint32_t variable, const Pattern::Row& row) const {
    return row.size() == 1 ? row[0].value * strides_[variable] : 0;
  }

  // A certain value only shifts the place in the table, and any other joins the list.
  size_t add(uint32_t variable, const Pattern::Row& row, std::vector<Drawn>& list) const {
    if (row.size() > 1) list.push_back({variable, &row});
    return shift(variable, row);
  }

  double changed_expectation(const Pattern::Action& action, size_t start) {
    drawn_.clear();
    auto usual = usual_.begin();
    for (auto [variable, table] : action.changes) {
      for (; usual != usual_.end() && usual->variable <= variable; ++usual)
        if (usual->variable < variable) drawn_.push_back(*usual);
      start += add(variable, row(table), drawn_) - shift(variable, row(variable));
    }
    drawn_.insert(drawn_.end(), usual, usual_.end());
    work += 4;
    return expectation(drawn_, 0, start);
  }

  double expectation(const std::vector<Drawn>& drawn, size_t next, size_t place) {
    if (next == drawn.size()) return future_[place];
    const Pattern::Row& row = *drawn[next].row;
    const size_t stride = strides_[drawn[next].variable];
    work += row.size();
    if (row.size() == 2) {
      const double first = expectation(drawn, next + 1, place + row[0].value * stride);
      const double rise = expectation(drawn, next + 1, place + row[1].value * stride) - first;
      return first + std::max(row[1].least * rise, row[1].most * rise);
    }
    auto& outcomes = outcomes_[next];
    outcomes.clear();
    double sum = 0, left = 1;
    for (auto [value, least, most] : row) {
      const double worth = expectation(drawn, next + 1, place + value * stride);
      sum += least * worth, left -= least;
      if (most > least) outcomes.emplace_back(worth, most - least);
    }
    // The probability that is left goes to the best values first.
    std::ranges::sort(outcomes, std::greater());
    for (auto [worth, room] : outcomes) {
      const double taken = std::clamp(left, 0.0, room);
      sum += taken * worth, left -= taken;
    }
    return sum;
  }

  const Pattern& pattern_;
  const double* future_;
  std::vector<size_t> strides_, values_;
  std::vector<double> entries_;  // of each table, in this state
  std::vector<Drawn> usual_, drawn_;
  std::vector<std::vector<std::pair<double, double>>> outcomes_;  // for each depth
};

}  // namespace

uint64_t Pattern::backup(const double* future, double* best, size_t begin, size_t end) const {
  Backup backup(*this, future);
  for (size_t state = begin; state < end; ++state) best[state] = backup.best(state);
  return backup.work;
}

}  // namespace planner::sampling
