"""Rebuild an XADD from its flat form, to load a stored one or to simplify its atoms."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

from planner._kernel import XaddStore
from planner.diagrams.xadd.atoms import Atom
from planner.diagrams.xadd.manager import Xadd, XaddManager, equal
from planner.diagrams.xadd.piecewise import Piecewise, is_unsolved
from planner.diagrams.xadd.polynomial import Polynomial, from_terms, terms_of, variables_of
from planner.model.variables import Variable


def rebuilt(
    store: XaddStore,
    diagram: Piecewise,
    polynomial: Callable[[Polynomial], Xadd],
    leaf: Callable[[int], Xadd],
) -> Xadd:
    """The diagram with new tests and leaves, in a store with the same finite variables."""
    margins = [(polynomial(terms), is_strict) for terms, is_strict in diagram.inequalities]
    holds = [p.exceeds(0) if is_strict else p.at_least(0) for p, is_strict in margins]
    built = {~number: leaf(number) for number in range(len(diagram.leaves))}
    for node, (test, *children) in enumerate(diagram.nodes):
        (first, _), *others = diagram.branches(node).items()
        built[node] = built[first]
        for child, outcomes in others:
            is_taken = [i in outcomes for i in range(len(children))]
            taken = holds[test] if test >= 0 else store.by_value(~test, is_taken)
            built[node] = taken.choose(built[child], built[node])
    return built[diagram.root]


def load(manager: XaddManager, diagram: Piecewise, annotation: int | None = None) -> Xadd:
    """A stored diagram's value, or one of its annotations. What is missing or unsolved is 0."""

    @cache
    def atom(number: int) -> Xadd:
        function, argument, exponent = diagram.atoms[number]
        inner = polynomial(argument)
        return inner if function == "nudge" else manager.apply(function, inner, exponent)

    def polynomial(terms: Polynomial) -> Xadd:
        atoms = {n: atom(n) for _, powers in terms_of(terms) for n in powers if n in diagram.atoms}
        return manager.store.polynomial(terms).substitute({}, atoms)

    def leaf(number: int) -> Xadd:
        value, annotations = diagram.leaves[number]
        if is_unsolved(value) or (annotation is not None and annotation >= len(annotations)):
            return manager.zero
        wanted = value if annotation is None else annotations[annotation]
        return manager.constant(wanted) if isinstance(wanted, float) else polynomial(wanted)

    return rebuilt(manager.store, diagram, polynomial, leaf)


def detached(manager: XaddManager, f: Xadd, variables: Sequence[Variable]) -> Piecewise:
    """Export `f` as a function of just these variables, which are all that it reads."""
    flat = manager.export(f)
    reals = {manager.number(v): i for i, v in enumerate(v for v in variables if v.is_real)}
    finites = {manager.number(v): i for i, v in enumerate(v for v in variables if not v.is_real)}
    reals |= {number: len(reals) + i for i, number in enumerate(flat.atoms)}

    def moved(terms: Polynomial) -> Polynomial:
        return from_terms((c, {reals[v]: n for v, n in p.items()}) for c, p in terms_of(terms))

    return Piecewise(
        [variable.is_real for variable in variables],
        [(moved(terms), is_strict) for terms, is_strict in flat.inequalities],
        [(test if test >= 0 else ~finites[~test], *children) for test, *children in flat.nodes],
        [(value if isinstance(value, float) else moved(value), ()) for value, _ in flat.leaves],
        {reals[n]: atom._replace(argument=moved(atom.argument)) for n, atom in flat.atoms.items()},
    )


def cancelled(manager: XaddManager, f: Xadd) -> Xadd:
    """`f` with x / x as 1, and sqrt(x)^2 as x, wherever these are defined."""
    store = manager.store
    powers = {n: atom for n, atom in manager.atoms_of(f).items() if atom.function == "power"}
    if not powers:
        return f

    @cache
    def polynomial(terms: Polynomial) -> Xadd:
        for number in sorted(powers.keys() & variables_of(terms)):
            if (simpler := _without(terms, number, powers[number])) is not None:
                _, argument, exponent = powers[number]
                x = store.polynomial(argument)
                is_undefined = equal(x, 0) if exponent == -1 else manager.zero.exceeds(x)
                unused = from_terms((c, p) for c, p in terms_of(terms) if number not in p)
                return is_undefined.choose(polynomial(unused), polynomial(simpler))
        return store.polynomial(terms)

    def leaf(number: int) -> Xadd:
        value = flat.leaves[number][0]
        return manager.constant(value) if isinstance(value, float) else polynomial(value)

    flat = manager.export(f)
    everything = [p for p, _ in (*flat.leaves, *flat.inequalities) if not isinstance(p, float)]
    if all(polynomial(terms).same_as(store.polynomial(terms)) for terms in everything):
        return f
    return rebuilt(store, flat, polynomial, leaf)


def _without(terms: Polynomial, number: int, atom: Atom) -> Polynomial | None:
    """Lower the atom's degree by the equation that defines it. None if that gains nothing."""
    import sympy

    numbers = [number, *sorted((variables_of(terms) | variables_of(atom.argument)) - {number})]
    ring, *symbols = sympy.ring([f"v{n}" for n in numbers], sympy.QQ)

    def element(p: Polynomial) -> Any:
        rows = {tuple(powers.get(n, 0) for n in numbers): c for c, powers in terms_of(p)}
        return ring({row: sympy.QQ(c.numerator, c.denominator) for row, c in rows.items()})

    whole, argument = element(terms), element(atom.argument)
    top, bottom = atom.exponent.as_integer_ratio()
    if atom.exponent == -1:
        result = whole.rem(symbols[0] * argument - 1)
    elif top > 0 and bottom > 1:
        result = whole.rem(symbols[0] ** bottom - argument**top)
    else:
        return None
    if result.degree(0) >= whole.degree(0):
        return None
    return from_terms(
        (Fraction(int(c.numerator), int(c.denominator)), dict(zip(numbers, powers, strict=True)))
        for powers, c in result.terms()
    )
