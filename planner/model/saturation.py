"""Tell whether outcomes beyond the cut of an unbounded draw can lead anywhere new.

A draw saturates if all outcomes beyond a cut have the same effect as the one at the cut, as in
`max(stock - demand, 0)` where the cut is above the largest stock. The model that is solved then has
the same ways between its states as the one with whole tails.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planner.model import build
from planner.model.expressions import (
    ONE,
    ZERO,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Expr,
    Read,
    Switch,
    parts_of,
)
from planner.model.graphs import ancestors
from planner.model.intervals import Interval, Intervals, declared
from planner.model.mdp import LocatedExpr, Model
from planner.model.tails import cut_draws
from planner.model.variables import Finite, Variable

_MOST_OUTCOMES = 100_000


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
        parts = ancestors(
            self._effects, lambda e: () if e.reads.isdisjoint(self._tails) else parts_of(e)
        )
        # A table by outcome has no entry beyond the cut, and each value of a state is a new state.
        self._unknown = {e.variable for e in parts if isinstance(e, Switch)}
        self._unknown |= self._tails.keys() - set(model.intermediates)

    def holds(self) -> bool:
        """Whether every draw is proven to saturate."""
        return all(
            self._is_constant(variable, (min(tail.last for tail in tails), math.inf))
            and self._is_constant(variable, (0, max(tail.first for tail in tails)))
            for variable, tails in self._tails.items()
        )

    def with_all_ways(self) -> Model | None:
        """A model that pays nothing, and whose draws go on until they saturate. It can reach every
        state that whole tails can. None if some draw is not proven to saturate at all."""
        model, names, draws = self._model, {}, {}
        for variable, tails in self._tails.items():
            last, at = int(declared(variable)[1]) + 1, model.reward.at
            while not self._is_constant(variable, (last, math.inf)):
                if (last := last + last // 2 + 1) > _MOST_OUTCOMES:
                    return None
            least = min(int(declared(variable)[0]), *[0 if t.first else last for t in tails])
            values = tuple(range(least, last + 1))
            names[variable] = Variable(variable.name, Finite(values))
            outcomes = tuple(Certain(Const(value), at) for value in values)
            draws[variable] = Categorical(outcomes, (ONE,) * len(values), True, at)
        renamed = build.Renamed(names).of
        dynamics = {
            names.get(variable, variable): LocatedExpr(draws.get(variable) or renamed(draw), at)
            for variable, (draw, at) in model.dynamics.items()
            if variable in self._needed
        }
        nothing = LocatedExpr(ZERO, model.reward.at)
        return replace(model, dynamics=dynamics, reward=nothing, goal=None, budgets=())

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
