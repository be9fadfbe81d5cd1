"""Logical questions: an example, the difference of two constraints, and a smaller SDD."""

from typing import NamedTuple

from planner.model.variables import Value
from planner.psdd.circuit import Circuit
from planner.psdd.compiling import Compiler, PlacedRule
from planner.psdd.constraints import Constraint
from planner.psdd.encoding import Encoding
from planner.psdd.rules import Part, Rule
from planner.psdd.vtree import Vtree
from planner.runtime.errors import InputError, listing
from planner.runtime.isolation import isolated


class Difference(NamedTuple):
    models: int
    example: dict[str, Value] | None


def example(encoding: Encoding, circuit: Circuit) -> dict[str, Value] | None:
    if not circuit.is_satisfiable:
        return None
    model = circuit.first_model(circuit.vtree.root, 0)
    return {
        v.name: bool(model[bits[0]])
        if v in encoding.booleans
        else v.domain.values[max(range(len(bits)), key=lambda place: model[bits[place]])]
        for v, bits in encoding.bits.items()
    }


def _as_rules(encoding: Encoding, circuit: Circuit) -> list[PlacedRule]:
    return [PlacedRule(Rule(circuit, ""), encoding, range(encoding.width))]


def as_sdd(encoding: Encoding, circuit: Circuit, minimise: bool) -> tuple[Circuit, str, str]:
    """The circuit as PySDD compresses it, and the texts of its .sdd and .vtree files."""
    compiler = Compiler(encoding, circuit.vtree)

    def compiled() -> tuple[Circuit, str, str]:
        compiler.require(_as_rules(encoding, circuit))
        if minimise:
            compiler.minimise()
        return compiler.circuit(), *compiler.texts()

    return isolated(compiled)


def differences(first: Part, second: Part) -> list[Difference]:
    """What only the first allows, and what only the second allows."""
    one, other = first.encoding, second.encoding
    if one.is_named and other.is_named:
        if odd := sorted({v.name for v in one.variables} ^ {v.name for v in other.variables}):
            raise InputError(f"only one of the constraints has {listing(odd)}")
    elif one.width != other.width:
        raise InputError(
            f"{first.name} has {one.width} boolean variables, and {second.name} has {other.width}"
        )
    both = Constraint([first, second])
    # Bits without names may take values that no variable has, and those must count too.
    bits = both.encoding if one.is_named == other.is_named else Encoding.numbered(one.width)
    named = both.encoding if both.encoding.width == len(both.encoding.variables) else bits
    each = [Constraint([p], both.encoding if p.encoding.is_named else bits) for p in both.parts]

    def compared(vtree: Vtree, most: int | None, adapts: bool) -> list[Difference]:
        compiler = Compiler(bits, vtree, most)
        return isolated(lambda: _differences(compiler, adapts, each, named))

    return both.under_some_vtree(compared)[1]


def _differences(
    compiler: Compiler, adapts: bool, constraints: list[Constraint], names: Encoding
) -> list[Difference]:
    if adapts:
        compiler.adapt_vtree()
    sdds, found = [], []
    for constraint in constraints:
        compiler.restart(constraint.encoding)
        compiler.require(constraint.rules)
        sdds.append(compiler.sdd)
    for kept, excluded in (sdds, sdds[::-1]):
        compiler.sdd = kept & ~excluded
        rest = None if compiler.sdd.is_false() else compiler.circuit()
        found.append(Difference(rest.models, example(names, rest)) if rest else Difference(0, None))
    return found
