"""What the commands with anytime bounds share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import ROUND_FLOOR
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common

if TYPE_CHECKING:
    from planner.api.searching import Answer
    from planner.runtime.bounds import Bounds, Watcher

delta_option = click.option(
    "--delta",
    default=0.05,
    metavar="P",
    help="Allow a probability of P that any sampled bound is wrong.",
)


def scenario_options(command: Callable[..., None]) -> Callable[..., None]:
    samples = click.option(
        "--samples",
        type=click.IntRange(1, 10**5),
        default=1000,
        metavar="N",
        help="With --method scenarios, sample N scenarios in each round.",
    )
    rounds = click.option(
        "--rounds",
        type=click.IntRange(min=1),
        default=5,
        metavar="N",
        help="With --method scenarios, run N rounds.",
    )
    return samples(rounds(command))


def _checked_trace(
    _context: click.Context, _option: click.Parameter, paths: Sequence[Path]
) -> Sequence[Path]:
    from planner.render.traces import KINDS
    from planner.runtime.files import kind_of

    for path in paths:
        kind_of(path, KINDS)
    return paths


def report_options(command: Callable[..., None]) -> Callable[..., None]:
    trace = click.option(
        "--trace",
        "traces",
        type=common.PATH,
        multiple=True,
        callback=_checked_trace,
        metavar="FILE",
        help="Write the bounds over time (.csv), or plot them (.png, .svg, .pdf).",
    )
    return common.seed_option(trace(common.limit_options(common.json_option(command))))


@contextmanager
def live_bounds(label: str, scale: Callable[[float], float] = float) -> Iterator["Watcher | None"]:
    from planner.cli.progress import live_line

    with live_line("preparing") as show:

        def watch(bounds: "Bounds[Any]") -> None:
            assert show
            show(f"{scale(bounds.lower):.10g} <= {label} <= {scale(bounds.upper):.10g}")

        yield watch if show else None


def span(lower: float, upper: float, is_proved: bool = False) -> str:
    """The bounds in words. They are rounded outwards, so that what is printed still holds."""
    from planner.formats.labels import bound

    if is_proved:
        return f"{lower:.12g}"
    return f"between {bound(lower, 8, ROUND_FLOOR)} and {bound(upper, 8)}"


def sampled_span(lower: float, upper: float, delta: float) -> str:
    return f"{span(lower, upper)}; not proven, and wrong with probability at most {delta:g}"


def report(
    answer: "Answer",
    heading: str,
    rows: Sequence[tuple[str, str]],
    label: str,
    traces: Sequence[Path],
    as_json: bool,
) -> None:
    """Prints the answer before it writes the traces, so that a bad path loses nothing."""
    document = answer.document
    status, seconds = document["status"], document["seconds"]["solve"]
    if as_json:
        common.print_json(document)
    else:
        stop = "" if status == "solved" else f"; stopped early: {status.replace('_', ' ')}"
        proof = "optimal" if document["proved"] else "not proved optimal"
        common.print_rows(heading, [*rows, ("result", f"{proof}, after {seconds:.3g} s{stop}")])
    for path in traces:
        from planner.render.traces import written_trace
        from planner.runtime.files import write_file

        write_file(path, written_trace(answer.trace, seconds, label, path.suffix[1:].lower()))
    common.exit_with(status)
