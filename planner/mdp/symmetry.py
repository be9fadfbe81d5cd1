"""When it is worth looking for symmetries. These tests are quick, and import little."""

import math
from typing import NamedTuple

from planner.mdp.criteria import Criterion, Discounted, FiniteHorizon
from planner.mdp.options import Options
from planner.mdp.solver import Task
from planner.model.build import results
from planner.model.expressions import Bernoulli, Const, Expr, is_random
from planner.model.mdp import Model
from planner.model.variables import Variable


class Tuning(NamedTuple):
    least_work: float = 2e9  # of all backups on a table, in entries; a look takes about 1e8
    most_backups_counted: int = 100
    least_gain: int = 5  # the factor by which counting must shrink the number of states


TUNING = Tuning()


def is_worth_a_look(model: Model, criterion: Criterion, options: Options) -> bool:
    """Whether symmetry is asked for, or an exact solve could be long enough to gain from it."""
    if model.is_hybrid or model.observations or model.budgets or options.named_backend == "xadd":
        return False
    if type(criterion) not in (FiniteHorizon, Discounted) or not criterion.horizon:
        return False
    if options.symmetry != "auto":
        return options.symmetry == "on"
    if options.approximates or len(model.states) < 2:
        return False
    actions = sum(len(variable.domain) - 1 for variable in model.action_variables) + 1
    backups = min(criterion.horizon, 10 * criterion.weight_of(criterion.horizon))
    each = len(model.states) * actions * min(backups, TUNING.most_backups_counted)
    return model.state_count >= TUNING.least_work / each


def may_take_a_quotient(task: Task) -> bool:
    """A run that goes on from another keeps that one's choice."""
    model, criterion, options, _, earlier = task
    if earlier and earlier.has_counts:
        return True
    if earlier or model.objective or not is_worth_a_look(model, criterion, options):
        return False
    is_forced = options.symmetry == "on"
    is_open = not (options.named_backend or options.keep_order)
    return (is_forced or is_open) and may_be_counted(model, is_forced)


def may_be_counted(model: Model, is_forced: bool) -> bool:
    """Whether enough variables are alike. Counting objects saves no more than counting each of their
    variables apart would. Variables that never change cost a diagram little in any case."""
    from planner.compiler.symmetry.signatures import alike_variables

    def gain(group: list[Variable]) -> float:
        count, values = len(group), len(group[0].domain)
        draw = model.dynamics[group[0].primed].expression
        if draw.reads == {group[0]} and all(map(_is_certain, results(draw) or [draw])):
            return 0
        return count * math.log(values) - math.log(math.comb(count + values - 1, count))

    groups = alike_variables(model)
    return (
        bool(groups) if is_forced else sum(map(gain, groups)) >= math.log(TUNING.least_gain) - 1e-9
    )


def _is_certain(draw: Expr) -> bool:
    match draw:
        case Bernoulli(Const(0 | 1)):
            return True
    return not is_random(draw)
