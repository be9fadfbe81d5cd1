#include "sparse/explorer.hpp"

#include <map>

namespace planner::sparse {

Explorer::Explorer(std::shared_ptr<States> states, Rules rules)
    : states_(std::move(states)),
      rules_(std::move(rules)),
      graph_(states_->store().budget()),
      layers_{{states_->size(), 0}},
      chance_keys_(states_->store().budget(), states_->width() + 1),
      keyed_nodes_(states_->store().budget()),
      pending_(1),
      pending_numbers_(states_->store().budget()),
      shared_keys_(states_->store().budget(), states_->width() + 1),
      shared_targets_(states_->store().budget()),
      shared_key_(states_->width() + 1),
      values_(states_->store().order().size()),
      rows_(values_.size()),
      usual_key_(states_->width() + 1) {
  for (const Action& action : rules_.actions) unread_.push_back(unread_by(action));
}

// Empty where too few states would share the draws to pay for looking them up.
std::vector<uint32_t> Explorer::unread_by(const Action& action) const {
  constexpr double kWorthSharing = 16;
  if (action.linked.empty()) return {};
  std::map<uint32_t, uint32_t> tables;
  for (const auto* draws : {&rules_.usual, &action.changes, &action.linked})
    for (const auto [variable, table] : *draws) tables[variable] = table;
  std::vector<bool> is_read(values_.size());
  for (const auto& [variable, table] : tables)
    for (uint32_t parent : rules_.diagrams[table].variables()) is_read[parent] = true;
  const Order& order = states_->store().order();
  std::vector<uint32_t> unread;
  double sharers = 1;
  for (uint32_t variable : states_->variables()) {
    if (is_read[variable] || !tables.contains(variable)) continue;
    unread.push_back(variable);
    sharers *= order.arity(order.level(variable));
  }
  if (sharers < kWorthSharing) unread.clear();
  return unread;
}

bool Explorer::expand(uint32_t depth) {
  while (this->depth() < depth && graph_.expanded_states() < states_->size()) {
    while (graph_.expanded_states() < layers_.back().first)
      expand_state(graph_.expanded_states(), true);
    layers_.emplace_back(states_->size(), graph_.chance_nodes());
  }
  return graph_.expanded_states() == states_->size();
}

void Explorer::finish(uint32_t depth) {
  chance_keys_ = KeySet(states_->store().budget(), 1);
  shared_keys_ = KeySet(states_->store().budget(), 1);
  while (graph_.expanded_states() < within(depth).first)
    expand_state(graph_.expanded_states(), false);
}

void Explorer::expand_state(uint32_t state, bool with_successors) {
  graph_.moves.cut_to(graph_.move_starts[state]);  // in case an earlier try was stopped
  graph_.move_starts.cut_to(state + 1);
  states_->unpack(state, values_.data());
  std::copy_n(states_->key(state), states_->width(), usual_key_.begin());
  for (uint32_t variable : states_->variables()) rows_[variable] = values_[variable];
  usually_random_.clear();
  for (const auto [variable, table] : rules_.usual) {
    const double row = rows_[variable] = look_up(table);
    states_->set(usual_key_.data(), variable, Rows::is_certain(row) ? uint32_t(row) : 0);
    if (!Rows::is_certain(row)) usually_random_.push_back(variable);
  }
  has_usual_target_ = false;

  uint32_t twins = 0;
  const uint32_t first = graph_.moves.size();
  const double shared_reward = sum_of(rules_.shared_rewards);
  const size_t count = look_up(rules_.terminal) == 0 ? rules_.actions.size() : 0;
  for (uint32_t number = 0; number < count; ++number) {
    const Action& action = rules_.actions[number];
    if (number % 4 == 0) states_->store().budget().tick();
    if (look_up(action.legal) == 0) continue;
    const Move move{number, with_successors ? target_of(state, number) : 0,
                    shared_reward + sum_of(action.rewards)};
    const bool is_twin = graph_.moves.size() > first && graph_.moves[first].target == move.target &&
                         graph_.moves[first].reward == move.reward;
    is_twin ? void(++twins) : graph_.moves.push(move);
  }
  graph_.move_starts.push(graph_.moves.size());
  graph_.twins.push(twins);
}

double Explorer::sum_of(const std::vector<uint32_t>& diagrams) const {
  double sum = 0;
  for (uint32_t diagram : diagrams) sum += look_up(diagram);
  return sum;
}

Target Explorer::target_of(uint32_t state, uint32_t number) {
  const Action& action = rules_.actions[number];
  if (unread_[number].empty()) return draw_linked(action, 0);
  std::copy_n(states_->key(state), states_->width(), shared_key_.begin());
  for (uint32_t variable : unread_[number]) states_->set(shared_key_.data(), variable, 0);
  shared_key_.back() = number;
  if (const uint32_t known = shared_keys_.find(shared_key_.data()); known != KeySet::kAbsent)
    return shared_targets_[known];
  shared_targets_.cut_to(shared_keys_.size());
  shared_targets_.push(draw_linked(action, 0));
  return shared_targets_[shared_keys_.add(shared_key_.data())];
}

Target Explorer::draw_linked(const Action& action, size_t next) {
  if (next == action.linked.size()) return outcome(action);
  const auto [variable, table] = action.linked[next];
  const double row = look_up(table);
  if (Rows::is_certain(row))
    return values_[variable] = uint32_t(row), draw_linked(action, next + 1);
  states_->store().budget().tick();
  std::vector<Branch> branches;
  uint32_t probability = first_probability(row);
  for (const Outcome& outcome : states_->store().rows().outcomes(row)) {
    values_[variable] = outcome.value;
    branches.push_back({draw_linked(action, next + 1), probability++});
  }
  const bool matters =
      std::ranges::any_of(branches, [&](Branch b) { return b.target != branches[0].target; });
  return matters ? add_chance_node(branches) : branches[0].target;
}

Target Explorer::outcome(const Action& action) {
  replaced_rows_.clear();
  for (const auto [variable, table] : action.changes)
    if (const double row = look_up(table); row != rows_[variable])
      replaced_rows_.emplace_back(variable, std::exchange(rows_[variable], row));
  if (replaced_rows_.empty() && has_usual_target_) return usual_target_;

  key_ = usual_key_, random_ = usually_random_;
  for (const auto& [variable, usual_row] : replaced_rows_) {
    const bool is_certain = Rows::is_certain(rows_[variable]);
    states_->set(key_.data(), variable, is_certain ? uint32_t(rows_[variable]) : 0);
    if (!is_certain && Rows::is_certain(usual_row))
      random_.insert(std::ranges::lower_bound(random_, variable), variable);
  }
  key_.back() = pending_list();
  for (const auto& [variable, usual_row] : replaced_rows_) rows_[variable] = usual_row;
  const Target target = chance_node(key_.data());
  if (replaced_rows_.empty()) usual_target_ = target, has_usual_target_ = true;
  return target;
}

uint32_t Explorer::pending_list() {
  uint32_t list = 0;
  for (uint32_t variable : random_) {
    if (Rows::is_certain(rows_[variable])) continue;
    const Pending longer{variable, list, rows_[variable]};
    const uint32_t* known = pending_numbers_.find(longer);
    if (!known) pending_.push_back(longer);
    list = known ? *known : pending_numbers_.store(longer, uint32_t(pending_.size() - 1));
  }
  return list;
}

// Leaves the key as it was.
Target Explorer::chance_node(uint64_t* key) {
  states_->store().budget().tick();
  uint64_t& list = key[states_->width()];
  if (list == 0) return states_->number(key);
  if (const uint32_t known = chance_keys_.find(key); known != KeySet::kAbsent)
    return keyed_nodes_[known];
  const uint64_t whole = list;
  const Pending first = pending_[whole];
  const auto outcomes = states_->store().rows().outcomes(first.row);
  Scratch<Branch> branches(outcomes.size());
  list = first.rest;
  for (uint32_t i = 0, probability = first_probability(first.row); i < outcomes.size(); ++i) {
    states_->set(key, first.variable, outcomes[i].value);
    branches[i] = {chance_node(key), probability + i};
  }
  states_->set(key, first.variable, 0);
  list = whole;
  keyed_nodes_.cut_to(chance_keys_.size());
  keyed_nodes_.push(add_chance_node(branches.view()));
  return keyed_nodes_[chance_keys_.add(key)];
}

Target Explorer::add_chance_node(std::span<const Branch> branches) {
  graph_.branches.cut_to(graph_.branch_starts[graph_.chance_nodes()]);
  for (const Branch& branch : branches) graph_.branches.push(branch);
  graph_.branch_starts.push(graph_.branches.size());
  return kChance + graph_.chance_nodes() - 1;
}

// Where the graph lists the row's probabilities.
uint32_t Explorer::first_probability(double row) {
  const size_t number = size_t(-row);
  if (number >= first_probabilities_.size()) first_probabilities_.resize(number + 1, kUnlisted);
  if (first_probabilities_[number] == kUnlisted) {
    const uint32_t first = uint32_t(graph_.probabilities.size());
    for (const Outcome& outcome : states_->store().rows().outcomes(row))
      graph_.probabilities.push_back(outcome.probability);
    first_probabilities_[number] = first;
  }
  return first_probabilities_[number];
}

}  // namespace planner::sparse
