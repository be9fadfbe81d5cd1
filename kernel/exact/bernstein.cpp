#include "exact/bernstein.hpp"

namespace planner::exact {

namespace {

constexpr double kMostCoefficients = 256;

using Box = std::map<uint32_t, Interval>;

// Takes the coefficients along one variable, each a polynomial in the variables that follow it.
void include_coefficients(const Polynomial& p, Box::const_iterator next, Interval& found,
                          Budget& budget) {
  if (p.is_constant()) return found.include({p.constant()});
  const auto& [variable, side] = *next;
  const Polynomial stretched =
      Polynomial::variable(variable) * (side.high.value - side.low.value) + side.low.value;
  std::vector<Polynomial> parts = p.substituted(variable, stretched, budget).by_powers_of(variable);
  const int64_t degree = int64_t(parts.size()) - 1;
  // Coefficient k is the sum over i of C(k, i) / C(degree, i) times part i: Pascal's triangle.
  Rational binomial = 1;
  for (int64_t i = 1; i <= degree; ++i)
    parts[i] = parts[i] * (binomial = binomial * Rational(degree - i + 1, i)).inverse();
  for (int64_t round = 1; round <= degree; ++round)
    for (int64_t k = degree; k >= round; --k) parts[k] = parts[k] + parts[k - 1];
  for (const Polynomial& part : parts) include_coefficients(part, std::next(next), found, budget);
}

}  // namespace

Interval enclosure(const Polynomial& p, const Box& box, Budget& budget) {
  std::map<uint32_t, uint32_t> degrees;
  Interval sum = Interval::point(0);
  for (const auto& [monomial, coefficient] : p.terms()) {
    budget.tick();
    Interval term = Interval::point(coefficient);
    for (size_t i = 0; i < monomial.size(); i += 2) {
      term = term * box.at(monomial[i]).power(monomial[i + 1]);
      degrees[monomial[i]] = std::max<uint32_t>(degrees[monomial[i]], monomial[i + 1]);
    }
    sum = sum + term;
  }
  double count = 1;
  for (const auto& [variable, side] : box)
    count *= side.magnitude().infinity ? INFINITY : 1 + degrees[variable];
  if (count > kMostCoefficients) return sum;
  Interval found;
  include_coefficients(p, box.begin(), found, budget);
  return {std::max(found.low, sum.low), std::min(found.high, sum.high)};
}

}  // namespace planner::exact
