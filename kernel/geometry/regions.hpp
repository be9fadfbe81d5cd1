// The set of points that follow a path of tests, within a box.
//
// A region is a product of polytopes over disjoint axes, so variables that no test has linked cost
// nothing. Each product of variables in a test is one more axis, as if it were free. A test that
// would link too many axes is only remembered along its own direction. A region may therefore be
// larger than the true set, which costs nodes but never changes a value.
#pragma once

#include <map>
#include <unordered_map>

#include "core/memo.hpp"
#include "geometry/tests.hpp"

namespace planner::geometry {

// 0 is the empty region.
using Region = Id;

// Bounds, which are the true range over the closure of the region if `is_exact`.
struct Range : Interval {
  bool is_exact = true;
};

class Regions {
 public:
  static constexpr Region kWhole = 1;

  // `box` has the interval of each variable, and may grow at its end.
  Regions(Tests& tests, const std::vector<Interval>& box, Budget& budget);

  // Which signs the test's margin takes in the region.
  Signs signs(Region region, Id test);

  // The parts in which the test fails and in which it holds.
  std::array<Region, 2> split(Region region, Id test);

  // The region without what says nothing about these variables, so that more results are shared.
  Region restricted(Region region, Mask variables);

  // The variables that the region's tests read.
  Mask mask(Region region) const { return products_[region].mask; }

  bool is_thin(Region region) const { return products_[region].is_thin; }
  bool is_exact(Region region) const;
  Range range(const Polynomial& p, Region region);

  // Whether `p` is surely 0 throughout the region.
  bool vanishes(Polynomial p, Region region);

  // The constraints on a variable, those of the box among them, without any known to be redundant.
  std::vector<Literal> constraints_on(uint32_t variable, Region region);

  // The polytope that links these variables in the region, unless it would be too large.
  const Polytope* linking(const Ids& variables, Region region);

  // A point of the region, unless that is not exact.
  std::map<uint32_t, Rational> example(Region region);

  size_t bytes() const;

 private:
  struct Product {
    Ids factors;  // ascending; a variable that is in none has its interval of the box
    Mask mask = 0;
    bool is_thin = false;

    bool operator==(const Product& other) const { return factors == other.factors; }
    uint64_t hash() const { return hash_of_ids(factors); }
    size_t bytes() const { return 4 * factors.size(); }
  };
  using Key = std::array<Id, 2>;

  Id factor_with(uint32_t axis, Region region);
  Id interval_of_box(uint32_t axis);
  Id linked(const Ids& axes, Region region);
  Id linked(const Test& test, Region region);
  Mask mask_of(Id factor);
  Region product_of(Ids factors);
  Region replaced(Region region, Id factor);
  Signs opaque_signs(Region region, const Test& test);
  Range curved_range(const Polynomial& p, Region region);
  Range linear_range(const Polynomial& p, Region region);

  Tests& tests_;
  const std::vector<Interval>& box_;
  Budget& budget_;
  Interner<Polytope> polytopes_;
  Interner<Product> products_;
  Memo<Key, Id> intervals_, pairs_;
  Memo<Key, Mask> masks_;
  Memo<Key, Signs> signs_;
  Memo<Key, Key> region_splits_, polytope_splits_;
  Memo<std::array<uint64_t, 2>, Region> restrictions_;
  std::unordered_map<uint64_t, Range> curved_ranges_;
};

}  // namespace planner::geometry
