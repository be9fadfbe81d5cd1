#include "exact/factoring.hpp"

namespace planner::exact {

namespace {

// A linear polynomial whose square is `p`, if there is one.
std::optional<Polynomial> square_root(const Polynomial& p, Budget& budget) {
  if (p.is_constant()) {
    const auto root = p.constant().root();
    return root ? std::optional(Polynomial(*root)) : std::nullopt;
  }
  const uint32_t x = p.variables()[0];
  const auto parts = p.by_powers_of(x);
  const auto slope = parts.size() == 3 ? parts[2].constant().root() : std::nullopt;
  if (!slope) return {};
  const Polynomial root = Polynomial::variable(x) * *slope + parts[1] * (*slope * 2).inverse();
  return root.times(root, budget) == p ? std::optional(root) : std::nullopt;
}

}  // namespace

std::optional<std::pair<Polynomial, Polynomial>> linear_factors(const Polynomial& quadratic,
                                                                Budget& budget) {
  const std::vector<uint32_t> variables = quadratic.variables();
  for (uint32_t x : variables) {
    const auto parts = quadratic.by_powers_of(x);
    if (parts.size() < 3) continue;
    // a x^2 + b x + c = (2 a x + b + r) (2 a x + b - r) / 4a, where r^2 = b^2 - 4 a c.
    const Rational a = parts[2].constant();
    const auto root = square_root(parts[1].times(parts[1], budget).plus(parts[0], a * -4), budget);
    if (!root) return {};
    const Polynomial middle = parts[1].plus(Polynomial::variable(x), a * 2);
    return std::pair(middle + *root, (middle - *root) * (a * 4).inverse());
  }
  // With no square, b x + c = b (x + c / b), and any variable y of b gives the quotient away.
  const auto parts = quadratic.by_powers_of(variables[0]);
  if (parts[1].is_constant()) return {};
  const uint32_t y = parts[1].variables()[0];
  auto rest = parts[0].by_powers_of(y);
  rest.resize(2);
  const Polynomial quotient = rest[1] * parts[1].by_powers_of(y)[1].constant().inverse();
  if (quotient.times(parts[1], budget) != parts[0]) return {};
  return std::pair(parts[1], Polynomial::variable(variables[0]) + quotient);
}

}  // namespace planner::exact
