"""`planner evaluate`"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common

if TYPE_CHECKING:
    from planner.runtime.limits import Limits


@click.command(short_help="Find exactly what a policy earns, and what it loses.")
@common.solution_argument
@click.option(
    "--policy", metavar="noop|random|ACTION", help="Evaluate this policy in place of the saved one."
)
@common.rule_option
@click.option(
    "--loss",
    is_flag=True,
    help="Also solve the model exactly, and report how much the policy loses.",
)
@common.limit_options
@common.json_option
def evaluate(
    folder: Path, policy: str | None, rule: str | None, loss: bool, limits: "Limits", as_json: bool
) -> None:
    """Compute exactly what the policy of SOLUTION earns. With --rule or --policy, evaluate another
    policy on the same model and horizon.

    \b
    Examples:
      planner evaluate sysadmin.solution --loss
      planner evaluate sysadmin.solution --rule 'if up[1] then wait else reboot[1]'
    """
    from planner.api import solving
    from planner.formats.labels import bound

    with limits.enforced(common.READING):
        solution = common.open_solution(folder)
    evaluated = solving.evaluate(solution, policy, rule=rule, **limits.remaining())
    summary: Mapping[str, Any] = evaluated.summary
    is_mean = rule is not None and not solution.model.initial
    facts = {key: summary[key] for key in ("value", "min", "max", "error_bound", "backend")}
    facts |= {"budgets": summary["budgets"]} if "budgets" in summary else {}
    if loss:
        if is_mean:
            from planner.rules.closed_loop import with_first_state

            solution = with_first_state(solution)
        optimal = solving.resolve(solution, **limits.remaining()).summary
        same = summary["value"] in (None, optimal["value"])
        lost = None if same else solution.shown(optimal["value"] - summary["value"])
        facts |= {
            "optimal_value": optimal["value"],
            "loss": (summary["value"] and 0.0) if same else lost,
        }
    if as_json:
        common.print_json(facts)
        return
    first = "mean value" if is_mean else "initial value"
    labels = {
        "value": "value a step" if solution.is_average else first,
        "optimal_value": "optimal value",
        "loss": "loss",
        "min": "lowest value",
        "max": "highest value",
    }
    rows = [
        (label, f"{facts[key]:.10g}") for key, label in labels.items() if facts.get(key) is not None
    ]
    rows += common.budget_rows(summary)
    common.print_rows(
        f"{policy or ('The rule' if rule else 'The saved policy')} on {summary['model']}",
        common.worded(
            solution, [*rows, ("value error", f"at most {bound(summary['error_bound'])}")]
        ),
    )
