#include "add/maximiser.hpp"

#include <future>
#include <map>
#include <numeric>
#include <optional>

#include "add/arithmetic.hpp"
#include "add/sets.hpp"
#include "add/traversal.hpp"

namespace planner::add {

namespace {

constexpr uint64_t kWorthSplitting = 20'000;  // steps in one backup

struct Best {
  Add value, choice;

  void challenge(const Add& challenger, const Add& its_choice, const Add& care, double tie_floor) {
    Store& store = value.store();
    store.begin_operation();
    const auto [winner, wins] =
        contest(store, value.edge(), challenger.edge(), care.edge(), tie_floor);
    const Ref choices[] = {choice.edge(), its_choice.edge()};
    choice.point_at(mix(store, wins, choices));
    value.point_at(winner);
  }
};

Best best_of(std::span<const Action> actions, size_t first_number, const Add& future,
             const Add& fallback, const Add& care, double tie_floor) {
  Store& store = future.store();
  store.contests.begin_operation();  // one for all actions, as their contests overlap
  Best best{Add(store, Ref::leaf(-INFINITY)), fallback};
  for (const Action& action : actions) {
    Add worth = future;
    for (const Transition& transition : action.step) {
      store.begin_operation();
      worth.point_at(expect(store, worth.edge(), transition));
    }
    store.begin_operation();
    const Ref cases[] = {Ref::leaf(-INFINITY), plus(store, action.reward.edge(), worth.edge())};
    worth.point_at(mix(store, action.legal.edge(), cases));
    best.challenge(worth, Add(store, Ref::leaf(double(first_number++))), care, tie_floor);
  }
  return best;
}

Add loaded(Store& store, const Flat& flat) {
  std::vector<uint32_t> same(store.order().size());
  std::iota(same.begin(), same.end(), 0);
  store.begin_operation();
  return Add(store, load(store, flat, same));
}

Flat flat_of(const Add& f) { return flatten(f.store(), f.edge()); }

}  // namespace

struct Maximiser::Helper {
  Helper(Store& main, std::span<const Action> originals, const Add& its_care)
      : budget(std::make_shared<Budget>([this] {
          if (is_stopped) throw OutOfTime();
        })),
        store(std::make_shared<Store>(budget, main.order())) {
    store->rows().copy(main.rows());
    std::map<Ref, Add> copies;
    const auto copy = [&](const Add& f) {
      if (!copies.contains(f.edge())) copies.emplace(f.edge(), loaded(*store, flat_of(f)));
      return copies.at(f.edge());
    };
    care.emplace(copy(its_care));
    for (const Action& original : originals) {
      actions.push_back({{}, copy(original.reward), copy(original.legal)});
      for (const Transition& transition : original.step) {
        std::vector<std::pair<uint32_t, Add>> tables;
        for (const auto& [variable, table] : transition.tables)
          tables.emplace_back(variable, copy(table));
        actions.back().step.emplace_back(tables, copy(transition.care), transition.grouped);
      }
    }
  }

  std::atomic<bool> is_stopped = false;
  std::shared_ptr<Budget> budget;
  std::shared_ptr<Store> store;
  std::vector<Action> actions;
  std::optional<Add> care;
  size_t charged = 0;  // to the main budget
};

Maximiser::Maximiser(std::vector<Action> actions, Add fallback, Add care, double tie_floor,
                     size_t threads)
    : actions_(std::move(actions)),
      fallback_(fallback),
      care_(care),
      tie_floor_(tie_floor),
      threads_(threads) {}

Maximiser::~Maximiser() {
  if (helper_) fallback_.store().budget().release(helper_->charged);
}

std::pair<Add, Add> Maximiser::best(const Add& future) {
  future.edge_in(fallback_.store());
  Budget& budget = future.store().budget();
  const uint64_t started = budget.work();
  const auto whole = [&] {
    const auto [value, choice] = best_of(actions_, 0, future, fallback_, care_, tie_floor_);
    return std::pair(value, choice);
  };
  const bool splits = actions_.size() > 1 && last_work_ >= kWorthSplitting;
  const auto result = splits ? best_of_halves(future) : whole();
  last_work_ = std::max(last_work_, budget.work() - started);
  return result;
}

std::pair<Add, Add> Maximiser::best_of_halves(const Add& future) {
  Store& store = future.store();
  Budget& budget = store.budget();
  const size_t half = (actions_.size() + 1) / 2;
  if (!helper_ || helper_->store->order().variables() != store.order().variables()) {
    if (helper_) budget.release(std::exchange(helper_, nullptr)->charged);
    helper_ = std::make_unique<Helper>(store, std::span(actions_).subspan(half), care_);
  }
  Helper& helper = *helper_;
  helper.is_stopped = false;
  const Flat flat = flat_of(future);
  const auto second_half = [&] {
    Store& own = *helper.store;
    own.sweep();
    const auto [value, choice] =
        best_of(helper.actions, half, loaded(own, flat), Add(own, Ref()), *helper.care, tie_floor_);
    return std::pair(flat_of(value), flat_of(choice));
  };

  std::optional<Best> best;
  std::pair<Flat, Flat> other;
  {
    const Budget::Loan loan(budget, *helper.budget, helper.charged);
    auto pending =
        std::async(threads_ > 1 ? std::launch::async : std::launch::deferred, second_half);
    try {
      best.emplace(
          best_of(std::span(actions_).first(half), 0, future, fallback_, care_, tie_floor_));
      while (pending.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout)
        budget.check_signals();
    } catch (const OutOfWork&) {
      pending.wait();  // so that the helper's count, and its store, are the same in every run
      throw;
    } catch (...) {
      helper.is_stopped = true;
      throw;
    }
    other = pending.get();
  }
  const Add value = loaded(store, other.first);
  best->challenge(value, loaded(store, other.second), care_, tie_floor_);
  return {best->value, best->choice};
}

}  // namespace planner::add
