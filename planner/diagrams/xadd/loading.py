"""Build a diagram anew from its flat form: a stored one, or one whose atoms can be simplified."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from planner._kernel import XaddStore
from planner.diagrams.xadd.atoms import Atom, Terms
from planner.diagrams.xadd.manager import Xadd, XaddManager, equal
from planner.diagrams.xadd.piecewise import Piecewise, is_unsolved
from planner.model.variables import Variable


def rebuilt(
    store: XaddStore,
    diagram: Piecewise,
    polynomial: Callable[[Terms], Xadd],
    leaf: Callable[[int], Xadd],
) -> Xadd:
    """The store numbers its finite variables as the diagram does."""
    margins = [(polynomial(terms), is_strict) for terms, is_strict in diagram.inequalities]
    holds = [p.exceeds(0) if is_strict else p.at_least(0) for p, is_strict in margins]
    built = {~number: leaf(number) for number in range(len(diagram.leaves))}
    for node, (test, *children) in enumerate(diagram.nodes):
        (first, _), *others = diagram.branches(node).items()
        built[node] = built[first]
        for child, outcomes in others:
            taken = (
                holds[test]
                if test >= 0
                else store.by_value(~test, [i in outcomes for i in range(len(children))])
            )
            built[node] = taken.choose(built[child], built[node])
    return built[diagram.root]


def load(manager: XaddManager, diagram: Piecewise, annotation: int | None = None) -> Xadd:
    """A stored diagram's value, or one of its annotations, which is 0 where a leaf lacks it or the state
    was not solved."""

    @cache
    def atom(number: int) -> Xadd:
        function, argument, exponent = diagram.atoms[number]
        return (
            polynomial(argument)
            if function == "nudge"
            else manager.apply(function, polynomial(argument), exponent)
        )

    def polynomial(terms: Terms) -> Xadd:
        atoms = {n: atom(n) for term in terms for n in term[2::2] if n in diagram.atoms}
        return manager.store.polynomial(terms).substitute({}, atoms)

    def leaf(number: int) -> Xadd:
        value, annotations = diagram.leaves[number]
        if is_unsolved(value):
            return manager.zero
        wanted = (
            value
            if annotation is None
            else annotations[annotation]
            if annotation < len(annotations)
            else ()
        )
        return manager.constant(wanted) if isinstance(wanted, float) else polynomial(wanted)

    return rebuilt(manager.store, diagram, polynomial, leaf)


def detached(manager: XaddManager, f: Xadd, variables: Sequence[Variable]) -> Piecewise:
    """Frozen as a function of these variables, which are all that it reads."""
    flat = manager.export(f)
    reals = {manager.number(v): i for i, v in enumerate(v for v in variables if v.is_real)}
    finites = {manager.number(v): i for i, v in enumerate(v for v in variables if not v.is_real)}
    reals |= {number: len(reals) + i for i, number in enumerate(flat.atoms)}

    def moved(terms: Terms) -> Terms:
        powers = [sorted(zip(map(reals.__getitem__, t[2::2]), t[3::2], strict=True)) for t in terms]
        return tuple((*t[:2], *itertools.chain(*p)) for t, p in zip(terms, powers, strict=True))

    return Piecewise(
        [variable.is_real for variable in variables],
        [(moved(terms), is_strict) for terms, is_strict in flat.inequalities],
        [(test if test >= 0 else ~finites[~test], *children) for test, *children in flat.nodes],
        [(value if isinstance(value, float) else moved(value), ()) for value, _ in flat.leaves],
        {reals[n]: atom._replace(argument=moved(atom.argument)) for n, atom in flat.atoms.items()},
    )


def cancelled(manager: XaddManager, f: Xadd) -> Xadd:
    """With x / x as 1, and sqrt(x)^2 as x, wherever these are defined."""
    store = manager.store
    powers = {
        number: atom for number, atom in manager.atoms_of(f).items() if atom.function == "power"
    }
    if not powers:
        return f

    @cache
    def polynomial(terms: Terms) -> Xadd:
        for number in sorted(powers.keys() & {n for term in terms for n in term[2::2]}):
            if (simpler := _without(terms, number, powers[number])) is not None:
                argument = store.polynomial(powers[number].argument)
                is_undefined = (
                    equal(argument, 0)
                    if powers[number].exponent == -1
                    else manager.zero.exceeds(argument)
                )
                unused = tuple(term for term in terms if number not in term[2::2])
                return is_undefined.choose(polynomial(unused), polynomial(simpler))
        return store.polynomial(terms)

    flat = manager.export(f)
    values = [value for value, _ in flat.leaves]
    everything = [
        p for p in (*values, *[terms for terms, _ in flat.inequalities]) if not isinstance(p, float)
    ]
    if all(polynomial(terms).same_as(store.polynomial(terms)) for terms in everything):
        return f
    return rebuilt(
        store,
        flat,
        polynomial,
        lambda i: manager.constant(p) if isinstance(p := values[i], float) else polynomial(p),
    )


def _without(terms: Terms, number: int, atom: Atom) -> Terms | None:
    """The polynomial with fewer powers of the atom, by the equation that defines it, if any go."""
    import sympy

    numbers = [
        number,
        *sorted({n for term in (*terms, *atom.argument) for n in term[2::2]} - {number}),
    ]
    ring, *symbols = sympy.ring([f"v{n}" for n in numbers], sympy.QQ)

    def element(p: Terms) -> Any:
        exponents = [dict(zip(term[2::2], term[3::2], strict=True)) for term in p]
        return ring(
            {
                tuple(e.get(n, 0) for n in numbers): sympy.QQ(*t[:2])
                for t, e in zip(p, exponents, strict=True)
            }
        )

    whole, argument = element(terms), element(atom.argument)
    if atom.exponent == -1:
        result = whole.rem(symbols[0] * argument - 1)
    elif atom.exponent > 0 and atom.exponent.denominator > 1:
        result = whole.rem(
            symbols[0] ** atom.exponent.denominator - argument**atom.exponent.numerator
        )
    else:
        return None
    if result.degree(0) >= whole.degree(0):
        return None
    return tuple(
        (
            int(c.numerator),
            int(c.denominator),
            *[x for pair in sorted(zip(numbers, powers, strict=True)) if pair[1] for x in pair],
        )
        for powers, c in result.terms()
    )
