"""`planner plot`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common
from planner.runtime.errors import InputError


@click.command(short_help="Plot the value and the policy over one or two variables.")
@click.argument("folders", metavar="SOLUTION...", type=common.PATH, nargs=-1, required=True)
@common.output_option("FILE", "Write this .png, .svg or .pdf file.", required=True)
@click.option(
    "--over", multiple=True, metavar="NAME", help="Use this variable as an axis. Give one or two."
)
@click.option(
    "--at", multiple=True, metavar="NAME=VALUE", help="Fix a variable that is not an axis."
)
@click.option(
    "--range", "ranges", multiple=True, metavar="NAME=LOW..HIGH", help="Show part of an axis."
)
@click.option(
    "--steps-to-go",
    multiple=True,
    type=int,
    metavar="K",
    help="Draw the step at which K decisions are left. Repeat this to compare steps.",
)
@click.option(
    "--what",
    type=click.Choice(["both", "value", "policy", "loss"]),
    default="both",
    show_default=True,
    help="Choose what to draw. The loss is that of the rules which explain finds.",
)
def plot(
    folders: Sequence[Path],
    output: Path,
    over: Sequence[str],
    at: Sequence[str],
    ranges: Sequence[str],
    steps_to_go: Sequence[int],
    what: str,
) -> None:
    """Plot the value and the action of SOLUTION, as curves over one variable or as maps over two.
    Name several solutions to compare them in one picture.

    \b
    Example:
      planner plot inventory.solution --at busy=true --steps-to-go 1 --steps-to-go 5 -o value.png
    """
    from planner.render import dot, plots
    from planner.render.slices import Slice
    from planner.runtime.files import kind_of, write_file

    kind = kind_of(output, dot.PICTURES)
    if what == "loss":
        if over or at or ranges or steps_to_go:
            raise InputError("--what loss takes no --over, --at, --range or --steps-to-go")
        from planner.api.explaining import explain
        from planner.render.losses import plot_losses

        tables = {str(folder): explain(common.open_solution(folder)) for folder in folders}
        write_file(output, plot_losses(tables, kind))
        return
    series = []
    stages: Sequence[int | None] = steps_to_go
    for folder in folders:
        solution = common.open_solution(folder)
        for steps in stages or [None]:
            words = [folder.stem] * (len(folders) > 1) + [f"{steps} to go"] * (steps is not None)
            series.append(plots.Series(", ".join(words), solution, steps))
    ends = {name: _ends(text) for name, text in common.pairs(ranges)}
    view = Slice.of(series[0].solution, over, common.pairs(at), ends)
    write_file(output, plots.plot(series, view, what, kind))


def _ends(text: str) -> tuple[float, float]:
    low, _, high = text.partition("..")
    try:
        return float(low), float(high)
    except ValueError:
        raise InputError(f"expected a range such as 0..100, not '{text}'") from None
