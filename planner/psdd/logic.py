"""Logical questions: an example, the difference of two constraints, and a smaller SDD."""

from typing import NamedTuple

from planner.model.variables import Value
from planner.psdd.circuit import Circuit
from planner.psdd.compiling import Compiler, PlacedRule
from planner.psdd.constraints import Constraint
from planner.psdd.encoding import Encoding
from planner.psdd.rules import Part, Rule
from planner.runtime.errors import InputError, listing
from planner.runtime.isolation import isolated


class Difference(NamedTuple):
    models: int
    example: dict[str, Value] | None


def example(encoding: Encoding, circuit: Circuit) -> dict[str, Value] | None:
    if not circuit.is_satisfiable:
        return None
    model, row = circuit.first_model(circuit.vtree.root, 0), encoding.row([])
    row[0, list(model)] = list(model.values())
    return encoding.decoded(row)[0]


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


def _without(encoding: Encoding, kept: Circuit, excluded: Circuit) -> Circuit:
    compiler = Compiler(encoding, kept.vtree)

    def compiled() -> Circuit:
        compiler.require(_as_rules(encoding, kept))
        compiler.exclude(_as_rules(encoding, excluded))
        return compiler.circuit()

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
    vtree = both.own_vtree or Constraint([first], both.encoding).first_circuit()[1].vtree
    circuits = [
        Constraint([p], both.encoding if p.encoding.is_named else bits).first_circuit(vtree)[1]
        for p in (first, second)
    ]
    found = []
    for kept, excluded in (circuits, circuits[::-1]):
        rest = _without(bits, kept, excluded)
        is_plain = both.encoding.width == len(both.encoding.variables)
        found.append(Difference(rest.models, example(both.encoding if is_plain else bits, rest)))
    return found
