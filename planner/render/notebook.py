"""How models, solutions and diagrams show themselves in a notebook. Users' names stay text."""

import html
import math
import shutil
from collections.abc import Sequence

from planner.formats.labels import bound
from planner.model.mdp import Model
from planner.render import dot
from planner.render.export import folder_drawings
from planner.render.network_drawing import network_to_dot
from planner.runtime.errors import InputError, listing
from planner.solution.solution import Solution

_MOST_VARIABLES = 20  # that are listed or drawn


def svg_of(drawing: str) -> str | None:
    """The drawing as SVG, or None without Graphviz."""
    if not shutil.which("dot"):
        return None
    text = dot.render(drawing, "svg").decode()
    return text[text.index("<svg") :]


def model_html(model: Model) -> str:
    """The variables and the settings, and the network if it is small."""
    rows = [(v.name, str(v.domain)) for v in model.states[:_MOST_VARIABLES]]
    if (hidden := len(model.states) - _MOST_VARIABLES) > 0:
        rows.append(("...", f"and {hidden:,} more variables"))
    if model.observations:
        rows.append(("observations", listing(v.name for v in model.observations)))
    try:
        rows.append(("actions", listing(model.action_names)))
    except InputError as error:
        rows.append(("actions", error.cause))
    rows.append(("discount", f"{model.discount:g}"))
    rows += [("horizon", str(model.horizon))] * (model.horizon is not None)
    is_small = len(model.dynamics) <= _MOST_VARIABLES
    return _page(model.source.name, rows, network_to_dot(model) if is_small else None)


def solution_html(solution: Solution) -> str:
    """The main figures of the summary, and the policy if it is small."""
    s = solution.summary
    rows = [("status", s["status"])]
    if s["value"] is not None:
        rows.append(("cost" if solution.minimizes else "value", f"{s['value']:.10g}"))
    if s["min"] is not None and s["max"] is not None:
        rows.append(("all states", f"{s['min']:.6g} to {s['max']:.6g}"))
    if "error_bound" in s:
        rows.append(("value error", f"at most {bound(s['error_bound'])}"))
    rows.append(("policy loss", f"at most {bound(s['policy_loss_bound'])}"))
    if "discount" in s:
        rows.append(("horizon", "infinite" if s["horizon"] == math.inf else str(s["horizon"])))
        rows.append(("discount", f"{s['discount']:g}"))
    rows += [("backend", s["backend"]), ("time", f"{s['seconds']['solve']:.3g} s")]
    return _page(f"Solution of {s['model']}", rows, folder_drawings(solution).get("policy.dot"))


def _page(title: str, rows: Sequence[tuple[str, str]], drawing: str | None) -> str:
    left = 'style="text-align: left"'
    lines = [
        f"<tr><th {left}>{html.escape(label)}</th><td {left}>{html.escape(text)}</td></tr>"
        for label, text in rows
    ]
    table = f"<table><caption>{html.escape(title)}</caption>{''.join(lines)}</table>"
    picture = f'<div style="overflow: auto">{(drawing and svg_of(drawing)) or ""}</div>'
    style = "display: flex; flex-wrap: wrap; gap: 2em; align-items: start"
    return f'<div style="{style}">{table}{picture}</div>'
