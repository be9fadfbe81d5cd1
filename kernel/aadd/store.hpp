// The nodes of affine ADDs. Their tables, masks and variable order are those of an ADD store.
#pragma once

#include <array>

#include "aadd/edge.hpp"
#include "add/store.hpp"

namespace planner::aadd {

// What is left of the operands' affine parts once they are scaled to span about [0, 1].
using Weights = std::array<double, 3>;

struct Key {
  Ref operation, first, second;
  Weights weights;  // rounded
};

struct Decision {
  Result result;
  Ref wins;  // an ADD; only a contest uses it
};

class Store : public std::enable_shared_from_this<Store> {
 public:
  using Edge = aadd::Edge;

  explicit Store(std::shared_ptr<add::Store> adds);

  add::Store& adds() const { return *adds_; }
  Budget& budget() const { return adds_->budget(); }
  const Order& order() const { return adds_->order(); }
  Nodes<Edge>& nodes() { return nodes_; }
  Root<Edge>& roots() { return nodes_.roots(); }

  Edge child(Ref node, uint32_t value) const { return nodes_.children(node)[value]; }

  Edge cofactor(const Edge& f, uint32_t level, uint32_t value) const {
    return f.level() == level ? child(f.node, value).mapped(f.offset, f.scale) : f;
  }

  // The normalised node whose children are `child_for(value)`. Differences up to `noise` between
  // their weights are known to be mere rounding.
  template <class ChildFor>
  Result node(uint32_t level, ChildFor child_for, double noise = 0) {
    const uint32_t arity = order().arity(level);
    Scratch<Edge> children(arity);
    double error = 0;
    for (uint32_t value = 0; value < arity; ++value) {
      const Result child = child_for(value);
      children[value] = child.edge;
      error = std::max(error, child.error);
    }
    Result result = normalised(level, {&children[0], arity}, noise);
    result.error += error;
    return result;
  }

  // The remembered result for nearly these weights, with the difference added to its error, or
  // else that of `compute()`. The result moves by no more than the sum of the weights' changes.
  template <class Compute>
  Decision cached(const Key& key, const Weights& exact, Compute compute) {
    auto [decision, weights] = cache_.get(key, [&] { return Entry{compute(), exact}; });
    for (size_t i = 0; i < exact.size(); ++i)
      decision.result.error += std::abs(exact[i] - weights[i]);
    decision.result.error += 8 * kRounding;  // of scaling the operands, and the result back
    return decision;
  }

  // To be called before each top-level operation, when only handles refer to nodes.
  void begin_operation();

  // Says that most of what was computed so far will not be needed again.
  void sweep();

  // To be called when the ADD store may have moved its nodes, which cached results mention.
  void follow_adds();

 private:
  struct Entry {
    Decision decision;
    Weights weights;
  };

  Result normalised(uint32_t level, std::span<Edge> children, double noise);
  void collect_if_crowded(bool within_backup);
  void forget_results();

  std::shared_ptr<add::Store> adds_;
  Nodes<Edge> nodes_;
  ComputedCache<Key, Entry> cache_;
  uint64_t generation_of_adds_ = 0;

 public:
  // These are emptied when nodes move, here or in the ADD store.
  Memo<add::Pair, Result> expectations;
  Memo<add::Pair, Ref> halved_tables;
};

using Aadd = Handle<Store>;

}  // namespace planner::aadd
