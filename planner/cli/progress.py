"""The live line that a terminal shows during a long run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from planner.api import Observer
from planner.mdp.result import Report

if TYPE_CHECKING:
    from planner.pomdp.search import Progress as Bounds


@contextmanager
def live_line(text: str) -> Iterator[Callable[[str], None] | None]:
    """Gives what replaces the text, if there is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(text, total=None)
        yield lambda text: progress.update(task, description=text)


@contextmanager
def progress_line() -> Iterator[Observer | None]:
    with live_line("compiling the model") as show:
        yield show and (lambda report: show(_described(report)))


def _described(report: "Report | Bounds") -> str:
    if not isinstance(report, Report):
        ends = f"lower {report.lower:.7g}  upper {report.upper:.7g}"
        return f"trial {report.trials}  {ends}  Ctrl-C keeps the result"
    goal = f" of {report.horizon}" if report.horizon < float("inf") else ""
    size = "" if report.nodes is None else f" of {report.nodes:,} nodes"
    return f"iteration {report.iteration}{goal}  {report.backend}{size}  residual {report.residual:.3g}"
