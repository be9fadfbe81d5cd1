"""One HTML file that tells all about a solution, and needs no network."""

import json
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any

from plotly.offline import get_plotlyjs

from planner.render.graph_drawing import graph_to_rules
from planner.render.losses import ESTIMATES, loss_words, reference_words, value_words
from planner.render.report_data import report_data, steps_shown
from planner.runtime.errors import InputError
from planner.solution.graph import PolicyGraph
from planner.solution.solution import Solution

_LONGEST_OPEN = 5  # the size of a rule that is shown without a click
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; color: #222; }
h1 { font-size: 1.3rem; } h2 { font-size: 1.1rem; margin-top: 1.8rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.15rem 1.2rem 0.15rem 0; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top; }
pre { margin: 0; white-space: pre-wrap; max-height: 30rem; overflow: auto; font-size: 13px; }
#state { display: flex; flex-wrap: wrap; gap: 0.3rem 1.2rem; max-height: 14rem; overflow: auto; }
#state input { width: 6rem; }
#alternatives { display: block; max-height: 16rem; overflow: auto; }
#maps { display: flex; flex-wrap: wrap; } #maps > div { flex: 1 1 26rem; height: 24rem; min-width: 0; }
"""
_EXPLORER = """
<h2>A state{when}</h2>
<form id="state"></form>
<p id="answer" aria-live="polite"></p>
<table id="alternatives"></table>
<h2>A map</h2>
<p><label>Across <select id="x"></select></label> <label>Up <select id="y"></select></label>
The other variables are as in the form above. A click on a map sets the form.</p>
<div id="maps"><div id="value-map"></div><div id="action-map"></div></div>
"""


def to_html(
    solution: Solution,
    heading: str,
    summary: Sequence[tuple[str, str]],
    rules: Mapping[str, Any] | str,
    steps_to_go: int | None,
) -> str:
    """`rules` is the document of `explain`, or the reason why there is none."""
    rows = [f"<tr><th>{escape(label)}</th><td>{escape(text)}</td></tr>" for label, text in summary]
    parts = [f"<h1>{escape(heading)}</h1>", f'<table id="summary">{"".join(rows)}</table>']
    if isinstance(solution.policy, PolicyGraph):
        graph = graph_to_rules(solution.policy, solution.actions, None)
        parts += ["<h2>The policy graph</h2>", f"<pre>{escape(graph)}</pre>"]
    else:
        parts += ["<h2>Rules</h2>", _rules(solution, rules), *_explorer(solution, steps_to_go)]
    head = [
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f'<link rel="icon" href="data:,"><title>{escape(solution.summary["model"])}</title>',
        f"<style>{_CSS}</style>",
    ]
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en"><head>',
            *head,
            "</head><body>",
            *parts,
            "</body></html>\n",
        ]
    )


def _explorer(solution: Solution, steps_to_go: int | None) -> list[str]:
    """The form and the maps, with their data and scripts."""
    try:
        data = json.dumps(
            report_data(solution, steps_to_go), allow_nan=False, separators=(",", ":")
        )
    except InputError as error:
        return [f"<p>There is no form and no map: {escape(error.cause)}.</p>"]
    is_timeless = solution.is_stationary or solution.clock
    when = "" if is_timeless else f", with {steps_shown(solution, steps_to_go)} steps to go"
    safe = data.replace("<", "\\u003c")  # so that no name can end the script
    own = (files("planner.render") / "report.js").read_text(encoding="utf-8")
    return [
        _EXPLORER.format(when=when),
        f'<script id="data" type="application/json">{safe}</script>',
        *[f"<script>{script}</script>" for script in (get_plotlyjs(), own)],
    ]


def _rules(solution: Solution, document: Mapping[str, Any] | str) -> str:
    if isinstance(document, str):
        return f"<p>There is no rule: {escape(document)}.</p>"
    noun, lines, rows = (
        "cost" if solution.minimizes else "value",
        document.get("rules", [document]),
        [],
    )
    for line in lines:
        rule = f"<pre>{escape(line['rule'])}</pre>"
        rule = (
            rule
            if line["size"] <= (_LONGEST_OPEN if len(lines) > 1 else 10 * _LONGEST_OPEN)
            else f"<details><summary>Show</summary>{rule}</details>"
        )
        cells = [f"{line['size']:,}", value_words(line), loss_words(line), rule]
        rows.append(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>")
    note = f"Each loss is a share of the {reference_words(document, noun)}."
    note += "".join([f" {ESTIMATES.format(**x['estimate'])}" for x in lines if x["estimate"]][:1])
    header = f"<tr><th>size</th><th>{noun}</th><th>loss</th><th>rule</th></tr>"
    return f'<p>{escape(note)}</p><table id="rules">{header}{"".join(rows)}</table>'
