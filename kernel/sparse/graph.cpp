#include "sparse/graph.hpp"

#include "core/parallel.hpp"
#include "core/ties.hpp"

namespace planner::sparse {

namespace {

// Calls `each(state, moves, value of a move)` for every state that is backed up.
template <class Each>
void for_each_state(const Backup& backup, Each each) {
  const Graph& graph = backup.graph;
  const double* tables[] = {backup.future.data(), backup.chances.data()};
  const auto worth = [&](Target target) { return tables[target / kChance][target % kChance]; };
  const auto share = [&, probabilities = graph.probabilities.data()](const Branch& branch) {
    return probabilities[branch.probability] * worth(branch.target);
  };
  // Every chance node has two branches or more.
  const Branch* branch = &graph.branches[0];
  const uint32_t* end = &graph.branch_starts[1];
  for (double& chance : backup.chances) {
    double mean = share(branch[0]) + share(branch[1]);
    for (branch += 2; branch != &graph.branches[*end]; ++branch) mean += share(*branch);
    chance = mean, ++end;
  }
  const auto value_of = [&](const Move& move) {
    return backup.future.empty() ? move.reward : move.reward + worth(move.target);
  };
  in_parallel(backup.values.size(), 16, backup.threads, [&](size_t begin, size_t end) {
    for (size_t state = begin; state < end; ++state) {
      const uint32_t first = graph.move_starts[state];
      each(state, std::span<const Move>(&graph.moves[first], graph.move_starts[state + 1] - first),
           value_of);
    }
  });
}

}  // namespace

void Backup::best(std::span<double> choices, double tie_floor) const {
  for_each_state(*this, [&](size_t state, std::span<const Move> moves, auto value_of) {
    double highest = 0, chosen = 0, choice = -1;
    for (const Move& move : moves) {
      const double value = value_of(move);
      highest = choice < 0 ? value : std::max(highest, value);
      if (choice < 0 || exceeds(value, chosen, tie_floor)) chosen = value, choice = move.action;
    }
    values[state] = highest, choices[state] = choice;
  });
}

void Backup::follow(std::span<const double> choices) const {
  for_each_state(*this, [&](size_t state, std::span<const Move> moves, auto value_of) {
    if (moves.empty()) return void(values[state] = 0);
    if (!choices.empty()) {
      const auto own = std::ranges::find(moves, choices[state], &Move::action);
      return void(values[state] = value_of(own == moves.end() ? moves[0] : *own));
    }
    double sum = value_of(moves[0]) * (1 + graph.twins[state]);
    for (const Move& move : moves.subspan(1)) sum += value_of(move);
    values[state] = sum / double(moves.size() + graph.twins[state]);
  });
}

}  // namespace planner::sparse
