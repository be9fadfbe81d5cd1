// The best action in each state. Where that is much work, a second store on a second thread takes
// half of that work. The split goes by counted work, so the threads change no result.
#pragma once

#include <atomic>

#include "add/expectation.hpp"

namespace planner::add {

struct Action {
  std::vector<Transition> step;
  Add reward, legal;
};

class Maximiser {
 public:
  // `fallback` is the choice where every legal action is worth minus infinity. The results
  // are right only on the set `care`.
  Maximiser(std::vector<Action> actions, Add fallback, Add care, double tie_floor, size_t threads);
  Maximiser(const Maximiser&) = delete;
  ~Maximiser();

  // The most that a legal action's reward and expectation of `future` add up to, and its number.
  // A later action wins only by more than a tie. It first sweeps the store, while the helper is
  // busy loading `future`.
  std::pair<Add, Add> best(const Add& future);

 private:
  struct Helper;

  std::pair<Add, Add> best_of_halves(const Add& future, bool sweeps);

  std::vector<Action> actions_;
  Add fallback_, care_;
  double tie_floor_;
  size_t threads_;
  uint64_t last_work_ = 0;
  std::vector<uint64_t> costs_;  // the work that each action took last time
  bool has_finished_ = true;     // or else the last call left results that the next one can use
  std::unique_ptr<Helper> helper_;
};

}  // namespace planner::add
