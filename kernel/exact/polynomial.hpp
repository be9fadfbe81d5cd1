// Polynomials with exact coefficients, over numbered variables.
#pragma once

#include <string>
#include <vector>

#include "core/budget.hpp"
#include "exact/rational.hpp"

namespace planner::exact {

// Variable, exponent, variable, exponent, ... with the variables ascending. This is a string for
// its comparisons, and because a power of one variable then needs no allocation.
using Monomial = std::u32string;

// The variables that something reads, as bits. Beyond 64 they share bits, so this may say too much.
using Mask = uint64_t;
inline Mask mask_of(uint32_t variable) { return Mask{1} << variable % 64; }

struct Term {
  Monomial monomial;
  Rational coefficient;
  bool operator==(const Term&) const = default;
};

class Polynomial {
 public:
  Polynomial() = default;
  Polynomial(const Rational& constant);
  explicit Polynomial(std::vector<Term> terms);  // in any order, and with repeats
  static Polynomial variable(uint32_t number);

  // Ascending by monomial, so that the constant comes first; none is zero.
  const std::vector<Term>& terms() const { return terms_; }
  bool is_zero() const { return terms_.empty(); }
  bool is_constant() const { return is_zero() || terms_.back().monomial.empty(); }
  Rational constant() const;
  uint32_t degree() const;
  std::vector<uint32_t> variables() const;
  Mask mask() const;
  uint64_t hash() const;
  size_t bytes() const;

  // The polynomials that multiply variable^0, variable^1, ...; at least the first.
  std::vector<Polynomial> by_powers_of(uint32_t variable) const;

  // The polynomial with each variable replaced by `value_of(variable)`, unless that is null.
  Polynomial substituted(const std::function<const Polynomial*(uint32_t)>& value_of,
                         Budget& budget) const;
  Polynomial substituted(uint32_t variable, const Polynomial& value, Budget& budget) const;

  Polynomial plus(const Polynomial& other, const Rational& factor) const;
  Polynomial times(const Polynomial& other, Budget& budget) const;
  Polynomial operator*(const Rational& factor) const;
  Polynomial operator+(const Polynomial& other) const { return plus(other, 1); }
  Polynomial operator-(const Polynomial& other) const { return plus(other, -1); }
  bool operator==(const Polynomial&) const = default;

 private:
  std::vector<Term> terms_;
};

}  // namespace planner::exact
