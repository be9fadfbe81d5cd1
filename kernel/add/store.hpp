// The nodes of reduced, ordered, many-valued algebraic decision diagrams (Bahar et al. 1993).
#pragma once

#include <memory>
#include <span>

#include "core/computed_cache.hpp"
#include "core/nodes.hpp"
#include "core/rows.hpp"
#include "core/scratch.hpp"

namespace planner::add {

struct Operands {
  Ref first, second, third;
};

struct Pair {
  Ref first, second;
};

// The first operand of a cache key names the operation. Only `mix` uses all three for diagrams.
enum Tag : uint32_t { kPlus, kMinus, kTimes, kMaximum, kMixMany, kRestrict, kTagCount };

class Store : public std::enable_shared_from_this<Store> {
 public:
  using Edge = Ref;

  Store(std::shared_ptr<Budget> budget, Order order);

  Budget& budget() const { return *budget_; }
  const Order& order() const { return order_; }
  Rows& rows() { return rows_; }
  Nodes<Ref>& nodes() { return nodes_; }
  Root<Ref>& roots() { return nodes_.roots(); }

  Ref child(Ref node, uint32_t value) const { return nodes_.children(node)[value]; }

  // `f` with the variable at `level` set to `value`. No test of `f` lies above that level.
  Ref cofactor(Ref f, uint32_t level, uint32_t value) const {
    return f.level() == level ? child(f, value) : f;
  }

  // The node whose children are `child_for(value)`, all of which lie below `level`.
  template <class ChildFor>
  Ref node(uint32_t level, ChildFor child_for) {
    const uint32_t arity = order_.arity(level);
    if (arity != 2) return wide_node(level, arity, child_for);
    const Ref children[] = {child_for(0), child_for(1)};
    if (children[0] == children[1]) return children[0];
    return nodes_.intern(level, std::span(children), SameBits());
  }

  // One step of a recursion: splits on the operands' first test and applies `step` to each case.
  template <class Step, class... Refs>
  Ref branch(Step step, Refs... operands) {
    const uint32_t level = std::min({operands.level()...});
    return node(level, [&](uint32_t value) { return step(cofactor(operands, level, value)...); });
  }

  // Whether only leaves can follow the operands' first test. Looking up the result of so small
  // an operation would cost more than computing it.
  template <class... Refs>
  bool is_last_level(Refs... operands) const {
    return std::min({operands.level()...}) + 1 == order_.size();
  }

  // A list of operands as a single one, for use in a cache key.
  Ref tuple(std::span<const Ref> operands) {
    uint64_t hash = operands.size();
    for (Ref operand : operands) hash = sharing_hash(operand, hash);
    return Ref::tag(kTagCount + tuples_.intern(operands, hash, SameBits()));
  }

  // To be called before each top-level operation, when only handles refer to nodes.
  void begin_operation();

  // Says that most of what was computed so far will not be needed again.
  void sweep();

  // Only for `reorder`, which then rebuilds the nodes.
  void set_order(Order order);

  // The results in `contests` hold for one floor.
  void set_tie_floor(double floor) {
    if (std::exchange(tie_floor_, floor) != floor) contests.clear();
  }

  // Changes whenever references that no handle holds lose their meaning.
  uint64_t generation() const { return generation_; }

 private:
  template <class ChildFor>
  [[gnu::noinline]] Ref wide_node(uint32_t level, uint32_t arity, ChildFor child_for) {
    budget_->tick(arity / 4);
    Scratch<Ref> children(arity);
    bool all_same = true;
    for (uint32_t value = 0; value < arity; ++value) {
      children[value] = child_for(value);
      all_same &= children[value] == children[0];
    }
    return all_same ? children[0] : nodes_.intern(level, children.view(), SameBits());
  }

  void collect_if_crowded(bool within_backup);
  void forget_results();

  std::shared_ptr<Budget> budget_;
  Order order_;
  Rows rows_;
  Nodes<Ref> nodes_;
  UniqueTable<Ref> tuples_;
  double tie_floor_ = 0;
  uint64_t generation_ = 0;

 public:
  // These last for one generation.
  ComputedCache<Operands, Ref> cache;
  ComputedCache<Operands, Pair> contests;
  Memo<Pair, Ref> expectations;
};

using Add = Handle<Store>;

}  // namespace planner::add
