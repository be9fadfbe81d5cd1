"""The live line that a terminal shows during a solve."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from planner.solvers.result import Report
from planner.solvers.run import Observer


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

        def show(report: Report) -> None:
            goal = f" of {report.horizon}" if report.horizon < float("inf") else ""
            size = "" if report.nodes is None else f" of {report.nodes:,} nodes"
            parts = [f"iteration {report.iteration}{goal}", f"{report.backend}{size}"]
            progress.update(task, description=f"{'  '.join(parts)}  residual {report.residual:.3g}")

        yield show
