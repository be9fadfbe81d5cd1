// Polynomials and the inequalities on them, each stored once, and the order of those inequalities.
#pragma once

#include "exact/polynomial.hpp"
#include "geometry/polytope.hpp"

namespace planner::geometry {

using exact::Mask;
using exact::Polynomial;

// An axis is a variable; or this plus the id of a product of variables; or this plus the id of a
// whole direction.
constexpr uint32_t kLifted = 1u << 30, kOpaque = 1u << 31;

// Whether `direction` is above `threshold` or, unless strict, at it. The direction has no constant,
// and coprime whole coefficients of which the first is positive, so parallel tests share it.
struct Test {
  Id direction = 0;
  Rational threshold;
  bool is_strict = false;

  // These follow from the above.
  uint64_t rank = 0, priority = 0;
  Mask mask = 0;
  bool is_linear = false;
  Plane plane{};

  Plane opaque_plane() const {
    return {{char32_t(kOpaque + direction)}, Vector({-threshold.top(), threshold.bottom()})};
  }

  bool operator==(const Test& other) const {
    return direction == other.direction && threshold == other.threshold &&
           is_strict == other.is_strict;
  }
  uint64_t hash() const { return hash_step(threshold.hash(), 2 * uint64_t(direction) + is_strict); }
  size_t bytes() const { return 64 + 32 * plane.axes.size() + 3 * threshold.extra_bytes(); }
};

class Tests {
 public:
  explicit Tests(Budget& budget) : polynomials(budget), tests_(budget) {}

  const Test& operator[](Id test) const { return tests_[test]; }
  size_t id_limit() const { return tests_.id_limit(); }
  size_t bytes() const { return tests_.bytes() + polynomials.bytes(); }

  // The outcome that means p > 0 or, unless strict, p >= 0. The polynomial is not constant.
  Literal literal(const Polynomial& p, bool is_strict);

  // The polynomial that is above 0 where the test holds.
  Polynomial margin(Id test) const {
    return polynomials[tests_[test].direction] - tests_[test].threshold;
  }

  // The polynomial as a plane over its monomials, and the positive factor that turns it back.
  std::pair<Plane, Rational> plane_of(const Polynomial& p);

  // Simple directions come first, and parallel tests stay together. Their order is by a hash of the
  // threshold, which makes a line of n pieces a tree of depth log n.
  bool precedes(Id first, Id second) const;

  void keep(const std::vector<bool>& live_tests, std::vector<bool> live_polynomials);

  Interner<Polynomial> polynomials;

 private:
  Interner<Test> tests_;
};

}  // namespace planner::geometry
