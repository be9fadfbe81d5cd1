"""The linear program of a constrained MDP, over occupation measures (Altman 1999).

It has a variable for how often each move is taken, and one for how often each chance node is met.
What flows into a node flows out of it. Under the average reward, one such flow circulates for ever,
and a second one leads there from the initial state (Kallenberg 1983).
"""

from typing import Any, NamedTuple, cast

import numpy as np

from planner.mdp.explicit.graph import Flags, Graph, Indices, Reals
from planner.runtime.errors import InputError
from planner.runtime.isolation import isolated

_SMALLEST_CHANCE = 1e-11  # HiGHS would drop a smaller one, and lose that flow
_ATTEMPTS = [(1e-10, "on", "simplex"), (1e-9, "on", "ipm"), (1e-7, "off", "simplex")]


class Occupation(NamedTuple):
    """A solution of the program. Its caller proves whatever it takes from this."""

    moves: Reals  # how often each is taken; under the average, in the long run
    approach: Reals  # how often each is taken before that
    stops: Reals  # by state, the chance to stay in a free loop from there
    value: float
    prices: Reals  # of the budgets


class Unbounded(Exception):
    """Some loop gains, and spends nothing."""


class _Entries(NamedTuple):
    rows: Indices
    columns: Indices
    values: Reals


class Program:
    """Maximises the rewards, while each row of `spends` stays at or below its limit."""

    def __init__(self, graph: Graph, rewards: Reals, spends: Reals, start: Reals) -> None:
        self._graph, self._rewards, self._spends, self._start = graph, rewards, spends, start
        self._entries: list[_Entries] = []
        self._sides: list[Reals] = []
        self._columns = 0
        self._approach: tuple[Indices, Indices] = (np.zeros(0, np.int64),) * 2
        self._stops = self._approach

    def for_total(self, allowed: Flags, may_stop: Flags) -> None:
        """A state with no allowed move ends the flow."""
        self._paid, rows = self._flow(allowed, self._start)
        self._stops = np.flatnonzero(may_stop), self._new_columns(int(may_stop.sum()))
        self._add(rows[self._stops[0]], self._stops[1], 1.0)

    def for_average(self, allowed: Flags, inner: Flags, is_communicating: bool) -> None:
        """`inner` are the moves of the end components."""
        self._paid, _ = self._flow(inner, np.zeros(self._graph.states))
        moves, columns = self._paid
        if is_communicating:
            self._add(np.full(len(columns), self._new_rows(np.ones(1))[0]), columns, 1.0)
        else:
            self._approach, rows = self._flow(allowed, self._start)
            self._add(rows[self._graph.owners[moves]], columns, 1.0)

    def solved(self, limits: Reals) -> Occupation | None:
        """The optimum, or None if no flow meets the limits."""
        graph, (moves, columns) = self._graph, self._paid
        unit = float(np.abs(self._rewards[moves]).max(initial=0)) or 1.0
        units = np.abs(self._spends[:, moves]).max(axis=1, initial=0)
        units[units == 0] = 1
        costs, sides = np.zeros(self._columns), np.concatenate(self._sides)
        costs[columns] = -self._rewards[moves] / unit
        budgets = [
            _Entries(np.full(len(moves), len(sides) + k), columns, each[moves] / units[k])
            for k, each in enumerate(self._spends)
        ]
        entries = _Entries(*map(np.concatenate, zip(*self._entries, *budgets, strict=True)))
        lower = np.concatenate([sides, np.full(len(limits), -np.inf)])
        upper = np.concatenate([sides, limits / units])
        if not (found := isolated(lambda: _minimum(costs, entries, lower, upper), graph.budget)):
            return None
        x, duals = found

        def spread(count: int, places: Indices, own: Indices) -> Reals:
            return np.bincount(places, x[own], count).astype(float)

        return Occupation(
            spread(graph.moves, *self._paid),
            spread(graph.moves, *self._approach),
            spread(graph.states, *self._stops),
            -unit * float(costs @ x),
            np.maximum(0, -duals[len(sides) :]) * unit / units + 0.0,
        )

    def _flow(self, allowed: Flags, start: Reals) -> tuple[tuple[Indices, Indices], Indices]:
        """Add a flow over these moves. Gives the moves with their columns, and each node's row."""
        graph, moves = self._graph, np.flatnonzero(allowed)
        rows, has_row = np.full(graph.nodes, -1), ~graph.marks(~graph.having(allowed))
        sides = np.concatenate([start, np.zeros(graph.nodes - graph.states)])
        rows[has_row] = self._new_rows(sides[has_row])
        columns = self._new_columns(len(moves))
        chance = self._new_columns(graph.nodes - graph.states)
        self._add(rows[graph.owners[moves]], columns, 1.0)
        self._add(rows[graph.heads[moves]], columns, -1.0)
        self._add(rows[graph.states :], chance, 1.0)
        sources = graph.branch_owners - graph.states
        kept = np.where(graph.chances < _SMALLEST_CHANCE, 0, graph.chances)
        shares = kept / np.bincount(sources, kept)[sources]
        self._add(rows[graph.targets[graph.moves :]], chance[sources], -shares)
        return (moves, columns), rows

    def _new_rows(self, sides: Reals) -> Indices:
        self._sides.append(sides)
        return sum(map(len, self._sides[:-1])) + np.arange(len(sides))

    def _new_columns(self, count: int) -> Indices:
        self._columns += count
        return np.arange(self._columns - count, self._columns)

    def _add(self, rows: Indices, columns: Indices, values: Reals | float) -> None:
        has_row, values = rows >= 0, np.broadcast_to(values, len(rows))
        self._entries.append(_Entries(rows[has_row], columns[has_row], values[has_row]))


def _minimum(
    costs: Reals, entries: _Entries, lower: Reals, upper: Reals
) -> tuple[Reals, Reals] | None:
    """A vertex of least cost among the x of at least 0, and the duals of the rows."""
    import highspy

    highs = cast(Any, highspy)
    highs.Highs.resetGlobalScheduler(False)  # this forked process lacks its parent's threads
    keys, places = np.unique(entries.columns * len(lower) + entries.rows, return_inverse=True)
    values = np.bincount(places, entries.values, len(keys))
    columns, rows = np.divmod(keys[values != 0], len(lower))
    program, count = (
        highs.HighsLp(),
        len(costs) + 1,
    )  # a last, idle column keeps it from being empty
    program.num_col_, program.num_row_ = count, len(lower)
    program.col_cost_, program.row_lower_, program.row_upper_ = np.append(costs, 1), lower, upper
    program.col_lower_, program.col_upper_ = np.zeros(count), np.full(count, np.inf)
    program.a_matrix_.start_ = np.searchsorted(columns, np.arange(count + 1))
    program.a_matrix_.index_, program.a_matrix_.value_ = rows, values[values != 0]
    statuses = []
    for tolerance, presolve, method in _ATTEMPTS:
        solver = highs.Highs()
        solver.silent()
        options = {
            "threads": 1,
            "solver": method,
            "presolve": presolve,
            "small_matrix_value": _SMALLEST_CHANCE / 10,
        }
        options |= {f"{kind}_feasibility_tolerance": tolerance for kind in ("primal", "dual")}
        for name, setting in options.items():
            solver.setOptionValue(name, setting)
        solver.passModel(program)
        solver.run()
        if (status := solver.getModelStatus().name) == "kOptimal":
            found = solver.getSolution()
            return np.maximum(0, found.col_value[:-1]), np.array(found.row_dual)
        statuses.append(status)
    if "kInfeasible" in statuses:
        return None
    if "kUnbounded" in statuses:
        raise Unbounded
    raise InputError(f"HiGHS ended with {status} on the linear program of the budgets")
