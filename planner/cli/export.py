"""`planner export`"""

from pathlib import Path

import click

from planner.cli import common
from planner.runtime.errors import InputError


@click.command(short_help="Draw or list a policy or a value function.")
@common.solution_argument
@click.option(
    "--what",
    type=click.Choice(["policy", "value", "terms", "chain"]),
    default="policy",
    show_default=True,
    help="What to write. Only a factored solution has terms. The chain is the policy's Markov chain.",
)
@common.output_option("FILE", ".dot .svg .png .pdf .txt .csv .prism", required=True)
@common.rule_option
@common.steps_option
@click.option(
    "--depth", type=click.IntRange(min=1), metavar="D", help="Cut a drawing after D tests."
)
def export(
    folder: Path,
    what: str,
    output: Path,
    rule: str | None,
    steps_to_go: int | None,
    depth: int | None,
) -> None:
    """Write a drawing, a list of cases (.txt) or a table of all states (.csv). A --rule is
    drawn as a tree.

    \b
    Example:
      planner export coffee.solution --what policy -o policy.png
    """
    from planner.formats.reading import is_model_file
    from planner.render import export as writing

    solution = common.open_solution(folder)
    if output.suffix.lower() == ".txt" and output.is_file() and is_model_file(output):
        raise InputError(f"{output} is a model; choose another --out")
    if what != "chain" and rule is None:
        writing.export(solution, output, what, steps_to_go, depth)
    elif what not in ("chain", "policy") or steps_to_go is not None or depth:
        raise InputError(
            "a rule or a chain is written whole; leave out --steps-to-go, --depth and any other --what"
        )
    elif what == "chain":
        writing.export_chain(solution, output, rule)
    else:
        writing.export_rule(solution, output, rule or "")
