"""Find the states whose probability is exactly 0 or 1, by graph search on diagrams.

The searches go backwards from the target over all states, so they need no reachable set. If they
decide the initial states, no state is ever listed (Baier and Katoen 2008, section 10.6.1).
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from planner.compiler.compiler import Compiler
from planner.compiler.problem import Problem, compile_problem
from planner.compiler.reachability.search import find_reach
from planner.compiler.reachability.space import StateSpace
from planner.diagrams.manager import Add, OutOfWork, allowance, nonzero, where
from planner.diagrams.stored import StoredDiagram
from planner.mdp.solver import Result, Task
from planner.model import build
from planner.model.expressions import ZERO, Categorical, Certain, Const
from planner.model.mdp import LocatedExpr, Model
from planner.model.variables import Kind
from planner.solution.interfaces import NO_ACTION
from planner.solution.stages import DiagramPolicy, DiagramValues, Stage, Stages
from planner.solution.summary import Summary


class Tuning(NamedTuple):
    first_work: float = 2e5  # of the list, before diagrams get a turn
    first_states: int = 100_000  # or the states that it has expanded
    growing: float = 0.3  # the share of the listed states that wait, if their number still explodes
    long_list: float = 5e7  # the work from which diagrams get a turn anyway
    share: float = 4  # of the list's work, which diagrams get if it explodes
    late_share: float = 0.1  # and otherwise
    # The work after which the search stops as soon as the initial states are decided:
    whole_work: float = 2e5


TUNING = Tuning()

_WORK_OF_A_CALL = 100  # of the kernel, which its own count does not see


def is_asked_for(task: Task) -> bool:
    """Whether the task is the probability of ever reaching a target, by any method."""
    is_open = task.options.solver == "auto" and not task.options.named_backend
    return task.model.asks_for_probability and is_open and task.criterion.name == "total"


def of_all_states(task: Task) -> Result | None:
    """The result, if graph search decides every state."""
    found = _Search(task).result()
    return found if found and found.figures["solved_states"] == "all" else None


def racing(space: StateSpace, task: Task) -> Iterator[Result | None]:
    """Go on with the list and with the diagrams in turn. It ends when the list is complete, or with
    the result, or when diagrams cannot decide the initial states."""
    search, budget, work = _Search(task), task.limits.budget, TUNING.first_work
    while True:
        with suppress(OutOfWork), allowance(budget, work):
            if space.explore(TUNING.first_states if work == TUNING.first_work else 2**32 - 1):
                return
        explodes = space.lister.expanded < (1 - TUNING.growing) * space.lister.count
        if explodes or work >= TUNING.long_list:
            share = TUNING.share if explodes else TUNING.late_share
            with suppress(OutOfWork, MemoryError), allowance(budget, share * work):
                found = search.result()
            if search.has_ended:
                yield found
                return
        yield None
        work *= 3


def _with_draw_as_action(model: Model) -> Model | None:
    """For a Markov chain that first draws one of its enabled moves, the model in which that is the
    action. Its graph is the same, and each move has small diagrams of its own."""
    for variable in model.intermediates[:1] if len(model.action_names) == 1 else ():
        draw, at = model.dynamics[variable]
        if not (isinstance(draw, Categorical) and draw.normalise and draw.reads <= {*model.states}):
            return None
        drawn = [x.value for x in draw.outcomes if isinstance(x, Certain)]
        if [x.value for x in drawn if isinstance(x, Const)] != list(variable.domain.values):
            return None
        others = {v: located for v, located in model.dynamics.items() if v is not variable}
        reads_action = any(e.reads & {*model.action_variables} for e, _ in others.values())
        if not reads_action and all(weight.kind is Kind.BOOL for weight in draw.weights):
            legal = LocatedExpr(build.switch(variable, draw.weights), at)
            return replace(model, action_variables=(variable,), dynamics=others, legal=legal)
    return None


class _Search:
    """A graph search on diagrams, which can be tried again after its work has run out."""

    def __init__(self, task: Task) -> None:
        self._task, self.has_ended = task, False
        self._unfolded = _with_draw_as_action(task.model)

    @cached_property
    def _problem(self) -> Problem:
        model = self._unfolded or self._task.model
        unpaid = replace(model, reward=LocatedExpr(ZERO, model.reward.at))
        return compile_problem(unpaid, self._task.limits.budget)

    @cached_property
    def _taken(self) -> list[Add]:
        return [action.legal * (1 - self._problem.terminal) for action in self._problem.actions]

    def result(self) -> Result | None:
        problem, objective = self._problem, self._task.model.objective
        assert objective and objective.target
        target = Compiler(problem.manager).compile(objective.target.expression).diagram
        first = problem.first_states()
        if self._unfolded:
            found = self._split(1 - self._reaching(target, self._taken), first, [])
        else:
            found = (self._least if problem.model.minimizes else self._most)(target, first)
        if found and problem.faults:
            if self._task.options.all_states:
                problem.check_all_states()
            find_reach(problem, math.inf)  # which raises a fault that can be reached
        result = self._summed_up(first, *found) if found else None
        self.has_ended = True
        return result

    def _may_enter(self, action: int, states: Add) -> Add:
        manager = self._problem.manager
        manager.budget.tick(_WORK_OF_A_CALL)
        return nonzero(manager.expectation(states, self._problem.actions[action].step))

    def _growing(self, goal: Add, allowed: Sequence[Add]) -> Iterator[tuple[Add, list[Add]]]:
        """Ever more states from which the goal may be reached, and where each action leads the way.
        Each set is all that some of the actions can do. Sets that few actions make are small, so an
        action joins only if it helps, and those declared near the last such one are asked first."""
        reached, chosen = goal, [self._problem.manager.zero] * len(allowed)
        active, waiting, wanted = list[int](), list(range(len(allowed))), 1

        def helps(action: int) -> bool:
            nonlocal reached
            new = allowed[action] * (1 - reached)
            if new.equals(0) or (new := new * self._may_enter(action, reached)).equals(0):
                return False
            reached, chosen[action] = reached + new, chosen[action] + new
            return True

        while True:
            yield reached, chosen
            waiting.sort(key=lambda action: abs(action - active[-1]) if active else action)
            if not (joining := list(islice(filter(helps, waiting), wanted))):
                return
            active += joining
            waiting, wanted = sorted(set(waiting) - set(joining)), 1 + len(active) // 4
            while sum(map(helps, active)):
                pass

    def _reaching(self, goal: Add, allowed: Sequence[Add]) -> Add:
        *_, (reached, _) = self._growing(goal, allowed)
        return reached

    def _most(self, target: Add, first: Add) -> tuple[Add, Add, list[Add]] | None:
        """States whose best probability is 0, states where it is 1, and where to take each action."""
        manager, safe, zero = self._problem.manager, self._taken, None
        enough = (
            math.inf if self._task.options.all_states else manager.budget.work + TUNING.whole_work
        )
        early = None  # a policy that never leaves the states from which it may reach the target
        while True:
            for one, chosen in self._growing(target, safe):
                if not early and enough < math.inf and (first * (1 - one)).equals(0):
                    closed = 1 - self._reaching(1 - one, chosen)
                    if (first * (1 - closed)).equals(0):
                        early = zero or manager.zero, closed, list(chosen)
                if early and manager.budget.work > enough:
                    return early
            zero = zero or 1 - one
            if not (first * (1 - zero - one)).equals(0):
                return None
            risky = [self._may_enter(action, 1 - one) for action in range(len(safe))]
            if all((own * risk).equals(0) for own, risk in zip(chosen, risky, strict=True)):
                return zero, one, chosen
            safe = [own * (1 - risk) * one for own, risk in zip(safe, risky, strict=True)]

    def _least(self, target: Add, first: Add) -> tuple[Add, Add, list[Add]] | None:
        """The graph search for the least probability. A few neighbouring actions often avoid the
        target for ever, as when one process starves the others, and their sets are far smaller."""
        every = range(len(self._taken))
        sizes = [2**n for n in range(1, len(every).bit_length() - 1)]
        for size in () if self._task.options.all_states else sizes:
            for some in (every[-size:], every[:size]):
                for zero, chosen in self._avoiding(target, some):
                    if not (first * (1 - zero)).equals(0):
                        break
                    found = zero, self._problem.manager.zero, chosen
                else:
                    return found
        ((zero, chosen),) = deque(self._avoiding(target, every), 1)
        return self._split(zero, first, chosen)

    def _avoiding(self, target: Add, actions: range) -> Iterator[tuple[Add, list[Add]]]:
        """Ever fewer states, and where each action stays among them. From the last ones, these
        actions can avoid the target for ever."""
        zero, before = 1 - target, None
        while not (before and zero.same_as(before)):
            before, forced, avoids = zero, 1 - zero, self._problem.terminal
            chosen = [self._problem.manager.zero] * len(self._taken)
            for action in actions:
                chosen[action] = self._taken[action] * (1 - self._may_enter(action, forced))
                avoids = avoids.maximum(chosen[action])
            zero *= avoids
            yield zero, chosen

    def _split(self, zero: Add, first: Add, chosen: list[Add]) -> tuple[Add, Add, list[Add]] | None:
        """The probability is 1 where no path leads to a state in which it is 0."""
        one = 1 - self._reaching(zero, self._taken)
        return (zero, one, chosen) if (first * (1 - zero - one)).equals(0) else None

    def _summed_up(self, first: Add, zero: Add, one: Add, chosen: list[Add]) -> Result | None:
        problem, manager = self._problem, self._problem.manager
        if not ((first * one).equals(0) or (first * zero).equals(0)):
            return None  # the list tells the mean
        sign, rule = -1.0 if problem.model.minimizes else 1.0, manager.constant(NO_ACTION)
        for choices in (self._taken, chosen):
            for action, states in reversed(list(enumerate(choices))):
                rule = where(states, manager.constant(0 if self._unfolded else action), rule)
        solved = zero + one
        policy, value = manager.export(rule), manager.export((one * sign + 0.0).restrict(solved))
        part = None if solved.equals(1) else StoredDiagram(manager.arities, *solved.flatten())
        stages = Stages([Stage(policy, value, 0.0, part)], True, is_decided=True)
        mean = sign * (first * one).bounds()[1] + 0.0
        count = problem.count(solved)
        figures = Summary(
            value=mean,
            lower=mean,
            upper=mean,
            error_bound=0.0,
            policy_loss_bound=0.0,
            min=value.bounds()[0],
            max=value.bounds()[1],
            iterations=1,
            solver="graph-search",
            backend="add",
            backend_reason="graph search decided the initial state",
            solved_states="decided" if part else "all",
            solved_state_count=int(count) if count < math.inf else None,
            value_nodes=value.size,
            policy_nodes=policy.size,
        )
        return Result(figures, DiagramPolicy(stages), DiagramValues(stages))
