"""Value and policy as curves over one variable, or as maps over two."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from planner.formats.labels import NO_ACTION_LABEL
from planner.model.variables import Variable, show
from planner.render.looks import NEUTRAL, action_colour
from planner.render.slices import Slice
from planner.runtime.errors import InputError
from planner.solution.solution import Solution

_MOST_PARAMETERS = 6
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "svg.fonttype": "none",
}


class Series(NamedTuple):
    label: str
    solution: Solution
    steps_to_go: int | None


class _Layer(NamedTuple):
    """One quantity, for each series."""

    title: str
    grids: list[NDArray[np.float64]]
    names: Sequence[str] = ()  # of the actions that the grids number, from -1


def plot(series: Sequence[Series], view: Slice, what: str, kind: str) -> bytes:
    """Curves share a chart, and maps stand side by side."""
    shapes = {
        (tuple(s.solution.actions), *[(v.name, v.domain) for v in s.solution.variables])
        for s in series
    }
    if len(shapes) > 1:
        raise InputError("solutions on one plot must have the same variables and actions")
    layers = _layers(series, view, what)
    labels = [each.label for each in series]
    is_map = len(view.axes) == 2
    with mpl.rc_context(STYLE):
        rows, columns = (len(layers), len(series)) if is_map else (len(layers), 1)
        if is_map and len(series) == 1:
            rows, columns = columns, rows
        size = (4.2 * columns, 3.5 * rows) if is_map else (6.5, 0.6 + 2.4 * rows)
        figure = Figure(figsize=size, layout="constrained")
        charts = figure.subplots(rows, columns, squeeze=False).reshape(len(layers), -1)
        for layer, row in zip(layers, charts, strict=True):
            if is_map:
                _maps(figure, list(row), layer, labels, view)
            else:
                _curves(row[0], layer, labels, view)
        figure.suptitle(view.caption, fontsize=9)
        figure.savefig(content := io.BytesIO(), format=kind, dpi=130)
    return content.getvalue()


def _layers(series: Sequence[Series], view: Slice, what: str) -> list[_Layer]:
    solution = series[0].solution
    values = [view.values(s.solution, s.steps_to_go) for s in series]
    layers = [_Layer("value", [np.where(np.abs(v) < 1e200, v, np.nan) for v in values])] * (
        what != "policy"
    )
    if what == "value":
        return layers
    decisions = [
        [np.where(v == -np.inf, np.nan, grid) for grid in view.decisions(s.solution, s.steps_to_go)]
        for s, v in zip(series, values, strict=True)
    ]
    used = [
        n for n in range(len(solution.actions)) if any((each[0] == n).any() for each in decisions)
    ]
    parameters = [
        _Layer(
            parameter.name
            if len(solution.actions) == 1
            else f"{parameter.name} of {solution.actions[n]}",
            [np.where(each[0] == n, each[min(place, len(each) - 1)], np.nan) for each in decisions],
        )
        for n in used
        for place, parameter in enumerate(solution.action_parameters[n], start=1)
    ]
    if len(solution.actions) > 1 or not parameters:
        layers.append(
            _Layer("action", [each[0] for each in decisions], [NO_ACTION_LABEL, *solution.actions])
        )
    return layers + parameters[:_MOST_PARAMETERS]


def _curves(chart: Axes, layer: _Layer, labels: list[str], view: Slice) -> None:
    ((variable, points),) = view.axes.items()
    if layer.names:
        _bands(chart, layer, points)
        chart.set_yticks(range(len(labels)), labels)
    else:
        for grid, label in zip(layer.grids, labels, strict=True):
            chart.plot(
                points,
                grid,
                "-" if variable.is_real else "o-",
                label=label,
                linewidth=1.4,
                markersize=3,
            )
        chart.grid(alpha=0.25)
        chart.set_ylabel(layer.title)
        if len(labels) > 1 and chart is chart.figure.axes[0]:
            chart.legend(frameon=False)
    chart.set_xlim(
        points[0] - 0.5 * (not variable.is_real), points[-1] + 0.5 * (not variable.is_real)
    )
    _name_axis(chart.xaxis, variable)


def _bands(chart: Axes, layer: _Layer, points: NDArray[Any]) -> None:
    """One row of colours for each series."""
    _actions(chart, layer, points, np.arange(len(layer.grids)), np.array(layer.grids))
    _action_legend(chart, layer)


def _maps(
    figure: Figure, charts: list[Axes], layer: _Layer, labels: list[str], view: Slice
) -> None:
    (first, xs), (second, ys) = view.axes.items()
    shown = np.concatenate([grid[~np.isnan(grid)] for grid in layer.grids])
    low, high = (shown.min(), shown.max()) if len(shown) else (0, 1)
    for chart, grid, label in zip(charts, layer.grids, labels, strict=True):
        if layer.names:
            _actions(chart, layer, xs, ys, grid.T)
        else:
            mesh = chart.pcolormesh(xs, ys, grid.T, vmin=low, vmax=high, rasterized=True)
        chart.set_facecolor(NEUTRAL)
        chart.set_title(f"{layer.title}, {label}" if len(labels) > 1 else layer.title)
        _name_axis(chart.xaxis, first)
        _name_axis(chart.yaxis, second)
    if layer.names:
        _action_legend(charts[-1], layer)
    else:
        figure.colorbar(mesh, ax=charts)


def _actions(
    chart: Axes, layer: _Layer, xs: NDArray[Any], ys: NDArray[Any], grid: NDArray[Any]
) -> None:
    def edges(points: NDArray[Any]) -> NDArray[Any]:
        half = (points[1] - points[0]) / 2 if len(points) > 1 else 0.5
        return np.append(points - half, points[-1] + half)

    colours = ListedColormap([action_colour(number - 1) for number in range(len(layer.names))])
    chart.pcolormesh(
        edges(xs),
        edges(ys),
        grid,
        cmap=colours,
        vmin=-1.5,
        vmax=len(layer.names) - 1.5,
        rasterized=True,
    )


def _action_legend(chart: Axes, layer: _Layer) -> None:
    used = sorted({int(n) for grid in layer.grids for n in np.unique(grid[~np.isnan(grid)])})
    patches = [Patch(color=action_colour(n)) for n in used]
    chart.legend(
        patches,
        [layer.names[n + 1] for n in used],
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )


def _name_axis(axis: Any, variable: Variable) -> None:
    axis.set_label_text(variable.name)
    if values := variable.domain.values:
        positions = range(0, len(values), 1 + len(values) // 12)
        axis.set_ticks(positions, [show(values[position]) for position in positions])
