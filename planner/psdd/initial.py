"""A PSDD as the distribution of a model's initial state."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from planner.model import build
from planner.model.expressions import Const, Expr
from planner.model.mdp import Initial, LearnedDistribution, LocatedExpr, Model
from planner.model.variables import Variable, size_of
from planner.psdd.chain_rule import draws_of
from planner.psdd.circuit import Ints
from planner.psdd.distribution import Psdd
from planner.psdd.formats.circuits import read_psdd
from planner.psdd.formats.vtrees import read_vtree
from planner.psdd.matching import Matches, matched
from planner.psdd.opening import psdd_source
from planner.runtime.errors import InputError, Position, Source, listing

_LARGEST_SPACE = 10**150  # over which the mean of a weight is far from underflow
_ZERO, _ONE = Const(0.0), Const(1.0)


class Tuning(NamedTuple):
    most_weighed: int = 2**17  # states; a weight's diagram has a leaf for each, but suits any vtree


TUNING = Tuning()


def sources_of(path: str | Path) -> tuple[Source, Source]:
    """The .psdd file, and the .vtree file of the same name."""
    source, vtree = psdd_source(Path(path)), Path(path).with_suffix(".vtree")
    if not vtree.exists():
        raise InputError(f"{path} needs its vtree beside it, as {vtree}")
    return source, Source.read(vtree)


def starting_from(model: Model, source: Source, vtree: Source) -> Model:
    """State variables that the PSDD lacks keep the first values that the model gives them."""
    psdd, at = read_psdd(source, read_vtree(vtree)).psdd, source.at(0)
    matches = matched(psdd, model.states, source.name)
    learned = {state for state, _ in matches.values()}
    own = model.initial.draws if model.initial and not model.initial.weight else {}
    if missing := [s.name for s in model.states if s not in learned and s not in own]:
        raise InputError(
            f"{source.name} has no variable for {listing(missing)}, and the model gives no first "
            "value that could stand alone"
        )
    others = {state: own[state] for state in own if state not in learned}
    joint = LearnedDistribution((source, vtree), partial(_sample, psdd, matches))
    if psdd.circuit.models <= TUNING.most_weighed and size_of(learned) <= _LARGEST_SPACE:
        return replace(model, initial=Initial(others, _weight(psdd, matches, at), joint=joint))
    return replace(model, initial=Initial(_Draws(psdd, matches, others, at), joint=joint))


def _sample(
    psdd: Psdd, matches: Matches, count: int, rng: np.random.Generator
) -> dict[Variable, Ints]:
    rows = psdd.sample(np.repeat(psdd.encoding.row([]), count, axis=0), rng)
    columns = {}
    for variable, (state, places) in matches.items():
        positions = np.array([places.get(i, 0) for i in range(len(variable.domain))])
        columns[state] = positions[psdd.encoding.positions(variable, rows)]
    return columns


def _weight(psdd: Psdd, matches: Matches, at: Position) -> LocatedExpr:
    """The probability of a state as an expression, which spells out the circuit."""
    vtree, literals = psdd.circuit.vtree, list[list[Expr]]()
    for variable, (state, places) in matches.items():
        for column in psdd.encoding.codes(variable).T:
            bits = {place: column[i] for i, place in places.items()}
            cases = [{p: _ONE for p in bits if bits[p] == bit} for bit in (0, 1)]
            literals.append([build.override(state, ones, _ZERO) for ones in cases])
    nodes: dict[int, list[Expr]] = {}
    for v in vtree.upwards:
        below = [nodes.pop(child) for child in vtree.children.get(v, ())]
        primes, subs = below or (literals[vtree.variable(v)], [_ONE])
        chances = map(Const, np.exp(psdd.weights[v]).tolist())
        products = [
            [build.call("*", [next(chances), primes[p], subs[s]], at) for p, s in pairs]
            for pairs in psdd.circuit.layers[v].pairs()
        ]
        nodes[v] = [build.call("+", terms, at) for terms in products]
    return LocatedExpr(nodes[vtree.root][0], at)


class _Draws(Mapping[Variable, LocatedExpr]):
    """The draws of the initial state. A simulation needs none, so they are worked out on demand."""

    def __init__(
        self, psdd: Psdd, matches: Matches, others: Mapping[Variable, LocatedExpr], at: Position
    ) -> None:
        self._psdd, self._matches, self._others, self._at = psdd, matches, others, at

    def __len__(self) -> int:
        return len(self._matches) + len(self._others)

    def __iter__(self) -> Iterator[Variable]:
        yield from self._learned
        yield from self._others

    def __getitem__(self, state: Variable) -> LocatedExpr:
        return self._others.get(state) or self._learned[state]

    @cached_property
    def _learned(self) -> dict[Variable, LocatedExpr]:
        return draws_of(self._psdd, self._matches, self._at)
