"""The value over the parameters of a sweep, with a line wherever the policy changes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from planner.model.variables import show
from planner.render.figures import picture

_RED = "#cc3311"


def plot_sweep(
    axes: Mapping[str, Sequence[Any]], rows: Sequence[Mapping[str, Any]], noun: str, kind: str
) -> bytes:
    """The rows go through the points with the last parameter changing fastest, and may end early."""
    shape = [len(values) for values in axes.values()]
    values = np.full(math.prod(shape), math.nan)
    values[: len(rows)] = [
        x if (x := row["value"]) is not None and math.isfinite(x) else math.nan for row in rows
    ]
    changes = [
        (np.unravel_index(number, shape), list(axes).index(name))
        for number, row in enumerate(rows)
        for name, change in row["changes"].items()
        if change and change["example"]
    ]

    def draw(figure: Figure) -> None:
        chart, (first, *others) = figure.subplots(), axes.values()
        is_scaled = not others and all(not isinstance(x, str) and math.isfinite(x) for x in first)
        if others:
            figure.colorbar(
                chart.pcolormesh(*map(range, shape), values.reshape(shape).T), label=noun
            )
            for (x, y), axis in changes:
                ends = ([-0.5, -0.5], [-0.5, 0.5]) if axis == 0 else ([-0.5, 0.5], [-0.5, -0.5])
                chart.plot(x + np.array(ends[0]), y + np.array(ends[1]), color=_RED, linewidth=1.4)
        else:
            xs = np.array(first if is_scaled else range(len(first)), float)
            chart.plot(xs, values, "o-", markersize=4)
            chart.set_ylabel(noun)
            for (x,), _ in changes:
                chart.axvline((xs[x - 1] + xs[x]) / 2, color=_RED, linewidth=1, linestyle="--")
        for axis_line, (name, points) in zip(
            (chart.xaxis, chart.yaxis), axes.items(), strict=False
        ):
            axis_line.set_label_text(name)
            if not is_scaled:
                places = range(0, len(points), 1 + len(points) // 12)
                axis_line.set_ticks(places, [show(points[n]) for n in places])
        chart.set_title("A red line marks a change of the policy" * bool(changes))

    return picture(draw, kind)
