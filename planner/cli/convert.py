"""`planner convert`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common


@click.command(short_help="Write a model in another format.")
@common.model_arguments
@common.output_option("FILE", "Write this file, whose extension selects the format.", required=True)
@click.option("--horizon", type=float, metavar="H", help="Unroll H steps, for .uai and .sdimacs.")
def convert(
    model_name: str,
    instance: str | None,
    settings: Sequence[str],
    output: Path,
    horizon: float | None,
) -> None:
    """Write MODEL in the format that the output file's extension selects.

    An MDP can be written in the planner's language (.txt), as SPUDD (.spudd, .dat, .net), as PPDDL
    (.pddl), or for PRISM and Storm (.prism, .nm). A POMDP can also be written as .pomdp or .pomdpx.
    The search for a fixed plan can be written as .sdimacs, or as .uai with a .query file. A static
    network can be written as .txt, .bif or .uai.

    \b
    Examples:
      planner convert coffee.dat -o coffee.txt
      planner convert cake --horizon 6 -o cake.sdimacs
    """
    from planner.api.writing import converted
    from planner.runtime.files import write_file, write_with_side_file

    files, notes = converted(common.open_subject(model_name, instance, settings), output, horizon)
    for text in notes:
        common.note(text)
    content = files.pop(output).encode()
    if not files:
        write_file(output, content)
    for side, text in files.items():
        common.check_output(side, [model_name, instance])
        write_with_side_file(output, content, side, text.encode())
