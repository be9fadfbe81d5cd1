// Exact numbers on their way to and from Python.
#pragma once

#include "exact/polynomial.hpp"
#include "python/bindings.hpp"

namespace planner::python {

// An int, a Fraction or a float, which may be infinite.
inline exact::Extended to_extended(nb::handle number) {
  if (PyFloat_Check(number.ptr()) && std::isinf(nb::cast<double>(number)))
    return exact::Extended::infinite(nb::cast<double>(number) > 0 ? 1 : -1);
  const nb::object ratio = number.attr("as_integer_ratio")();
  return {{exact::Integer::from_python(ratio[0]), exact::Integer::from_python(ratio[1])}};
}

inline nb::object from_extended(const exact::Extended& x) {
  if (x.infinity) return nb::float_(x.infinity * INFINITY);
  return nb::module_::import_("fractions")
      .attr("Fraction")(x.value.top().to_python(), x.value.bottom().to_python());
}

// Each term is (numerator, denominator, variable, exponent, variable, exponent, ...).
inline exact::Polynomial to_polynomial(nb::handle terms) {
  std::vector<exact::Term> result;
  for (nb::handle term : terms) {
    exact::Monomial monomial;
    for (size_t i = 2; i < nb::len(term); ++i) monomial += nb::cast<uint32_t>(term[i]);
    result.push_back(
        {monomial, {exact::Integer::from_python(term[0]), exact::Integer::from_python(term[1])}});
  }
  return exact::Polynomial(std::move(result));
}

inline nb::tuple from_polynomial(const exact::Polynomial& p) {
  nb::list terms;
  for (const auto& [monomial, coefficient] : p.terms()) {
    nb::list term;
    term.append(coefficient.top().to_python());
    term.append(coefficient.bottom().to_python());
    for (uint32_t part : monomial) term.append(part);
    terms.append(nb::tuple(term));
  }
  return nb::tuple(terms);
}

}  // namespace planner::python
