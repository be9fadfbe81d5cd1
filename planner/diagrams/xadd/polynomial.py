"""Polynomials with rational coefficients in numbered variables, as the kernel gives and takes them.

A polynomial is a tuple of terms, and a term is (numerator, denominator, variable, exponent,
variable, exponent, ...). Only this module looks inside them. They are plain tuples, because
the kernel makes one for each leaf and test of a diagram, and solutions store them as they are.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from itertools import chain
from typing import TypeAlias

Polynomial: TypeAlias = tuple[tuple[int, ...], ...]
Term: TypeAlias = tuple[Fraction, Mapping[int, int]]  # a coefficient, and each variable's exponent


def terms_of(p: Polynomial) -> list[Term]:
    return [(Fraction(*t[:2]), dict(zip(t[2::2], t[3::2], strict=True))) for t in p]


def from_terms(terms: Iterable[Term]) -> Polynomial:
    """The sum of terms with distinct monomials. Coefficients and exponents of 0 are left out."""
    pairs = [(c, sorted((v, n) for v, n in powers.items() if n)) for c, powers in terms if c]
    return tuple((c.numerator, c.denominator, *chain(*powers)) for c, powers in pairs)


def variables_of(p: Polynomial) -> set[int]:
    return {variable for term in p for variable in term[2::2]}


def degree(p: Polynomial) -> int:
    return max((sum(term[3::2]) for term in p), default=0)


def constant_of(p: Polynomial) -> Fraction | None:
    """The polynomial's value if it reads no variable, and otherwise None."""
    if not p:
        return Fraction(0)
    return Fraction(*p[0]) if len(p) == 1 and len(p[0]) == 2 else None


def derivative(p: Polynomial, variable: int) -> Polynomial:
    terms = [(c, powers, powers[variable]) for c, powers in terms_of(p) if variable in powers]
    return from_terms((c * n, {**powers, variable: n - 1}) for c, powers, n in terms)


def evaluate(p: Polynomial, value_of: Callable[[int], Fraction]) -> Fraction:
    """The exact value of the polynomial, where `value_of` gives that of each variable."""
    numerator, denominator = 0, 1
    for top, bottom, *powers in p:
        for variable, exponent in zip(powers[::2], powers[1::2], strict=True):
            value = value_of(variable)
            top, bottom = top * value.numerator**exponent, bottom * value.denominator**exponent
        common = math.lcm(denominator, bottom)
        numerator = numerator * (common // denominator) + top * (common // bottom)
        denominator = common
    return Fraction(numerator, denominator)
