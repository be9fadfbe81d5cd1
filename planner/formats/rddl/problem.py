"""A ground RDDL problem. Its numbers get their ranges here, and its invariants end episodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from planner.formats.rddl.draws import Count
from planner.formats.rddl.linear import is_number
from planner.formats.rddl.ranges import (
    Box,
    Reachability,
    implied_bounds,
    is_too_wide,
    point,
    set_range,
)
from planner.formats.rddl.regions import Region
from planner.model import build
from planner.model.expressions import Cases, Categorical, Certain, Const, Expr, Read, Switch
from planner.model.intervals import Interval, Intervals, code, declared, hull, inwards, meet
from planner.model.limits import MOST_JOINT_ACTIONS, SEARCH_INSTEAD
from planner.model.mdp import LocatedExpr
from planner.model.variables import BOOL, MOST_LISTED, Kind, Value, Variable
from planner.runtime.errors import InputError, Position, TooLarge

FAILED = "invariant-failed"
"""A state variable for problems whose initial state breaks an invariant."""

_MOST_BEYOND = 1000  # values of an integer beyond an invariant's bound that are told apart


@dataclass
class GroundProblem:
    """The ground fluents and conditions of a problem, before they become a `Model`."""

    first: dict[Variable, Value]
    defaults: Mapping[Variable, Value]  # of the action fluents that are read
    dynamics: dict[Variable, LocatedExpr]
    counts: Mapping[Variable, Count]
    observations: Sequence[Variable]
    reward: LocatedExpr
    preconditions: Sequence[LocatedExpr]
    state_constraints: Sequence[LocatedExpr]  # these read no action, and only bound numbers
    invariants: Sequence[LocatedExpr]
    terminations: Sequence[LocatedExpr]
    declared_at: Mapping[Variable, Position]

    def infer_ranges(self, horizon: float) -> tuple[list[LocatedExpr], bool]:
        """Give each number its range. Returns the invariants that may fail, and whether the ranges
        hold for any horizon."""
        for e, at in self.invariants:
            if actions := e.reads - self.first.keys():
                cause = f"a state invariant may not depend on {min(v.name for v in actions)}"
                raise InputError(f"{cause}; move it to the action-preconditions", at)
        numbers = list(filter(is_number, self.first))
        state_constraints = [(e, True) for e, _ in self.state_constraints]
        invariants = [(e, True) for e, _ in self.invariants]
        needed = [(e, True) for e, _ in self.preconditions]
        needed += [(e, False) for e, _ in self.terminations]
        upper_bounds = {variable: draw.most for variable, draw in self.counts.items()}
        limits = implied_bounds(numbers, state_constraints)
        reach = Reachability(self.first, self.dynamics, upper_bounds, needed, invariants, limits)
        box, holds_for_ever = reach.within(horizon)
        steps = reach.steps_from(box)

        def in_a_step(variable: Variable) -> Interval:
            return hull([step.of_atom(variable) for step in steps])

        for variable in filter(is_number, self.defaults):
            self._bound_action(variable, in_a_step(variable))
        allowed, first = implied_bounds(numbers, state_constraints + invariants), point(self.first)
        for variable in numbers:
            ends = hull([allowed[variable], first[variable]])
            if variable.is_real:
                set_range(variable, ends, self.declared_at[variable], binds=False)
            else:
                self._bound_integer(variable, box[variable], ends)
        for variable in (*self.counts, *self.observations):
            if variable.domain.kind is Kind.INT:
                self.bound_draw(variable, in_a_step(variable) if steps else (0, 0))
        tested = frozenset().union(*[e.reads for e, _ in self.invariants])
        reals = [variable for variable in numbers if variable.is_real and variable in tested]
        reached = box | {v: hull([first[v], in_a_step(v.primed)]) for v in reals}
        return self.may_fail(reached), holds_for_ever

    def too_wide(self) -> TooLarge | None:
        """Why the values of an integer cannot be listed, if that is so for any."""
        for v in (*self.defaults, *self.first, *self.observations):
            if v in self.defaults and len(v.domain.values) > MOST_JOINT_ACTIONS + 1:
                cause = "has too many values to list; bound it in the action-preconditions"
            elif len(v.domain.values) > MOST_LISTED:
                cause = f"may take more than {MOST_LISTED:,} values; bound it in the "
                cause += "state-invariants or the action-preconditions"
            else:
                continue
            at = self.dynamics[v.primed].at if v in self.first else self.declared_at[v]
            return TooLarge(f"{v.name} {cause}, or {SEARCH_INSTEAD}", at)
        return None

    def may_fail(self, reached: Box) -> list[LocatedExpr]:
        """The invariants that bounds on the numbers do not prove."""
        region = Region(lambda v: reached.get(v) or declared(v), {})
        return [each for each in self.invariants if not region.range_of(each.expression)[0]]

    def bound_draw(self, variable: Variable, ends: Interval) -> None:
        at = self.dynamics[variable].at
        if draw := self.counts.get(variable):
            distribution, ends = draw.spelled_out(ends[1])
            self.dynamics[variable] = LocatedExpr(distribution, at)
        set_range(variable, ends, at)

    def terminal_conditions(self, invariants: Sequence[LocatedExpr]) -> list[LocatedExpr]:
        """Conditions on the state under which these invariants have ended the episode.

        pyRDDLGym tests them only after each step. So if one fails in the initial state, a variable
        must tell that state from a return to it.
        """
        if not invariants:
            return []
        at = invariants[0].at
        failed = build.call("not", [build.call("and", [e for e, _ in invariants], at)], at)
        if not Intervals(point(self.first).__getitem__).of(failed)[1]:
            return [LocatedExpr(failed, at)]
        afterwards = build.Renamed({state: state.primed for state in self.first}).of(failed)
        name, taken = FAILED, {v.name for v in (*self.declared_at, *self.dynamics)}
        while name in taken:
            name += "-1"
        self.first[flag := Variable(name, BOOL)] = False
        self.dynamics[flag.primed] = LocatedExpr(Certain(afterwards, at), at)
        return [LocatedExpr(Read(flag), at)]

    def _bound_action(self, variable: Variable, ends: Interval) -> None:
        default, at = code(self.defaults[variable]), self.declared_at[variable]
        if not variable.is_real or ends[0] > ends[1]:
            ends = hull([ends, (default, default)])
        set_range(variable, ends, at)

    def _bound_integer(self, variable: Variable, reached: Interval, allowed: Interval) -> None:
        """The range includes the values at which an invariant ends the episode. If they are very
        many and nothing reads them, the nearest one stands for all."""
        (low, high), (distribution, at) = inwards(allowed), self.dynamics[variable.primed]
        kept = meet(reached, (low - _MOST_BEYOND, high + _MOST_BEYOND))
        readers: Iterable[LocatedExpr] = (self.reward, *self.dynamics.values())
        if kept == reached or any(variable.primed in e.reads for e, _ in readers):
            set_range(variable, kept if is_too_wide(reached) else reached, at)
            return
        ends = list(reached)
        for side, (operator, end) in enumerate([("max", low - 1), ("min", high + 1)]):
            if kept[side] != reached[side]:
                ends[side] = end
                distribution = _clipped(distribution, operator, Const(int(end)))
        set_range(variable, (ends[0], ends[1]), at)
        self.dynamics[variable.primed] = LocatedExpr(distribution, at)


def _clipped(distribution: Expr, operator: str, end: Const) -> Expr:
    """The distribution of the smaller, or the larger, of the outcome and this end."""
    clip = partial(_clipped, operator=operator, end=end)
    match distribution:
        case Certain(value, at):
            return Certain(build.call(operator, [value, end], at), at)
        case Categorical(outcomes, weights, normalise, at):
            return Categorical(tuple(map(clip, outcomes)), weights, normalise, at)
        case Cases(pairs, otherwise):
            return Cases(tuple((test, clip(x)) for test, x in pairs), clip(otherwise))
        case Switch(variable, special, otherwise):
            return Switch(variable, {i: clip(x) for i, x in special.items()}, clip(otherwise))
    return distribution
