"""Compile rules to an SDD with PySDD, which is an optional extra."""

import operator
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from planner.model.expressions import Call, Cases, Const, Expr, Read, Switch, Undefined
from planner.model.operators import OPERATORS, UndefinedError, evaluate
from planner.model.variables import Value, Variable
from planner.psdd.circuit import Circuit
from planner.psdd.encoding import MISSING, Encoding, Rows, is_boolean
from planner.psdd.formats.circuits import read_sdd
from planner.psdd.formats.vtrees import read_vtree, vtree_text
from planner.psdd.rules import Rule
from planner.psdd.vtree import Vtree
from planner.runtime.errors import InputError, Source

Sdd: TypeAlias = Any
Outcomes: TypeAlias = dict[Value | InputError, Sdd]
"""Each value of an expression, or fault, and where it arises."""

_NO_TIME_LIMIT = 10**6  # seconds; the library's own limits would make results depend on the clock
_SMALL = 2000  # elements, below which garbage does not matter


class PlacedRule(NamedTuple):
    """A rule of one part, placed among the bits of the whole constraint."""

    rule: Rule
    encoding: Encoding  # that of its part
    places: Sequence[int]  # the joint number of each of that part's bits

    def bits(self) -> list[int]:
        form = self.rule.form
        if isinstance(form, Circuit):
            return list(self.places)
        if isinstance(form, Expr):
            return [self.places[bit] for v in form.reads for bit in self.encoding.bits[v]]
        return [self.places[abs(literal) - 1] for literal in form]


class SddTooLarge(Exception):
    """The SDD has more elements than the compiler was allowed."""


class Compiler:
    """Holds one SDD, which at first allows every value of every variable.

    PySDD cannot be interrupted, so callers do their work with it in `isolated`.
    """

    def __init__(self, encoding: Encoding, vtree: Vtree, most: int | None = None) -> None:
        """The SDD may have `most` elements."""
        try:
            from pysdd import sdd
        except ImportError:
            raise InputError("this needs an SDD compiler; run: pip install pysdd") from None
        self._vtree = vtree
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "vtree").write_text(vtree_text(vtree))
            self._manager = manager = sdd.SddManager.from_vtree(sdd.Vtree.from_file(bytes(path)))
        for limit in ("search", "fragment", "operation", "apply"):
            getattr(manager, f"set_vtree_{limit}_time_limit")(_NO_TIME_LIMIT)
        self._most = most
        self.peak = 0
        self._true, self._false = manager.true(), manager.false()
        self.restart(encoding)

    def restart(self, encoding: Encoding) -> None:
        """Forget the rules so far, and allow every value of these variables."""
        self.sdd = self._valid = self._all(
            self._exactly_one(bits) for v, bits in encoding.bits.items() if not is_boolean(v)
        )

    def adapt_vtree(self) -> None:
        """From now on, search for a better vtree whenever the SDD has grown."""
        self._manager.auto_gc_and_minimize_on()

    def require(self, rules: Sequence[PlacedRule]) -> None:
        """Conjoin along the vtree from the leaves up, which keeps the steps small."""
        vtree, own = self._vtree, dict[int, list[PlacedRule]]()
        for rule in rules:
            own.setdefault(vtree.lowest_over(rule.bits() or [0]), []).append(rule)
        done: dict[int, Sdd] = {}
        for v in vtree.upwards:
            sdd = self._all(done.pop(child) for child in vtree.children.get(v, ()))
            circuits_first = sorted(
                own.get(v, ()), key=lambda r: not isinstance(r.rule.form, Circuit)
            )
            for rule in circuits_first:
                sdd &= self._rule(rule)
                self._tidy()
            done[v] = sdd
        self.sdd &= done.pop(vtree.root)

    def culprits(self, rules: Sequence[PlacedRule], row: Rows) -> list[Rule]:
        """One rule that the row breaks, or else a minimal set of rules that it breaks together."""
        known = [(bit, value) for bit, value in enumerate(row.tolist()) if value != MISSING]
        case = self._valid & self._all(self._literal(bit, value) for bit, value in known)
        each = [case & self._rule(rule) for rule in rules]
        found = [number for number, sdd in enumerate(each) if sdd.is_false()][:1]
        while not (sdd := self._all([case, *[each[number] for number in found]])).is_false():
            for number, other in enumerate(each):
                if (sdd := sdd & other).is_false():
                    found.append(number)
                    break
        return [rules[number].rule for number in sorted(found)]

    def minimise(self) -> None:
        self._valid = self._true  # or its size would count too
        self._manager.minimize_limited()

    def texts(self) -> tuple[str, str]:
        """The .sdd file and the .vtree file."""
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder) / "sdd", Path(folder) / "vtree"
            self.sdd.save(bytes(paths[0]))
            self._manager.vtree().save(bytes(paths[1]))
            return paths[0].read_text(), paths[1].read_text()

    def circuit(self) -> Circuit:
        sdd, vtree = (Source("the compiled SDD", text) for text in self.texts())
        return read_sdd(sdd, read_vtree(vtree), is_trusted=True)

    def _tidy(self) -> None:
        manager = self._manager
        self.peak = max(self.peak, live := manager.live_size())
        if self._most is not None and self.peak > self._most:
            raise SddTooLarge
        if manager.dead_size() > _SMALL + 2 * live:
            manager.garbage_collect()

    def _literal(self, bit: int, value: int) -> Sdd:
        return self._manager.literal(bit + 1 if value else -bit - 1)

    def _all(self, sdds: Iterable[Sdd]) -> Sdd:
        return reduce(operator.and_, sdds, self._true)

    def _any(self, sdds: Iterable[Sdd]) -> Sdd:
        return reduce(operator.or_, sdds, self._false)

    def _exactly_one(self, bits: Sequence[int]) -> Sdd:
        none, one = self._true, self._false
        for bit in reversed(bits):
            is_set = self._literal(bit, 1)
            none, one = none & ~is_set, (one & ~is_set) | (none & is_set)
        return one

    def _rule(self, placed: PlacedRule) -> Sdd:
        form, places = placed.rule.form, placed.places
        if isinstance(form, Circuit):
            return self._circuit(form, places)
        if not isinstance(form, Expr):
            return self._any(self._literal(places[abs(x) - 1], x > 0) for x in form)
        outcomes = self._outcomes(form, partial(self._values, placed), {})
        for fault, region in outcomes.items():
            if isinstance(fault, InputError) and not (region & self._valid).is_false():
                raise fault
        return outcomes.get(True, self._false)

    def _circuit(self, circuit: Circuit, places: Sequence[int]) -> Sdd:
        vtree, nodes = circuit.vtree, dict[int, list[Sdd]]()
        for v in vtree.upwards:
            if v in vtree.children:
                primes, subs = (nodes.pop(child) for child in vtree.children[v])
            else:
                primes = [self._literal(places[vtree.variable(v)], value) for value in (0, 1)]
                subs = [self._true]
            pairs = circuit.layers[v].pairs()
            nodes[v] = [self._any(primes[p] & subs[s] for p, s in node) for node in pairs]
            self._tidy()
        return self._any(nodes[vtree.root])

    def _values(self, placed: PlacedRule, variable: Variable) -> list[Sdd]:
        """For each value of the variable, the SDD of where it has that value."""
        bits = [placed.places[bit] for bit in placed.encoding.bits[variable]]
        if is_boolean(variable):
            return [self._literal(bits[0], bool(value)) for value in variable.domain.values]
        return [self._all(self._literal(other, other == bit) for other in bits) for bit in bits]

    def _outcomes(
        self, e: Expr, values: Callable[[Variable], list[Sdd]], known: dict[Expr, Outcomes]
    ) -> Outcomes:
        if e in known:
            return known[e]
        of = partial(self._outcomes, values=values, known=known)
        result: Outcomes
        match e:
            case Const(value):
                result = {value: self._true}
            case Read(variable):
                result = dict(zip(variable.domain.values, values(variable), strict=True))
            case Undefined(cause, _, at):
                result = {InputError(cause, at): self._true}
            case Switch(variable):
                result = self._mixed(zip(values(variable), map(of, e.branches()), strict=True))
            case Cases(cases, otherwise):
                result = of(otherwise)
                for test, branch in reversed(cases):
                    result = self._if(of(test), of(branch), result)
            case Call("and" | "or" as name, operands):
                result = of(operands[-1])
                for test in reversed(operands[:-1]):
                    branches: list[Outcomes] = [result, {name == "or": self._true}]
                    result = self._if(of(test), *branches[:: 1 if name == "and" else -1])
            case Call(name, operands) if OPERATORS[name].arity is None:
                result = reduce(partial(self._applied, e), map(of, operands))
            case Call(_, operands):
                result = self._applied(e, *map(of, operands))
            case _:
                raise AssertionError(e)
        known[e] = result
        return result

    def _if(self, test: Outcomes, then: Outcomes, otherwise: Outcomes) -> Outcomes:
        return self._mixed(
            (region, {x: self._true} if isinstance(x, InputError) else then if x else otherwise)
            for x, region in test.items()
        )

    def _applied(self, e: Call, *operands: Outcomes) -> Outcomes:
        def outcome(values: Sequence[Any]) -> Value | InputError:
            try:
                faults = [x for x in values if isinstance(x, InputError)]
                return faults[0] if faults else evaluate(e.operator, values, e.kind)
            except UndefinedError as error:
                return InputError(str(error), e.at)

        return self._mixed(
            (self._all(region for _, region in case), {outcome([x for x, _ in case]): self._true})
            for case in product(*[operand.items() for operand in operands])
        )

    def _mixed(self, branches: Iterable[tuple[Sdd, Outcomes]]) -> Outcomes:
        result: Outcomes = {}
        for where, outcomes in branches:
            for x, region in outcomes.items():
                if not (both := where & region).is_false():
                    result[x] = result.get(x, self._false) | both
            self._tidy()
        return result
