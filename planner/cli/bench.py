"""`planner bench` and `planner compare`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from planner.cli import common
from planner.runtime.errors import InputError
from planner.runtime.status import DISAGREEMENT

if TYPE_CHECKING:
    from planner.bench.results import Results, Row
    from planner.bench.suite import Run, Suite
    from planner.bench.tables import Table

_MOST_LINES_DRAWN = 300  # Rich takes almost a millisecond for each line of a table.


@click.command(short_help="Run a suite of models and options, and report on it.")
@click.argument("suite_name", metavar="[SUITE]", required=False)
@click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Do N runs at a time.  [default: 1]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Send the runs to a dask.distributed cluster.")
@click.option(
    "--only",
    metavar="PATTERN",
    help="Do only the runs whose problem and method match this regular expression.",
)
@click.option(
    "-o",
    "--out",
    type=common.PATH,
    metavar="DIR",
    help="Write the results to this folder.  [default: SUITE.results]",
)
@common.json_option
def bench(
    suite_name: str | None,
    jobs: int | None,
    scheduler: str | None,
    only: str | None,
    out: Path | None,
    as_json: bool,
) -> None:
    """Run SUITE, which is a TOML file or the name of a bundled suite. With no SUITE, list the
    bundled ones. Repeating the command continues where it stopped.

    \b
    Example:
      planner bench quick
    """
    from planner.bench.functions import matching, publish
    from planner.bench.results import Results
    from planner.bench.suite import bundled_suites, read_suite

    if suite_name is None:
        titles = {name: _title(source.text) for name, source in bundled_suites().items()}
        return (
            common.print_json(titles)
            if as_json
            else common.print_rows("Bundled suites", list(titles.items()))
        )
    if jobs and scheduler:
        raise InputError(
            "give either --jobs or --scheduler; a cluster has its own number of workers"
        )
    suite = read_suite(suite_name)
    chosen = matching(suite, only)
    results = Results(out or Path(f"{suite.name}.results"))
    waiting = [run for run in chosen if not results.is_done(run)]
    if len(waiting) < len(chosen):
        common.note(
            f"{len(chosen) - len(waiting)} of {len(chosen)} runs are already in {results.folder}"
        )
    try:
        _perform(waiting, results, jobs or 1, scheduler)
    finally:
        rows = publish(suite, results)
    _show(suite, rows, results.folder, as_json)
    if any(row["agrees"] is False for row in rows):
        click.echo("error: some values disagree", err=True)
        raise SystemExit(DISAGREEMENT)
    return None


@click.command(short_help="Compare the times and values of two benchmark results.")
@click.argument("old", type=common.PATH)
@click.argument("new", type=common.PATH)
@common.json_option
def compare(old: Path, new: Path, as_json: bool) -> None:
    """Compare the runs that OLD and NEW share. Each is a results folder, or its results.json.

    \b
    Example:
      planner compare before.results after.results
    """
    from planner.bench import functions
    from planner.bench.tables import comparison_table

    pairs = functions.compare(old, new)
    common.print_json(pairs) if as_json else print_table(comparison_table(pairs))
    if any(pair["agrees"] is False for pair in pairs):
        raise SystemExit(DISAGREEMENT)


def _title(text: str) -> str:
    import tomllib

    return str(tomllib.loads(text)["title"])


def _perform(runs: list["Run"], results: "Results", jobs: int, scheduler: str | None) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from planner.bench import runner

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not sys.stderr.isatty())
    pool = runner.cluster_pool(scheduler) if scheduler else runner.local_pool(jobs, runs)
    with pool as workers, progress:
        task = progress.add_task("", total=len(runs))
        for row in runner.perform(runs, workers, results):
            ending = row["message"] or ("" if row["seconds"] is None else f"{row['seconds']:.3f} s")
            console.print(f"{row['problem']}, {row['method']}: {row['status']}  {ending}")
            progress.advance(task)


def _show(suite: "Suite", rows: list["Row"], folder: Path, as_json: bool) -> None:
    from planner.bench.results import document
    from planner.bench.tables import against_peers, overview

    if as_json:
        common.print_json(document(suite.title, rows))
        return
    for table in filter(None, [overview(suite.title, rows), against_peers(rows)]):
        print_table(table)
    click.echo(f"The report is {folder / 'report.html'}")


def print_table(table: "Table", left: tuple[str, ...] = ()) -> None:
    """The first two columns are flush left, and so are those that `left` names."""
    if len(table.lines) > _MOST_LINES_DRAWN:
        lines = [table.columns, *table.lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        texts = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        click.echo("\n".join(filter(None, [table.title, *texts, table.footer])))
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable

    drawn = RichTable(title=table.title, caption=table.footer, box=box.SIMPLE_HEAD)
    for place, name in enumerate(table.columns):
        drawn.add_column(
            name, justify="left" if place < 2 or name in left else "right", overflow="fold"
        )
    for line in table.lines:
        drawn.add_row(*line)
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 200).print(drawn)
