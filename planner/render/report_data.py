"""What the script of a report needs to answer for any state. `report.js` reads it."""

import base64
import math
from collections import Counter
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from planner.compiler.problem import ActionFactors, compile_problem
from planner.diagrams.algebra import Diagram
from planner.diagrams.factors import Factor
from planner.diagrams.manager import Add
from planner.diagrams.stored import StoredDiagram
from planner.diagrams.xadd.piecewise import Piecewise, PiecewiseSum
from planner.diagrams.xadd.polynomial import Polynomial, terms_of
from planner.mdp.bellman.xadd_policies import action_value_functions
from planner.model.graphs import ancestors
from planner.model.irrational import to_double
from planner.model.variables import Kind, Real, Variable, exact, show
from planner.render.slices import first_state
from planner.render.styles import action_colour
from planner.runtime.errors import InputError
from planner.solution.factored import FactoredValues
from planner.solution.solution import Solution

Data: TypeAlias = dict[str, Any]


class Tuning(NamedTuple):
    most_doubles: int = 200_000  # a longer array of values is stored in single precision
    fewest_nodes_for_a_table: int = 20_000
    most_transition_entries: int = 3_000_000


TUNING = Tuning()


def report_data(solution: Solution, steps_to_go: int | None) -> Data:
    """Values are rewards, and `sign` turns them into what users see."""
    steps = solution.timed([], steps_to_go)[1]
    stage = solution.stage_for(steps)
    solved, start = solution.policy.solved_states(stage), first_state(solution)
    if solution.clock and steps:
        start[solution.variables.index(solution.clock)] = solution.summary["horizon"] - steps
    data = {
        "variables": list(map(_variable, solution.variables, start)),
        "actions": [
            {"name": name, "parameters": [v.name for v in own], "colour": action_colour(n)}
            for n, (name, own) in enumerate(
                zip(solution.actions, solution.action_parameters, strict=True)
            )
        ],
        "noun": "relative " * solution.is_average + ("cost" if solution.minimizes else "value"),
        "isAverage": solution.is_average,
        "lotteries": {
            ",".join(map(str, state)): solution.lottery(state)
            for state in getattr(solution.policy, "lotteries", ())
        },
        "sign": solution.shown(1),
        "solved": solved and _diagram(solved),
    }
    if isinstance(function := solution.value_function, FactoredValues):
        q = function.stages.at(stage).action_values
        shared, *own = [list(map(_factor, each)) for each in (q.shared, *q.own)]
        return data | {
            "terms": {"shared": shared, "own": own, "terminal": _factor(q.terminal), "tie": q.tie}
        }
    data |= {
        "value": _function(solution, function.diagram(stage)),
        "policy": _function(solution, solution.policy.diagram(stage)),
    }
    if not solution.policy.has_diagram or "budgets" in solution.summary:
        return data  # one step of lookahead does not give what such a policy compares
    left = steps_shown(solution, steps)
    with suppress(InputError):  # the next values were not kept, or have no closed form
        data |= (
            _alternatives(
                solution, None if solution.is_stationary else solution.stage_for(left - 1), stage
            )
            if left
            else {}
        )
    return data


def steps_shown(solution: Solution, steps_to_go: int | None) -> int:
    """By default, the most steps to go that a finite horizon has a stage for."""
    return solution.stage_count if steps_to_go is None else steps_to_go


def _alternatives(solution: Solution, later: int | None, stage: int | None) -> Data:
    future, discount = solution.value_function.diagram(later), solution.summary["discount"]
    if solution.has_xadds:
        if solution.is_stationary and solution.resume_state:  # it also holds beyond a window
            future = cast(PiecewiseSum, solution.resume_state.lower)
        known = future if isinstance(future, PiecewiseSum) else None
        each = action_value_functions(solution.model, known, exact(discount))
        return {"actionValues": [_function(solution, q) for q in each]}
    own = None if later == stage else _function(solution, future)
    return {"future": own, "discount": discount, "steps": _Steps(solution).data}


def _variable(variable: Variable, start: Any) -> Data:
    domain, name = variable.domain, variable.name
    if not isinstance(domain, Real):
        values: Data = (
            {"low": domain.values[0]}
            if domain.is_range
            else {"values": list(map(show, domain.values))}
        )
        return {
            "name": name,
            "count": len(domain),
            "start": start or 0,
            "isNumber": domain.kind is Kind.INT,
            **values,
        }
    low, high = float(domain.low), float(domain.high)
    start = (
        start
        if start is not None
        else (low + high) / 2
        if high - low < math.inf
        else min(max(0, low), high)
    )
    reach = max(10, 2 * abs(start))  # of a map, along an axis that has no end
    ends = {
        "low": low if low > -math.inf else start - reach,
        "high": high if high < math.inf else start + reach,
    }
    return {
        "name": name,
        "start": start,
        "isNumber": True,
        "isBounded": high - low < math.inf,
        **ends,
    }


def _array(values: ArrayLike, kind: str = "f8") -> list[str]:
    """A type and the bytes. Single precision must not overflow."""
    array = np.asarray(values).ravel()
    if kind == "f8" and len(array) > TUNING.most_doubles:
        kind = "f4" if abs(array[np.isfinite(array)]).max(initial=0) < 1e30 else kind
    return [kind, base64.b64encode(array.astype(f"<{kind}").tobytes()).decode()]


def _function(solution: Solution, diagram: Diagram) -> Data:
    if isinstance(diagram, PiecewiseSum):
        return {"parts": list(map(_piecewise, diagram.parts)), "slots": [*map(list, diagram.slots)]}
    arities = [len(variable.domain) for variable in solution.variables]
    size = math.prod(arities)
    if diagram.size < max(TUNING.fewest_nodes_for_a_table, size // 4):
        return _diagram(diagram)
    chunks = (np.arange(start, min(size, start + 2**16)) for start in range(0, size, 2**16))
    entries = [
        diagram.evaluate(np.column_stack(np.unravel_index(each, arities))) for each in chunks
    ]
    return {"table": _array(np.concatenate(entries))}


def _diagram(diagram: StoredDiagram) -> Data:
    whole: Data = {"tests": diagram.tests, "starts": diagram.starts, "children": diagram.children}
    reals = {"leaves": diagram.leaves, "offsets": diagram.offsets, "scales": diagram.scales}
    return {k: _array(x, "i4") for k, x in whole.items()} | {k: _array(x) for k, x in reals.items()}


def _factor(factor: Factor) -> Data:
    return {"scope": list(map(int, factor.scope)), "table": _array(factor.table)}


def _polynomial(p: Polynomial | float) -> Any:
    """A list of terms, or a word that JavaScript reads as a number which is not finite."""
    if isinstance(p, float):
        return "NaN" if math.isnan(p) else "Infinity" if p > 0 else "-Infinity"
    return [[to_double(c), list(powers.items())] for c, powers in terms_of(p)]


def _piecewise(part: Piecewise) -> Data:
    return {
        "reals": part.reals,
        "finites": part.finites,
        "inequalities": [[_polynomial(p), is_strict] for p, is_strict in part.inequalities],
        "nodes": [*map(list, part.nodes)],
        "leaves": [
            list(map(_polynomial, (value, *annotations))) for value, annotations in part.leaves
        ],
        "atoms": {
            n: [a.function, _polynomial(a.argument), float(a.exponent)]
            for n, a in part.atoms.items()
        },
    }


class _Steps:
    """The rewards and CPTs of each action of a finite model, as numbers in one list of diagrams."""

    def __init__(self, solution: Solution) -> None:
        problem = compile_problem(solution.model)
        self._manager, self._entries = problem.manager, 0
        self._diagrams: list[Data] = []
        self._number, self._cpt = cache(self._added), cache(self._added_cpt)
        self._support = cache(self._manager.support)
        self.data = {
            "rewards": list(map(self._number, problem.shared_reward)),
            "actions": list(map(self._action, problem.actions)),
            "diagrams": self._diagrams,
        }

    def _added(self, f: Add, **more: Any) -> int:
        diagram = self._manager.export(f)
        self._entries += len(diagram.children) + sum(map(len, more.get("rows", ())))
        if self._entries > TUNING.most_transition_entries:
            raise InputError("the transitions are too large for a report")
        self._diagrams.append(_diagram(diagram) | more)
        return len(self._diagrams) - 1

    def _added_cpt(self, table: Add) -> int:
        rows = [self._manager.outcomes(row) for row in table.leaves()]
        return self._added(table.relabel(np.arange(len(rows), dtype=float)), rows=rows)

    def _action(self, action: ActionFactors) -> Data:
        """A draw that only one next value reads is averaged out of that value alone."""
        drawn = {v: table for stage in action.step[:0:-1] for v, table in stage.items()}

        def parents(table: Add) -> set[Variable]:
            return drawn.keys() & self._support(table)

        needs = {
            s: ancestors(parents(t), lambda v: parents(drawn[v])) for s, t in action.step[0].items()
        }
        readers = Counter(variable for each in needs.values() for variable in each)

        def draws(wanted: Any) -> list[tuple[int, int]]:
            return [(self._manager.numbers[v], self._cpt(t)) for v, t in drawn.items() if wanted(v)]

        def own(state: Variable) -> list[tuple[int, int]]:
            return draws(lambda v: readers[v] == 1 and v in needs[state])

        return {
            "legal": self._number(action.legal),
            "rewards": list(map(self._number, action.reward)),
            "draws": draws(lambda v: readers[v] > 1),
            "next": [
                (self._manager.numbers[s], self._cpt(t), own(s)) for s, t in action.step[0].items()
            ],
        }
