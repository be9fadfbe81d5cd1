"""`planner sweep`"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common
from planner.runtime.errors import InputError
from planner.runtime.status import Status

if TYPE_CHECKING:
    from planner.model.mdp import Model


@click.command(short_help="Solve over a range of parameters, and show where the policy changes.")
@common.model_arguments
@click.option(
    "--over",
    multiple=True,
    required=True,
    metavar="NAME=VALUES",
    help="Vary this parameter, as in n=4..9, 'p=0.1..0.9 by 0.2' or kind=ring,star. Give one or two.",
)
@common.horizon_option
@common.discount_option
@click.option(
    "--tolerance", type=float, metavar="E", help="Allow this error at an infinite horizon."
)
@common.approx_option
@common.loss_option
@click.option("--time-limit", type=float, metavar="SECONDS", help="Stop each run after this long.")
@common.memory_option
@common.output_option("FILE", "Write a plot (.png, .svg, .pdf) or the rows (.csv).")
@common.json_option
def sweep(
    model_name: str,
    instance: str | None,
    settings: Sequence[str],
    over: Sequence[str],
    loss: float | None,
    output: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Solve MODEL for each value of one or two parameters, and show where the policy changes. The
    discount and the horizon count as parameters too. With --loss, also find a short rule for each
    value.

    \b
    Example:
      planner sweep discrete_inventory --over 'order_cost=0..8 by 2' --loss 0.01
    """
    from planner.bench import sweep as sweeping
    from planner.cli.bench import print_table
    from planner.formats.reading import open_model
    from planner.render.dot import PICTURES
    from planner.rules.explanation import check_loss
    from planner.runtime.files import kind_of, write_file
    from planner.runtime.limits import Limits

    check_loss(loss)
    kind = output and kind_of(output, [*PICTURES, "csv"])
    axes, fixed = sweeping.axes_of(common.pairs(over)), dict(common.pairs(settings))
    for name in axes:
        if name in fixed or (name in sweeping.SETTINGS and options[name] is not None):
            raise InputError(f"{name} is swept, so it cannot also be fixed")
    nouns = []

    def read(point: Mapping[str, str]) -> "Model":
        with Limits(options["time_limit"], options["memory_limit"]).enforced(common.READING):
            model = open_model(model_name, instance, {**fixed, **point})
        is_mean = not (model.initial or model.is_hybrid)
        nouns.append("mean " * is_mean + ("cost" if model.minimizes else "value"))
        return model

    rows: list[dict[str, Any]] = []
    status, fault = Status.INTERRUPTED.value, None
    try:  # however it ends, the rows so far are shown
        rows.extend(sweeping.sweep(read, axes, options, loss))
        stops = [row["status"] for row in rows if row["status"] != Status.SOLVED]
        status = stops[-1] if stops else Status.SOLVED.value
    except (InputError, TimeoutError, MemoryError, KeyboardInterrupt) as error:
        fault = error
    if output and rows:
        from planner.render.sweep_plot import plot_sweep

        is_table = kind == "csv"
        write_file(
            output,
            sweeping.sweep_csv(rows).encode()
            if is_table
            else plot_sweep(axes, rows, nouns[0], str(kind)),
        )
    if as_json and not fault:
        common.print_json({"status": status, "parameters": axes, "rows": rows})
    if rows and not as_json:
        print_table(
            sweeping.sweep_table(Path(model_name).name, rows, nouns[0]), left=("policy", "rule")
        )
    if fault:
        raise fault
    common.exit_with(status)
