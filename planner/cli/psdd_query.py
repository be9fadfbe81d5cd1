"""`planner psdd query` and `planner psdd sample`"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common, data_options, psdd_common
from planner.runtime.errors import InputError

if TYPE_CHECKING:
    from planner.psdd.distribution import Psdd
    from planner.psdd.encoding import Rows

given_option = click.option(
    "--given",
    multiple=True,
    metavar="NAME=VALUE",
    help="State evidence. Repeat this for several variables.",
)
_MOST_CELLS = 10**8


def _evidence(psdd: "Psdd", given: Sequence[str]) -> "Rows":
    row = psdd.encoding.row(common.pairs(given))
    if psdd.log_probabilities(row)[0] == -math.inf:
        raise InputError(f"the evidence has probability 0: {' '.join(given)}")
    return row


@click.command(short_help="Compute probabilities, likelihoods and the most likely values.")
@psdd_common.file_argument
@click.argument("event", metavar="[NAME=VALUE]...", nargs=-1)
@psdd_common.vtree_option
@given_option
@click.option("--data", metavar="DATA", help="Score these rows, and answer for each of them.")
@data_options.ignore_option
@data_options.counts_option
@data_options.missing_option
@data_options.value_option
@click.option("--marginals", is_flag=True, help="Give the distribution of every variable.")
@click.option(
    "--most-likely", is_flag=True, help="Give the most likely values of the remaining variables."
)
@common.output_option("FILE.csv", "Write each row's answers.")
@common.json_option
def query(
    path: Path,
    event: Sequence[str],
    vtree: Path | None,
    given: Sequence[str],
    data: str | None,
    ignore: Sequence[str],
    counts: str | None,
    missing: Sequence[str],
    values: Sequence[str],
    marginals: bool,
    most_likely: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """Give the probability of the NAME=VALUE pairs, and the other answers that are asked for. They
    are conditional on --given, or on each row of --data.

    \b
    Examples:
      planner psdd query courses.psdd kr=true --given ai=true
      planner psdd query courses.psdd --data students.csv --most-likely -o completed.csv
    """
    import numpy as np

    from planner.psdd import answers, opening
    from planner.runtime.files import kind_of, write_file

    if data and given:
        raise InputError("each row of --data is its own evidence, so there is no use for --given")
    if output:
        kind_of(output, ["csv"])
    psdd = opening.open_psdd(path, vtree).psdd
    report = psdd_common.size_keys(psdd) | {"log_likelihood": None}
    if data:
        reading = psdd_common.data_options_of(counts, ignore, missing, values)
        table = psdd_common.read_and_report(opening.find_data(data), psdd.encoding, reading)
        psdd, rows = replace(psdd, encoding=table.encoding), table.rows
        logs = psdd.log_probabilities(rows)
        weights = np.ones(len(rows)) if table.counts is None else np.array(table.counts)
        impossible = np.flatnonzero((logs == -math.inf) & (weights > 0))
        report |= {
            "log_likelihood": float(np.average(logs[weights > 0], weights=weights[weights > 0])),
            "rows": len(rows),
            "incomplete_rows": table.incomplete_count,
            "impossible_rows": len(impossible),
        }
        if len(impossible):
            count, line = common.counted(len(impossible), "row"), table.at(impossible[0]).line
            common.note(f"probability 0 for {count}, the first on line {line} of {data}")
    else:
        rows = _evidence(psdd, given)
    each = []
    if event or marginals or most_likely or output or given:
        asked = psdd.encoding.row(common.pairs(event)) if event else None
        each = answers.answers(psdd, rows, asked, marginals, most_likely)
    if output:
        write_file(output, answers.to_csv(psdd.encoding, each).encode())
    elif each:
        report |= {"answers": each} if data else each[0]
    if as_json:
        common.print_json(report)
    elif "answers" in report:
        click.echo(answers.to_csv(psdd.encoding, each), nl=False)
    else:
        written = [("written to", str(output))] if output else []
        common.print_rows(str(path), _rows(report, event, given) + written)


def _rows(r: dict[str, Any], event: Sequence[str], given: Sequence[str]) -> list[tuple[str, str]]:
    from planner.model.variables import show_assignment

    rows = psdd_common.size_rows(r)
    if "rows" in r:
        count = common.counted(r["rows"], "row")
        rows.append(("log-likelihood", f"{r['log_likelihood']:.7g} per row, over {count}"))
    if r.get("incomplete_rows"):
        rows.append(("missing values", f"in {common.counted(r['incomplete_rows'], 'row')}"))
    if given and "evidence_probability" in r:
        rows.append((f"P({', '.join(given)})", f"{r['evidence_probability']:.6g}"))
    if "probability" in r:
        condition = f" | {', '.join(given)}" * bool(given)
        rows.append((f"P({', '.join(event)}{condition})", f"{r['probability']:.6g}"))
    if "most_likely" in r:
        chance = f"probability {r['most_likely_probability']:.6g}"
        rows.append(("most likely", f"{show_assignment(r['most_likely'])} ({chance})"))
    for name, chances in r.get("marginals", {}).items():
        rows.append((name, "  ".join(f"{value} {chance:.6g}" for value, chance in chances.items())))
    return rows


@click.command(short_help="Draw assignments from a PSDD.")
@psdd_common.file_argument
@psdd_common.vtree_option
@click.option(
    "-n",
    "--count",
    type=click.IntRange(1, 10**7),
    default=10,
    show_default=True,
    metavar="N",
    help="Draw N samples.",
)
@given_option
@common.seed_option
@common.output_option("FILE", "Write a .csv file, or a .data file of 0 and 1 with no header.")
@common.json_option
def sample(
    path: Path,
    vtree: Path | None,
    count: int,
    given: Sequence[str],
    seed: int,
    output: Path | None,
    as_json: bool,
) -> None:
    """Print N independent samples from the PSDD, as CSV. Every sample meets the constraints.

    \b
    Example:
      planner psdd sample courses.psdd -n 5 --given logic=true
    """
    import numpy as np

    from planner.formats.csv_files import csv_columns
    from planner.psdd import opening
    from planner.runtime.files import kind_of, write_file

    kind = kind_of(output, ["csv", "data"]) if output else "csv"
    psdd = opening.open_psdd(path, vtree).psdd
    if count > (most := _MOST_CELLS // psdd.encoding.width):
        raise InputError(f"at most {most:,} rows of this size are drawn at once")
    row = _evidence(psdd, given)
    rows = psdd.sample(np.repeat(row, count, axis=0), np.random.default_rng(seed))
    if as_json and not output:
        common.print_json({"count": count, "samples": psdd.encoding.decoded(rows)})
        return
    if kind == "data":
        text = "".join(",".join(map(str, bits)) + "\n" for bits in rows.tolist())
    else:
        text = csv_columns(psdd.encoding.columns(rows))
    if not output:
        click.echo(text, nl=False)
        return
    write_file(output, text.encode())
    if as_json:
        common.print_json({"count": count})
    else:
        click.echo(f"wrote {common.counted(count, 'row')} to {output}")
