#include "array/step.hpp"

#include <cstring>
#include <ranges>

namespace planner::array {

namespace {

constexpr Node kTile = 256;              // states
constexpr size_t kEntriesOfAQuery = 32;  // what a window costs for one state

// The best so far for each state of a tile. A later action must get over the `bar` to win.
struct Leaders {
  double value[kTile], bar[kTile], action[kTile];
};

// NaN stands for an illegal action, and for the bar of a state that has had no legal one.
template <class Value, class Action>
[[gnu::always_inline]] inline void challenge(Leaders& leaders, size_t first, size_t count,
                                             double floor, Value value_of, Action action_of) {
  double *best = leaders.value + first, *bar = leaders.bar + first;
  double* chosen = leaders.action + first;
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    const double value = value_of(i), old_best = best[i], old_bar = bar[i], old = chosen[i];
    const double size = std::abs(value), large = size > floor ? size : floor;
    const double raised = value + kTie * (large < 1e300 ? large : 1e300), action = action_of(i);
    const bool wins = (value == value) & !(value <= old_bar);
    best[i] = value > old_best ? value : old_best;
    bar[i] = wins ? raised : old_bar;
    chosen[i] = wins ? action : old;
  }
}

PLANNER_VECTORISED void challenge_with(Leaders& leaders, size_t first, size_t count, double floor,
                                       const double* futures, const double* rewards, double reward,
                                       double action) {
  const auto same = [=](size_t) { return action; };
  if (rewards) {
    challenge(
        leaders, first, count, floor, [=](size_t i) { return futures[i] + rewards[i]; }, same);
  } else {
    challenge(leaders, first, count, floor, [=](size_t i) { return futures[i] + reward; }, same);
  }
}

}  // namespace

Step::Step(std::shared_ptr<Budget> budget, Node states, size_t threads)
    : budget_(std::move(budget)),
      states_(states),
      threads_(threads),
      tiles_((states + kTile - 1) / kTile) {}

std::pair<size_t, size_t> Step::work() const {
  size_t entries = 0;
  for (const Average& each : averages_) entries += each.entries();
  return {entries, choice_entries_};
}

void Step::add_action(int32_t action, std::span<const Node> targets,
                      std::span<const double> rewards) {
  if (targets.size() != states_ || (rewards.size() != 1 && rewards.size() != states_))
    throw std::invalid_argument("an action needs an entry for each state");
  const Node count = nodes();
  for (size_t tile = 0; tile < tiles_.size(); ++tile) {
    Node begin = Node(tile) * kTile, end = std::min(begin + kTile, states_);
    while (begin < end && targets[begin] == kNone) ++begin;
    while (begin < end && targets[end - 1] == kNone) --end;
    if (begin == end) continue;
    const Node stride = end - begin > 1 ? targets[begin + 1] - targets[begin] : 1;
    const double reward = rewards[rewards.size() == 1 ? 0 : begin];
    Block block{action, -1, begin, end, targets[begin], int32_t(stride), reward, {}, {}};
    Node is_irregular = 0, highest = 0;
    for (Node s = begin; s < end; ++s) {
      is_irregular |= (targets[s] ^ (block.target + (s - begin) * stride)) | (targets[s] == kNone);
      highest = std::max(highest, targets[s] + 1);
    }
    if (highest > count) throw std::invalid_argument("an action leads to no node");
    if (is_irregular) block.targets.assign(&targets[begin], &targets[begin] + (end - begin));
    if (rewards.size() > 1) {
      const auto own = rewards.subspan(begin, end - begin);
      if (std::ranges::any_of(own, [&](double x) { return x != reward; }))
        block.rewards.assign(own.begin(), own.end());
    }
    choice_entries_ += end - begin;
    tiles_[tile].push_back(std::move(block));
  }
}

void Step::add_window(Window window) {
  const auto& [low, high] = std::tie(window.low, window.high);
  for (const size_t size : {low.size(), high.size(), window.origin.size(), window.shift.size()})
    if (size != states_) throw std::invalid_argument("a window needs an entry for each state");
  if (window.targets.empty() || window.rewards.size() != window.targets.size() ||
      std::ranges::max(window.targets) >= nodes() || std::ranges::min(low) < 0 ||
      std::ranges::max(high) > int64_t(window.targets.size()))
    throw std::invalid_argument("a window leads to no node");
  for (size_t tile = 0; tile < tiles_.size(); ++tile) {
    const Node begin = Node(tile) * kTile, end = std::min(begin + kTile, states_);
    tiles_[tile].push_back({-1, int32_t(windows_.size()), begin, end, 0, 0, 0, {}, {}});
  }
  choice_entries_ += kEntriesOfAQuery * states_;
  windows_.push_back(std::move(window));
}

const Average& Step::average_of(Node node) const {
  return *std::ranges::upper_bound(averages_, node, {}, &Average::end);
}

void Step::average(double* values) const {
  for (const Average& each : averages_) each.apply(values, *budget_, threads_), budget_->poll();
}

void Step::average_at(std::span<const Node> nodes, double* values) const {
  for (size_t i = nodes.size(); i > 0;) {
    const Average& own = average_of(nodes[i - 1]);
    const Node first = own.first(), end = own.end();
    for (; i > 0 && first <= nodes[i - 1] && nodes[i - 1] < end; --i) {
      double sum = 0;
      own.for_outcomes(nodes[i - 1], [&](Node next, double p) { sum += p * values[next]; });
      values[nodes[i - 1]] = sum;
    }
  }
}

void Step::best_of_tile(size_t tile, const double* values, double floor, Node begin, Node end,
                        double* result, int32_t* actions) const {
  Leaders leaders;
  double futures[kTile], picked[kTile];
  std::fill_n(leaders.value, end - begin, -INFINITY), std::fill_n(leaders.bar, end - begin, NAN);
  std::fill_n(leaders.action, end - begin, -1);
  for (const Block& block : tiles_[tile]) {
    const Node from = std::max(begin, block.begin), to = std::min(end, block.end);
    if (from >= to) continue;
    const size_t count = to - from, skipped = from - block.begin;
    if (block.window >= 0) {
      const Window& window = windows_[block.window];
      for (Node s = from; s < to; ++s)
        std::tie(futures[s - from], picked[s - from]) =
            window.low[s] < window.high[s] ? window.best(s, floor) : std::pair(double(NAN), 0);
      challenge(
          leaders, from - begin, count, floor, [&](size_t i) { return futures[i]; },
          [&](size_t i) { return picked[i]; });
      continue;
    }
    const double* own = futures;
    if (!block.targets.empty()) {
      // The last of the values is NaN, and `kNone` is cut down to it.
      const Node *targets = &block.targets[skipped], last = nodes();
      for (size_t i = 0; i < count; ++i) futures[i] = values[std::min(targets[i], last)];
    } else if (const double* first = values + block.target_of(from); block.stride == 1) {
      own = first;
    } else if (block.stride == 0) {
      std::fill_n(futures, count, *first);
    } else {
      for (size_t i = 0; i < count; ++i) futures[i] = first[ptrdiff_t(i) * block.stride];
    }
    const double* rewards = block.rewards.empty() ? nullptr : &block.rewards[skipped];
    challenge_with(leaders, from - begin, count, floor, own, rewards, block.reward, block.action);
  }
  for (Node i = 0; i < end - begin; ++i)
    actions[i] = int32_t(leaders.action[i]), result[i] = actions[i] < 0 ? 0 : leaders.value[i];
}

void Step::best(const double* values, double floor, Node first, std::span<double> result,
                int32_t* actions) {
  for (Window& window : windows_) window.prepare(values);
  const Node last = first + Node(result.size());
  const size_t lowest = first / kTile, count = (last + kTile - 1) / kTile - lowest;
  const size_t each = 2 * choice_entries_ / tiles_.size() + kTile;
  in_slabs(*budget_, count, each, threads_, [&](size_t from, size_t to) {
    for (size_t tile = lowest + from; tile < lowest + to; ++tile) {
      const Node begin = std::max(first, Node(tile) * kTile);
      const Node end = std::min(last, Node(tile + 1) * kTile);
      best_of_tile(tile, values, floor, begin, end, &result[begin - first],
                   actions + begin - first);
    }
  });
}

// Calls `each(target, reward)` for the legal actions, in their order.
// Calls `each(action, target, one part of the reward, the other part)`.
template <class Each>
void Step::for_moves(Node s, Each each) const {
  for (const Block& block : tiles_[s / kTile]) {
    if (s < block.begin || s >= block.end) continue;
    if (block.window >= 0) {
      const Window& window = windows_[block.window];
      for (int32_t place = window.low[s]; place < window.high[s]; ++place)
        each(window.origin[s] + place, window.targets[place], window.rewards[place],
             window.shift[s]);
    } else if (const Node target = block.target_of(s); target != kNone) {
      each(block.action, target, block.reward_of(s), 0.0);
    }
  }
}

double Step::mean(const double* values, Node first, std::span<double> result) const {
  double largest = 0;
  for (Node i = 0; i < result.size(); ++i) {
    double sum = 0, count = 0;
    for_moves(first + i, [&](int32_t, Node target, double reward, double shift) {
      const double value = values[target] + (reward + shift);
      sum += value, ++count,
          largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
    });
    result[i] = sum / std::max(1.0, count);
    budget_->tick(1 + uint64_t(count) / 64);
  }
  return largest;
}

void Step::follow(std::span<const int32_t> actions, Node first, Node* targets, double* rewards,
                  uint8_t* is_replaced) const {
  for (Node i = 0; i < actions.size(); ++i) {
    const Node s = first + i;
    const auto& blocks = tiles_[s / kTile];
    targets[i] = kNone, rewards[i] = 0;
    if (actions[i] < 0) continue;
    auto block = blocks.begin();
    if (windows_.empty()) block = std::ranges::lower_bound(blocks, actions[i], {}, &Block::action);
    for (; block != blocks.end() && block->action <= actions[i] && targets[i] == kNone; ++block) {
      if (block->window >= 0) {
        const Window& window = windows_[block->window];
        if (const int32_t at = actions[i] - window.origin[s];
            window.low[s] <= at && at < window.high[s])
          targets[i] = window.targets[at], rewards[i] = window.rewards[at] + window.shift[s];
      } else if (block->action == actions[i] && block->begin <= s && s < block->end) {
        targets[i] = block->target_of(s), rewards[i] = block->reward_of(s);
      }
    }
    if (targets[i] != kNone) continue;
    rewards[i] = 0;
    for_moves(s, [&](int32_t, Node target, double reward, double shift) {
      if (targets[i] == kNone) targets[i] = target, rewards[i] = reward + shift, is_replaced[i] = 1;
    });
  }
}

Chain Step::chain(std::span<const Node> targets, double discount) const {
  std::vector<uint8_t> is_used(size_t{nodes()} + 1);
  for (const Node target : targets) is_used[std::min(target, nodes())] = 1;
  const auto for_used = [&](const Average& own, auto each) {
    const uint8_t *flags = is_used.data(), *end = flags + own.end();
    for (const uint8_t* at = flags + own.first();
         (at = static_cast<const uint8_t*>(std::memchr(at, 1, end - at))); ++at)
      each(Node(at - flags)), budget_->tick();
  };
  size_t entries = targets.size();
  for (auto own = averages_.rbegin(); own != averages_.rend(); ++own)
    for_used(*own, [&](Node node) {
      own->for_outcomes(node, [&](Node next, double) { is_used[next] = 1, ++entries; });
    });
  if (entries * (sizeof(Node) + sizeof(double)) > budget_->bytes_left()) throw std::bad_alloc();
  const auto numbers = std::make_unique_for_overwrite<Node[]>(nodes());
  Node count = states_;
  for (const Average& own : averages_) for_used(own, [&](Node node) { numbers[node] = count++; });

  Chain chain;
  chain.columns.reserve(entries), chain.weights.reserve(entries);
  const auto add = [&](Node next, double weight) {
    chain.columns.push_back(next < states_ ? next : numbers[next]), chain.weights.push_back(weight);
  };
  for (const Node target : targets) {
    if (target != kNone) add(target, discount);
    chain.starts.push_back(chain.columns.size());
  }
  for (const Average& own : averages_)
    for_used(own, [&](Node node) {
      own.for_outcomes(node, add), chain.starts.push_back(chain.columns.size());
    });
  return chain;
}

Listed Step::listed(std::span<const Node> states, std::span<const double> shared) const {
  Listed found;
  auto& [starts, targets, chances] = found.edges;
  std::vector<Node> numbers(nodes(), kNone);
  const auto add = [&](Node target) {
    if (targets.size() == targets.capacity() &&
        64.0 * double(targets.size()) > budget_->bytes_left())
      throw std::bad_alloc();
    targets.push_back(target);
  };
  for (const Node s : states) {
    const double common = shared.empty() ? 0 : shared[s];
    for_moves(s, [&](int32_t action, Node target, double reward, double shift) {
      const double sum = reward + shift + common;
      const double size = std::abs(reward) + std::abs(shift) + std::abs(common);
      add(target), found.actions.push_back(action), numbers[target] = 0;
      found.rewards.push_back(std::abs(sum) < kTie * size ? 0 : sum);
    });
    starts.push_back(targets.size()), budget_->tick();
  }
  starts.push_back(targets.size());
  for (const Average& own : averages_ | std::views::reverse)
    for (Node node = own.first(); node < own.end(); ++node)
      if (numbers[node] != kNone)
        own.for_outcomes(node, [&](Node next, double) { numbers[next] = 0; });
  std::fill_n(numbers.begin(), states_, kNone);
  for (Node i = 0; i < states.size(); ++i) numbers[states[i]] = i;
  for (const Average& own : averages_) {
    for (Node node = own.first(); node < own.end(); ++node) {
      if (numbers[node] == kNone) continue;
      double sum = 0;
      own.for_outcomes(node, [&](Node, double chance) { sum += chance; });
      own.for_outcomes(
          node, [&](Node next, double chance) { add(next), chances.push_back(chance / sum); });
      numbers[node] = Node(starts.size() - 1), starts.push_back(targets.size()), budget_->tick();
    }
  }
  for (Node& target : targets) target = numbers[target];
  return found;
}

Layers Step::search(std::span<const Node> first, size_t depth, bool forgets) const {
  Layers layers;
  std::vector<uint8_t> is_seen(nodes());
  std::vector<Node> states;
  std::vector<std::vector<Node>> waiting(averages_.size());
  std::vector<std::vector<uint8_t>> is_picked;  // for each place of each window
  for (const Window& window : windows_) is_picked.emplace_back(window.targets.size());
  const auto add = [&](Node node) __attribute__((noinline)) {
    is_seen[node] = 1;
    (node < states_ ? states : waiting[&average_of(node) - averages_.data()]).push_back(node);
  };
  const auto visit = [&add, seen = is_seen.data()](Node node) {
    if (!seen[node]) [[unlikely]]
      add(node);
  };
  const auto take = [&](std::vector<Node>& found) {
    const size_t start = layers.nodes.size();
    layers.nodes.insert(layers.nodes.end(), found.begin(), found.end()), found.clear();
    const auto taken = std::span(layers.nodes).subspan(start);
    if (forgets)
      for (const Node node : taken) is_seen[node] = 0;
    return taken;
  };
  for (const Node state : first) visit(state);
  for (size_t level = 0; level < depth && (forgets || !states.empty()); ++level) {
    if (forgets)
      for (auto& flags : is_picked) std::ranges::fill(flags, 0);
    for (const Node s : take(states)) {
      budget_->tick(1 + tiles_[s / kTile].size() / 16);
      for (const Block& block : tiles_[s / kTile]) {
        if (s < block.begin || s >= block.end) continue;
        if (block.window < 0) {
          if (const Node target = block.target_of(s); target != kNone) visit(target);
          continue;
        }
        const Window& window = windows_[block.window];
        uint8_t *flags = is_picked[block.window].data(), *end = flags + window.high[s];
        for (uint8_t* at = flags + window.low[s];
             at < end && (at = static_cast<uint8_t*>(std::memchr(at, 0, end - at))); ++at)
          *at = 1, visit(window.targets[at - flags]);
      }
    }
    layers.ends.push_back(layers.nodes.size());
    for (size_t i = averages_.size(); i-- > 0;)
      for (const Node node : take(waiting[i]))
        averages_[i].for_outcomes(node, [&](Node next, double) { visit(next); }), budget_->tick();
    layers.ends.push_back(layers.nodes.size());
  }
  return layers;
}

void Step::keep(std::span<const Node> kept) {
  std::vector<uint8_t> is_kept(nodes());
  for (const Node node : kept) is_kept[node] = 1;
  for (Average& each : averages_) each.keep(is_kept.data());
  for (size_t tile = 0; tile < tiles_.size(); ++tile)
    std::erase_if(tiles_[tile], [&](const Block& block) {
      const uint8_t *begin = &is_kept[block.begin], *end = begin + (block.end - block.begin);
      if (std::find(begin, end, 1) != end) return false;
      choice_entries_ -= (end - begin) * (block.window < 0 ? 1 : kEntriesOfAQuery);
      return true;
    });
}

void Step::eliminate(const double* values, const double* enough) {
  for (auto& blocks : tiles_) {
    budget_->tick(blocks.size());
    for (Block& block : blocks) {
      if (block.window >= 0) continue;
      const auto is_poor = [&](Node s) {
        const Node target = block.target_of(s);
        return target == kNone || !(values[target] + block.reward_of(s) >= enough[s]);
      };
      Node begin = block.begin, end = block.end;
      while (begin < end && is_poor(begin)) ++begin;
      while (begin < end && is_poor(end - 1)) --end;
      choice_entries_ -= (block.end - block.begin) - (end - begin);
      const auto trim = [&](auto& entries) {
        if (entries.empty()) return;
        entries.resize(end - block.begin);
        entries.erase(entries.begin(), entries.begin() + (begin - block.begin));
      };
      block.target += (begin - block.begin) * block.stride;
      trim(block.targets), trim(block.rewards), block.begin = begin, block.end = end;
    }
    std::erase_if(blocks, [](const Block& block) { return block.begin == block.end; });
  }
}

}  // namespace planner::array
