"""The live line that a terminal shows during a solve."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from planner.api import Observer
from planner.solvers.result import Report

if TYPE_CHECKING:
    from planner.pomdp.search import Progress as Bounds


@contextmanager
def progress_line() -> Iterator[Observer | None]:
    if not sys.stderr.isatty():
        yield None
        return

    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("compiling the model", total=None)

        def show(report: "Report | Bounds") -> None:
            if not isinstance(report, Report):
                ends = f"lower {report.lower:.7g}  upper {report.upper:.7g}"
                progress.update(
                    task, description=f"trial {report.trials}  {ends}  Ctrl-C keeps the result"
                )
                return
            goal = f" of {report.horizon}" if report.horizon < float("inf") else ""
            size = "" if report.nodes is None else f" of {report.nodes:,} nodes"
            parts = [f"iteration {report.iteration}{goal}", f"{report.backend}{size}"]
            progress.update(task, description=f"{'  '.join(parts)}  residual {report.residual:.3g}")

        yield show
