"""`planner psdd learn`"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common, data_options, progress, psdd_common
from planner.runtime.errors import InputError, Source
from planner.runtime.status import Status

if TYPE_CHECKING:
    from planner.psdd.learning import Setting


@click.command(short_help="Learn a PSDD from data and constraints.")
@click.argument("data_name", metavar="DATA")
@click.option(
    "--constraint",
    "names",
    multiple=True,
    metavar="CONSTRAINT",
    help="Allow only what meets this constraint. Repeat this for several.",
)
@common.set_option
@common.output_option(
    "FILE.psdd", "Write the PSDD to this file, and its .vtree beside it.", required=True
)
@click.option(
    "--smoothing",
    type=click.FloatRange(0, 1e12),
    metavar="K",
    help="Add K to every count.  [default: chosen on held-out rows]",
)
@click.option(
    "--parameters-only",
    is_flag=True,
    help="Keep the constraint's circuit, and learn only its parameters.",
)
@click.option(
    "--vtree",
    type=common.PATH,
    metavar="FILE",
    help="Use this vtree.  [default: a learned one, or the circuit's own]",
)
@click.option(
    "--valid",
    metavar="DATA",
    help="Judge the candidates by these rows.  [default: held-out parts of DATA]",
)
@data_options.ignore_option
@data_options.counts_option
@data_options.missing_option
@data_options.value_option
@common.seed_option
@click.option(
    "--time-limit", type=click.FloatRange(min=0), metavar="SECONDS", help="Stop after this long."
)
@common.json_option
def learn(
    data_name: str,
    names: Sequence[str],
    settings: Sequence[str],
    output: Path,
    smoothing: float | None,
    parameters_only: bool,
    vtree: Path | None,
    valid: str | None,
    ignore: Sequence[str],
    counts: str | None,
    missing: Sequence[str],
    values: Sequence[str],
    seed: int,
    time_limit: float | None,
    as_json: bool,
) -> None:
    """Learn a distribution from DATA. That is a CSV file with a header, a file of 0 and 1 with no
    header, or a list of orders or routes. An empty cell or ? is a missing value. Use --missing and
    --value to say what other markers, such as NA, mean.

    \b
    Examples:
      planner psdd learn courses --constraint courses -o courses.psdd
      planner psdd learn votes.txt --constraint rankings -o votes.psdd
    """
    from planner.psdd import learning, opening
    from planner.psdd.constraints import Constraint, joint_encoding
    from planner.psdd.formats.circuits import psdd_text
    from planner.psdd.formats.vtrees import read_vtree, vtree_text
    from planner.runtime.files import kind_of
    from planner.runtime.limits import Limits

    kind_of(output, ["psdd"])
    if smoothing != smoothing or time_limit != time_limit:
        raise InputError("--smoothing and --time-limit take a number")
    psdd_common.check_outputs(output, names)
    limits = Limits(None if time_limit is None else max(time_limit, 1e-9))
    with limits.enforced(common.READING):
        source = opening.find_data(data_name)
        reading = psdd_common.data_options_of(counts, ignore, missing, values)
        parameters = dict(common.pairs(settings))
        parts = opening.open_parts(names, parameters, vtree, source, reading.markers)
        encoding = joint_encoding(parts) if parts else None
        data, held_out = psdd_common.read_and_report(source, encoding, reading).repeated(), None
        if valid:
            source = opening.find_data(valid)
            held_out = psdd_common.read_and_report(source, data.encoding, reading).repeated()
        given = read_vtree(Source.read(vtree)).vtree if vtree else None

    with progress.progress_line() as observer:
        options = learning.Options(smoothing, not parameters_only, given, seed, limits, observer)
        result = learning.learn(Constraint(parts, data.encoding), data, held_out, options)
    texts = psdd_text(result.psdd), vtree_text(result.psdd.circuit.vtree)
    psdd_common.write_with_vtree(output, *texts, [vtree, *opening.vtrees_of(names)])
    report = {
        "status": "learned" if result.status is Status.SOLVED else result.status.value,
        "rows": len(data.rows),
        "incomplete_rows": data.incomplete_count,
        **psdd_common.size_keys(result.psdd),
        "log_likelihood": float(result.psdd.log_probabilities(data.rows).mean()),
        "held_out_log_likelihood": result.held_out,
        **_described(result.setting),
        "em_rounds": result.em_rounds,
        "trials": [_described(s) | {"held_out_log_likelihood": x} for s, x in result.trials],
    }
    if as_json:
        common.print_json(report)
    else:
        _print(report, output)
    if result.status is not Status.SOLVED:
        common.note("learning stopped early; the file holds the best that was reached")
    common.exit_with(result.status)


def _described(setting: "Setting") -> dict[str, Any]:
    vtree, threshold, (amount, is_pooled) = setting
    return {"vtree": vtree, "threshold": threshold, "smoothing": amount, "pooled": is_pooled}


def _print(r: dict[str, Any], output: Path) -> None:
    growth = f"splits and clones that gain {r['threshold']:g}"
    if r["threshold"] == math.inf:
        growth = "no splits or clones"
    likelihood = f"{r['log_likelihood']:.6g} per row"
    if (held_out := r["held_out_log_likelihood"]) is not None:
        likelihood += f", {held_out:.6g} held out"
    rows = [
        *psdd_common.size_rows(r),
        ("structure", f"{r['vtree']} vtree, {growth}"),
        ("smoothing", f"{r['smoothing']:g}" + ", pooled" * r["pooled"]),
        ("log-likelihood", likelihood),
    ]
    if r["incomplete_rows"]:
        gaps = common.counted(r["incomplete_rows"], "row")
        rounds = common.counted(r["em_rounds"], "round")
        rows.append(("missing values", f"in {gaps}; {rounds} of EM"))
    rows.append(("written to", f"{output} and {output.with_suffix('.vtree')}"))
    common.print_rows(f"Learned from {common.counted(r['rows'], 'row')}", rows)
