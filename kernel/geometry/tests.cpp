#include "geometry/tests.hpp"

#include <span>

namespace planner::geometry {

namespace {

uint64_t rank_of(const Polynomial& direction) {
  const std::vector<uint32_t> variables = direction.variables();
  const auto field = [](size_t value, int bits) {
    return std::min<uint64_t>(value, (1 << bits) - 1);
  };
  return field(direction.degree(), 4) << 60 | field(variables.size(), 6) << 54 |
         field(variables.front(), 12) << 42 | field(variables.back(), 12) << 30 |
         direction.hash() >> 34;
}

// The positive factor that makes the coefficients of the terms whole and coprime.
Rational whole_scale(std::span<const exact::Term> terms) {
  Integer tops, bottoms = 1;
  for (const auto& [_, coefficient] : terms) {
    tops = gcd(tops, coefficient.top());
    bottoms = bottoms * (coefficient.bottom() / gcd(bottoms, coefficient.bottom()));
  }
  return {bottoms, tops};
}

}  // namespace

Literal Tests::literal(const Polynomial& p, bool is_strict) {
  const Rational constant = p.constant();
  const auto terms = std::span(p.terms()).subspan(!constant.is(0));
  const bool outcome = terms[0].coefficient.sign() > 0;
  const Rational scale = outcome ? whole_scale(terms) : -whole_scale(terms);
  const Rational threshold = -constant * scale;
  // -d > -t is the failure of d >= t.
  const Test test{polynomials.intern(Polynomial(threshold).plus(p, scale)), threshold,
                  is_strict == outcome};
  const Id id = tests_.intern(test, [&](Test& added) {
    const Polynomial& direction = polynomials[added.direction];
    added.rank = rank_of(direction), added.mask = direction.mask(),
    added.is_linear = direction.degree() == 1;
    added.priority = hash_step(added.threshold.hash(), 1);
    added.plane = plane_of(direction - threshold).first;
  });
  return {id, test.is_strict, outcome};
}

bool Tests::precedes(Id first, Id second) const {
  const Test &a = tests_[first], &b = tests_[second];
  if (a.direction != b.direction)
    return std::pair(a.rank, a.direction) < std::pair(b.rank, b.direction);
  if (a.priority != b.priority) return a.priority < b.priority;
  return a.threshold == b.threshold ? a.is_strict < b.is_strict : a.threshold < b.threshold;
}

void Tests::keep(const std::vector<bool>& live_tests, std::vector<bool> live_polynomials) {
  for (Id test = 0; test < live_tests.size(); ++test) {
    if (!live_tests[test]) continue;
    live_polynomials[tests_[test].direction] = true;
    for (uint32_t axis : tests_[test].plane.axes)
      if (axis >= kLifted) live_polynomials[axis - kLifted] = true;
  }
  tests_.keep(live_tests);
  polynomials.keep(live_polynomials);
}

std::pair<Plane, Rational> Tests::plane_of(const Polynomial& p) {
  const Rational scale = whole_scale(p.terms());
  Ids axes;
  std::vector<Integer> normal = {(p.constant() * scale).top()};
  for (const auto& [monomial, coefficient] : p.terms()) {
    if (monomial.empty()) continue;
    const bool is_variable = monomial.size() == 2 && monomial[1] == 1;
    axes += is_variable
                ? monomial[0]
                : kLifted + polynomials.intern(Polynomial(std::vector<exact::Term>{{monomial, 1}}));
    normal.push_back((coefficient * scale).top());
  }
  return {{std::move(axes), Vector(std::move(normal))}, scale.inverse()};
}

}  // namespace planner::geometry
