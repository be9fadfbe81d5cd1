"""Solve a model with interchangeable objects by counting them, and lift the result."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from planner.compiler.symmetry.counting import Counted, counted
from planner.compiler.symmetry.group import symmetries
from planner.compiler.symmetry.objects import (
    ObjectClass,
    are_independent,
    object_classes,
    only_add_up,
)
from planner.diagrams.manager import Budget, OutOfTime, OutOfWork, allowance
from planner.diagrams.stored import StoredDiagram
from planner.mdp.backups import FixedPolicy, Rule
from planner.mdp.bellman.orbit_planner import can_list_ties
from planner.mdp.solver import Result, Solver, Task
from planner.mdp.symmetry import TUNING as WORTH
from planner.mdp.symmetry import may_be_counted
from planner.mdp.value_iteration import ValueIteration
from planner.model.mdp import Model
from planner.model.quotient import Quotient, TieSets
from planner.model.variables import size_of
from planner.runtime.driver import Progress, Refusal
from planner.runtime.errors import InputError, ModelWarning, TooLarge
from planner.runtime.status import Status
from planner.solution.interfaces import NO_ACTION
from planner.solution.lifted import DiagramLifter, LiftedPolicy, LiftedValues, Lifting
from planner.solution.solution import Solution
from planner.solution.stages import DiagramValues
from planner.solution.summary import Summary, SymmetryFigures, widened


class Tuning(NamedTuple):
    most_values: int = 6000  # of one count
    most_entries: float = 4e6  # of the tables of all counts
    few_entries: float = 1e6  # which those may have even in a small model
    when_forced: float = 10  # the factor by which the entries and the work may be more
    building_work: float = 3e7
    hopeless_states: float = 2**30  # of objects, from which a failure to count them is told
    lifting_work: float = 1e6  # for the diagrams over the user's variables, to tell their sizes


TUNING = Tuning()


class QuotientSolver(Solver):
    """Hands the quotient to the usual solver, or the model itself if no quotient pays."""

    def __init__(self, task: Task, usual: Callable[[Task], Solver]) -> None:
        task.model.check_ranges()
        self._task, self._usual = task, usual
        self._lifting: Lifting | None = None
        self._chance_error = 0.0
        self._figures = SymmetryFigures(description="", states=None, actions=0)
        self._solver = usual(self._plain_task())

    def steps(self) -> Iterator[Progress]:
        if self._task.options.symmetry != "off" and (chain := self._quotients()):
            plain = self._solver
            self._enter(chain)
            try:
                yield from self._solver.steps()
                return
            except (Refusal, TooLarge):
                raise
            except InputError:  # the model has a fault, which must be told in the user's names
                if self._task.earlier and self._task.earlier.summary["status"] == Status.CHECKPOINT:
                    raise
                self._lifting, self._solver = None, plain
        yield from self._solver.steps()

    def result(self, status: Status) -> Result:
        result = self._solver.result(status)
        if not (lifting := self._lifting) or result.policy.is_empty:
            return result
        lifting = replace(lifting, error=self._error_in(result, lifting.error))
        figures, own = _widened(result.figures, lifting.error), self._figures.copy()
        if orbits := figures.get("symmetry"):
            own |= orbits
            own["description"] = f"{self._figures['description']}; {orbits['description']}"
        own["solved_state_count"] = figures.get("solved_state_count")
        own["nodes_of"] = "quotient"
        figures["solved_state_count"] = None
        if figures.get("solved_states") == "all" and self._task.model.state_count < 1e300:
            figures["solved_state_count"] = self._task.model.state_count
        if status is not Status.CHECKPOINT and result.policy.has_diagram:
            with suppress(OutOfWork, OutOfTime, MemoryError):
                self._add_sizes(lifting, result, figures, own)
        policy = LiftedPolicy(lifting, result.policy)
        values = LiftedValues(lifting, result.value_function)
        return Result(figures | Summary(symmetry=own), policy, values, result.resume_state)

    def _error_in(self, result: Result, most: float) -> float:
        """What the rounding of the chances adds to a value, given a bound that holds for any result.
        Chances sum to 1, so only the differences between the values after a step count. Under a
        discount, a stored value bounds those, for the optimum and for the stored policy."""
        criterion, figures = self._task.criterion, result.figures
        low, high = figures.get("min"), figures.get("max")
        is_stored = isinstance(result.value_function, DiagramValues)
        if criterion.horizon < math.inf or not is_stored or low is None or high is None:
            return most
        if self._task.model.terminal.expression.reads:
            low, high = min(low, 0.0), max(high, 0.0)
        span = high - low + 2 * (figures["error_bound"] + figures["policy_loss_bound"] + most)
        error = 2 * self._chance_error * span * (criterion.weight_of(math.inf) + 1)
        return error if error < most else most

    def _add_sizes(
        self, lifting: Lifting, result: Result, figures: Summary, own: SymmetryFigures
    ) -> None:
        """Count the solved states and the nodes in terms of the user's variables, if that is cheap."""
        with allowance(budget := Budget(), TUNING.lifting_work):
            lifter = DiagramLifter(lifting, budget)
            solved = result.policy.solved_states()
            if figures["solved_states"] == "reachable":
                share = lifter.function(solved).log_share() if solved else 0
                bits = math.log2(self._task.model.state_count) + share
                figures["solved_state_count"] = round(2**bits) if bits < 40 else None
            has_diagrams = "nodes_of" not in result.figures.get("symmetry", {})
            if has_diagrams and figures["value_nodes"] < TUNING.lifting_work / 10:
                value = lifter.function(result.value_function.diagram()).size()
                policy = lifter.policy(result.policy.diagram()).size()
                figures |= Summary(value_nodes=value, policy_nodes=policy)
                own["nodes_of"] = "model"

    def _quotients(self) -> list[Counted]:
        """The quotient, then that of the quotient for objects that hold others, and so on."""
        model, budget, chain = self._task.model, self._task.limits.budget, list[Counted]()
        is_forced, descriptions = self._task.options.symmetry == "on", []
        room = TUNING.when_forced if is_forced else 1
        # Tables with more entries than the model has pairs of state and action would not pay.
        actions = sum(len(variable.domain) for variable in model.action_variables)
        most_entries = max(TUNING.few_entries, model.state_count * actions)
        most_entries = min(most_entries, room * TUNING.most_entries)
        left_out = list[ObjectClass]()

        def is_wanted(each: ObjectClass) -> bool:
            if each.size > TUNING.most_values and are_independent(model, each.objects):
                left_out.append(each)
            return _is_wanted(each, is_forced)

        # Too many joint actions, or a fault, are for the usual solver to report.
        with suppress(OutOfWork, InputError), allowance(budget, room * TUNING.building_work):
            while not chain or may_be_counted(model, is_forced):
                group = symmetries(model, budget)
                classes = object_classes(model, group, is_wanted)
                if not classes or not (is_forced or chain or _pays(model, classes)):
                    break
                left_out += classes
                chain.append(counted(model, classes, group.firsts, budget, most_entries))
                del left_out[-len(classes) :]
                descriptions.append(_described(classes))
                model = chain[-1].model
        if left_out and not chain:
            self._warn_of(max(left_out, key=lambda each: each.size))
        count = model.state_count
        self._figures = SymmetryFigures(
            description=", within ".join(descriptions),
            states=count if count < 1e300 else None,
            actions=len(model.action_variables[0].domain) if chain else 0,
        )
        return chain

    def _warn_of(self, objects: ObjectClass) -> None:
        """Tell of objects that could not be counted, if the run may now go on without end."""
        model, _, options, *_ = self._task
        is_open_ended = not (options.time_limit or options.approximates or options.asks_for_anytime)
        is_large = objects.local_states ** len(objects.objects) > TUNING.hopeless_states
        if not (is_open_ended and is_large) or only_add_up(model, objects.objects):
            return
        most = min(TUNING.most_values, math.sqrt(TUNING.most_entries))
        may_fit = options.symmetry != "on" and objects.size <= most
        warnings.warn(
            f"{_described([objects])}, are not counted: there are {objects.size:,} ways to count "
            "them, and the table of their chances would be too large. If this run takes too long, "
            + "--symmetry on allows a larger table, " * may_fit
            + "--approx 0.05 gives an answer within proven bounds, and --time-limit a policy",
            ModelWarning,
            stacklevel=1,
        )

    def _enter(self, chain: Sequence[Counted]) -> None:
        """Go over to the last quotient. An error of e in the chances of a step changes a value by
        at most e times the largest value after it."""
        _, criterion, options, limits, earlier = self._task
        model, steps = chain[-1].model, criterion.weight_of(criterion.horizon)
        error = sum(2 * c.chance_error * c.largest_reward for c in chain) * steps * (steps + 1)
        quotients = [each.quotient for each in chain]
        earlier, known = _lowered(earlier, quotients, model) if earlier else (None, [])
        lifting = Lifting(quotients, error, TieSets(quotients[-1].action_count, known))
        self._chance_error = sum(each.chance_error for each in chain)
        tolerance = max(criterion.tolerance - error, criterion.tolerance / 2)
        criterion = replace(criterion, tolerance=tolerance)
        are_named = any(any(quotient.named) for quotient in lifting.quotients)
        is_open = options.named_backend in (None, "table") and not options.approximates
        if are_named and is_open and can_list_ties(model):
            model = replace(model, ties=lifting.ties)
        task = Task(model, criterion, options, limits, earlier)
        self._solver, self._lifting = self._usual(task), lifting

    def _plain_task(self) -> Task:
        is_lifted = self._task.earlier and isinstance(self._task.earlier.policy, LiftedPolicy)
        return self._task._replace(earlier=None) if is_lifted else self._task


class QuotientEvaluation(QuotientSolver):
    """Evaluates a policy on the quotient of a solution, or on the model if it is not symmetric."""

    def __init__(self, solution: Solution, policy: FixedPolicy, is_own: bool, task: Task) -> None:
        self._saved, self._policy = cast(LiftedPolicy, solution.policy), policy
        self._lowered = self._own_rule if is_own else self._fixed_rule(policy(1))
        self._loss, self._has_ties = solution.summary["policy_loss_bound"], False
        if is_own and solution.summary["status"] != Status.SOLVED and not solution.has_only_counts:
            self._lowered = None  # tied actions may then earn different amounts
        symmetry = solution.summary["options"].get("symmetry", "auto")
        options = replace(task.options, symmetry=symmetry)
        super().__init__(task._replace(options=options), self._evaluation)

    def result(self, status: Status) -> Result:
        """Two policies that break ties differently are both within the solution's loss bound."""
        result = super().result(status)
        error = self._loss if self._has_ties and self._lifting else 0.0
        return result._replace(figures=_widened(result.figures, error))

    def _evaluation(self, task: Task) -> Solver:
        return ValueIteration(
            task, self._policy if task.model is self._task.model else self._lowered
        )

    def _quotients(self) -> list[Counted]:
        chain = super()._quotients() if self._lowered else []
        return chain if [x.quotient for x in chain] == self._saved.lifting.quotients else []

    def _own_rule(self, steps: int) -> Rule:
        """The quotient's policy, with the first of any actions that tie."""
        rule = cast(StoredDiagram, self._saved.inner.diagram_in_use(steps))
        count = self._saved.lifting.quotients[-1].action_count
        allowed = self._saved.lifting.ties.picks(
            rule.leaves.astype(np.int64)[:, None], np.arange(count)
        )
        self._has_ties |= bool((allowed.sum(axis=1) > 1).any())
        leaves = np.where(allowed.any(axis=1), allowed.argmax(axis=1), NO_ACTION)
        return replace(rule, leaves=leaves.astype(float))

    def _fixed_rule(self, rule: Rule) -> FixedPolicy | None:
        """One action, or a random one, has an image if it names no object."""
        for quotient in self._saved.lifting.quotients:
            if isinstance(rule, int) and not quotient.named[rule]:
                rule = quotient.images[quotient.starts[rule]]
            elif any(quotient.named) or len(quotient.images) < len(quotient.starts):
                return None
        return lambda _: rule


def _widened(figures: Summary, error: float) -> Summary:
    """Only the figures that are known are widened."""
    unknown = Summary(lower=None, upper=None, error_bound=math.inf, policy_loss_bound=math.inf)
    wider = widened(unknown | figures, error)
    return cast(Summary, {key: x for key, x in wider.items() if key in figures})


def _lowered(
    earlier: Solution, quotients: Sequence[Quotient], model: Model
) -> tuple[Solution | None, Iterable[Sequence[int]]]:
    """The earlier solution as one of the quotient, and its sets of ties, unless it had another."""
    policy, values = earlier.policy, earlier.value_function
    if not (isinstance(policy, LiftedPolicy) and isinstance(values, LiftedValues)):
        return None, []
    if policy.lifting.quotients != quotients:
        return None, []
    count = earlier.summary["symmetry"]["solved_state_count"]
    return replace(
        earlier,
        summary=earlier.summary | Summary(solved_state_count=count),
        variables=model.states,
        actions=model.action_names,
        policy=policy.inner,
        value_function=values.inner,
    ), policy.lifting.ties.numbers


def _is_wanted(each: ObjectClass, is_forced: bool) -> bool:
    """A count has fewer values than its objects have states, but more outcomes than any of their
    variables. Unasked, it is taken if a pass over a table gets no dearer."""
    variables = [variable for x in each.objects for variable in x]
    passes = size_of(variables) * sum(len(variable.domain) for variable in variables)
    return 1 < each.size <= TUNING.most_values and (is_forced or each.size**2 <= passes)


def _pays(model: Model, classes: Sequence[ObjectClass]) -> bool:
    if all(only_add_up(model, each.objects) for each in classes):
        return False
    before = math.prod(each.local_states ** len(each.objects) for each in classes)
    return bool(before >= WORTH.least_gain * math.prod(each.size for each in classes))


def _described(classes: Sequence[ObjectClass]) -> str:
    sizes = sorted({len(each.objects) for each in classes})
    number = str(sizes[0]) if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
    first, second = (x[0].name.removeprefix("count of ") for x in classes[0].objects[:2])
    groups = f"{len(classes)} classes of " * (len(classes) > 1)
    return f"{groups}{number} interchangeable objects, such as those of {first} and {second}"
