"""A posterior as bars, as a curve, or as a map over two real variables."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from planner.inference.symbolic import Posterior
from planner.model.variables import Variable
from planner.render.figures import picture
from planner.runtime.errors import InputError

_POINTS, _POINTS_ON_A_MAP, _MOST_BARS = 1500, 300, 200


def plot_posterior(
    posterior: Posterior | Mapping[str, float],
    title: str,
    windows: Mapping[Variable, tuple[float, float]],
    kind: str,
) -> bytes:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.set_title(title, wrap=True)
        if isinstance(posterior, Posterior):
            _density(axes, posterior, windows)
        elif len(posterior) > _MOST_BARS:
            raise InputError(f"a plot has at most {_MOST_BARS} bars")
        else:
            axes.barh(list(posterior), list(posterior.values()))
            axes.invert_yaxis()
            axes.set_xlabel("probability")

    return picture(draw, kind)


def _density(
    axes: Axes, posterior: Posterior, windows: Mapping[Variable, tuple[float, float]]
) -> None:
    variables = posterior.variables
    if len(variables) > 2 or not all(variable.is_real for variable in variables):
        raise InputError("a density is plotted over one or two real variables")
    grids = []
    for variable, ends in zip(variables, posterior.ranges, strict=True):
        low, high = ends if math.isfinite(ends[1] - ends[0]) else windows.get(variable, (-10, 10))
        margin = 0.04 * (high - low) or 1
        count = _POINTS if len(variables) == 1 else _POINTS_ON_A_MAP
        grids.append(np.linspace(low - margin, high + margin, count))
    mesh = np.meshgrid(*grids)
    heights = posterior.density.sample([m.ravel() for m in mesh])[0].reshape(mesh[0].shape)
    axes.set_xlabel(variables[0].name)
    if len(variables) == 2:
        extent = grids[0][0], grids[0][-1], grids[1][0], grids[1][-1]
        image = axes.imshow(heights, origin="lower", extent=extent, aspect="auto", cmap="Blues")
        axes.set_ylabel(variables[1].name)
        axes.figure.colorbar(image, label="density")
        return
    axes.fill_between(grids[0], heights, alpha=0.25)
    axes.plot(grids[0], heights)
    axes.set(ylabel="density", ylim=(0, None))
    for point, mass in posterior.masses:
        axes.axvline(point, color="C1")
        axes.annotate(
            f" P = {mass:.3g}", (point, 0.92), xycoords=("data", "axes fraction"), color="C1"
        )
