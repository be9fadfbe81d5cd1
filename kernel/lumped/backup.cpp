#include "lumped/backup.hpp"

#include <atomic>

#include "core/parallel.hpp"
#include "core/ties.hpp"

namespace planner::lumped {

namespace {

constexpr size_t kEntriesBetweenPolls = 1 << 21;

// One block, while the actions compete for its entries.
struct Contest {
  const double* future;
  double *best, *chosen;  // numbers of actions are doubles here, so that one mask serves for both
  double action, tie_floor;
};

// Lets one move compete in all its runs, and returns the next run. The move has `kOutcomes`
// outcomes, or any number if that is 0.
template <size_t kOutcomes, bool kIsGiven = false>
[[gnu::always_inline]] inline const Run* compete(const Backup& backup, Contest contest,
                                                 const Run* run, const Run* end) {
  const uint32_t move = run->move;
  const int64_t first = backup.outcome_starts[move];
  const size_t count = kOutcomes ? kOutcomes : backup.outcome_starts[move + 1] - first;
  const int64_t* __restrict offsets = backup.offsets + first;
  const double* __restrict weights = backup.weights + first;
  const double reward = backup.rewards[move];
  for (; run != end && run->move == move; ++run) {
    const int64_t start = run->start, stop = start + run->length;
#pragma omp simd
    for (int64_t i = start; i < stop; ++i) {
      double value = weights[0] * contest.future[i + offsets[0]];
      for (size_t k = 1; k < count; ++k) value += weights[k] * contest.future[i + offsets[k]];
      value += reward;
      const double best = contest.best[i], chosen = contest.chosen[i];
      const bool is_better = value - best > kTie * std::max(std::abs(value), contest.tie_floor);
      const bool wins = kIsGiven ? chosen == contest.action : is_better;
      contest.best[i] = wins ? value : best;
      contest.chosen[i] = wins ? contest.action : chosen;
    }
  }
  return run;
}

PLANNER_VECTORISED void back_up_block(const Backup& backup, size_t block, Contest contest,
                                      uint16_t* choices, double& least, double& most) {
  const size_t size = backup.block_size, columns = backup.action_count + backup.term_count;
  std::fill_n(contest.best, size, -INFINITY);
  if (backup.is_given) std::copy_n(choices, size, contest.chosen);
  for (size_t column = 0; column < columns; ++column) {
    const int64_t* starts = backup.run_starts + backup.patterns[block * columns + column];
    const Run *run = backup.runs + starts[0], *end = backup.runs + starts[1];
    contest.action = double(column);
    while (column < backup.action_count && run != end) {
      const int64_t count = backup.outcome_starts[run->move + 1] - backup.outcome_starts[run->move];
      run = backup.is_given ? compete<0, true>(backup, contest, run, end)
            : count == 1    ? compete<1>(backup, contest, run, end)
            : count == 2    ? compete<2>(backup, contest, run, end)
            : count == 4    ? compete<4>(backup, contest, run, end)
                            : compete<0>(backup, contest, run, end);
    }
    for (; run != end; ++run) {
      const double reward = backup.rewards[run->move];
      for (double& value : std::span(contest.best + run->start, run->length)) value += reward;
    }
  }
  double low = INFINITY, high = -INFINITY;
#pragma omp simd reduction(min : low) reduction(max : high)
  for (size_t i = 0; i < size; ++i) {
    const double value = contest.best[i];
    low = value < low ? value : low, high = value > high ? value : high;
  }
  for (size_t i = 0; i < size; ++i) choices[i] = uint16_t(int32_t(contest.chosen[i]));
  least = low, most = high;
}

}  // namespace

std::pair<double, double> Backup::run(const double* future, std::span<double> values,
                                      uint16_t* choices, const Budget& budget,
                                      size_t threads) const {
  const size_t blocks = values.size() / block_size, batch = 1 + kEntriesBetweenPolls / block_size;
  std::vector<double> least(blocks), most(blocks);
  for (size_t done = 0; done < blocks; done += batch) {
    budget.poll();
    // Blocks differ in their work, so each thread takes the next one that is free.
    const size_t end = std::min(done + batch, blocks);
    std::atomic<size_t> next = done;
    in_parallel(end - done, block_size * action_count, threads, [&](size_t, size_t) {
      std::vector<double> chosen(block_size);
      for (size_t block; (block = next++) < end;) {
        const size_t first = block * block_size;
        back_up_block(*this, block, {future + first, &values[first], chosen.data(), 0, tie_floor},
                      choices + first, least[block], most[block]);
      }
    });
  }
  return {std::ranges::min(least), std::ranges::max(most)};
}

}  // namespace planner::lumped
