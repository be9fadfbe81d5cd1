"""Polynomials in one variable, with their coefficients from the constant up."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from planner.pomdp.finite import Vector

T = TypeVar("T", Fraction, float)

Coefficients: TypeAlias = tuple[Fraction, ...]


class Density(NamedTuple):
    """An exact polynomial, with a copy in doubles about a point where they lose few digits."""

    exact: Coefficients
    origin: float = 0.0
    near: tuple[float, ...] = ()

    @classmethod
    def about(cls, p: Coefficients, x: Fraction) -> "Density":
        return cls(p, float(x), tuple(map(float, _shifted(p, Fraction(float(x))))))

    def between(self, low: Fraction, high: Fraction) -> list[float]:
        """The coefficients once the interval from `low` to `high` is mapped to [0, 1]."""
        width = float(high) - float(low)
        return [c * width**k for k, c in enumerate(_shifted(self.near, float(low) - self.origin))]


def value_at(p: Sequence[T], x: T) -> T:
    total = x * 0
    for coefficient in reversed(p):
        total = total * x + coefficient
    return total


def derivative(p: Coefficients) -> Coefficients:
    return tuple(power * coefficient for power, coefficient in enumerate(p) if power)


def difference(p: Sequence[float], q: Sequence[float]) -> list[float]:
    return [a - b for a, b in itertools.zip_longest(p, q, fillvalue=0.0)]


def sign_changes(p: Sequence[float]) -> list[float]:
    """The real roots between 0 and 1 that are not within rounding of either end."""
    if not p or abs(p[0]) >= (largest := sum(map(abs, p[1:]))):
        return []
    roots = np.roots([c if abs(c) > 1e-14 * largest else 0.0 for c in reversed(p)])
    return sorted({x for x in roots[roots.imag == 0].real.tolist() if 1e-9 < x < 1 - 1e-9})


def bernstein(p: Coefficients, low: Fraction, high: Fraction, degree: int) -> list[Fraction]:
    local = [c * (high - low) ** k / math.comb(degree, k) for k, c in enumerate(_shifted(p, low))]
    return [
        sum((c * math.comb(i, k) for k, c in enumerate(local)), Fraction(0))
        for i in range(degree + 1)
    ]


def halves(rows: Vector) -> tuple[Vector, Vector]:
    """The Bernstein coefficients on each half of the interval, by de Casteljau's rule."""
    left, right = np.empty_like(rows), np.empty_like(rows)
    for i in range(rows.shape[1]):
        left[:, i], right[:, -1 - i] = rows[:, 0], rows[:, -1]
        rows = (rows[:, 1:] + rows[:, :-1]) / 2
    return left, right


def mean_of_maximum(rows: Vector, precision: float) -> float:
    """An upper bound on the mean of the maximum of polynomials in Bernstein form. As the basis is
    nowhere negative, the largest coefficients make a polynomial above them all."""
    above, below = (float(x) / rows.shape[1] for x in (rows.max(0).sum(), rows.sum(1).max()))
    if not above > below + precision:
        return float(above)
    left, right = halves(rows)
    return (mean_of_maximum(left, 1.5 * precision) + mean_of_maximum(right, 1.5 * precision)) / 2


def _shifted(p: Sequence[T], origin: T) -> list[T]:
    shifted = list(p)
    for done in range(len(p)):
        for power in range(len(p) - 2, done - 1, -1):
            shifted[power] += origin * shifted[power + 1]
    return shifted
