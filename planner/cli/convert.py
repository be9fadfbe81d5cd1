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
    Storm (.prism, .nm). A static network goes to .txt, .bif or .uai.

    \b
    Example:
      planner convert coffee.dat -o coffee.txt
    """
    from planner.inference.writing import written
    from planner.solution.replacing import write_file

    for name in filter(None, [model_name, instance]):
        common.refuse_overwriting(Path(name), output)
    write_file(
        output, written(common.open_subject(model_name, instance, settings), output).encode()
    )
