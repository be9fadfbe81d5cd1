"""`planner graph`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common
from planner.runtime.errors import InputError


@click.command(short_help="Ask which variables of a network are independent, or draw it.")
@common.model_argument
@common.set_option
@click.option(
    "--separated",
    nargs=2,
    metavar="NAME NAME",
    help="Tell whether these two variables are d-separated.",
)
@click.option("--given", multiple=True, metavar="NAME", help="Take this variable as observed.")
@click.option("--blanket", metavar="NAME", help="List this variable's Markov blanket.")
@click.option(
    "--query-file",
    type=common.PATH,
    metavar="FILE",
    help="Read the indices of a .gm network from this .query file.",
)
@common.output_option("FILE", "Draw the graph as .dot, .svg, .png or .pdf.")
@common.json_option
def graph(
    model_name: str,
    settings: Sequence[str],
    separated: tuple[str, str] | None,
    given: Sequence[str],
    blanket: str | None,
    query_file: Path | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Answer questions about the graph of the static network MODEL. An array's name stands for all
    its elements.

    \b
    Example:
      planner graph rusty_robot --separated rains metal --given rusty -o robot.png
    """
    from planner.api import examining
    from planner.inference.opening import open_subject
    from planner.model.network import Network

    network = open_subject(model_name, None, dict(common.pairs(settings)), query_file)
    if not isinstance(network, Network):
        raise InputError(
            f"{model_name} is no static network; 'planner check -o' draws a decision process"
        )
    if not (separated or blanket or output):
        raise InputError("give --separated, --blanket or -o")
    facts = examining.graph(
        network, separated=separated, given=given, blanket=blanket, drawing=output
    )
    if as_json:
        common.print_json(facts)
        return
    if separated:
        click.echo(
            f"not separated; an open path is {facts['path']}" if facts["path"] else "separated"
        )
    if blanket:
        click.echo(f"blanket of {blanket}: {', '.join(facts['blanket']) or 'empty'}")
