"""Several parts as one constraint: their variables matched up, their circuit, and who breaks it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from planner.model.variables import Variable, show
from planner.psdd import generators
from planner.psdd.circuit import Circuit
from planner.psdd.compiling import Compiler, PlacedRule, SddTooLarge
from planner.psdd.encoding import Encoding, Rows
from planner.psdd.formats.columns import Data
from planner.psdd.rules import Part
from planner.psdd.separators import separating_vtree
from planner.psdd.traces import are_allowed
from planner.psdd.vtree import Shape, Vtree, linear
from planner.runtime.errors import InputError, listing
from planner.runtime.isolation import isolated

T = TypeVar("T")

_LEAST_ROOM = 5000  # elements that a vtree from the data may always take


class Tuning(NamedTuple):
    room_for_a_guess: int = 150_000  # elements, beyond which the next vtree is tried


TUNING = Tuning()


def joint_encoding(parts: Sequence[Part]) -> Encoding:
    """Encode the variables of all parts, matched by name or, if they have none, by number."""
    variables: dict[str, Variable] = {}
    for part in parts:
        for variable in part.encoding.variables if part.encoding.is_named else ():
            known = variables.setdefault(variable.name, variable)
            if set(map(show, known.domain.values)) != set(map(show, variable.domain.values)):
                raise InputError(
                    f"{variable.name} is of type {variable.domain} in {part.name}, "
                    f"and of type {known.domain} before it"
                )
    widest = max(parts, key=lambda part: part.encoding.width)
    joint = Encoding(list(variables.values())) if variables else widest.encoding
    if joint.width < widest.encoding.width:
        raise InputError(
            f"{widest.name} has {widest.encoding.width} variables, and only {joint.width} have names"
        )
    return joint


class Constraint:
    """The conjunction of several parts, which can be compiled under any vtree."""

    def __init__(self, parts: Sequence[Part], encoding: Encoding | None = None) -> None:
        """`encoding` holds the variables of the parts, and maybe more."""
        self.parts = parts
        self.encoding = encoding or joint_encoding(parts)
        self.name = listing(part.name for part in parts)
        self._peak = 0  # the elements that compiling has needed

    def _places(self, part: Part) -> list[int]:
        """The joint number of each of the part's bits."""
        if not part.encoding.is_named:
            return list(range(part.encoding.width))
        numbers = {name: bit for bit, name in enumerate(self.encoding.bit_names)}
        return [numbers[name] for name in part.encoding.bit_names]

    @cached_property
    def rules(self) -> list[PlacedRule]:
        placed = [(part, self._places(part)) for part in self.parts]
        return [PlacedRule(rule, p.encoding, places) for p, places in placed for rule in p.rules]

    @cached_property
    def own_vtree(self) -> Vtree | None:
        """The vtree of the largest part that is a circuit already, with the other bits after it."""
        circuits = [(part.circuit, part) for part in self.parts if part.circuit]
        if not circuits:
            return None
        circuit, part = max(circuits, key=lambda pair: pair[0].size)
        places = self._places(part)
        others: list[Shape] = [*sorted(set(range(self.encoding.width)) - set(places))]
        return Vtree(linear([circuit.vtree.renamed(places), *others]))

    def first_circuit(self, vtree: Vtree | None = None) -> tuple[str, Circuit]:
        """Compile under this vtree, or find one that will do. Give its name and the circuit."""
        if vtree and len(vtree.order) != self.encoding.width:
            raise InputError(
                f"the vtree has {len(vtree.order)} variables, and {self.encoding.width} are needed"
            )
        return ("given", self._under(vtree)) if vtree else self.under_some_vtree(self._under)

    def under_some_vtree(self, work: Callable[[Vtree, int | None, bool], T]) -> tuple[str, T]:
        """Try one vtree after another, and give its name with the result. `work` is also told how
        many elements it may make, and whether it should adapt the vtree."""
        if self.own_vtree:
            return "constraint", work(self.own_vtree, None, False)
        with suppress(SddTooLarge):
            declared = Vtree(linear(self.encoding.blocks()))
            return "declared", work(declared, TUNING.room_for_a_guess, False)
        separating = separating_vtree(self.encoding, [rule.bits() for rule in self.rules])
        with suppress(SddTooLarge):
            return "separating", work(separating, TUNING.room_for_a_guess, False)
        return "minimised", work(separating, None, True)

    def other_circuits(
        self, first: Circuit, vtrees: Mapping[str, Vtree]
    ) -> Iterator[tuple[str, Circuit]]:
        """Compile under each vtree that keeps the size about the same, unless one is prescribed."""
        room = _LEAST_ROOM + max(self._peak, first.size)
        for name, vtree in vtrees.items() if not self.own_vtree else ():
            with suppress(SddTooLarge):
                yield name, self._under(vtree, room)

    def _compiled(self, vtree: Vtree, most: int | None, adapts: bool) -> Circuit:
        compiler = Compiler(self.encoding, vtree, most)

        def compiled() -> tuple[Circuit, int]:
            if adapts:
                compiler.adapt_vtree()
            compiler.require(self.rules)
            return compiler.circuit(), compiler.peak

        circuit, peak = isolated(compiled)
        self._peak = self._peak or peak
        return circuit

    def _under(self, vtree: Vtree, most: int | None = None, adapts: bool = False) -> Circuit:
        if not self.rules and generators.keeps_together(self.encoding, vtree):
            return generators.free(self.encoding, vtree)
        if len(self.rules) == 1 and isinstance(circuit := self.rules[0].rule.form, Circuit):
            is_same = Vtree(circuit.vtree.renamed(self.rules[0].places)) == vtree
            if is_same:
                return Circuit(vtree, circuit.layers)
        return self._compiled(vtree, most, adapts)

    def check(self, circuit: Circuit, data: Data) -> None:
        """Refuse the first row that cannot be completed to something allowed."""
        if not circuit.is_satisfiable:
            raise InputError(f"nothing satisfies {self.name}, so there is nothing to learn")
        broken = np.flatnonzero(~are_allowed(circuit, data.rows))
        if len(broken):
            others = f"; so do {len(broken) - 1:,} more" * (len(broken) > 2)
            others += "; so does one more" * (len(broken) == 2)
            row = int(broken[0])
            cause = self._breach(circuit.vtree, data.rows[row : row + 1])
            which = "this row" if data.counts_column else f"row {row + 1}"
            raise InputError(f"{which} breaks {cause}{others}", data.at(row))

    def _breach(self, vtree: Vtree, row: Rows) -> str:
        for variable, bits in self.encoding.bits.items():
            own = Encoding([variable])
            if not are_allowed(generators.free(own, Vtree(own.blocks()[0])), row[:, bits])[0]:
                return f"the rule that {variable.name} has exactly one value"
        for rule, _, places in self.rules:
            if isinstance(rule.form, Circuit) and not are_allowed(rule.form, row[:, places])[0]:
                return str(rule)
        compiler = Compiler(self.encoding, vtree)
        culprits = isolated(lambda: list(map(str, compiler.culprits(self.rules, row[0]))))
        together = " together, whatever its missing values are" * (len(culprits) > 1)
        return f"{listing(culprits)}{together}"
