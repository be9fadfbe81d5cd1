"""Tell from a model's expressions whether arrays suit it, before anything is compiled."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from planner.compiler.problem import compile_problem
from planner.compiler.reachability.search import find_reach
from planner.compiler.reduction import reduced
from planner.diagrams.manager import Budget, OutOfWork, allowance
from planner.mdp.bellman.table import gigabytes
from planner.mdp.criteria import Criterion, FiniteHorizon
from planner.mdp.options import Options
from planner.mdp.solver import Task
from planner.model.expressions import is_random
from planner.model.matrices import matrices_of
from planner.model.mdp import Model
from planner.model.variables import size_of
from planner.runtime.errors import InputError
from planner.runtime.limits import Limits
from planner.runtime.status import OutOfMemory

if TYPE_CHECKING:
    from planner.compiler.arrays.problem import ArrayPlan, ArrayProblem
    from planner.mdp.bellman.array_states import ArrayStates


class Tuning(NamedTuple):
    """Work is counted in operations on one entry of an array."""

    wide: int = 8  # values of an integer
    very_wide: int = 256  # from which its diagrams are slow to compile
    fewest_pairs: int = 256  # of state and action; with fewer, only the discount makes a run long
    many_drawn: int = 4  # state variables that each have a draw of their own
    slow_discount: float = 0.99
    most_narrow_states: int = 4096  # that the variables which are not wide may multiply to
    usual_backups: int = 60  # at an infinite horizon
    cheap: float = 2e9  # work that is done without a look at the diagrams
    share_for_a_look: float = 0.05
    look_step: float = 2000  # the work of one counted step of that look
    sparse_share: float = 1 / 200  # of the states; if fewer matter, arrays are not used
    most_to_approximate: float = 5e10  # beyond which --approx tries its other methods


TUNING = Tuning()


def array_states(task: Task) -> "ArrayStates | None":
    """The model on arrays, if that is asked for or promises to be the quickest."""
    model, criterion, options, _, earlier = task
    is_asked = options.named_backend == "array"
    if not is_asked:
        is_open = not (options.named_backend or options.approx_step or options.max_nodes)
        suits = (
            earlier.summary["backend"] == "array"
            if earlier
            else is_open and _is_wide(model, criterion)
        )
        if not suits:
            return None
    from planner.compiler.arrays.lowering import Unsupported

    try:
        return _compiled(task, is_asked or bool(earlier))
    except (Unsupported, RecursionError) as error:
        if not is_asked:
            return None
        from planner.compiler.checking import check_model

        check_model(model, options.all_states)
        cause = "its expressions nest too deeply" if isinstance(error, RecursionError) else error
        raise InputError(
            f"arrays cannot hold {model.source.name}, as {cause}; use --backend auto"
        ) from None


def check_on_arrays(model: Model, all_states: bool) -> bool:
    """Raise the first fault in a solved state, as `check_model` does, if arrays suit the model.
    Tells whether they did."""
    if not _is_plain(model):
        return False
    options = Options(all_states=all_states)
    return bool(array_states(Task(model, FiniteHorizon(1, 1, 0), options, Limits())))


def quick_arrays(model: Model, count: float, budget: Budget) -> "ArrayProblem | None":
    """The arrays over the variables in their declared order, if that is a quick way to the moves
    of so many states. Its faults are not raised."""
    from planner.compiler.arrays.families import family_ranges
    from planner.compiler.arrays.lowering import Unsupported
    from planner.compiler.arrays.problem import ArrayPlan

    suits = _is_plain(model) and _is_wide(model, FiniteHorizon(1, 1, 0))
    if suits and count >= TUNING.sparse_share * model.state_count:
        with suppress(Unsupported, RecursionError):
            plan = ArrayPlan(model, family_ranges(model), budget, keep_order=True)
            compiling, backup, needed, _ = plan.forecast
            if compiling + backup <= TUNING.cheap and needed <= budget.bytes_left / 4:
                return plan.build(1)
    return None


def _is_plain(model: Model) -> bool:
    return not (model.observations or model.budgets or model.objective or matrices_of(model))


def _is_wide(model: Model, criterion: Criterion) -> bool:
    """Whether integers with many values make up the state, as they do in a stock or a queue."""
    count, ranges = model.state_count, [s.domain for s in model.states if s.domain.is_range]
    is_slow = criterion.horizon == math.inf and criterion.discount >= TUNING.slow_discount
    is_small = count < TUNING.fewest_pairs / len(model.action_names)
    if model.is_hybrid or count >= 2**31 or (is_small and not (is_slow and criterion.discount < 1)):
        return False
    wide = [len(domain) for domain in ranges if len(domain) >= TUNING.wide]
    if not wide or count > TUNING.most_narrow_states * math.prod(wide):
        return False
    # A table shares more work among many small draws, unless it must take very many backups.
    drawn = sum(is_random(model.dynamics[state.primed].expression) for state in model.states)
    return drawn < TUNING.many_drawn or max(wide) >= TUNING.very_wide or is_slow


def _compiled(task: Task, is_settled: bool) -> "ArrayStates | None":
    from planner.compiler.arrays.families import family_ranges
    from planner.compiler.arrays.problem import MOST_NODES, ArrayPlan
    from planner.mdp.bellman.array_states import ArrayStates

    model, criterion, options, limits, _ = task
    budget = limits.budget
    plan = ArrayPlan(model, family_ranges(model), budget, options.keep_order)
    if plan.forecast.bytes > budget.bytes_left or plan.forecast.nodes > MOST_NODES:
        if not is_settled:
            return None
        needed, left = gigabytes(plan.forecast.bytes), gigabytes(budget.bytes_left)
        raise OutOfMemory(f"arrays would need about {needed}, and {left} can be used")
    if not is_settled and not _is_promising(task, plan):
        return None
    return ArrayStates(plan.build(options.thread_count), criterion, options.all_states, budget)


def _is_promising(task: Task, plan: "ArrayPlan") -> bool:
    """Where arrays would take long, a part of that work goes into a look at the diagrams. They win
    if few states can be reached, or if few variables matter."""
    model, criterion, options, limits, _ = task
    backups = criterion.horizon if criterion.horizon < math.inf else TUNING.usual_backups
    if plan.has_counter and not options.all_states:
        backups = 4 + backups / len(plan.variables[0].domain)
    work = plan.forecast.compiling + backups * plan.forecast.backup
    if work <= TUNING.cheap:
        return True
    if options.approx and work > TUNING.most_to_approximate:
        return False
    with (
        suppress(OutOfWork),
        allowance(limits.budget, TUNING.share_for_a_look * work / TUNING.look_step),
    ):
        problem = compile_problem(model, limits.budget)
        reach = (
            find_reach(problem, criterion.horizon, persists=False)
            if problem.start and not options.all_states
            else None
        )
        solved = reach.states if reach else problem.manager.one
        relevant = reduced(problem, solved)
        count = 2 ** relevant.on_relevant(solved).log_share() * size_of(relevant.states)
        return bool(count > TUNING.sparse_share * model.state_count)
    return True
