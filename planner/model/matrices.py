"""An MDP that is given by its transition matrices, and the `Model` that stands for it.

Solvers and simulators read the arrays. The model's expressions are spelt out only for a tool that
walks them, such as a writer of another format.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.model.expressions import (
    FALSE,
    TRUE,
    ZERO,
    Categorical,
    Certain,
    Const,
    Expr,
    Read,
    Switch,
)
from planner.model.mdp import Initial, LearnedDistribution, LocatedExpr, Model
from planner.model.variables import Finite, Kind, Variable
from planner.runtime.errors import Position, Source

Reals: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, eq=False, repr=False)
class Matrices:
    """The legal pairs of a state and an action, in that order, with a row of probabilities for each.
    A state with no pair is terminal. The arrays are checked, and are never changed."""

    action_count: int
    firsts: Indices  # each state's first pair, and then the number of pairs
    actions: NDArray[np.int32]  # by pair
    rewards: Reals  # by pair
    starts: Indices  # of the rows, in compressed sparse form; empty if they are dense
    columns: NDArray[np.uint32]
    chances: Reals
    initial: Reals  # by state; empty if no initial state is given
    has_end: bool = False  # whether the last state was added, as the end of every episode

    @property
    def size(self) -> int:
        return len(self.firsts) - 1

    @property
    def is_dense(self) -> bool:
        return not len(self.starts)

    @cached_property
    def is_terminal(self) -> NDArray[np.bool_]:
        return np.equal(self.firsts[1:], self.firsts[:-1])

    @cached_property
    def owners(self) -> Indices:
        """The state of each pair."""
        return np.repeat(np.arange(self.size), np.diff(self.firsts))

    @cached_property
    def _keys(self) -> Indices:
        return np.append(self.owners * self.action_count + self.actions, np.iinfo(np.int64).max)

    def pairs_of(self, states: Indices, actions: Indices | int) -> Indices:
        """The pair of each state and action, or -1 where the action is not legal."""
        places = np.searchsorted(self._keys, keys := states * self.action_count + actions)
        return np.where((self._keys[places] == keys) & (np.asarray(actions) >= 0), places, -1)

    def rows(self, pairs: Indices) -> tuple[Indices, NDArray[Any], Reals]:
        """The positive entries of these pairs' rows: their starts, columns and probabilities."""
        if self.is_dense:
            table = self.chances.reshape(-1, self.size)[pairs]
            rows, columns = np.nonzero(table)
            return np.searchsorted(rows, np.arange(len(pairs) + 1)), columns, table[rows, columns]
        widths = self.starts[pairs + 1] - self.starts[pairs]
        starts = np.append(0, np.cumsum(widths))
        entries = np.arange(starts[-1]) + np.repeat(self.starts[pairs] - starts[:-1], widths)
        return starts, self.columns[entries], self.chances[entries]

    def sample(self, pairs: Indices, rng: np.random.Generator) -> NDArray[Any]:
        """A next state for each pair."""
        distinct, places = np.unique(pairs, return_inverse=True)
        starts, columns, chances = self.rows(distinct)
        sums = np.append(0, np.cumsum(chances))
        picks = np.searchsorted(sums, sums[starts[places]] + rng.random(len(pairs)), "right") - 1
        return columns[np.minimum(picks, starts[places + 1] - 1)]

    def arrays(self) -> dict[str, Any]:
        """The fields by their names, as a solution folder stores them."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def equals(self, other: "Matrices | None") -> bool:
        return other is not None and all(
            map(np.array_equal, self.arrays().values(), other.arrays().values())
        )


@dataclass(frozen=True, eq=False)
class MatrixSource(Source):
    """Matrices in place of a file's text, which only describes them."""

    matrices: Matrices = field(kw_only=True)
    discount: float = field(kw_only=True)
    horizon: float | None = field(kw_only=True)

    @classmethod
    def of(
        cls, name: str, matrices: Matrices, discount: float, horizon: float | None
    ) -> "MatrixSource":
        text = f"# Matrices for {matrices.size} states and {matrices.action_count} actions\n"
        return cls(name, text, matrices=matrices, discount=discount, horizon=horizon)

    def model(self) -> Model:
        return replace(self.stated, source=self)

    @cached_property
    def stated(self) -> Model:
        """Its own source is plain, so that no cycle of references keeps the arrays in memory."""
        model = _Expressions(self.matrices, Source(self.name, self.text).at(0)).model()
        return replace(model, discount=self.discount, horizon=self.horizon)


def matrices_of(model: Model) -> Matrices | None:
    """The matrices of a model that was made from some, unless it was changed since."""
    if not isinstance(source := model.source, MatrixSource):
        return None
    stated, matrices, first = source.stated, source.matrices, model.initial
    parts = "dynamics", "legal", "reward", "terminal"
    if any(getattr(model, part) is not getattr(stated, part) for part in parts):
        return None
    if first is stated.initial:
        return matrices
    is_uniform = first and not (first.draws or first.weight)
    uniform = np.full(matrices.size, 1 / matrices.size)
    return replace(matrices, initial=uniform) if is_uniform else None


class LazySwitch(Switch):
    """A switch whose cases are made when they are first read. Its `column`, if it has one, gives
    the results for many positions of its variable at once."""

    def __init__(
        self,
        variables: tuple[Variable, ...],
        kind: Kind,
        make: Callable[[], Mapping[int, Expr]],
        otherwise: Expr,
        column: Callable[[Indices, np.random.Generator], Any] | None = None,
    ) -> None:
        """It tests the first of the variables, and its cases read the others."""
        self.variable = variables[0]
        self.otherwise = otherwise
        self.column = column
        self._make = make
        self._derive(kind, (), frozenset(variables))

    @cached_property
    def cases(self) -> Mapping[int, Expr]:  # type: ignore[override]
        return self._make()


class _Expressions:
    def __init__(self, matrices: Matrices, at: Position) -> None:
        self._matrices, self._at = matrices, at
        self._state = Variable("state", Finite(range(matrices.size)))
        self._action = Variable("action", Finite(range(matrices.action_count)))
        self._outcomes: dict[int, Expr] = {}

    def model(self) -> Model:
        m, state, at = self._matrices, self._state, self._at
        stays = Certain(Read(state), at)

        def is_terminal() -> dict[int, Expr]:
            return dict.fromkeys(np.flatnonzero(m.is_terminal).tolist(), TRUE)

        terminal = LazySwitch(
            (state,), Kind.BOOL, is_terminal, FALSE, lambda s, _: m.is_terminal[s]
        )
        return Model(
            source=at.source,
            states=(state,),
            action_variables=(self._action,),
            dynamics={state.primed: self._by_pair(Kind.INT, self._draw, stays, m.sample)},
            legal=self._by_pair(Kind.BOOL, lambda _: TRUE, FALSE, lambda pairs, _: True),
            reward=self._by_pair(
                Kind.REAL, lambda p: Const(float(m.rewards[p])), ZERO, lambda p, _: m.rewards[p]
            ),
            terminal=LocatedExpr(terminal if m.is_terminal.any() else FALSE, at),
            initial=self._initial() if len(m.initial) else None,
        )

    def _by_pair(
        self,
        kind: Kind,
        of_pair: Callable[[int], Expr],
        otherwise: Expr,
        of_pairs: Callable[[Indices, np.random.Generator], Any],
    ) -> LocatedExpr:
        m, state = self._matrices, self._state

        def cases(action: int) -> dict[int, Expr]:
            pairs = np.flatnonzero(m.actions == action)
            return dict(zip(m.owners[pairs].tolist(), map(of_pair, pairs.tolist()), strict=True))

        def column(action: int, states: Indices, rng: np.random.Generator) -> Any:
            pairs = m.pairs_of(states, action)
            found = np.zeros(len(states), bool if kind is Kind.BOOL else float)
            found[pairs >= 0] = of_pairs(pairs[pairs >= 0], rng)
            return found

        def by_action() -> dict[int, Expr]:
            return {
                a: LazySwitch((state,), kind, partial(cases, a), otherwise, partial(column, a))
                for a in range(m.action_count)
            }

        return LocatedExpr(LazySwitch((self._action, state), kind, by_action, otherwise), self._at)

    def _draw(self, pair: int) -> Expr:
        _, columns, chances = self._matrices.rows(np.array([pair]))
        outcomes = tuple(map(self._certain, columns.tolist()))
        if len(outcomes) == 1:
            return outcomes[0]
        return Categorical(outcomes, tuple(map(Const, chances.tolist())), False, self._at)

    def _certain(self, state: int) -> Expr:
        if state not in self._outcomes:
            self._outcomes[state] = Certain(Const(state), self._at)
        return self._outcomes[state]

    def _initial(self) -> Initial:
        chances, state = self._matrices.initial, self._state
        if len(possible := np.flatnonzero(chances)) == 1:
            return Initial({state: LocatedExpr(self._certain(int(possible[0])), self._at)})

        def weights() -> dict[int, Expr]:
            return {s: Const(float(chances[s])) for s in possible.tolist()}

        def sample(count: int, rng: np.random.Generator) -> dict[Variable, Any]:
            return {state: rng.choice(len(chances), count, p=chances)}

        weight = LocatedExpr(LazySwitch((state,), Kind.REAL, weights, ZERO), self._at)
        return Initial({}, weight, joint=LearnedDistribution((), sample))
