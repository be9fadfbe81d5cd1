"""`planner convert`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common


@click.command(short_help="Write a model in another format.")
@common.model_arguments
@click.option(
    "-o", "--output", type=common.PATH, required=True, metavar="FILE", help=".txt or .spudd"
)
def convert(model_name: str, instance: str | None, settings: Sequence[str], output: Path) -> None:
    """Write MODEL in the planner's language (.txt), or as SPUDD (.spudd, .dat, .net).

    \b
    Example:
      planner convert coffee.dat -o coffee.txt
    """
    from planner.formats.writing import WRITERS
    from planner.solution.export import kind_of
    from planner.solution.replacing import write_file

    write = WRITERS[kind_of(output, list(WRITERS))]
    for name in filter(None, [model_name, instance]):
        common.refuse_overwriting(Path(name), output)
    write_file(output, write(common.open_model(model_name, instance, settings)).encode())
