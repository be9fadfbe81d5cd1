#include "add/store.hpp"

namespace planner::add {

Store::Store(std::shared_ptr<Budget> budget, Order order)
    : budget_(std::move(budget)),
      order_(std::move(order)),
      nodes_(*budget_),
      tuples_(*budget_),
      cache(*budget_),
      contests(*budget_),
      expectations(*budget_) {
  if (order_.size() >= Ref::kLevels) throw std::length_error("too many variables");
}

void Store::begin_operation() {
  collect_if_crowded(true);
  cache.begin_operation();
}

void Store::sweep() { collect_if_crowded(false); }

void Store::set_order(Order order) {
  order_ = std::move(order);
  forget_results();
}

void Store::collect_if_crowded(bool within_backup) {
  if (!nodes_.is_crowded(within_backup, tuples_.bytes_used())) return;
  nodes_.collect_garbage(order_);
  forget_results();
}

void Store::forget_results() {
  tuples_.clear();
  cache.clear();
  contests.clear();
  expectations.clear();
  ++generation_;
}

}  // namespace planner::add
