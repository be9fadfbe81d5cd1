"""Polynomials and inequalities as people write them."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from planner.diagrams.xadd.piecewise import Piecewise, is_unsolved
from planner.diagrams.xadd.polynomial import Polynomial, constant_of, terms_of
from planner.model.irrational import to_double
from planner.model.variables import Variable, show, show_number

EPSILON = "\N{GREEK SMALL LETTER EPSILON}"
UNSOLVED = "not solved"

_DIGITS = 10  # of a number that has no short exact form


Monomial: TypeAlias = tuple[tuple[int, int], ...]  # each variable with its exponent


class Comparison(NamedTuple):
    left: str
    sign: str
    right: str
    terms: Polynomial

    def __str__(self) -> str:
        return f"{self.left} {self.sign} {self.right}"

    def negated(self) -> "Comparison":
        return self._replace(sign={">": "<=", ">=": "<"}[self.sign])


def number(x: Fraction | float) -> str:
    if isinstance(x, float):
        return show_number(x)
    is_short = max(abs(x.numerator), x.denominator) < 10**15 and len(show_number(x)) <= 17
    return show_number(x) if is_short else f"{to_double(x):.{_DIGITS}g}"


class Formulas:
    """Writes the leaves and tests of one diagram with the names of its variables."""

    def __init__(self, diagram: Piecewise, variables: Sequence[Variable]) -> None:
        self._diagram = diagram
        self._names = [variables[place].name for place in diagram.reals]

    @property
    def epsilon(self) -> str | None:
        """What the symbol for a small step stands for, if the diagram has it."""
        atoms = self._diagram.atoms.values()
        steps = [constant_of(atom.argument) for atom in atoms if atom.function == "nudge"]
        return f"{EPSILON} = {to_double(steps[0]):g}" if steps and steps[0] else None

    def value(self, leaf: Polynomial | float) -> str:
        if is_unsolved(leaf):
            return UNSOLVED
        return str(leaf) if isinstance(leaf, float) else self._sum(_parts(leaf))

    def setting(self, variable: Variable, annotation: Polynomial) -> str:
        """The value that an annotation gives a variable. For a finite one, it holds a position."""
        if variable.is_real:
            return self.value(annotation)
        return show(variable.domain.values[int(constant_of(annotation) or 0)])

    def inequality(self, test: int) -> Comparison:
        terms, is_strict = self._diagram.inequalities[test]
        parts = _parts(terms)
        threshold = -parts.pop((), Fraction(0))

        def scaled(unit: Fraction) -> Comparison:
            left = {monomial: c / unit for monomial, c in parts.items()}
            right = {monomial: -c for monomial, c in left.items() if c < 0 and not threshold}
            right |= {(): threshold / unit} if threshold else {}
            kept = {monomial: c for monomial, c in left.items() if monomial not in right}
            return Comparison(self._sum(kept), ">" if is_strict else ">=", self._sum(right), terms)

        units = [abs(c) for c in parts.values()] + [Fraction(1)] * (len(parts) > 1)
        return min(map(scaled, units), key=lambda comparison: len(str(comparison)))

    def _sum(self, parts: dict[Monomial, Fraction]) -> str:
        """What is added comes before what is subtracted, and a small step comes last."""
        texts = [(c < 0, self._term(abs(c), m), not m) for m, c in parts.items()]
        texts.sort(key=lambda item: (EPSILON in item[1], item[0], item[2]))
        joined = "".join(f" {'-' if is_negative else '+'} {text}" for is_negative, text, _ in texts)
        return joined.removeprefix(" + ").replace(" - ", "-", joined.startswith(" - ")) or "0"

    def _term(self, size: Fraction, monomial: Monomial) -> str:
        factors = [self._power(variable, Fraction(exponent)) for variable, exponent in monomial]
        return "*".join([number(size)] * (size != 1 or not factors) + factors)

    def _power(self, variable: int, exponent: Fraction) -> str:
        if (atom := self._diagram.atoms.get(variable)) is None:
            base = self._names[variable]
        elif atom.function == "power":
            base, exponent = self.value(atom.argument), exponent * atom.exponent
            if exponent == Fraction(1, 2):
                return f"sqrt({base})"
            base = base if base in self._names else f"({base})"
        elif atom.function == "nudge":
            base = EPSILON
        else:
            base = f"{atom.function}({self.value(atom.argument)})"
        shown = number(exponent)
        return base if exponent == 1 else f"{base}^({shown})" if "/" in shown else f"{base}^{shown}"


def _parts(terms: Polynomial) -> dict[Monomial, Fraction]:
    return {tuple(powers.items()): c for c, powers in terms_of(terms)}
