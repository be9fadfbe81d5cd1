"""Factors as dense tables."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from planner._kernel import Budget, eliminate_from_tables, rescale
from planner.diagrams.table.dense import Reals
from planner.inference.compiling import Compilation
from planner.inference.elimination import Columns, Evidence, Factors, Order, TooWide
from planner.model.mdp import LocatedExpr
from planner.model.network import Potential
from planner.model.variables import Variable

LEAST_LOG = -650.0
"""A product of numbers whose logarithms sum to more than this does not underflow."""

_TABLES_AT_ONCE = 4  # of the widest size
_MOST_AXES = 32


class Dense(NamedTuple):
    """A factor that is exp(log_scale) times the values, whose largest is 1. If some values are too
    small for that, all are stored as logarithms."""

    scope: tuple[Variable, ...]
    values: Reals
    log_scale: float
    log_least: float  # the logarithm of the least positive value
    are_logs: bool = False

    def logs(self) -> Reals:
        with np.errstate(divide="ignore"):
            return self.values if self.are_logs else np.asarray(np.log(self.values))


def of_logs(scope: tuple[Variable, ...], logs: Reals, log_scale: float = 0) -> Dense:
    if (top := float(logs.max())) == -math.inf:
        return Dense(scope, np.zeros_like(logs), top, 0)
    if (least := float(logs[logs > -math.inf].min()) - top) < LEAST_LOG:
        return Dense(scope, logs, log_scale, -math.inf, True)
    return Dense(scope, np.asarray(np.exp(logs - top)), log_scale + top, least)


def axes_without(
    scopes: Sequence[Sequence[Variable]], variable: Variable | None
) -> tuple[Variable, ...]:
    """The axes of a product. Those of the largest table go last, where they are read fastest."""
    largest = max(scopes, key=len)
    axes = {v: None for scope in scopes for v in scope if v not in largest} | dict.fromkeys(largest)
    return tuple([axis for axis in axes if axis is not variable])


def reduced_tables(
    scopes: Sequence[Sequence[Variable]],
    tables: Sequence[Reals],
    axes: Sequence[Variable],
    variable: Variable | None,
    are_logs: bool,
    weight: float,
    threads: int,
    budget: Budget,
) -> Reals:
    """The product on these axes, with the variable summed out by a power sum of this weight."""
    places = {axis: place for place, axis in enumerate([*axes, variable])}
    shape = [len(axis.domain.values) for axis in axes]
    if len(shape) > _MOST_AXES or 8 * math.prod(shape) > budget.bytes_left:
        raise MemoryError
    result, arities = np.empty(shape), [*shape, len(variable.domain.values) if variable else 1]
    numbered, flat = [[places[axis] for axis in scope] for scope in scopes], result.reshape(-1)
    eliminate_from_tables(tables, numbered, arities, are_logs, weight, flat, threads, budget)
    return result


class TableFactors(Factors[Dense]):
    """Factors as dense tables, which the kernel multiplies."""

    name = "table"

    def __init__(self, compilation: Compilation, threads: int) -> None:
        self._compilation = compilation
        self._budget = compilation.budget
        self._threads = threads

    def lift(self, potential: Potential, drawn: Variable | None, evidence: Evidence) -> Dense:
        table = self._compilation.table(potential, drawn)
        whole = table.values[tuple([evidence.get(v, slice(None)) for v in table.scope])]
        values = np.array(whole, order="C")
        scope = tuple([v for v in table.scope if v not in evidence])
        most, least = rescale(values.reshape(-1))
        if least < math.exp(LEAST_LOG):  # scaling may have lost digits
            return Dense(scope, Dense(scope, whole, 0, 0).logs(), 0, -math.inf, True)
        return Dense(scope, values, math.log(most) if most else -math.inf, math.log(least))

    def combine(
        self, factors: Sequence[Dense], variable: Variable | None, maximises: bool = False
    ) -> Dense:
        scale = math.fsum([factor.log_scale for factor in factors])
        factors = [factor for factor in factors if factor.scope or factor.are_logs]
        if not factors:
            return Dense((), np.ones(()), scale, 0)
        are_logs = sum([factor.log_least for factor in factors]) < LEAST_LOG
        tables = [factor.logs() if are_logs else factor.values for factor in factors]
        scopes, weight = [factor.scope for factor in factors], float(not maximises)
        scope = axes_without(scopes, variable)
        values = reduced_tables(
            scopes, tables, scope, variable, are_logs, weight, self._threads, self._budget
        )
        if are_logs:
            return of_logs(scope, values, scale)
        most, least = rescale(values.reshape(-1))
        scale += math.log(most) if most else -math.inf
        return Dense(scope, values, scale, math.log(least))

    def log_at(self, f: Dense, columns: Columns) -> Reals:
        picked = f._replace(values=np.asarray(f.values[tuple([columns[v] for v in f.scope])]))
        return picked.logs() + f.log_scale

    def lowest(self, potential: Potential) -> float:
        assert isinstance(potential, LocatedExpr)
        return self._compilation.number(potential).diagram.bounds()[0]

    def check_fits(self, order: Order, keeps_buckets: bool) -> None:
        widest = 2 ** min(order.widest_bits, 1000)
        entries = max(_TABLES_AT_ONCE * widest, keeps_buckets * order.cost / 2)
        if 8 * entries > self._budget.bytes_left or order.widest_bits > _MOST_AXES:
            raise TooWide(
                f"exact inference needs a table of 2^{order.widest_bits:.0f} entries, and "
                f"{self._budget.bytes_left / 2**30:.3g} GB can be used"
            )
