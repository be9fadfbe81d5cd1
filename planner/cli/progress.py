"""The live line that a terminal shows during a long run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from planner.runtime.driver import Observer


@contextmanager
def live_line(text: str) -> Iterator[Callable[[str], None] | None]:
    """Show a spinner with this text. Gives a function that replaces the text, or None if there is
    no terminal."""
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
def progress_line() -> Iterator["Observer | None"]:
    with live_line("compiling the model") as show:
        yield show and (lambda progress: show(progress.describe()))
