"""`planner solve`"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common
from planner.runtime.status import SECONDS_BETWEEN_CHECKPOINTS

if TYPE_CHECKING:
    from planner.runtime.limits import Limits


@click.command(short_help="Find the optimal value and policy, and write a solution folder.")
@common.model_arguments
@common.horizon_option
@common.discount_option
@click.option(
    "--tolerance",
    type=float,
    metavar="E",
    help="Allow this error at an infinite horizon, or with observations.",
)
@click.option(
    "--solver",
    type=click.Choice(["auto", "value-iteration", "policy-iteration", "anytime"]),
    default="auto",
    help="Choose the algorithm.",
)
@click.option(
    "--backend",
    type=click.Choice(["auto", "table", "add", "aadd", "sparse", "lumped", "array", "xadd"]),
    default="auto",
    help="Choose how value functions are stored.",
)
@common.approx_option
@click.option(
    "--approx-step",
    type=float,
    metavar="F",
    help="Let each backup err by F times its largest value.",
)
@click.option(
    "--gap",
    type=float,
    metavar="G",
    help="Stop once the policy's estimated value is within the share G of a proven bound.",
)
@click.option("--max-nodes", type=int, metavar="N", help="Keep the value diagram below N nodes.")
@click.option(
    "--approx-method",
    type=click.Choice(["apricodd", "madcap", "linear", "factored", "grid"]),
    help="Choose how to approximate. This also selects the backend.",
)
@click.option("--fully-observable", is_flag=True, help="Let the agent of a POMDP see the state.")
@click.option(
    "--all-states", is_flag=True, help="Solve every state, including the unreachable ones."
)
@common.initial_option
@click.option(
    "--keep-order", is_flag=True, help="Make diagrams test the variables in their declared order."
)
@click.option(
    "--symmetry",
    type=click.Choice(["auto", "on", "off"]),
    default="auto",
    help="Use the model's symmetries where they save time (auto), always (on) or never (off).",
)
@click.option("--threads", type=int, metavar="N", help="Use at most N cores.")
@common.limit_options
@common.out_option
@click.option(
    "--resume",
    is_flag=True,
    help="Continue the run in the solution folder, or extend it to a longer horizon.",
)
@click.option(
    "--checkpoint-every",
    type=click.FloatRange(min=0),
    default=SECONDS_BETWEEN_CHECKPOINTS,
    show_default=True,
    metavar="SECONDS",
    help="Save a checkpoint for --resume this often.",
)
@common.json_option
def solve(
    model_name: str,
    instance: str | None,
    settings: Sequence[str],
    out: Path | None,
    resume: bool,
    limits: "Limits",
    as_json: bool,
    **options: Any,
) -> None:
    """Find the optimal value and policy of MODEL, and write them to a solution folder.

    MODEL is a file or the name of a bundled model. INSTANCE is a second file: an RDDL instance, a
    PPDDL problem, or PRISM properties. For a problem of the RDDL repository, give its name and the
    number of the instance.

    \b
    Examples:
      planner solve sysadmin --set n=10 --horizon 10 --approx 0.05
      planner solve sysadmin --set n=10 --horizon 20 --resume
    """
    from planner.api import solving
    from planner.cli.progress import progress_line
    from planner.cli.saving import OutputFolders
    from planner.render.summary import described

    started = time.perf_counter()
    with limits.enforced(common.READING):
        model = common.open_model(model_name, instance, settings)
        read = time.perf_counter() - started
        folders = OutputFolders(common.destination(model_name, out), resume)

    options |= {"resume": folders.earlier, "checkpoint": folders.checkpoint, **limits.remaining()}
    options["gives_way"] = not resume  # so a loop of resumed runs ends with the exact answer
    with progress_line() as observer:
        solution = solving.solve(model, observer=observer, **options)
    solution.summary["seconds"]["read"] = read
    solution, out = folders.finish(solution)

    if as_json:
        common.print_json(solution.summary)
    else:
        heading, rows = described(solution, model, has_bounds=False)
        common.print_rows(heading, [*rows, ("written to", str(out or "nowhere"))])
    if refusal := solution.summary.get("refusal"):
        click.echo(f"error: {refusal}", err=True)
    common.exit_with(solution.summary["status"])
