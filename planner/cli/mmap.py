"""`planner mmap`"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import anytime, common
from planner.runtime.errors import InputError

if TYPE_CHECKING:
    from planner.runtime.limits import Limits

_LABEL = "log10 of the value"


@click.command(short_help="Find the most likely values of some variables.")
@click.argument("name", metavar="NETWORK", shell_complete=common.models)
@common.set_option
@click.option(
    "--query",
    multiple=True,
    metavar="NAME",
    help="Find the best value of this variable. Repeat this for several.",
)
@click.option(
    "--given", multiple=True, metavar="NAME=VALUE", help="State evidence: a value or a condition."
)
@click.option(
    "--query-file",
    type=common.PATH,
    metavar="FILE",
    help="Read the query variables from this UAI query file.",
)
@common.evidence_option
@click.option(
    "--algorithm",
    type=click.Choice(["auto", "sbfs", "ldfs"], case_sensitive=False),
    default="auto",
    help="Choose how to search.",
)
@click.option(
    "--sum-limit",
    type=click.FloatRange(min=0),
    default=2e9,
    metavar="N",
    help="Estimate by sampling any sum that would take more than N steps.",
)
@anytime.delta_option
@anytime.report_options
def mmap(
    name: str,
    settings: Sequence[str],
    query: Sequence[str],
    given: Sequence[str],
    query_file: Path | None,
    evidence_file: Path | None,
    traces: Sequence[Path],
    limits: "Limits",
    as_json: bool,
    **options: Any,
) -> None:
    """Find the most likely values of the query variables of NETWORK, with all other variables
    summed out (marginal MAP). The reported value is the joint weight of these values and the
    evidence.

    \b
    Examples:
      planner mmap rusty_robot --query rains --query outside --given rusty=true
      planner mmap grid.uai --query-file grid.query --time-limit 10 --trace bounds.png
    """
    from planner.api import searching
    from planner.formats import reading
    from planner.inference import opening
    from planner.inference.questions import Question
    from planner.model.variables import show_assignment

    if not (query or query_file):
        raise InputError("name the variables to maximise, with --query or --query-file")
    with limits.enforced(common.READING):
        network = reading.read_network(reading.find_source(name), dict(common.pairs(settings)))
        inquiry = opening.inquiry(network, Question(query, given), query_file, evidence_file)
    with anytime.live_bounds(_LABEL, searching.in_log10) as watcher:
        answer = searching.marginal_map(inquiry, watcher=watcher, **options, **limits.remaining())
    found = answer.document
    rows = [
        ("assignment", show_assignment(found["assignment"])),
        ("log10 value", anytime.span(found["log10_lower"], found["log10_upper"], found["proved"])),
    ]
    if found["log10_upper"] == -math.inf:
        rows[0] = ("assignment", "any, as the evidence is impossible")
    if sampled := found["sampled"]:
        ends = sampled["log10_lower"], sampled["log10_upper"]
        rows.append(("by sampling", anytime.sampled_span(*ends, sampled["delta"])))
        if sampled["assignment"] != found["assignment"]:
            rows.append(("its assignment", show_assignment(sampled["assignment"])))
    heading = f"{network.source.name}, {common.counted(len(inquiry.query), 'query variable')}"
    anytime.report(answer, heading, rows, _LABEL, traces, as_json)
