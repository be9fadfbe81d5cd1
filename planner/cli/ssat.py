"""`planner ssat`"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import anytime, common

if TYPE_CHECKING:
    from planner.runtime.limits import Limits


@click.command(short_help="Solve a stochastic satisfiability problem.")
@click.argument("path", metavar="FILE.sdimacs", type=common.PATH)
@click.option(
    "--method",
    type=click.Choice(["auto", "search", "elimination", "ilp", "scenarios"]),
    default="auto",
    help="Choose how to search.",
)
@click.option(
    "--threshold",
    type=float,
    metavar="P",
    help="Only decide whether the probability is at least P.",
)
@click.option(
    "--count",
    is_flag=True,
    help="Count the assignments that satisfy the clauses, and ignore the prefix.",
)
@anytime.scenario_options
@anytime.delta_option
@anytime.report_options
def ssat(
    path: Path, count: bool, traces: Sequence[Path], limits: "Limits", as_json: bool, **options: Any
) -> None:
    """Find the probability of satisfying the clauses of an SDIMACS file, and the best values of its
    outermost variables. The file's prefix says which variables maximise (e), minimise (a) or are
    random (r).

    \b
    Example:
      planner convert cake -o cake.sdimacs && planner ssat cake.sdimacs
    """
    from planner.api import searching
    from planner.formats.sdimacs import read_sdimacs
    from planner.inference.ssat.branching import model_count
    from planner.runtime.errors import Source

    with limits.enforced(common.READING):
        formula = read_sdimacs(Source.read(path))
    sizes = (
        common.counted(len(formula.prefix), "variable"),
        common.counted(len(formula.clauses), "clause"),
    )
    heading = f"{path}: {', '.join(sizes)}"
    if count:
        with limits.enforced():
            models = model_count(formula, limits.budget)
        sys.set_int_max_str_digits(0)
        if as_json:
            common.print_json({"models": models})
        else:
            common.print_rows(heading, [("models", f"{models:,}")])
        return
    with anytime.live_bounds("probability") as watcher:
        answer = searching.stochastic_sat(formula, watcher=watcher, **options, **limits.remaining())
    rows = _rows(answer.document, options["threshold"])
    anytime.report(answer, heading, rows, "probability", traces, as_json)


def _rows(found: dict[str, Any], threshold: float | None) -> list[tuple[str, str]]:
    rows = [("probability", anytime.span(found["lower"], found["upper"], found["proved"]))]
    if found["assignment"]:
        rows.append(("assignment", " ".join(map(str, found["assignment"]))))
    if sampled := found["sampled"]:
        ends = sampled["lower"], sampled["upper"]
        rows.append(("by sampling", anytime.sampled_span(*ends, sampled["delta"])))
        if sampled["assignment"] != found["assignment"]:
            rows.append(("its assignment", " ".join(map(str, sampled["assignment"]))))
    if threshold is not None:
        verdict = {True: "yes", False: "no", None: "undecided"}[found["reaches_threshold"]]
        rows.append((f"at least {threshold:g}", verdict))
    return rows
