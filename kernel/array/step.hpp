// One step of an MDP whose states are the entries of an array: a choice, and then some draws.
#pragma once

#include <memory>

#include "array/window.hpp"

namespace planner::array {

// A policy's transitions, as a sparse matrix over the states and the chance nodes that it uses.
struct Chain {
  std::vector<int64_t> starts{0};
  std::vector<Node> columns;
  std::vector<double> weights;
};

// The nodes that a search found. Each depth has its states, and then the chance nodes after them.
struct Layers {
  std::vector<Node> nodes;
  std::vector<int64_t> ends;  // two for each depth
};

// Some states as a `graph::DecisionGraph` takes them, with each move's action and reward.
struct Listed {
  Chain edges;  // whose weights are those of the chance nodes only
  std::vector<int32_t> actions;
  std::vector<double> rewards;
};

class Step {
 public:
  static constexpr Node kNone = UINT32_MAX;  // the target of an illegal action

  Step(std::shared_ptr<Budget> budget, Node states, size_t threads);

  Node states() const { return states_; }
  Node nodes() const { return averages_.empty() ? states_ : averages_.back().end(); }
  // The work of a backup, in entries: of the averages, and of the choice.
  std::pair<size_t, size_t> work() const;

  void add_average(Average average) { averages_.push_back(std::move(average)); }
  // Actions are added in ascending order. `rewards` has one entry for each state, or one for all.
  void add_action(int32_t action, std::span<const Node> targets, std::span<const double> rewards);
  void add_window(Window window);

  // Gives each chance node its value, from those of the states.
  void average(double* values) const;
  // The same for some nodes, which are listed after all those that lead to them.
  void average_at(std::span<const Node> nodes, double* values) const;

  // For the states from `first` on, the best value and action; 0 and -1 where none is legal.
  void best(const double* values, double floor, Node first, std::span<double> result,
            int32_t* actions);
  // The mean value of the legal actions. Gives the largest finite size of such a value.
  double mean(const double* values, Node first, std::span<double> result) const;
  // Where the given actions lead, and what they earn. An illegal one is replaced by the first.
  void follow(std::span<const int32_t> actions, Node first, Node* targets, double* rewards,
              uint8_t* is_replaced) const;
  // The chance nodes are numbered anew, after the states and in their old order.
  Chain chain(std::span<const Node> targets, double discount) const;

  // The moves of these states, which must lead to no others, and a last state with no move.
  // `shared` is empty, or has a reward for each state. A reward whose parts cancel but for rounding
  // is 0.
  Listed listed(std::span<const Node> states, std::span<const double> shared) const;

  // Searches breadth first. If it `forgets`, each depth has all that exactly so many steps reach.
  Layers search(std::span<const Node> first, size_t depth, bool forgets) const;
  // Drops what a backup need not do for these nodes.
  void keep(std::span<const Node> nodes);
  // Drops the actions that are worth less than `enough` in all states of a tile.
  void eliminate(const double* values, const double* enough);

 private:
  // What one action, or one window, does in the states from `begin` to `end` of one tile.
  struct Block {
    int32_t action, window;  // one of them is -1
    Node begin, end;
    Node target;  // of the first state, unless `targets` lists them
    int32_t stride;
    double reward;
    std::vector<Node> targets;
    std::vector<double> rewards;

    Node target_of(Node s) const {
      return targets.empty() ? target + (s - begin) * stride : targets[s - begin];
    }
    double reward_of(Node s) const { return rewards.empty() ? reward : rewards[s - begin]; }
  };

  const Average& average_of(Node node) const;
  void best_of_tile(size_t tile, const double* values, double floor, Node begin, Node end,
                    double* result, int32_t* actions) const;
  template <class Each>
  void for_moves(Node state, Each each) const;

  std::shared_ptr<Budget> budget_;
  Node states_;
  size_t threads_;
  std::vector<Average> averages_;
  std::vector<Window> windows_;
  std::vector<std::vector<Block>> tiles_;
  size_t choice_entries_ = 0;
};

}  // namespace planner::array
