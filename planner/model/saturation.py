"""Tell whether outcomes beyond the cut of an unbounded draw can lead anywhere new.

A draw saturates if all outcomes beyond a cut have the same effect as the one at the cut, as in
`max(stock - demand, 0)` where the cut is above the largest stock. The model that is solved then has
the same ways between its states as the one with whole tails.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planner.model import build
from planner.model.expressions import (
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Expr,
    Read,
    Switch,
    Tail,
    parts_of,
)
from planner.model.graphs import ancestors
from planner.model.intervals import Interval, Intervals, declared
from planner.model.mdp import LocatedExpr, Model
from planner.model.tails import cut_draws
from planner.model.variables import Finite, Variable

_MOST_OUTCOMES = 100_000
_TRACE = 1e-40  # a weight that keeps a way open, and is far below that of the tail


class Saturation:
    """Looks at the next state, and at any further `amounts`, such as the reward. `within` narrows
    the ranges of the state variables, and `choice` fixes the action."""

    def __init__(
        self,
        model: Model,
        amounts: Sequence[Expr] = (),
        within: Mapping[Variable, Interval] | None = None,
        choice: Mapping[Variable, int] | None = None,
    ) -> None:
        self._model, self._tails = model, cut_draws(model)
        read = {state.primed for state in model.states}.union(*[e.reads for e in amounts])
        self._needed = model.ancestors_of(read)
        draws = [draw for v, (draw, _) in model.dynamics.items() if v in self._needed]
        self._effects = list(map(build.Substitution(choice or {}).of, [*draws, *amounts]))
        self._ranges = dict.fromkeys(self._tails, (0, math.inf)) | dict(within or {})
        drawn_states = self._tails.keys() - set(model.intermediates)  # each value is a new state
        self._unknown = self._switched(self._effects) | drawn_states

    def holds(self) -> bool:
        """Whether every draw is proven to saturate."""
        return all(map(self._saturates, self._tails))

    def extended(self) -> Model | None:
        """The model with its draws cut only where they saturate, or None if one is not proven to."""
        model, names, draws = self._model, {}, {}
        paid = [model.reward, *[budget.spent for budget in model.budgets]]
        unknown = self._switched([e for e, _ in (*paid, *model.dynamics.values())])
        for variable in itertools.filterfalse(self._saturates, self._tails):
            if variable in unknown | self._unknown or not variable.domain.is_range:
                return None
            least, last = map(int, declared(variable))
            while not self._is_constant(variable, (last, math.inf)):
                if (last := last + last // 4 + 1) > _MOST_OUTCOMES:
                    return None
            names[variable] = Variable(variable.name, Finite(tuple(range(min(0, least), last + 1))))
            draws[variable] = _extended(model.dynamics[variable].expression, last)
        rename = build.Renamed(names).of

        def renamed(located: LocatedExpr) -> LocatedExpr:
            return LocatedExpr(rename(located.expression), located.at)

        return replace(
            model,
            dynamics={
                names.get(variable, variable): LocatedExpr(rename(draws.get(variable, draw)), at)
                for variable, (draw, at) in model.dynamics.items()
            },
            reward=renamed(model.reward),
            budgets=tuple(each._replace(spent=renamed(each.spent)) for each in model.budgets),
        )

    def _switched(self, roots: Sequence[Expr]) -> set[Variable]:
        """The draws that select from a table, which has no entry beyond the cut."""
        parts = ancestors(roots, lambda e: () if e.reads.isdisjoint(self._tails) else parts_of(e))
        return {e.variable for e in parts if isinstance(e, Switch)}

    def _saturates(self, draw: Variable) -> bool:
        tails = self._tails[draw]
        return self._is_constant(
            draw, (min(tail.last for tail in tails), math.inf)
        ) and self._is_constant(draw, (0, max(tail.first for tail in tails)))

    def _is_constant(self, draw: Variable, outcomes: Interval) -> bool:
        """Whether all these outcomes have the same effect, whatever the other variables are."""
        if outcomes[0] == outcomes[1]:
            return True
        ranges = {**self._ranges, draw: outcomes}
        intervals = Intervals(lambda v: ranges.get(v) or declared(v))

        def telling_parts(e: Expr) -> Sequence[Expr]:
            """The parts through which the draw may change the expression."""
            if draw not in e.reads or len(set(intervals.of(e))) == 1:
                return ()
            match e:
                case Call("min", operands):
                    least = min(operands, key=lambda x: intervals.of(x)[1])
                    most = intervals.of(least)[1]
                    return [least, *[x for x in operands if intervals.of(x)[0] < most]]
                case Call("max", operands):
                    top = max(operands, key=lambda x: intervals.of(x)[0])
                    return [
                        top,
                        *[x for x in operands if intervals.of(x)[1] > intervals.of(top)[0]],
                    ]
                case Cases(pairs, otherwise):
                    parts = []
                    for test, result in pairs:
                        surely, maybe = intervals.of(test)
                        parts += [test, result] if maybe else []
                        if surely:
                            return parts
                    return [*parts, otherwise]
            return parts_of(e)

        return draw not in self._unknown and not any(
            isinstance(e, Read) and e.variable is draw
            for e in ancestors(self._effects, telling_parts)
        )


def _extended(draw: Expr, last: int) -> Expr:
    """The draw with a trace of probability on each outcome up to `last` that was cut."""
    match draw:
        case Categorical((Certain(Const(int(first))), *_), weights, _, at, Tail() as tail):
            before, after = (first if tail.first else 0), last - tail.last
            outcomes = tuple(Certain(Const(k), at) for k in range(first - before, last + 1))
            # What was cut counts twice: once up to the new cut, and once beyond it.
            mass = 2 * tail.mass + (before + after) * _TRACE
            weights = (Const(_TRACE),) * before + weights + (Const(_TRACE),) * after
            return Categorical(outcomes, weights, True, at, Tail(last, mass, tail.decay))
        case Categorical(outcomes, weights, normalise, at):
            return Categorical(tuple(_extended(x, last) for x in outcomes), weights, normalise, at)
        case Cases(pairs, otherwise):
            pairs = tuple((test, _extended(result, last)) for test, result in pairs)
            return Cases(pairs, _extended(otherwise, last))
        case Switch(variable):
            return build.switch(variable, [_extended(x, last) for x in draw.branches()])
    return draw
