"""`planner learn`"""

import math
from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common, data_options
from planner.runtime.errors import InputError, Source, listing


@click.command(short_help="Estimate a model's probabilities from data.")
@click.argument("names", metavar="MODEL [INSTANCE] DATA.csv", nargs=-1, required=True)
@common.set_option
@common.output_option(
    "FILE",
    "Write the learned model to this file, whose extension selects the format.",
    required=True,
)
@click.option(
    "--smoothing",
    type=click.FloatRange(0, 1e12),
    default=1.0,
    show_default=True,
    metavar="K",
    help="Add K to every count.",
)
@data_options.counts_option
@data_options.ignore_option
@click.option("--ignore-zeros", is_flag=True, help="Also count outcomes that a draw rules out.")
@common.json_option
def learn(
    names: Sequence[str],
    settings: Sequence[str],
    output: Path,
    smoothing: float,
    counts: str | None,
    ignore: Sequence[str],
    ignore_zeros: bool,
    as_json: bool,
) -> None:
    """Estimate the probabilities of MODEL by counting the rows of DATA.csv, and keep the model's
    structure. Each row is one case. For a decision process, a row has a state, an action and the
    next state.

    \b
    Examples:
      planner simulate sysadmin.solution --explore 0.3 -o trace.csv
      planner learn sysadmin trace.csv -o learned.txt
    """
    from planner.api.writing import written
    from planner.formats.columns import CountOptions
    from planner.inference import learning
    from planner.inference.opening import open_subject
    from planner.model.network import Network
    from planner.runtime.files import write_file

    if math.isnan(smoothing):
        raise InputError("--smoothing must be a number")
    if len(names) not in (2, 3):
        raise InputError("give a model and a CSV file, as in: planner learn MODEL DATA.csv -o FILE")
    subject = open_subject(names[0], names[1] if names[2:] else None, dict(common.pairs(settings)))
    data = Source.read(Path(names[-1]))
    options = learning.Options(smoothing, CountOptions(counts, ignore), not ignore_zeros)
    if isinstance(subject, Network):
        subject, learner = learning.learn_network(subject, data, options)
    else:
        subject, learner = learning.learn_model(subject, data, options)
    write_file(output, written(subject, output).encode())
    data_options.note_columns(data.name, learner.counts_column, learner.unused)
    if as_json:
        unseen = [each._asdict() for each in learner.unseen]
        cases = float(learner.counts.sum())
        common.print_json({"rows": learner.row_count, "cases": cases, "unseen": unseen})
        return
    rows = []
    for each in learner.unseen:
        under = f" under {listing(each.actions, most=4)}" if each.actions else ""
        share = f"{each.settings} of {each.of} parent settings never occur"
        rows.append((each.variable + under, f"{share}: {'; '.join(each.examples) or 'no rows'}"))
    title = f"Learned from {common.counted(learner.row_count, 'row')}"
    common.print_rows(title, [*rows, ("written to", str(output))])
