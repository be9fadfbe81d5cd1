"""The progress bar that a program may ask for."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from planner.runtime.driver import Observer, Progress


@contextmanager
def progress_bar(steps: float, observer: Observer | None) -> Iterator[Observer]:
    """An observer that moves a bar on standard error, and then calls the given one."""
    from tqdm import tqdm

    with tqdm(total=steps if steps < math.inf else None, unit=" steps", miniters=0) as bar:

        def update(progress: Progress) -> None:
            # A description may take some work, so it is made only as often as the bar is drawn.
            if bar.update(progress.iteration - bar.n) or progress.is_last:
                bar.set_postfix_str(progress.describe())
            if observer:
                observer(progress)

        yield update
