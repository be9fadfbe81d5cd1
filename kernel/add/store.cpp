#include "add/store.hpp"

#include <vector>

namespace planner::add {

namespace {

// Garbage is tolerated up to these sizes, as a collection also forgets the results that actions
// share. Between backups nothing is shared, and a small store stays in the processor's cache.
constexpr size_t kGarbageWithinBackup = size_t{96} << 20;
constexpr size_t kGarbageBetweenBackups = size_t{64} << 10;

}  // namespace

Store::Store(std::shared_ptr<Budget> budget, Order order)
    : budget_(std::move(budget)),
      order_(std::move(order)),
      nodes_(*budget_),
      tuples_(*budget_),
      marks_(*budget_),
      cache(*budget_),
      contests(*budget_),
      expectations(*budget_) {
  if (order_.size() >= Ref::kLevels) throw std::length_error("too many variables");
}

void Store::begin_operation() {
  const double tolerated = std::min(double(kGarbageWithinBackup), budget_->bytes_left() / 4);
  if (double(bytes_used()) > 2.0 * double(live_bytes_) + tolerated) collect_garbage();
  cache.begin_operation();
  contests.begin_operation();
}

void Store::set_order(Order order) {
  order_ = std::move(order);
  forget_results();
}

void Store::forget_results() {
  cache.clear();
  contests.clear();
  expectations.clear();
}

void Store::sweep() {
  if (bytes_used() > 3 * live_bytes_ + kGarbageBetweenBackups) collect_garbage();
}

// Copies what the handles reach out of the table and back in, children first. All memory is
// claimed before the table is touched, so running out of it leaves the store as it was.
void Store::collect_garbage() {
  auto moved_to = Buffer<uint32_t>::zeroed(*budget_, nodes_.edge_count());
  std::vector<Ref> live_nodes, live_children;
  const auto save = [&](const auto& self, Ref f) -> void {
    if (f.is_leaf() || std::exchange(moved_to[f.start()], 1)) return;
    const std::span children(nodes_.run(f.start()), order_.arity(f.level()));
    for (Ref child : children) self(self, child);
    live_nodes.push_back(f);
    live_children.insert(live_children.end(), children.begin(), children.end());
  };
  roots_.for_each([&](Ref root) { save(save, root); });

  nodes_.clear();
  const auto update = [&](Ref& f) {
    if (!f.is_leaf()) f = Ref::node(f.level(), moved_to[f.start()]);
  };
  Ref* next = live_children.data();
  for (Ref f : live_nodes) {
    const std::span children(next, order_.arity(f.level()));
    std::ranges::for_each(children, update);
    moved_to[f.start()] = nodes_.intern(std::span<const Ref>(children));
    next += children.size();
  }
  roots_.for_each(update);

  tuples_.clear();
  forget_results();
  live_bytes_ = bytes_used();
}

}  // namespace planner::add
