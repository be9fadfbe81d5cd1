#include "xadd/store.hpp"

namespace planner::xadd {

Store::Store(std::shared_ptr<Budget> budget)
    : budget_(std::move(budget)),
      tests_(*budget_),
      nodes_(*budget_),
      tuples_(*budget_),
      leaves_(*budget_),
      results_(*budget_) {
  const Id nothing = intern({});
  constants_ = {make(Leaf{nothing}), make(Polynomial(1)), make(Leaf{nothing, -1}),
                make(Leaf{nothing, 1})};
  forget_results();
}

uint32_t Store::add_finite(uint32_t arity) {
  arities_.push_back(arity);
  return uint32_t(arities_.size() - 1);
}

uint32_t Store::add_real(Interval interval) {
  box_.push_back(std::move(interval));
  return uint32_t(box_.size() - 1);
}

void Store::set_interval(uint32_t variable, Interval interval) {
  Interval& old = box_.at(variable);
  box_has_changed_ |= old.low != interval.low || old.high != interval.high;
  old = std::move(interval);
}

Edge Store::make(Leaf leaf) {
  return kLeaf + leaves_.intern(std::move(leaf), [&](Leaf& added) {
    added.mask = polynomial(added.value).mask();
    for (Id annotation : added.annotations) added.mask |= polynomial(annotation).mask();
  });
}

Edge Store::make(Id test, Ids children) {
  return nodes_.intern({test, std::move(children)}, [&](Node& added) {
    added.mask = is_finite(test) ? 0 : tests_[test].mask;
    for (Edge child : added.children) added.mask |= mask(child);
  });
}

bool Store::precedes(Id first, Id second) const {
  if (first == second || first == 0 || second == 0) return first != 0 && second == 0;
  if (is_finite(first) || is_finite(second)) return (first ^ kFinite) < (second ^ kFinite);
  return tests_.precedes(first, second);
}

void Store::annotation_pruned(Edge f, Region region) {
  const Key key{Operation::kPrune, {f}, regions_->restricted(region, mask(f))};
  if (!results_.find(key)) results_.store(key, f);
}

void Store::begin_operation() {
  const double tolerated = std::min(200e6, budget_->bytes_left() / 4);
  if (double(bytes()) > 2.0 * double(live_bytes_) + tolerated) {
    collect_garbage();
  } else if (box_has_changed_) {
    forget_results();
  }
}

void Store::collect_garbage() {
  std::vector<bool> nodes(nodes_.id_limit()), leaves(leaves_.id_limit());
  std::vector<bool> tests(tests_.id_limit()), polynomials(tests_.polynomials.id_limit());
  std::vector<Edge> waiting(constants_.begin(), constants_.end());
  roots_.for_each([&](Edge root) { waiting.push_back(root); });
  while (!waiting.empty()) {
    const Edge f = waiting.back();
    waiting.pop_back();
    if (is_leaf(f)) {
      leaves[f - kLeaf] = polynomials[leaf(f).value] = true;
      for (Id annotation : leaf(f).annotations) polynomials[annotation] = true;
    } else if (!nodes[f]) {
      nodes[f] = true;
      if (!is_finite(top(f))) tests[top(f)] = true;
      waiting.insert(waiting.end(), node(f).children.begin(), node(f).children.end());
    }
  }
  forget_results();
  nodes_.keep(nodes);
  leaves_.keep(leaves);
  tests_.keep(tests, std::move(polynomials));
  live_bytes_ = bytes();
}

size_t Store::bytes() const {
  return tests_.bytes() + regions_->bytes() + nodes_.bytes() + leaves_.bytes() +
         64 * results_.size();
}

void Store::forget_results() {
  results_ = Memo<Key, Edge>(*budget_);
  regions_ = std::make_unique<Regions>(tests_, box_, *budget_);
  tuples_.keep(std::vector<bool>(tuples_.id_limit()));
  box_has_changed_ = false;
}

}  // namespace planner::xadd
