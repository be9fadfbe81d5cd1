"""The functions that take a polynomial apart, on 3/2 x^2 y - y + 5."""

from fractions import Fraction

from planner.diagrams.xadd import polynomial

P = ((5, 1), (-1, 1, 1, 1), (3, 2, 0, 2, 1, 1))


def test_terms_give_the_polynomial_back():
    terms = polynomial.terms_of(P)
    assert terms == [(5, {}), (-1, {1: 1}), (Fraction(3, 2), {0: 2, 1: 1})]
    assert polynomial.from_terms([*terms, (Fraction(0), {2: 1})]) == P
    assert (polynomial.variables_of(P), polynomial.degree(P)) == ({0, 1}, 3)


def test_values_and_derivatives_are_those_of_calculus():
    point = [Fraction(1, 3), Fraction(6)].__getitem__
    assert polynomial.evaluate(P, point) == 0
    assert polynomial.derivative(P, 0) == ((3, 1, 0, 1, 1, 1),)
    assert polynomial.evaluate(polynomial.derivative(P, 1), point) == Fraction(-5, 6)


def test_only_a_polynomial_without_variables_is_a_constant():
    assert [polynomial.constant_of(p) for p in (P, P[:1], P[1:2], ())] == [None, 5, None, 0]
