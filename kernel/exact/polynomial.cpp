#include "exact/polynomial.hpp"

#include <algorithm>

namespace planner::exact {

namespace {

Monomial product(const Monomial& a, const Monomial& b) {
  Monomial result;
  for (size_t i = 0, j = 0; i < a.size() || j < b.size();) {
    const bool from_a = j == b.size() || (i < a.size() && a[i] <= b[j]);
    const bool from_b = i == a.size() || (j < b.size() && b[j] <= a[i]);
    result += from_a ? a[i] : b[j];
    result += char32_t((from_a ? a[i + 1] : 0) + (from_b ? b[j + 1] : 0));
    i += 2 * from_a, j += 2 * from_b;
  }
  return result;
}

}  // namespace

Polynomial::Polynomial(const Rational& constant) {
  if (!constant.is(0)) terms_.push_back({{}, constant});
}

Polynomial::Polynomial(std::vector<Term> terms) {
  std::ranges::sort(terms, {}, &Term::monomial);
  for (Term& term : terms) {
    if (terms_.empty() || terms_.back().monomial != term.monomial) {
      terms_.push_back(std::move(term));
    } else {
      terms_.back().coefficient = terms_.back().coefficient + term.coefficient;
    }
    if (terms_.back().coefficient.is(0)) terms_.pop_back();
  }
}

Polynomial Polynomial::variable(uint32_t number) {
  return Polynomial(std::vector<Term>{{{char32_t(number), 1}, 1}});
}

Rational Polynomial::constant() const {
  return !is_zero() && terms_[0].monomial.empty() ? terms_[0].coefficient : 0;
}

uint32_t Polynomial::degree() const {
  uint32_t highest = 0;
  for (const Term& term : terms_) {
    uint32_t sum = 0;
    for (size_t i = 1; i < term.monomial.size(); i += 2) sum += term.monomial[i];
    highest = std::max(highest, sum);
  }
  return highest;
}

std::vector<uint32_t> Polynomial::variables() const {
  std::vector<uint32_t> found;
  for (const Term& term : terms_)
    for (size_t i = 0; i < term.monomial.size(); i += 2) found.push_back(term.monomial[i]);
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

Mask Polynomial::mask() const {
  Mask mask = 0;
  for (const Term& term : terms_)
    for (size_t i = 0; i < term.monomial.size(); i += 2) mask |= mask_of(term.monomial[i]);
  return mask;
}

uint64_t Polynomial::hash() const {
  uint64_t hash = 1;
  for (const Term& term : terms_) {
    for (char32_t part : term.monomial) hash = hash_step(hash, part);
    hash = hash_step(hash, term.coefficient.hash());
  }
  return hash;
}

size_t Polynomial::bytes() const {
  size_t total = terms_.capacity() * sizeof(Term);
  for (const Term& term : terms_) total += term.coefficient.extra_bytes();
  return total;
}

std::vector<Polynomial> Polynomial::by_powers_of(uint32_t variable) const {
  std::vector<std::vector<Term>> groups(1);
  for (Term term : terms_) {
    size_t i = 0, exponent = 0;
    while (i < term.monomial.size() && term.monomial[i] != variable) i += 2;
    if (i < term.monomial.size()) exponent = term.monomial[i + 1], term.monomial.erase(i, 2);
    groups.resize(std::max(groups.size(), exponent + 1));
    groups[exponent].push_back(std::move(term));
  }
  std::vector<Polynomial> parts;
  for (auto& group : groups) parts.emplace_back(std::move(group));
  return parts;
}

Polynomial Polynomial::substituted(const std::function<const Polynomial*(uint32_t)>& value_of,
                                   Budget& budget) const {
  Polynomial sum;
  std::vector<Term> kept;
  for (const auto& [monomial, coefficient] : terms_) {
    const bool is_linear = monomial.size() == 2 && monomial[1] == 1;
    if (monomial.empty() || (is_linear && !value_of(monomial[0]))) {
      kept.push_back({monomial, coefficient});
    } else if (is_linear) {
      sum = sum.plus(*value_of(monomial[0]), coefficient);
    } else {
      Polynomial whole(1);
      for (size_t i = 0; i < monomial.size(); i += 2) {
        const Polynomial itself = variable(monomial[i]), *value = value_of(monomial[i]);
        for (uint32_t n = 0; n < monomial[i + 1]; ++n)
          whole = whole.times(value ? *value : itself, budget);
      }
      sum = sum.plus(whole, coefficient);
    }
  }
  return sum + Polynomial(std::move(kept));
}

Polynomial Polynomial::substituted(uint32_t variable, const Polynomial& value,
                                   Budget& budget) const {
  return substituted([&](uint32_t other) { return other == variable ? &value : nullptr; }, budget);
}

Polynomial Polynomial::plus(const Polynomial& other, const Rational& factor) const {
  if (factor.is(0)) return *this;
  Polynomial sum;
  sum.terms_.reserve(std::max(terms_.size(), other.terms_.size()) + 1);
  auto own = terms_.begin();
  for (const auto& [monomial, coefficient] : other.terms_) {
    while (own != terms_.end() && own->monomial < monomial) sum.terms_.push_back(*own++);
    Rational total = factor.is(1)    ? coefficient
                     : factor.is(-1) ? -coefficient
                                     : coefficient * factor;
    if (own != terms_.end() && own->monomial == monomial) total = total + (own++)->coefficient;
    if (!total.is(0)) sum.terms_.push_back({monomial, std::move(total)});
  }
  sum.terms_.insert(sum.terms_.end(), own, terms_.end());
  return sum;
}

Polynomial Polynomial::operator*(const Rational& factor) const {
  return Polynomial().plus(*this, factor);
}

Polynomial Polynomial::times(const Polynomial& other, Budget& budget) const {
  if (other.is_constant()) return *this * other.constant();
  if (is_constant()) return other * constant();
  Polynomial sum;
  for (const Term& term : terms_) {
    std::vector<Term> row;
    for (const auto& [monomial, coefficient] : other.terms_) {
      budget.tick();
      row.push_back({product(term.monomial, monomial), coefficient});
    }
    sum = sum.plus(Polynomial(std::move(row)), term.coefficient);
  }
  return sum;
}

}  // namespace planner::exact
