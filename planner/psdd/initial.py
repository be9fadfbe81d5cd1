"""A PSDD as the distribution of a model's first state.

By the chain rule it becomes one draw for each variable, given those before it. Unlike one weight
for the whole state, these stay small where the circuit is, however many states are possible.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TypeAlias

import numpy as np

from planner.errors import InputError, Position, Source, TooLarge, listing
from planner.model import build
from planner.model.expressions import Categorical, Certain, Const, Expr
from planner.model.mdp import Initial, Model, Stated
from planner.model.variables import Value, Variable, show
from planner.psdd.distribution import Psdd
from planner.psdd.encoding import Encoding
from planner.psdd.formats.circuits import read_psdd
from planner.psdd.formats.vtrees import read_vtree
from planner.solution.states import StateReader, _position

_Elements: TypeAlias = tuple[tuple[float, int, int], ...]  # a probability, a prime and a sub
_Step: TypeAlias = dict[int, dict[int, tuple[float, int]]]
"""For each node, and each possible value of one variable: its probability, and the next node."""

_DONE = 0  # the node that has no variables left
_MOST_NODES = 1_000_000


def starting_from(model: Model, psdd: Source, vtree: Source) -> Model:
    """State variables that the PSDD lacks keep the first values that the model gives them."""
    distribution, at = read_psdd(psdd, read_vtree(vtree)).psdd, psdd.at(0)
    states = _matched(distribution.encoding, model, psdd.name)
    own = model.initial.draws if model.initial and not model.initial.weight else {}
    others = [state for state in model.states if state not in states.values()]
    if missing := [state.name for state in others if state not in own]:
        raise InputError(
            f"{psdd.name} has no variable for {listing(missing)}, and the model gives no first value"
        )
    draws = _draws(distribution, states, at) | {state: own[state] for state in others}
    return replace(model, initial=Initial(draws))


def _matched(encoding: Encoding, model: Model, name: str) -> dict[Variable, Variable]:
    if not encoding.is_named:
        if encoding.width != len(model.states):
            raise InputError(
                f"{name} has no names, so it needs one variable for each of the model's "
                f"{len(model.states)} state variables, not {encoding.width}"
            )
        states = dict(zip(encoding.variables, model.states, strict=True))
    else:
        reader = StateReader(model.states)
        try:
            states = {variable: reader.variable(variable.name) for variable in encoding.variables}
        except InputError as error:
            raise InputError(f"{name} does not fit the model's state: {error.cause}") from None
    if len(set(states.values())) < len(states):
        raise InputError(f"two variables of {name} stand for one of the model")
    if real := [state.name for state in states.values() if state.is_real]:
        raise InputError(f"{real[0]} is real in the model, so {name} cannot give it")
    return states


def _place(state: Variable, value: Value, at: Position) -> int:
    """A column of 0 and 1, or of yes and no, was learned as a boolean."""
    spellings = [int(value), "yes" if value else "no"] if isinstance(value, bool) else []
    for spelling in (value, *spellings):
        try:
            return int(_position(state, spelling))
        except InputError:
            continue
    raise InputError(
        f"{at.source.name} can give {state.name} the value {show(value)}, outside {state.domain}"
    )


def _draws(psdd: Psdd, states: Mapping[Variable, Variable], at: Position) -> dict[Variable, Stated]:
    encoding, leaves = psdd.encoding, psdd.circuit.vtree.leaves
    nodes = _Conditioner(psdd)
    waiting = [nodes.root]
    earlier: list[tuple[Variable, _Step]] = []
    draws: dict[Variable, Stated] = {}
    for variable in sorted(states, key=lambda v: min(leaves[bit] for bit in encoding.bits[v])):
        state = states[variable]
        step: _Step = {}
        bits = [leaves[bit] for bit in encoding.bits[variable]]
        for value, code in zip(
            variable.domain.values, encoding.codes(variable).tolist(), strict=False
        ):
            for node in waiting:
                mass, following = 1.0, node
                for leaf, bit in sorted(zip(bits, code, strict=True)):
                    share, following = nodes.given(following, leaf, bit) if mass else (0.0, _DONE)
                    mass *= share
                if mass:
                    step.setdefault(node, {})[_place(state, value, at)] = mass, following
        draws[state] = Stated(_diagram(state, step, earlier, at), at)
        earlier.append((state, step))
        waiting = list(dict.fromkeys(after for own in step.values() for _, after in own.values()))
    return draws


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
            above[node] = switch(variable, *[below[own.get(place, other)[1]] for place in places])
        below = above
    return next(iter(below.values()))


class _Conditioner:
    """The nodes of a PSDD, and those that remain of them once some bits are known."""

    def __init__(self, psdd: Psdd) -> None:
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
        if (number := self._numbers.setdefault((v, elements), len(self._nodes))) == len(
            self._nodes
        ):
            self._nodes.append((v, elements))
        if number > _MOST_NODES:
            raise TooLarge(f"as a first state, this PSDD needs over {_MOST_NODES:,} nodes")
        return number
