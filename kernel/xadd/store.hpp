// The nodes of extended ADDs (Sanner, Delgado and de Barros 2011), with exact polynomials in their
// tests and leaves.
//
// Tests of finite variables come first, by number, and then inequalities, in the order of `Tests`.
// A diagram is built for a region: it has no test that the region decides, and none that makes no
// difference there. Outside the region its values mean nothing.
#pragma once

#include <memory>

#include "core/handle.hpp"
#include "geometry/regions.hpp"

namespace planner::xadd {

using exact::Interval;
using exact::Mask;
using exact::Polynomial;
using exact::Rational;
using geometry::Region;
using geometry::Regions;

// The id of a node, or `kLeaf` plus that of a leaf.
using Edge = uint32_t;
constexpr Edge kLeaf = 1u << 31;
inline bool is_leaf(Edge f) { return f & kLeaf; }

// A node's test is the id of an inequality, or `kFinite` plus the number of a finite variable.
constexpr Id kFinite = 1u << 31;
inline bool is_finite(Id test) { return test & kFinite; }

struct Node {
  Id test = 0;
  Ids children;  // by value; for an inequality, where it fails and then where it holds
  Mask mask = 0;

  bool operator==(const Node& other) const {
    return test == other.test && children == other.children;
  }
  uint64_t hash() const { return hash_of_ids(children, hash_step(1, test)); }
  size_t bytes() const { return 4 * children.size(); }
};

struct Leaf {
  Id value = 0;           // a polynomial, which is zero if the leaf is infinite
  int infinity = 0;       // its sign
  Ids annotations{};      // polynomials that tell how a maximum was reached
  bool is_limit = false;  // the annotations only come close to the value
  Mask mask = 0;

  bool operator==(const Leaf& other) const {
    return value == other.value && infinity == other.infinity && annotations == other.annotations &&
           is_limit == other.is_limit;
  }
  uint64_t hash() const {
    return hash_of_ids(annotations, hash_step(8 + infinity, 2 * uint64_t(value) + is_limit));
  }
  size_t bytes() const { return 4 * annotations.size(); }
};

// An operation whose result cannot be an XADD. The text says why.
struct NotClosed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Operation : uint32_t {
  kPrune = 1,
  kSeparates,
  kHoist,
  kRemove,
  kWhere,
  kSubstitute,
  kResolve,
  kPlus,
  kMinus,
  kTimes,
  kMaximum,
  kExceeds,
  kAtLeast,
  kFirstOfOneCall,  // from here on, see `Store::new_operation`
};

class Store : public std::enable_shared_from_this<Store> {
 public:
  using Edge = xadd::Edge;

  explicit Store(std::shared_ptr<Budget> budget);

  Budget& budget() const { return *budget_; }
  geometry::Tests& tests() { return tests_; }
  Regions& regions() { return *regions_; }
  Root<Edge>& roots() { return roots_; }

  uint32_t add_finite(uint32_t arity);
  uint32_t add_real(Interval interval);
  void set_interval(uint32_t variable, Interval interval);
  uint32_t arity(Id test) const { return is_finite(test) ? arities_.at(test - kFinite) : 2; }

  const Node& node(Edge f) const { return nodes_[f]; }
  const Leaf& leaf(Edge f) const { return leaves_[f - kLeaf]; }
  const Polynomial& polynomial(Id id) const { return tests_.polynomials[id]; }
  const Polynomial& value(Edge f) const { return polynomial(leaf(f).value); }
  Mask mask(Edge f) const { return is_leaf(f) ? leaf(f).mask : node(f).mask; }

  Id intern(Polynomial p) { return tests_.polynomials.intern(std::move(p)); }
  Edge make(Leaf leaf);
  Edge make(Polynomial value) { return make(Leaf{intern(std::move(value))}); }
  Edge make(Id test, Ids children);  // as it is, with no check of order or of use
  Edge zero() const { return constants_[0]; }
  Edge one() const { return constants_[1]; }
  Edge infinity(int sign) const { return constants_[sign < 0 ? 2 : 3]; }

  // 0 for a leaf, which comes after every test.
  Id top(Edge f) const { return is_leaf(f) ? 0 : node(f).test; }
  bool precedes(Id first, Id second) const;
  Id first(Id a, Id b) const { return precedes(b, a) ? b : a; }
  Edge cofactor(Edge f, Id test, uint32_t value) const {
    return top(f) == test ? node(f).children[value] : f;
  }

  // The remembered result, or else `compute(region)`. It reads only the variables in `mask`.
  template <class Compute>
  Edge cached(Operation operation, std::array<Id, 3> operands, Region region, Mask mask,
              Compute compute) {
    region = regions_->restricted(region, mask);
    const Key key{operation, operands, region};
    if (const Edge* known = results_.find(key)) return *known;
    budget_->tick();
    const Depth deeper(depth_);
    const Edge result = compute(region);
    return results_.find(key) ? result : results_.store(key, result);
  }

  // Saves pruning `f` again for the region that it was just built for.
  void annotation_pruned(Edge f, Region region);

  // A name for an operation whose results hold for one call only.
  Operation new_operation() { return Operation(uint32_t(Operation::kFirstOfOneCall) + calls_++); }

  // A list as one operand.
  Id tuple(Ids items) { return tuples_.intern({0, std::move(items)}); }
  const Ids& items(Id tuple) const { return tuples_[tuple].children; }

  // To be called before each top-level operation, when only handles refer to nodes.
  void begin_operation();
  void collect_garbage();

 private:
  struct Key {
    Operation operation;
    std::array<Id, 3> operands;
    uint64_t region;
  };

  // Treats the stack as one more kind of memory that can run out.
  class Depth {
   public:
    explicit Depth(uint32_t& depth) : depth_(depth) {
      if (depth_ >= kMostDepth) throw std::bad_alloc();
      ++depth_;
    }
    ~Depth() { --depth_; }

   private:
    static constexpr uint32_t kMostDepth = 6000;
    uint32_t& depth_;
  };

  size_t bytes() const;
  void forget_results();

  std::shared_ptr<Budget> budget_;
  std::vector<uint32_t> arities_;
  std::vector<Interval> box_;
  geometry::Tests tests_;
  std::unique_ptr<Regions> regions_;
  Interner<Node> nodes_, tuples_;
  Interner<Leaf> leaves_;
  Memo<Key, Edge> results_;
  std::array<Edge, 4> constants_;
  Root<Edge> roots_;
  size_t live_bytes_ = 0;
  uint32_t calls_ = 0, depth_ = 0;
  bool box_has_changed_ = false;
};

using Xadd = Handle<Store>;

}  // namespace planner::xadd
