"""`planner plan`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import anytime, common

if TYPE_CHECKING:
    from planner.runtime.limits import Limits


@click.command(short_help="Find the best fixed sequence of actions.")
@common.model_arguments
@click.option("--horizon", type=float, metavar="H", help="Plan a sequence of H actions.")
@common.discount_option
@click.option(
    "--from",
    "start",
    multiple=True,
    metavar="NAME=VALUE",
    help="Change a variable of the initial state.",
)
@click.option(
    "--method",
    type=click.Choice(["beliefs", "mmap", "ssat", "ilp", "scenarios"]),
    default="beliefs",
    help="Choose how to search.",
)
@anytime.scenario_options
@anytime.report_options
def plan(
    model_name: str,
    instance: str | None,
    settings: Sequence[str],
    start: Sequence[str],
    traces: Sequence[Path],
    limits: "Limits",
    as_json: bool,
    **options: Any,
) -> None:
    """Find the sequence of actions with the greatest goal probability or expected reward, for an
    agent that never sees the state of MODEL.

    \b
    Example:
      planner plan sand_castle --horizon 25
    """
    from planner.api import searching

    with limits.enforced(common.READING):
        model = common.open_model(model_name, instance, settings)
    if not model.initial and not start:
        common.note("the model has no initial state, so all are taken to be equally likely")
    label = "cost" if model.minimizes else "value"
    with anytime.live_bounds("-cost" if model.minimizes else label) as watcher:
        answer = searching.plan(
            model, start=common.pairs(start), watcher=watcher, **options, **limits.remaining()
        )
    found = answer.document
    none = "none is legal in all states that it may meet" if found["proved"] else "none found yet"
    rows = [
        ("plan", none if found["plan"] is None else "; ".join(found["plan"])),
        (label, anytime.span(found["lower"], found["upper"], found["proved"])),
    ]
    heading = f"{model.source.name}, {common.counted(int(found['horizon']), 'step')}"
    anytime.report(answer, heading, rows, label, traces, as_json)
