// Finding the reachable states and their moves, breadth first.
#pragma once

#include "sparse/graph.hpp"
#include "sparse/states.hpp"

namespace planner::sparse {

// A variable, and the number of the diagram that gives its row of probabilities (see rows.hpp).
struct Draw {
  uint32_t variable, table;
};

// Diagrams are given by number.
struct Action {
  uint32_t legal;
  std::vector<uint32_t> rewards;
  std::vector<Draw> linked;   // what later tables read, parents first
  std::vector<Draw> changes;  // the next values that do not follow the usual tables
};

struct Rules {
  std::vector<Lookup> diagrams;
  uint32_t terminal;
  std::vector<uint32_t> shared_rewards;
  std::vector<Draw> usual;  // these read only the state; a variable with none keeps its value
  std::vector<Action> actions;
};

class Explorer {
 public:
  // The states so far are the first ones.
  Explorer(std::shared_ptr<States> states, Rules rules);

  // Expands the states that fewer than `depth` steps reach, and tells whether no other is left. If
  // a limit stops it, it can be called again.
  bool expand(uint32_t depth);

  // Gives the states that `expand` left their rewards, but no successors. It ends the search.
  void finish(uint32_t depth);

  // How many states at most this many steps reach, and how many chance nodes lead to them.
  std::pair<uint32_t, uint32_t> within(uint32_t depth) const {
    return layers_[std::min<size_t>(depth, layers_.size() - 1)];
  }
  uint32_t depth() const { return uint32_t(layers_.size() - 1); }
  const Graph& graph() const { return graph_; }

 private:
  // A random variable with its row, and those after it.
  struct Pending {
    uint32_t variable, rest;
    double row;
  };

  void expand_state(uint32_t state, bool with_successors);
  double sum_of(const std::vector<uint32_t>& diagrams) const;
  double look_up(uint32_t diagram) const { return rules_.diagrams[diagram].at(values_.data()); }
  std::vector<uint32_t> unread_by(const Action& action) const;
  Target target_of(uint32_t state, uint32_t action);
  Target draw_linked(const Action& action, size_t next);
  Target outcome(const Action& action);
  uint32_t pending_list();
  Target chance_node(uint64_t* key);
  Target add_chance_node(std::span<const Branch> branches);
  uint32_t first_probability(double row);

  std::shared_ptr<States> states_;
  Rules rules_;
  Graph graph_;
  std::vector<std::pair<uint32_t, uint32_t>> layers_;

  // A chance node is known by the values that are settled, and then its list of pending draws.
  KeySet chance_keys_;
  BudgetedVector<Target> keyed_nodes_;
  std::vector<Pending> pending_;  // 0 is the empty list
  Memo<Pending, uint32_t> pending_numbers_;

  static constexpr uint32_t kUnlisted = UINT32_MAX;
  std::vector<uint32_t> first_probabilities_;  // by row

  // States that differ only in variables that an action does not read share its linked draws.
  // Those are known by the other variables' values, and then the action's number.
  std::vector<std::vector<uint32_t>> unread_;  // by action
  KeySet shared_keys_;
  BudgetedVector<Target> shared_targets_;
  std::vector<uint64_t> shared_key_;

  // These members describe the state that is being expanded.
  std::vector<uint32_t> values_;
  std::vector<double> rows_;  // by variable
  std::vector<uint32_t> usually_random_, random_;
  std::vector<uint64_t> usual_key_, key_;
  std::vector<std::pair<uint32_t, double>> replaced_rows_;
  Target usual_target_ = 0;
  bool has_usual_target_ = false;
};

}  // namespace planner::sparse
