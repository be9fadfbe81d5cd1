"""How the bounds closed over time, as a table or as a plot."""

import io
import math
from collections.abc import Sequence

from planner.formats.states import csv_text
from planner.runtime.bounds import Point

KINDS = ("csv", "png", "svg", "pdf")


def written_trace(trace: Sequence[Point], seconds: float, label: str, kind: str) -> bytes:
    if kind == "csv":
        return csv_text(Point._fields, trace).encode()

    import matplotlib as mpl
    from matplotlib.figure import Figure

    from planner.render.plots import STYLE

    points = [*trace, *[last._replace(seconds=seconds) for last in trace[-1:]]]
    with mpl.rc_context(STYLE | {"text.parse_math": True}):  # for the ticks; no user text is here
        figure = Figure(figsize=(6, 3.6), layout="constrained")
        axes = figure.subplots()
        for place, name in enumerate(Point._fields[1:], start=1):
            if shown := [(p.seconds, p[place]) for p in points if math.isfinite(p[place])]:
                style = "--" if name.startswith("sampled") else "-"
                times, values = zip(*shown, strict=True)
                axes.step(
                    times,
                    values,
                    style,
                    where="post",
                    color=f"C{1 - place % 2}",
                    label=name.replace("_", " "),
                )
        axes.set(xlabel="seconds", ylabel=label, xscale="log")
        if axes.lines:
            axes.legend()
        picture = io.BytesIO()
        figure.savefig(picture, format=kind, dpi=150)
    return picture.getvalue()
