// Probability distributions over the values of one variable, each named by a number.
//
// A conditional distribution is then a single diagram with such numbers in its leaves. A row
// number v >= 0 is the certainty of value v, so a deterministic function is its own table, and a
// 0/1 diagram is the table of a choice between two branches. Other rows have negative numbers.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace planner {

struct Outcome {
  uint32_t value;
  double probability;  // never 0, so that no product with minus infinity is undefined
  auto operator<=>(const Outcome&) const = default;
};

class Rows {
 public:
  // `outcomes` are distinct and in order of value.
  double number(const std::vector<Outcome>& outcomes) {
    if (outcomes.size() == 1) return outcomes[0].value;
    const auto [entry, is_new] = numbers_.try_emplace(outcomes, -1.0 - double(rows_.size()));
    if (is_new) rows_.push_back(entry->first);
    return entry->second;
  }

  // Gives the same numbers to the same rows, if this is empty.
  void copy(const Rows& other) {
    for (const auto row : other.rows_) number({row.begin(), row.end()});
  }

  static bool is_certain(double row) { return row >= 0; }

  // The outcomes of a row that is not certain.
  std::span<const Outcome> outcomes(double row) const { return rows_[size_t(int64_t(-1.0 - row))]; }

 private:
  std::map<std::vector<Outcome>, double> numbers_;
  std::vector<std::span<const Outcome>> rows_;
};

}  // namespace planner
