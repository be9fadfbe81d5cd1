"""`planner convert`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common


@click.command(short_help="Write a model in another format.")
@common.model_arguments
@click.option(
    "-o", "--output", type=common.PATH, required=True, metavar="FILE", help=".txt, .spudd or .prism"
)
def convert(model_name: str, instance: str | None, settings: Sequence[str], output: Path) -> None:
    """Write MODEL in the planner's language (.txt), as SPUDD (.spudd, .dat, .net), or for PRISM and
    Storm (.prism, .nm).

    \b
    Example:
      planner convert coffee.dat -o coffee.txt
    """
    from planner.formats.writing import WRITERS
    from planner.solution.export import kind_of
    from planner.solution.replacing import write_file
    from planner.solvers.checking import check_model

    write = WRITERS[kind_of(output, list(WRITERS))]
    for name in filter(None, [model_name, instance]):
        common.refuse_overwriting(Path(name), output)
    model = common.open_model(model_name, instance, settings)
    if write is not WRITERS["txt"]:  # the others hold tables, in which a fault would be lost
        check_model(model)
    write_file(output, write(model).encode())
