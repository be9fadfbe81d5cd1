"""What rules lose, in words and as a plot."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ESTIMATES = "A figure with \N{PLUS-MINUS SIGN} is an estimate from {episodes:,} episodes, with its standard error."


def value_words(line: Mapping[str, Any]) -> str:
    """The value of one of the rules that `explain` gives."""
    if estimate := line["estimate"]:
        return f"{line['value']:.6g} \N{PLUS-MINUS SIGN} {estimate['stderr']:.2g}"
    return f"{line['value']:.7g}"


def percent(share: float) -> str:
    return f"{100 * share:,.0f}%" if share >= 0.995 else f"{100 * share:.2g}%"


def loss_words(line: Mapping[str, Any]) -> str:
    """The loss of one of the rules that `explain` gives."""
    if line["loss"] == math.inf:  # any loss is that, as a share of 0
        return "an infinite share"
    if not (estimate := line["estimate"]):
        return percent(line["loss"])
    return f"{percent(line['loss'])} \N{PLUS-MINUS SIGN} {percent(estimate['loss_stderr'])}"


def reference_words(document: Mapping[str, Any], noun: str) -> str:
    """What the losses are shares of. The noun is "value" or "cost"."""
    kind = "optimal" if document["reference"] == "optimum" else "saved policy's estimated"
    return f"{kind} {noun}, {document['reference_value']:.7g}"


def plot_losses(tables: Mapping[str, Mapping[str, Any]], kind: str) -> bytes:
    """The loss of the best rule of each size, for each of these documents of `explain`."""
    from planner.render.figures import picture

    def draw(figure: "Figure") -> None:
        chart, every = figure.subplots(), [x for each in tables.values() for x in each["rules"]]
        for label, table in tables.items():
            lines = [line for line in table["rules"] if line["loss"] < math.inf]
            sizes, losses = [x["size"] for x in lines], [100 * x["loss"] for x in lines]
            chart.plot(
                sizes,
                losses,
                "o-",
                drawstyle="steps-post",
                label=label,
                markersize=4,
                clip_on=False,
            )
            for line, size, loss in zip(lines, sizes, losses, strict=True):
                chart.annotate(
                    loss_words(line), (size, loss), (4, 4), textcoords="offset points", fontsize=8
                )
        least = min((100 * x["loss"] for x in every if 0 < x["loss"] < math.inf), default=1.0)
        chart.set_yscale("symlog", linthresh=max(least, 1e-6), linscale=0.5)
        chart.set_xscale("symlog", linthresh=12, linscale=3)
        chart.set_xticks(sizes := sorted({x["size"] for x in every}), list(map(str, sizes)))
        chart.yaxis.set_major_formatter(lambda y, _: f"{y:g}%")
        chart.minorticks_off()
        chart.set_ylim(0, 3 * max(least, chart.dataLim.y1))
        chart.set_xlim(min(sizes) - 0.5, 1.3 * max(sizes) + 1)
        is_estimated = any(line["estimate"] for line in every)
        chart.set(xlabel="size of the rule", ylabel="estimated loss" if is_estimated else "loss")
        chart.grid(alpha=0.25)
        if len(tables) > 1:
            chart.legend(frameon=False)

    return picture(draw, kind)
