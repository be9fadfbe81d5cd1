"""`planner convert`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common
from planner.runtime.errors import InputError


@click.command(short_help="Write a model in another format.")
@common.model_arguments
@common.output_option("FILE", "Its extension picks the format.", required=True)
@click.option("--horizon", type=float, metavar="H", help="Steps to unroll, for .uai and .sdimacs.")
def convert(
    model_name: str,
    instance: str | None,
    settings: Sequence[str],
    output: Path,
    horizon: float | None,
) -> None:
    """Write MODEL in the planner's language (.txt), as SPUDD (.spudd, .dat, .net), or for PRISM and
    Storm (.prism, .nm). The search for a fixed plan goes to .uai, with a .query file, or to .sdimacs.
    A static network goes to .txt, .bif or .uai.

    \b
    Examples:
      planner convert coffee.dat -o coffee.txt
      planner convert cake --horizon 6 -o cake.sdimacs
    """
    from planner.api.writing import written
    from planner.mdp.options import Options
    from planner.model.mdp import Model
    from planner.pomdp.conformant.writing import KINDS, unrolled_files
    from planner.runtime.files import write_file, write_with_side_file

    subject = common.open_subject(model_name, instance, settings)
    if isinstance(subject, Model) and output.suffix.lower() in KINDS:
        files, meaning = unrolled_files(subject, Options(horizon), output)
        common.note(f"in {' and '.join(map(str, files))}, {meaning}")
    elif horizon is None:
        files = {output: written(subject, output)}
        if isinstance(subject, Model) and not subject.ranges_hold_for_ever:
            common.note(f"the integers' ranges were inferred, and hold for {subject.horizon} steps")
    else:
        raise InputError("--horizon is for unrolling a decision process to .uai or .sdimacs")
    if isinstance(subject, Model) and output.suffix.lower() != ".txt":
        if subject.minimizes:
            common.note(
                "the model states costs; what is said of its value holds for their negation"
            )
        if subject.clock and horizon is None:
            name = subject.clock.variable.name
            common.note(
                f"{name} is written as a variable, which stops after {subject.horizon} steps"
            )
    content = files.pop(output).encode()
    if not files:
        write_file(output, content)
    for side, text in files.items():
        common.check_output(side, [model_name, instance])
        write_with_side_file(output, content, side, text.encode())
