"""A PSDD as one draw for each variable, given those before it.

Unlike one weight for the whole state, these stay small where the circuit is, however many states
are possible.
"""

from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from planner.model import build
from planner.model.expressions import Categorical, Certain, Const, Expr
from planner.model.mdp import LocatedExpr
from planner.model.variables import Variable
from planner.psdd.distribution import Psdd
from planner.psdd.matching import Matches
from planner.runtime.errors import Position, TooLarge

_Elements: TypeAlias = tuple[tuple[float, int, int], ...]  # a probability, a prime and a sub
_Step: TypeAlias = dict[int, dict[int, tuple[float, int]]]
"""For each node, and each possible value of one variable: its probability, and the next node."""

_DONE = 0  # the node that has no variables left


class Tuning(NamedTuple):
    most_work: int = 2_000_000  # elements that are conditioned


TUNING = Tuning()


def draws_of(psdd: Psdd, matches: Matches, at: Position) -> dict[Variable, LocatedExpr]:
    encoding, leaves = psdd.encoding, psdd.circuit.vtree.leaves
    nodes = _Conditioner(psdd, at.source.name)
    waiting = [nodes.root]
    steps: list[tuple[Variable, _Step]] = []
    for variable in sorted(matches, key=lambda v: min(leaves[bit] for bit in encoding.bits[v])):
        state, places = matches[variable]
        step: _Step = {}
        bits = [leaves[bit] for bit in encoding.bits[variable]]
        codes = encoding.codes(variable).tolist()
        for value, place in places.items():
            for node in waiting:
                mass, following = 1.0, node
                for leaf, bit in sorted(zip(bits, codes[value], strict=True)):
                    share, following = nodes.given(following, leaf, bit) if mass else (0.0, _DONE)
                    mass *= share
                if mass:
                    step.setdefault(node, {})[place] = mass, following
        steps.append((state, step))
        waiting = list(dict.fromkeys(after for own in step.values() for _, after in own.values()))
    return {
        state: LocatedExpr(_diagram(state, step, steps[:number], at), at)
        for number, (state, step) in enumerate(steps)
    }


def _diagram(
    state: Variable, step: _Step, earlier: list[tuple[Variable, _Step]], at: Position
) -> Expr:
    """The draw, under the tests of earlier variables that make a difference to it."""

    @cache
    def draw(chances: tuple[tuple[int, float], ...]) -> Expr:
        outcomes = tuple(Certain(Const(state.domain.values[place]), at) for place, _ in chances)
        weights = tuple(Const(chance) for _, chance in chances)
        return Categorical(outcomes, weights, True, at) if outcomes[1:] else outcomes[0]

    @cache
    def switch(variable: Variable, *branches: Expr) -> Expr:
        return build.switch(variable, branches)

    below = {node: draw(tuple((i, p) for i, (p, _) in own.items())) for node, own in step.items()}
    for variable, moves in reversed(earlier):
        if len(set(below.values())) == 1:
            break
        above = {}
        for node, own in moves.items():
            other = next(iter(own.values()))  # any draw will do after an impossible value
            places = range(len(variable.domain))
            above[node] = switch(variable, *[below[own.get(i, other)[1]] for i in places])
        below = above
    return next(iter(below.values()))


class _Conditioner:
    """The nodes of a PSDD, and those that remain of them once some bits are known."""

    def __init__(self, psdd: Psdd, name: str) -> None:
        self._name, self._work = name, 0
        self._vtree = vtree = psdd.circuit.vtree
        self._nodes: list[tuple[int, _Elements]] = [(-1, ())]
        self._numbers: dict[tuple[int, _Elements], int] = {}
        self._known: dict[tuple[int, int, int], tuple[float, int]] = {}
        numbers: dict[int, list[int]] = {}
        for v in vtree.upwards:
            children = vtree.children.get(v)
            primes, subs = [numbers.pop(c) for c in children] if children else ([0, 1], [0])
            chances = iter(np.exp(psdd.weights[v]).tolist())
            numbers[v] = [
                self._node(v, tuple((next(chances), primes[p], subs[s]) for p, s in pairs))
                for pairs in psdd.circuit.layers[v].pairs()
            ]
        (self.root,) = numbers[vtree.root]

    def given(self, node: int, leaf: int, value: int) -> tuple[float, int]:
        """The probability of the value, and the distribution of the other bits given it."""
        if (key := (node, leaf, value)) not in self._known:
            self._known[key] = self._conditioned(*self._nodes[node], leaf, value)
        return self._known[key]

    def _conditioned(self, v: int, elements: _Elements, leaf: int, value: int) -> tuple[float, int]:
        if v == leaf:
            return sum(chance for chance, own, _ in elements if own == value), _DONE
        self._work += len(elements)
        if self._work > TUNING.most_work:
            raise TooLarge(
                f"the variables of {self._name} depend on each other in too many ways to solve "
                "for it exactly; solve with --all-states, and give it to simulate --initial"
            )
        kept = []
        for chance, prime, sub in elements:
            share, rest = self.given(prime if leaf < v else sub, leaf, value)
            if chance * share:
                kept.append((chance * share, *((rest, sub) if leaf < v else (prime, rest))))
        total = sum(chance for chance, _, _ in kept)
        if not kept:
            return 0.0, _DONE
        if len(kept) == 1 and _DONE in kept[0][1:]:
            return total, max(kept[0][1:])
        return total, self._node(v, tuple((chance / total, p, s) for chance, p, s in kept))

    def _node(self, v: int, elements: _Elements) -> int:
        number = self._numbers.setdefault((v, elements), len(self._nodes))
        if number == len(self._nodes):
            self._nodes.append((v, elements))
        return number
