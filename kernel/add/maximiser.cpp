#include "add/maximiser.hpp"

#include <map>
#include <numeric>
#include <optional>
#include <thread>

#include "add/arithmetic.hpp"
#include "add/sets.hpp"
#include "add/traversal.hpp"
#include "core/parallel.hpp"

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

// Takes one action for each of the `costs`, from the number `first` on, and counts its work there.
Best best_of(std::span<const Action> actions, size_t first, std::span<uint64_t> costs,
             const Add& future, const Add& fallback, const Add& care, double tie_floor) {
  Store& store = future.store();
  store.contests.begin_operation();  // one for all actions, as their contests overlap
  Best best{Add(store, Ref::leaf(-INFINITY)), fallback};
  for (size_t i = 0; i < costs.size(); ++i) {
    const Action& action = actions[first + i];
    const uint64_t started = store.budget().work();
    Add worth = future;
    for (const Transition& transition : action.step) {
      store.begin_operation();
      worth.point_at(expect(store, worth.edge(), transition));
    }
    store.begin_operation();
    const Ref cases[] = {Ref::leaf(-INFINITY), plus(store, action.reward.edge(), worth.edge())};
    worth.point_at(mix(store, action.legal.edge(), cases));
    best.challenge(worth, Add(store, Ref::leaf(double(first + i))), care, tie_floor);
    costs[i] = store.budget().work() - started;
  }
  return best;
}

// How many of the first actions take about half of the work. Each half has at least one.
size_t first_half(std::span<const uint64_t> costs) {
  const uint64_t total = std::reduce(costs.begin(), costs.end());
  size_t count = 1;
  for (uint64_t sum = costs[0]; count + 1 < costs.size() && 2 * sum + costs[count] < total;)
    sum += costs[count++];
  return count;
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
      : budget(std::make_shared<Budget>([this, &lender = main.budget()] {
          if (is_stopped) throw OutOfTime();
          if (std::this_thread::get_id() == caller) lender.check_signals();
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
  std::thread::id caller;  // which alone may look for signals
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
      threads_(threads),
      costs_(actions_.size()) {}

Maximiser::~Maximiser() {
  if (helper_) fallback_.store().budget().release(helper_->charged);
}

std::pair<Add, Add> Maximiser::best(const Add& future) {
  future.edge_in(fallback_.store());
  Budget& budget = future.store().budget();
  const uint64_t started = budget.work();
  const bool sweeps = std::exchange(has_finished_, false);
  const auto whole = [&] {
    if (sweeps) future.store().sweep();
    const auto [value, choice] = best_of(actions_, 0, costs_, future, fallback_, care_, tie_floor_);
    return std::pair(value, choice);
  };
  const bool splits = actions_.size() > 1 && last_work_ >= kWorthSplitting;
  const auto result = splits ? best_of_halves(future, sweeps) : whole();
  last_work_ = std::max(last_work_, budget.work() - started);
  has_finished_ = true;
  return result;
}

std::pair<Add, Add> Maximiser::best_of_halves(const Add& future, bool sweeps) {
  Store& store = future.store();
  Budget& budget = store.budget();
  if (!helper_ || helper_->store->order().variables() != store.order().variables()) {
    if (helper_) budget.release(std::exchange(helper_, nullptr)->charged);
    helper_ = std::make_unique<Helper>(store, actions_, care_);
  }
  Helper& helper = *helper_;
  helper.is_stopped = false, helper.caller = std::this_thread::get_id();
  const Flat flat = flat_of(future);
  const size_t half = first_half(costs_);
  std::optional<Best> best;
  std::pair<Flat, Flat> other;
  const auto do_half = [&](size_t number) {
    Store& own = number ? *helper.store : store;
    if (sweeps) own.sweep();
    if (number == 0) {
      best.emplace(best_of(actions_, 0, std::span(costs_).first(half), future, fallback_, care_,
                           tie_floor_));
      return;
    }
    const auto [value, choice] =
        best_of(helper.actions, half, std::span(costs_).subspan(half), loaded(own, flat),
                Add(own, Ref()), *helper.care, tie_floor_);
    other = {flat_of(value), flat_of(choice)};
  };

  // A lack of work lets the helper go on, so that its count and its store are the same in every
  // run. Anything else stops it.
  std::exception_ptr failures[2];
  bool are_stops[2] = {};
  const auto guarded = [&](size_t number, auto work) {
    try {
      work();
    } catch (const OutOfWork&) {
      failures[number] = std::current_exception();
    } catch (...) {
      failures[number] = std::current_exception();
      helper.is_stopped = are_stops[number] = true;
    }
  };
  const auto part = [&](size_t number) { guarded(number, [&] { do_half(number); }); };
  const auto heed_signals = [&] { guarded(0, [&] { budget.check_signals(); }); };
  {
    const Budget::Loan loan(budget, *helper.budget, helper.charged);
    threads_ > 1 ? run_parts(2, part, heed_signals) : (part(0), part(1));
  }
  for (const bool is_a_stop : {true, false})
    for (size_t number : {0, 1})
      if (failures[number] && are_stops[number] == is_a_stop)
        std::rethrow_exception(failures[number]);
  const Add value = loaded(store, other.first);
  best->challenge(value, loaded(store, other.second), care_, tie_floor_);
  return {best->value, best->choice};
}

}  // namespace planner::add
