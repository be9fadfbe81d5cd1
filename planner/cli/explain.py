"""`planner explain`"""

from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common

if TYPE_CHECKING:
    from planner.runtime.limits import Limits

_LONGEST_SHOWN = 12  # the size of a rule in the table


@click.command(short_help="Find a short rule for the policy, and tell what it loses.")
@common.solution_argument
@common.loss_option
@common.output_option("FILE", "Draw the rule as a tree, in .dot, .svg, .png or .pdf.")
@common.seed_option
@common.limit_options
@common.json_option
def explain(
    folder: Path,
    loss: float | None,
    output: Path | None,
    seed: int,
    limits: "Limits",
    as_json: bool,
) -> None:
    """Search for the shortest rule that loses at most the share --loss of the optimal value.
    Without --loss, show how the loss falls as the rule gets longer.

    \b
    Example:
      planner explain sysadmin.solution --loss 0.01
    """
    from planner.api import explaining
    from planner.render import export, rule_drawing
    from planner.render.losses import loss_words, reference_words, value_words
    from planner.runtime.files import kind_of

    if output:
        kind_of(output, export.DRAWINGS)
    with limits.enforced(common.READING):
        solution = common.open_solution(folder)
    found = explaining.explain(solution, loss, seed=seed, **limits.remaining())
    noun = "cost" if solution.minimizes else "value"
    reference = reference_words(found, noun)
    if output:
        caption = f"This rule loses {loss_words(found)} of the {reference}."
        export.write_drawing(output, rule_drawing.rule_to_dot(solution, found["rule"], caption))
    if as_json:
        common.print_json(found)
        return
    value = noun if solution.model.initial else f"mean {noun}"
    if loss is None:
        _print_table(found, solution.summary["model"], value, reference)
        return
    click.echo(f"{found['rule']}\n")
    rows = [("size", f"{found['size']:,}"), (value, value_words(found))]
    rows.append(("loss", f"{loss_words(found)} of the {reference}"))
    common.print_rows(f"This rule on {solution.summary['model']}", rows)
    _note_estimates([found])


def _print_table(found: dict[str, Any], model: str, value: str, reference: str) -> None:
    from planner.render.losses import loss_words, value_words

    click.secho(f"Rules for {model}, and what they lose of the {reference}", bold=True)
    cells = [("size", value, "loss")]
    cells += [(f"{x['size']:,}", value_words(x), loss_words(x)) for x in found["rules"]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rules = ["rule"] + [
        x["rule"] if x["size"] <= _LONGEST_SHOWN else "(too long to show here; give --loss)"
        for x in found["rules"]
    ]
    for row, rule in zip(cells, rules, strict=True):
        head = "".join(f"  {cell:>{width}}" for cell, width in zip(row, widths, strict=True)) + "  "
        click.echo(head + indent(rule, " " * len(head)).lstrip())
    _note_estimates(found["rules"])


def _note_estimates(lines: list[dict[str, Any]]) -> None:
    from planner.render.losses import ESTIMATES

    for estimate in [line["estimate"] for line in lines if line["estimate"]][:1]:
        click.echo(ESTIMATES.format(**estimate))
