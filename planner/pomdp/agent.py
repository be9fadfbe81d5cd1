"""Use the solution of a POMDP: keep a belief, and tell what to do."""

import math
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any, cast

import numpy as np

from planner.diagrams.manager import OutOfTime
from planner.formats.beliefs import Mixture, action_number
from planner.formats.states import StateReader
from planner.mdp.criteria import CRITERIA
from planner.mdp.options import Options
from planner.model.mdp import Model
from planner.model.variables import Real, Value, Variable, show, show_assignment
from planner.pomdp.backends import choose_engine
from planner.pomdp.engine import Start
from planner.pomdp.finite import FiniteActionNode
from planner.pomdp.plans import Plan
from planner.pomdp.policy_graphs import attach_plans
from planner.pomdp.portfolio import Portfolio
from planner.runtime.errors import InputError, listing
from planner.runtime.limits import Limits
from planner.simulation.evaluation import Evaluator
from planner.solution.graph import AlphaFunctions, Seen
from planner.solution.solution import Solution

_MOST_REMEMBERED = 2048  # steps


class Agent:
    """An agent that looks one step ahead, to the best stored plan after each observation. If it
    always takes its `action`, it earns at least its `value`."""

    def __init__(
        self, solution: Solution, belief: Mixture | None = None, steps_to_go: int | None = None
    ) -> None:
        summary, values = solution.summary, solution.value_function
        if not isinstance(values, AlphaFunctions):
            raise InputError("this solution sees the state, so ask it for the action of one")
        if solution.policy.is_empty and summary["horizon"]:
            raise InputError("this run stopped before it had a policy")
        settings = summary["horizon"], summary["discount"], summary["tolerance"]
        criterion = next(found for kind in CRITERIA if (found := kind(*settings)).applies())
        options = Options(backend=summary["backend"], all_states=summary["solved_states"] == "all")
        self._model, self._names, budget = solution.model, solution.actions, Limits().budget
        self.engine, _ = choose_engine(self._model, criterion, options, budget, values.listing)
        attach_plans(self.engine, solution)
        self._solution = solution
        # A real observation is read without its bounds.
        observations = self._model.observations
        self._declared = {Variable(o.name, Real()) if o.is_real else o: o for o in observations}
        self._reader = StateReader(list(self._declared))
        self.steps_to_go: float = criterion.horizon
        self._blanks = cache(partial(_blank_observations, self._model))
        self._steps_taken: dict[Hashable, Agent] = {}  # which all copies of this agent share
        self._given: Any = None  # the belief, unless it is the first
        self._place(belief, steps_to_go)

    def at(self, belief: Mixture | None, steps_to_go: int | None = None) -> "Agent":
        """An agent of the same solution that starts from another belief."""
        other = self._with(None, self.engine.criterion.horizon)
        other._place(belief, steps_to_go)
        return other

    def at_starts(self) -> dict[tuple[int, ...], "Agent"]:
        """An agent for each first belief, by the positions of the values that it has seen."""
        horizon = self.engine.criterion.horizon
        return {start.seen: self._with(start.belief, horizon) for start in self.engine.starts}

    def after(self, action: str, observed: Mapping[str, Value] | None = None) -> "Agent":
        """The agent once it has taken this action, and seen this."""
        number = action_number(self._names, action)
        return self.updated(number, self._seen(number, (observed or {}).items()))

    def updated(self, action: int, seen: Seen) -> "Agent":
        """A step that was taken lately from the same belief gives the same agent again, which has
        looked ahead already."""
        if not self.steps_to_go or (key := self.engine.key_of(self._belief)) is None:
            return self._updated(action, seen)
        if (known := self._steps_taken.get(step := (key, self.steps_to_go, action, seen))) is None:
            if len(self._steps_taken) >= _MOST_REMEMBERED:
                self._steps_taken.clear()
            known = self._steps_taken[step] = self._updated(action, seen)
        return known

    def _updated(self, action: int, seen: Seen) -> "Agent":
        name = self._names[action]
        if self.steps_to_go == 0:
            raise InputError(f"no step is left for {name}: the history is longer than the horizon")
        if self.engine.reward(self._belief, action) == -math.inf:
            raise InputError(f"{name} may be illegal under this belief")
        if self.steps_to_go == 1:
            return self._with(None, 0)
        if (belief := self.engine.after(self._belief, action, seen)) is None:
            raise InputError(f"under this belief, that cannot be seen after {name}")
        return self._with(belief, self.steps_to_go - 1)

    @property
    def action(self) -> str | None:
        """The best action; None if no step is left, or no plan is sure to stay legal."""
        return self._names[self.choice] if self.steps_to_go and self.earned > -math.inf else None

    @property
    def value(self) -> float:
        """What the agent earns or, in a model that states costs, what it pays."""
        return self._solution.shown(self.earned)

    @property
    def earned(self) -> float:
        return self._values[self.choice] if self.steps_to_go else 0.0

    @property
    def action_values(self) -> dict[str, float]:
        """What each action earns, if it is sure to be legal."""
        pairs = zip(self._names, self._values if self.steps_to_go else (), strict=False)
        return {name: self._solution.shown(value) for name, value in pairs if value > -math.inf}

    @property
    def belief(self) -> dict[str, dict[str, float]]:
        """For each variable, the chance of each possible value, or the mean and the deviation."""
        told = {}
        for variable in self._model.states if self.steps_to_go else ():
            numbers = self.engine.marginal(self._belief, variable)
            if variable.is_real:
                told[variable.name] = dict(zip(("mean", "deviation"), numbers, strict=True))
            else:
                pairs = zip(variable.domain.values, numbers, strict=True)
                told[variable.name] = {show(value): p for value, p in pairs if p}
        return told

    def refine(self, seconds: float) -> tuple[float, float]:
        """Search on from this belief until the tolerance is met. Gives bounds on its optimum."""
        if not self.steps_to_go:
            return 0.0, 0.0
        engine, starts = self.engine, [Start(1.0, self._belief)]
        portfolio = Portfolio(engine, starts, self.steps_to_go, Options().thread_count)
        engine.budget.limit(seconds, Limits().budget.bytes_left)
        with suppress(OutOfTime):
            while not portfolio.is_done:
                portfolio.step()
        engine.budget.limit(math.inf, math.inf)
        self._forget()
        self._steps_taken.clear()
        ends = self.earned - engine.slack, max(self.earned, portfolio.upper) + engine.slack
        lower, upper = sorted(map(self._solution.shown, ends))
        return lower, upper

    @cached_property
    def choice(self) -> int:
        """The number of the best action. The first wins among those that tie within rounding."""
        least = max(self._values) - self.engine.slack / 8
        return next(action for action, value in enumerate(self._values) if value >= least)

    @cached_property
    def belief_node(self) -> Any:
        """The node of this belief, which agents with the same steps to go share."""
        return self.engine.belief_node(self._belief, self.steps_to_go)

    def plan(self) -> Plan:
        """The conditional plan that earns the agent's `value`."""
        if self._is_last:
            return self.engine.blind_plans(self.steps_to_go)[self.choice]
        q_node = self.engine.action_node(self.belief_node, self.choice)
        q_node.lower()
        return q_node.plan()

    @property
    def _belief(self) -> Any:
        first, *others = self.engine.starts
        if self._given is None and others:
            pairs = zip(self._model.seen_at_start, first.seen, strict=True)
            example = show_assignment({v.name: v.domain.values[place] for v, place in pairs})
            raise InputError(
                f"the agent sees part of the initial state, so give it, as in {example}"
            )
        return first.belief if self._given is None else self._given

    @property
    def _is_last(self) -> bool:
        return self.steps_to_go == 1 or self.engine.discount == 0

    @cached_property
    def _values(self) -> list[float]:
        engine = self.engine
        if self._is_last:
            return [engine.reward(self._belief, action) for action in engine.actions]
        return engine.lookahead(self._belief, self.steps_to_go)

    def _with(self, belief: Any, steps_to_go: float) -> "Agent":
        other = object.__new__(type(self))  # a shallow copy, in a fifth of the time of `copy`
        vars(other).update(vars(self))
        other._given, other.steps_to_go = belief, steps_to_go
        other._forget()
        return other

    def _forget(self) -> None:
        for name in ("_values", "choice", "belief_node"):
            vars(self).pop(name, None)

    def _place(self, belief: Mixture | None, steps_to_go: int | None) -> None:
        if belief and (clock := self._solution.clock):
            steps_to_go = self._steps_by(clock, belief, steps_to_go)
        elif self._solution.clock and steps_to_go not in (None, self.steps_to_go):
            raise InputError("the first belief is that of the first step; give the belief too")
        if steps_to_go is not None:
            if (horizon := self.steps_to_go) == math.inf:
                cause = "the horizon is infinite, so one policy serves for every step to go"
                raise InputError(cause)
            if not 0 <= steps_to_go <= horizon:
                cause = f"this solution covers 0 to {horizon} steps to go, not {steps_to_go}"
                raise InputError(cause)
            self.steps_to_go = steps_to_go
        if belief and self.steps_to_go:
            self._given = self.engine.belief(belief, self.steps_to_go)

    def _steps_by(self, clock: Variable, belief: Mixture, steps_to_go: int | None) -> int | None:
        place = self._solution.variables.index(clock)
        times = [(clock.name, int(time) + 1) for _, each in belief for time, _ in each[place]]
        return self._solution.timed(times, steps_to_go)[1]

    def _seen(self, action: int, pairs: Iterable[tuple[str, Value]]) -> Seen:
        """An observation that tells nothing under this action may be left out, and so may a fully
        observed variable whose next value is certain."""
        observations, given = self._model.observations, self._reader.partial_state(pairs)
        values = self._blanks(action) | {self._declared[v]: x for v, x in given.items()}
        if len(values) < len(observations):
            values |= self._implied(action, values)
        if missing := [f"{o.name}=..." for o in observations if o not in values]:
            raise InputError(f"after {self._names[action]}, say what was seen: {listing(missing)}")
        positions = tuple(values[o] for o in observations if not o.is_real)
        return Seen(positions, *[values[o] for o in observations if o.is_real])

    def _implied(self, action: int, values: Mapping[Variable, Any]) -> dict[Variable, int]:
        """The visible values that are not given, if the others leave only one choice for them."""
        observations, engine = self._model.observations, self.engine
        missing = set(observations) - values.keys()
        if not (missing and missing <= set(self._model.visible.values())):
            return {}
        if self.steps_to_go <= 1:  # no belief follows, so they do not matter
            return dict.fromkeys(missing, 0)
        node = cast(FiniteActionNode, engine.action_node(self.belief_node, action))
        possible = (signal for signal, p in zip(node.signals, node.masses, strict=True) if p > 0)
        cases = [dict(zip(observations, signal.positions, strict=True)) for signal in possible]
        fitting = [case for case in cases if values.items() <= case.items()] or cases[:1]
        return {o: fitting[0][o] for o in missing} if len(fitting) == 1 else {}


def _blank_observations(model: Model, action: int) -> dict[Variable, Any]:
    """A possible value for each observation that tells nothing under this action."""
    dynamics, values = model.actions[action].dynamics, dict[Variable, Any]()
    read = frozenset[Variable]().union(*[located.expression.reads for located in dynamics.values()])
    for o in model.observations:
        if not (dynamics[o].expression.reads or o in read):
            nothing = Evaluator(1, np.random.default_rng(0), model.is_hybrid, {})
            (x,) = nothing.draw(dynamics[o].expression).tolist()
            values[o] = x if o.is_real else o.domain.indices[x]
    return values
