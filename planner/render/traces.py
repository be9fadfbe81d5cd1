"""How the bounds closed over time, as a table or as a plot."""

import math
from collections.abc import Sequence
from typing import Any

from planner.formats.csv_files import csv_text
from planner.runtime.bounds import TracePoint

KINDS = ("csv", "png", "svg", "pdf")


def written_trace(trace: Sequence[TracePoint], seconds: float, label: str, kind: str) -> bytes:
    if kind == "csv":
        return csv_text(TracePoint._fields, trace).encode()

    from planner.render.figures import picture

    points = [*trace, *[last._replace(seconds=seconds) for last in trace[-1:]]]

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        for place, name in enumerate(TracePoint._fields[1:], start=1):
            if shown := [(p.seconds, p[place]) for p in points if math.isfinite(p[place])]:
                line = "--" if name.startswith("sampled") else "-"
                look = {"color": f"C{1 - place % 2}", "label": name.replace("_", " ")}
                axes.step(*zip(*shown, strict=True), line, where="post", **look)
        axes.set(xlabel="seconds", ylabel=label, xscale="log")
        if axes.lines:
            axes.legend()

    return picture(draw, kind, has_formulas=True)  # no text of the user's is here
