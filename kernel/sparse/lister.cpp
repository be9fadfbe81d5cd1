#include "sparse/lister.hpp"

#include "core/parallel.hpp"

namespace planner::sparse {

namespace {

constexpr size_t kBranchesInARun = 1 << 15, kFewBranches = 16, kLookAhead = 12;
constexpr double kMostBranches = 1 << 24;
constexpr int kNoMemory = Machine::kTooMany - 1;  // which is no fault of a machine's

}  // namespace

Lister::Lister(std::shared_ptr<Budget> budget, Code code, size_t threads)
    : budget_(std::move(budget)),
      code_(std::move(code)),
      keys_(*budget_, code_.width),
      moves_(*budget_) {
  for (size_t i = 0; i < std::max<size_t>(1, threads); ++i) machines_.emplace_back(code_);
}

int Lister::expand(std::span<const uint32_t> given, uint32_t end) {
  std::vector<int> faults(machines_.size());
  while (true) {
    const size_t first = expanded();
    const size_t last = given.empty() ? std::min(end, keys_.size()) : given.size();
    if (first >= last) return Machine::kNoFault;
    const size_t runs = std::clamp<size_t>(2 * (last - first) / run_length_, 1, machines_.size());
    const size_t count = std::min(last - first, runs * run_length_);
    const double work_left = std::max(0.0, budget_->work_limit - double(budget_->work()));
    in_parallel(runs, SIZE_MAX / runs, runs, [&](size_t run, size_t) {
      Machine& machine = machines_[run];
      Successors& found = machine.found;
      machine.most_branches = size_t(std::min(kMostBranches, work_left));
      found.ends.clear(), found.moves.clear(), found.keys.clear(), found.chances.clear();
      int fault = Machine::kNoFault;
      const size_t stop = first + count * (run + 1) / runs;
      try {
        for (size_t i = first + count * run / runs; i < stop && fault == Machine::kNoFault; ++i) {
          fault = machine.expand(keys_[given.empty() ? i : given[i]]);
          if (found.chances.size() > 8 * kBranchesInARun) break;
        }
        found.hashes.assign(found.chances.size() + kLookAhead, 0);
        for (size_t i = 0; i < found.chances.size(); ++i)
          found.hashes[i] = keys_.hash(&found.keys[i * width()]);
      } catch (const std::bad_alloc&) {  // which would end the process if it left a thread
        found.ends.clear(), fault = kNoMemory;
      }
      faults[run] = fault;
    });
    const Successors& sample = machines_[0].found;
    const size_t each = 1 + sample.chances.size() / std::max<size_t>(1, sample.ends.size());
    run_length_ = 1 + kBranchesInARun / each;
    for (size_t run = 0; run < runs && expanded() == first + count * run / runs; ++run) {
      add(machines_[run].found, given.empty());
      if (faults[run] == Machine::kTooMany && work_left < kMostBranches) throw OutOfWork();
      if (faults[run] == Machine::kTooMany || faults[run] == kNoMemory) throw std::bad_alloc();
      if (faults[run] != Machine::kNoFault) return faults[run];
    }
  }
}

// If it `is_direct`, a move with one successor leads straight there.
void Lister::add(const Successors& found, bool is_direct) {
  Moves& m = moves_;
  uint32_t move = 0, branch = 0;
  for (const uint32_t end : found.ends) {
    // All memory is taken first, so that a state is added whole or not at all.
    const uint32_t moves = end - move, branches = moves ? found.moves[end - 1].end - branch : 0;
    m.starts.reserve(1), m.branch_starts.reserve(moves), m.heads.reserve(moves);
    m.actions.reserve(moves), m.rewards.reserve(moves);
    m.targets.reserve(branches), m.chances.reserve(branches), keys_.reserve(branches);
    for (; move < end; ++move) {
      const auto [action, branch_end, reward] = found.moves[move];
      const uint32_t first = m.targets.size();
      for (; branch < branch_end; ++branch) {
        keys_.prefetch(found.hashes[branch + kLookAhead]);
        m.targets.push(keys_.number(&found.keys[branch * width()], found.hashes[branch]));
        m.chances.push(found.chances[branch]);
      }
      if (m.targets.size() > first + 1) merge_branches(first);
      if (is_direct && m.targets.size() == first + 1) {
        m.heads.push(m.targets[first]), m.targets.cut_to(first), m.chances.cut_to(first);
      } else {
        m.heads.push(kChance + m.branch_starts.size() - 1), m.branch_starts.push(m.targets.size());
      }
      m.actions.push(action), m.rewards.push(reward);
    }
    m.starts.push(m.heads.size());
    budget_->tick(1 + branches);
  }
}

// Adds up the last branches that have the same target.
void Lister::merge_branches(uint32_t first) {
  auto& targets = moves_.targets;
  auto& chances = moves_.chances;
  const bool is_sorted = targets.size() - first > kFewBranches;
  if (is_sorted) {
    std::vector<std::pair<Target, double>> pairs;
    for (uint32_t i = first; i < targets.size(); ++i) pairs.emplace_back(targets[i], chances[i]);
    std::sort(pairs.begin(), pairs.end());
    for (size_t i = 0; i < pairs.size(); ++i)
      targets[first + i] = pairs[i].first, chances[first + i] = pairs[i].second;
  }
  uint32_t end = first + 1;
  for (uint32_t i = end; i < targets.size(); ++i) {
    uint32_t same = is_sorted ? end - 1 : first;
    while (same < end && targets[same] != targets[i]) ++same;
    if (same < end) {
      chances[same] += chances[i];
    } else {
      targets[end] = targets[i], chances[end++] = chances[i];
    }
  }
  targets.cut_to(end), chances.cut_to(end);
}

std::vector<double> Lister::evaluate(std::vector<int64_t> nodes, int64_t root,
                                     std::span<const uint32_t> states) {
  const Code code{std::move(nodes), code_.width, code_.words, 0, 0};
  Machine machine(code);
  std::vector<double> values(states.size());
  for (size_t i = 0; i < states.size(); ++i)
    values[i] = machine.value_at(keys_[states[i]], root), budget_->tick();
  return values;
}

double Lister::cancelled() const {
  return std::ranges::max_element(machines_, {}, &Machine::cancelled)->cancelled;
}

size_t Lister::roundings() const {
  return std::ranges::max_element(machines_, {}, &Machine::roundings)->roundings;
}

}  // namespace planner::sparse
