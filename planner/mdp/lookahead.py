"""The value of each legal action in one state, if the best is done afterwards."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, cast

import numpy as np

from planner.compiler.problem import ActionFactors, compile_problem
from planner.compiler.reachability.space import NotListable, StateSpace
from planner.diagrams.algebra import Stored, as_diagram
from planner.diagrams.manager import Add, Budget
from planner.diagrams.orbits import StoredOrbits
from planner.diagrams.stored import Edge, StoredDiagram, StoredTable
from planner.diagrams.table.dense import Reals
from planner.diagrams.xadd.piecewise import PiecewiseSum, Point
from planner.mdp.bellman.xadd_policies import action_values as symbolic_action_values
from planner.model.expressions import ZERO
from planner.model.irrational import to_double
from planner.model.matrices import matrices_of
from planner.model.mdp import Model
from planner.model.variables import Number, Variable, exact
from planner.solution.expanded import ExpandedValues
from planner.solution.factored import FactoredValues
from planner.solution.grid import GridValues
from planner.solution.interfaces import Indices, States
from planner.solution.learned import LearnedValues
from planner.solution.lifted import LiftedValues
from planner.solution.solution import Solution
from planner.solution.stages import DiagramValues

_FEW_OUTCOMES = 4096  # of one action in one state


def action_values(
    solution: Solution, states: Sequence[Point], steps_to_go: int | None
) -> list[dict[str, float]]:
    """The values of the legal actions in each state. An action takes its best real parameters.
    After a heuristic search, a value that is not known is NaN."""
    function: Any = solution.value_function
    own = function.inner if isinstance(function, LiftedValues) else function
    if isinstance(own, FactoredValues | GridValues | LearnedValues):
        stored = function.of_actions(states, steps_to_go)
        return [{solution.actions[number]: q for number, q in each.items()} for each in stored]
    model = solution.model
    steps = solution.stage_count if steps_to_go is None else steps_to_go
    if steps == 0:
        return [{} for _ in states]
    if matrices_of(model):
        rows = action_value_table(solution, states, steps_to_go).tolist()
        return [
            {a: q for a, q in zip(solution.actions, r, strict=True) if q > -math.inf} for r in rows
        ]
    after = None if solution.is_stationary else steps - 1
    # The diagram of a table over classes takes far longer to build than a few entries to look up.
    if (model.objective or solution.summary["backend"] == "lumped") and not solution.is_average:
        with suppress(NotListable):
            space = StateSpace(model, Budget())
            if model.objective or space.most_outcomes <= _FEW_OUTCOMES:
                return _on_successors(solution, space, states, after)
    discount = solution.summary["discount"]
    if isinstance(function, DiagramValues) and isinstance(
        f := function.stored(after), StoredOrbits
    ):
        return list(map(_Lookahead(model, f.table(), discount).values, states))
    future = solution.value_function.diagram(after)
    if solution.has_xadds:
        shifts: list[Number] = [0] * len(states)
        if solution.is_stationary and solution.resume_state:
            future, shifts = _beyond_the_window(solution, states)
        found = symbolic_action_values(
            model, future if isinstance(future, PiecewiseSum) else None, exact(discount), states
        )
        return [
            {name: to_double(q + exact(discount) * shift) for name, q in each.items()}
            for each, shift in zip(found, shifts, strict=True)
        ]
    assert isinstance(future, StoredDiagram)
    values = list(map(_Lookahead(model, future, discount).values, states))
    if solution.is_average:  # less the gain, the best action has the state's relative value
        gains = [x if math.isfinite(x) else 0 for x in map(solution.shown, solution.gains(states))]
        return [{k: q - g for k, q in each.items()} for each, g in zip(values, gains, strict=True)]
    return values


def _on_successors(
    solution: Solution, space: StateSpace, states: Sequence[Point], steps_after: int | None
) -> list[dict[str, float]]:
    """A terminal state adds nothing, though the target of a probability is shown as worth 1."""
    discount = solution.summary["discount"]
    moves = space.expand(space.number(np.array(states, np.int64).reshape(len(states), -1)))
    goes_on = space.evaluate(solution.model.terminal.expression, moves.targets) == 0
    future = np.zeros(len(moves.targets))
    if discount:
        future[goes_on] = _values_at(solution, space.rows(moves.targets[goes_on]), steps_after)
    owners = np.repeat(np.arange(len(moves.actions)), np.diff(moves.branch_starts))
    q = moves.rewards + discount * np.bincount(owners, moves.chances * future, len(moves.actions))
    pairs = [(solution.actions[a], x) for a, x in zip(moves.actions, q.tolist(), strict=True)]
    return [dict(pairs[start:end]) for start, end in itertools.pairwise(moves.starts)]


def _values_at(solution: Solution, rows: Indices, steps: int | None) -> Reals:
    """Where a search has left no value, its heuristic may show a dead end. Otherwise it is NaN."""
    if not isinstance(function := solution.value_function, ExpandedValues):
        return np.array(function.at(rows, steps))
    from planner.mdp.search.goals import GoalHeuristic

    values = function.known(rows, steps)
    if (is_new := np.isnan(values)).any():
        heuristic = GoalHeuristic(solution.model, solution.summary["discount"], Budget())
        lower, upper, _ = heuristic.estimates(rows[is_new], np.full(is_new.sum(), steps or np.inf))
        is_settled = np.isclose(lower, upper, rtol=1e-12, atol=0)
        values[is_new] = np.where(is_settled, lower, np.nan)
    return values


def action_gains(solution: Solution, states: Sequence[Point]) -> list[dict[str, float]]:
    """The long-run average after each legal action in each state."""
    gains = as_diagram(cast(Stored, cast(DiagramValues, solution.value_function).gains))
    unpaid = replace(solution.model, reward=solution.model.reward._replace(expression=ZERO))
    return list(map(_Lookahead(unpaid, cast(StoredDiagram, gains), 1.0).values, states))


def action_value_table(solution: Solution, states: States, steps_to_go: int | None) -> Reals:
    """The value of each action, with a row for each state. An illegal action has minus infinity."""
    steps = solution.stage_count if steps_to_go is None else steps_to_go
    if steps and (m := matrices_of(solution.model)):
        from planner.mdp.bellman.matrix import kernel_of

        before = None if solution.is_stationary else steps - 1
        future = np.array(solution.value_function.at(np.arange(m.size)[:, None], before))
        places = np.asarray(states, np.int64).reshape(-1, 1)
        pairs = m.pairs_of(places, np.arange(m.action_count)).ravel()
        kernel_of(m, Budget()).follow(
            pairs, future, solution.summary["discount"], q := np.empty(len(pairs))
        )
        gains = np.array(solution.gains(places))[:, None] if solution.is_average else 0
        return np.asarray(np.where(pairs < 0, -math.inf, q).reshape(-1, m.action_count) - gains)
    rows = states.tolist() if isinstance(states, np.ndarray) else states
    found = action_values(solution, rows, steps_to_go)
    table = [[each.get(name, -math.inf) for name in solution.actions] for each in found]
    return np.array(table).reshape(len(rows), len(solution.actions))


def _beyond_the_window(
    solution: Solution, states: Sequence[Point]
) -> tuple[PiecewiseSum, list[Number]]:
    """The saved value holds only within the windows. The last iterate holds for every successor
    too, but lacks a constant for the steps after it, which the two show at each state."""
    assert solution.resume_state
    saved = cast(PiecewiseSum, solution.value_function.diagram())
    iterate = cast(PiecewiseSum, solution.resume_state.lower)
    pairs = [(saved.value_at(state), iterate.value_at(state)) for state in states]
    return iterate, [0 if x == y else x - y for x, y in pairs]


class _Lookahead:
    def __init__(self, model: Model, future: StoredDiagram | StoredTable, discount: float) -> None:
        self._problem = compile_problem(model)
        self._manager = self._problem.manager
        self._future = future
        self._discount = discount
        self._stored = cache(self._manager.export)

    def values(self, state: Point) -> dict[str, float]:
        problem, point = self._problem, dict(zip(self._problem.model.states, state, strict=True))
        if self._at(problem.terminal, point):
            return {}
        legal = [action for action in problem.actions if self._at(action.legal, point)]
        return {action.name: self._value(action, point) for action in legal}

    def _value(self, action: ActionFactors, point: dict[Variable, int]) -> float:
        reward = sum(
            self._at(term, point) for term in (*self._problem.shared_reward, *action.reward)
        )
        linked = [pair for stage in action.step[:0:-1] for pair in stage.items()]
        future = sum(
            chance * self._mean(action.step[0], known)
            for chance, known in self._settings(linked, point)
        )
        return float(reward + (self._discount and self._discount * future))

    def _settings(
        self, linked: list[tuple[Variable, Add]], point: dict[Variable, int]
    ) -> Iterator[tuple[float, dict[Variable, int]]]:
        if not linked:
            yield 1.0, point
            return
        (variable, table), *rest = linked
        for value, chance in self._manager.outcomes(self._at(table, point)):
            yield from (
                (chance * p, known) for p, known in self._settings(rest, point | {variable: value})
            )

    def _mean(self, tables: Mapping[Variable, Add], point: dict[Variable, int]) -> float:
        """The next values are independent, so each node or axis has one mean."""
        future = self._future
        rows = [
            self._manager.outcomes(self._at(tables[s], point) if s in tables else point[s])
            for s in self._problem.model.states
        ]
        if isinstance(future, StoredTable):
            values = future.leaves
            for axis in future.axes:
                parts = values.reshape(future.arities[axis], -1)
                values = np.ravel(sum(chance * parts[value] for value, chance in rows[axis]))
            return float(values[0])

        def of_edge(edge: Edge) -> float:
            below = of_node(edge.target) if edge.target >= 0 else float(future.leaves[~edge.target])
            return edge.offset + (edge.scale * below if math.isfinite(below) else below)

        @cache
        def of_node(node: int) -> float:
            return math.fsum(
                chance * of_edge(future.edge(node, value))
                for value, chance in rows[future.tests[node]]
            )

        return of_edge(future.root_edge)

    def _at(self, f: Add, point: Mapping[Variable, int]) -> float:
        stored = self._stored(f)
        reference = stored.root
        while reference >= 0:
            reference = stored.edge(
                reference, point[self._manager.variables[stored.tests[reference]]]
            ).target
        return float(stored.leaves[~reference])
