"""The commands `bench`, `compare` and `sweep` as functions."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from planner.api.loading import load
from planner.bench import runner
from planner.bench import sweep as sweeping
from planner.bench.results import DOCUMENT, Results, Row, description, document, read_rows, to_csv
from planner.bench.suite import Run, Suite, read_suite
from planner.bench.tables import comparison
from planner.model.python_types import plain_value
from planner.model.variables import show
from planner.rules.explanation import check_loss
from planner.runtime import strict_json
from planner.runtime.errors import InputError
from planner.runtime.files import write_file


def run_suite(
    suite: str | Path, out: str | Path, *, jobs: int = 1, only: str | None = None
) -> list[dict[str, Any]]:
    """Run a suite as `planner bench` does, into the folder `out`, and give the rows of its results.
    A second call goes on where the first stopped."""
    if jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}")
    found, results = read_suite(str(suite)), Results(Path(out))
    waiting = [run for run in matching(found, only) if not results.is_done(run)]
    try:
        with runner.local_pool(jobs, waiting) as workers:
            list(runner.perform(waiting, workers, results))
    finally:
        rows = publish(found, results)
    return rows


def compare(old: str | Path, new: str | Path) -> list[dict[str, Any]]:
    """The times and the values of the runs that two folders of results share."""
    if not (pairs := comparison(read_rows(Path(old)), read_rows(Path(new)))):
        raise InputError(f"{old} and {new} have no problem and method in common")
    return pairs


def sweep(
    model: str | Path,
    over: Mapping[str, Iterable[Any]],
    *,
    parameters: Mapping[str, Any] | None = None,
    loss: float | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Solve a file or a bundled model for each value of one or two parameters, as `planner sweep`
    does, and give a row for each point. `parameters` are fixed, and the options are `solve`'s."""
    check_loss(loss)
    fixed, limits = parameters or {}, {"time_limit": None, "memory_limit": None}
    for name in over.keys() & {*fixed, *options}:
        raise InputError(f"{name} is swept, so it cannot also be fixed")
    written = [(name, ",".join(show(plain_value(x)) for x in each)) for name, each in over.items()]
    axes = sweeping.axes_of(written)
    return list(
        sweeping.sweep(lambda point: load(model, **fixed, **point), axes, limits | options, loss)
    )


def matching(suite: Suite, pattern: str | None) -> list[Run]:
    """The runs whose problem and method match the pattern."""
    try:
        wanted = re.compile(pattern or "", re.IGNORECASE)
    except re.error as error:
        raise InputError(f"--only takes a regular expression: {error}") from None
    chosen = [r for r in suite.runs if wanted.search("{problem} {method}".format(**description(r)))]
    if not chosen:
        raise InputError(f"no run of {suite.name} matches '{pattern}'")
    return chosen


def publish(suite: Suite, results: Results) -> list[Row]:
    """Write the files of the results, and give their rows."""
    from planner.bench.report import to_html

    rows = results.of(suite.runs)
    texts = {
        DOCUMENT: strict_json.dumps(document(suite.title, rows)),
        "results.csv": to_csv(rows),
        "report.html": to_html(suite.title, rows),
    }
    for name, text in texts.items() if rows else ():
        write_file(results.folder / name, text.encode())
    return rows
