#include "sampling/terms.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace planner::sampling {

Terms::Terms(const FlatModel& model, const std::vector<std::vector<uint32_t>>& scopes,
             uint32_t most_ramps)
    : model_(model), readers_(model.arities.size()) {
  for (uint32_t v = 0; v < model.state_count; ++v)
    ramp_starts_.push_back(ramp_starts_.back() + std::min(model.arities[v] - 1, most_ramps));
  for (const auto& scope : scopes) {
    Term term{size_, {}};
    size_t stride = 1;
    for (auto variable = scope.rbegin(); variable != scope.rend(); ++variable) {
      readers_.at(*variable).push_back(uint32_t(terms_.size()));
      term.axes.push_back({*variable, stride});
      stride *= model.arities[*variable];
    }
    size_ += stride;
    terms_.push_back(std::move(term));
  }
}

double Terms::value(const int32_t* state, Weights<const double> weights) const {
  double sum = 0;
  for (const Term& term : terms_) sum += weights[term.place(state)];
  return sum;
}

void Terms::learn(const int32_t* state, double target, double rate, Weights<double> weights,
                  double* visits) const {
  const double second = weights.share, first = 1 - second;
  double error = target, total = 0;
  for (const Term& term : terms_) {
    const size_t place = term.place(state);
    error -= first * weights.first[place] + second * weights.second[place];
    total += 1 / ++visits[place];
  }
  const double step = rate * error / (total * (first * first + second * second));
  for (const Term& term : terms_) {
    const size_t place = term.place(state);
    const double own = step / visits[place];
    weights.first[place] += first * own;
    weights.second[place] += second * own;
  }
}

// The marginals of one step from one state, and the expectations of the terms under them.
class Terms::Lookahead {
 public:
  uint64_t work = 0;

  Lookahead(const Terms& terms, Weights<const double> weights)
      : terms_(terms),
        model_(terms.model_),
        weights_(weights),
        values_(model_.arities.size()),
        marginals_(values_.size()),
        usual_(values_.size()),
        mixtures_(2 * values_.size()),
        chances_(std::ranges::max(model_.arities)),
        expected_(terms.terms_.size()),
        usual_ramps_(terms.ramp_count()),
        marks_(expected_.size()) {}

  void action_values(const int32_t* state, double discount, double* found, float* ramps) {
    constexpr double kForbidden = -std::numeric_limits<double>::infinity();
    std::copy_n(state, model_.state_count, values_.begin() + model_.state_count);
    std::fill_n(found, model_.actions.size(), kForbidden);
    if (model_.at(model_.usual.legal, values_.data()) == 0) return;
    for (const Draw& draw : model_.usual.draws)
      usual_[draw.variable] = marginals_[draw.variable] = marginal(draw, 0);
    double shared = model_.sum_at(model_.usual.rewards, values_.data());
    for (size_t term = 0; term < expected_.size(); ++term)
      shared += discount * (expected_[term] = expectation(terms_.terms_[term]));
    if (ramps)
      for (uint32_t v = 0; v < model_.state_count; ++v) write_ramps(v, usual_ramps_.data());
    for (const Action& action : model_.actions) {
      if (model_.at(action.legal, values_.data()) != 0) {
        const double own =
            model_.sum_at(action.rewards, values_.data()) + discount * gain(action, ramps);
        *found = std::max(shared + own, std::numeric_limits<double>::lowest());
      }
      ++found;
      if (ramps) ramps += usual_ramps_.size();
    }
  }

 private:
  void write_ramps(uint32_t variable, float* ramps) const {
    const size_t start = terms_.ramp_starts_[variable];
    const size_t count = terms_.ramp_starts_[variable + 1] - start;
    for (size_t k = 0; k < count; ++k) {
      const double slope = double(count) / (model_.arities[variable] - 1);
      double mean = -0.5;
      for (auto [value, chance] : marginals_[variable])
        mean += chance * std::clamp(value * slope - double(k), 0.0, 1.0);
      ramps[start + k] = float(mean);
    }
  }

  double gain(const Action& action, float* ramps) {
    changed_.clear();
    for (const Draw& draw : action.draws) {
      marginals_[draw.variable] = marginal(draw, 1);
      if (!std::ranges::equal(marginals_[draw.variable], usual_[draw.variable]))
        changed_.push_back(draw.variable);
    }
    if (ramps) {
      std::ranges::copy(usual_ramps_, ramps);
      for (uint32_t variable : changed_)
        if (variable < model_.state_count) write_ramps(variable, ramps);
    }
    double sum = 0;
    ++mark_;
    for (uint32_t variable : changed_)
      for (uint32_t term : terms_.readers_[variable])
        if (std::exchange(marks_[term], mark_) != mark_)
          sum += expectation(terms_.terms_[term]) - expected_[term];
    for (const Draw& draw : action.draws) marginals_[draw.variable] = usual_[draw.variable];
    return sum;
  }

  bool is_current(int32_t variable) const {
    return uint32_t(variable) - model_.state_count < model_.state_count;
  }

  Reference followed(Reference f) const {
    while (f >= 0 && is_current(model_.nodes[f]))
      f = model_.nodes[f + 1 + values_[model_.nodes[f]]];
    return f;
  }

  // A mixture of rows is kept in one of the variable's two places.
  Marginal marginal(Draw draw, size_t place) {
    work += 8;
    const Reference rest = followed(draw.cpt);
    if (rest < 0) return model_.row(model_.leaves[~rest]);
    add_rows(rest, 1);
    std::vector<Outcome>& mixture = mixtures_[2 * draw.variable + place];
    mixture.clear();
    for (uint32_t value = 0; value < model_.arities[draw.variable]; ++value)
      if (const double chance = std::exchange(chances_[value], 0))
        mixture.push_back({value, chance});
    return mixture;
  }

  void add_rows(Reference f, double weight) {
    work += 4;
    if (f < 0) {
      for (auto [value, chance] : model_.row(model_.leaves[~f])) chances_[value] += weight * chance;
      return;
    }
    for (auto [value, chance] : marginals_[model_.nodes[f]])
      add_rows(followed(model_.nodes[f + 1 + value]), weight * chance);
  }

  // The joint outcomes of the term's variables are listed, one variable after another.
  double expectation(const Term& term) {
    size_t start = term.start, count = 1;
    joint_[0] = {0, 1};
    for (auto [variable, stride] : term.axes) {
      const Marginal outcomes = marginals_[variable];
      if (outcomes.size() == 1) {
        start += outcomes[0].value * stride;
        continue;
      }
      if (joint_.size() < count * outcomes.size()) joint_.resize(count * outcomes.size());
      for (size_t k = outcomes.size(); k-- > 0;) {
        const size_t shift = outcomes[k].value * stride;
        const double chance = outcomes[k].probability;
        for (size_t i = 0; i < count; ++i)
          joint_[k * count + i] = {joint_[i].place + shift, joint_[i].chance * chance};
      }
      count *= outcomes.size();
    }
    double sum = 0;
    for (size_t i = 0; i < count; ++i) sum += joint_[i].chance * weights_[start + joint_[i].place];
    work += count + 2 * term.axes.size();
    return sum;
  }

  struct Entry {
    size_t place;
    double chance;
  };

  const Terms& terms_;
  const FlatModel& model_;
  Weights<const double> weights_;
  std::vector<int32_t> values_;
  std::vector<Marginal> marginals_, usual_;
  std::vector<std::vector<Outcome>> mixtures_;
  std::vector<double> chances_, expected_;
  std::vector<float> usual_ramps_;
  std::vector<uint64_t> marks_;  // a term was seen for this action if its mark is `mark_`
  uint64_t mark_ = 0;
  std::vector<uint32_t> changed_;
  std::vector<Entry> joint_{1};
};

uint64_t Terms::action_values(std::span<const int32_t> states, Weights<const double> weights,
                              double discount, double* values, float* ramps) const {
  Lookahead lookahead(*this, weights);
  for (size_t i = 0; i * state_count() < states.size(); ++i)
    lookahead.action_values(&states[i * state_count()], discount, values + i * action_count(),
                            ramps ? ramps + i * action_count() * ramp_count() : nullptr);
  return lookahead.work;
}

}  // namespace planner::sampling
