"""`planner optimize`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from planner.cli import common

if TYPE_CHECKING:
    from planner.runtime.limits import Limits

_MOST_CHOICES_SHOWN = 40


@click.command(short_help="Maximise or minimise an objective, exactly and in closed form.")
@common.model_argument
@common.set_option
@common.limit_options
@common.out_option
@common.json_option
def optimize(
    model_name: str, settings: Sequence[str], out: Path | None, limits: "Limits", as_json: bool
) -> None:
    """Solve the optimisation problem MODEL. If a parameter has no value, the optimum is found as a
    function of that parameter, which you can then query, export and plot.

    \b
    Example:
      planner optimize production
    """
    from planner.api import solving
    from planner.api.folders import saved
    from planner.formats.labels import bound
    from planner.formats.reading import find_source, read_problem
    from planner.model.variables import show

    with limits.enforced(common.READING):
        program = read_problem(find_source(model_name), dict(common.pairs(settings)))
    out = common.destination(model_name, out)
    summary = saved(solving.optimize(program, **limits.remaining()), out).summary
    if as_json:
        common.print_json(summary)
        return
    rows = []
    if summary["assignment"]:
        shown = [
            (name, f"{x:.12g}" if isinstance(x, float) else show(x))
            for name, x in summary["assignment"].items()
        ]
        hidden = len(shown) - _MOST_CHOICES_SHOWN
        rows += [("optimum", f"{summary['value']:.12g}"), *shown[:_MOST_CHOICES_SHOWN]]
        rows += [("...", f"and {hidden:,} more")] * (hidden > 0)
    elif program.free:
        size = common.counted(summary["value_nodes"], "node")
        rows.append(("optimum", f"a function of {', '.join(summary['free'])}, in {size}"))
    if summary["status"] == "solved" and not summary["attained"]:
        loss = bound(summary["policy_loss_bound"])
        rows.append(
            ("not attained", f"a strict bound is in the way; the choices come within {loss}")
        )
    common.print_rows(
        f"{summary['model']} is {summary['status']}", [*rows, ("written to", str(out))]
    )
