// Convex polyhedra whose faces may be open, by both their constraints and their generators: the
// double description of Motzkin, Raiffa, Thompson and Thrall (1953).
//
// The generators are those of the closure. A face belongs to the set unless a strict constraint is
// tight on all of it, so regions without interior need no special case.
#pragma once

#include <memory>
#include <vector>

#include "core/interner.hpp"
#include "exact/rational.hpp"

namespace planner::geometry {

using exact::Integer;
using exact::Interval;
using exact::Rational;

// Homogeneous coordinates. For a point, entry 0 is the denominator; for a direction it is zero; for
// a hyperplane it is the constant. Doubles decide all signs that are not nearly zero.
struct Vector {
  std::vector<Integer> exact;
  std::vector<double> rough;

  Vector() = default;
  explicit Vector(std::vector<Integer> entries);
};

// The function normal[0] + sum of normal[1 + i] * (the coordinate on axes[i]).
struct Plane {
  Ids axes;
  Vector normal;
};

// Which signs a function takes somewhere in a set.
struct Signs {
  bool below = false, on = false, above = false;

  Signs operator&(Signs other) const {
    return {below && other.below, on && other.on, above && other.above};
  }
  bool allows(bool is_strict, bool outcome) const {
    return (outcome ? above : below) || (on && outcome != is_strict);
  }
};

// One outcome of a test, which asks whether a function is above 0 or, unless strict, at 0.
struct Literal {
  Id test;
  bool is_strict, outcome;

  bool is_open() const { return is_strict == outcome; }
  auto operator<=>(const Literal&) const = default;
};

class Polytope {
 public:
  static constexpr size_t kMostConstraints = 63;

  struct Generator {
    std::shared_ptr<const Vector> vector;
    uint64_t tight;  // bit 0 for a direction, and bit 1 + i if it lies on constraint i
    bool is_point() const { return !(tight & 1); }
  };

  Polytope() = default;
  static Polytope whole_line(uint32_t axis);
  static Polytope product(const Polytope& a, const Polytope& b);

  const Ids& axes() const { return axes_; }
  const std::vector<Literal>& constraints() const { return constraints_; }  // none is redundant
  const std::vector<Generator>& generators() const { return generators_; }
  bool is_bounded() const;
  bool is_thin() const { return equalities_ != 0; }
  bool is_equality(size_t constraint) const { return equalities_ >> (constraint + 1) & 1; }

  // The plane's axes must be among this polytope's.
  Signs signs(const Plane& plane) const;
  Interval range(const Plane& plane) const;

  // The parts in which the test fails and in which it holds. Neither may be empty.
  std::array<Polytope, 2> split(const Plane& plane, Id test, bool is_strict) const;

  // A point of the set, by axis: a vertex if one belongs to it.
  std::vector<Rational> example() const;

  bool operator==(const Polytope& other) const {
    return axes_ == other.axes_ && constraints_ == other.constraints_;
  }
  uint64_t hash() const;
  size_t bytes() const;

 private:
  uint64_t open_constraints() const;
  bool are_adjacent(size_t first, size_t second) const;
  void drop_redundant_constraints();

  Ids axes_;
  std::vector<Literal> constraints_;
  std::vector<Generator> generators_;
  std::vector<std::shared_ptr<const Vector>> lines_;  // along which it has no end either way
  uint64_t equalities_ = 0;
  size_t own_vectors_ = 0;  // the others are shared with the polytope that it was cut from
};

}  // namespace planner::geometry
