"""`planner export`"""

from pathlib import Path

import click

from planner.cli import common


@click.command(short_help="Draw or list a policy or a value function.")
@common.solution_argument
@click.option(
    "--what",
    type=click.Choice(["policy", "value", "terms", "chain"]),
    default="policy",
    show_default=True,
    help="Choose what to write. Only --approx-method factored gives terms, and chain is the policy's Markov chain.",
)
@common.output_option(
    "FILE", "Write this .dot, .svg, .png, .pdf, .txt, .csv, .prism or .policy file.", required=True
)
@common.rule_option
@common.steps_option
@click.option(
    "--depth",
    type=click.IntRange(min=1),
    metavar="D",
    help="Draw the diagram down to a depth of D tests.",
)
def export(
    folder: Path,
    what: str,
    output: Path,
    rule: str | None,
    steps_to_go: int | None,
    depth: int | None,
) -> None:
    """Write the policy or the value function of SOLUTION as a drawing, as a list of cases (.txt),
    or as a table of all states (.csv). A --rule is drawn as a tree. A .policy file gets a POMDP's
    alpha vectors, in SARSOP's format.

    \b
    Example:
      planner export coffee.solution --what policy -o policy.png
    """
    from planner.api import showing

    solution = common.open_solution(folder)
    showing.export(solution, output, what, rule=rule, steps_to_go=steps_to_go, depth=depth)
