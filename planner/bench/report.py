"""One HTML file with the tables, and plots of time, nodes and error against size."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from planner.bench.results import Row
from planner.bench.tables import Table, against_peers, is_solved, overview, typical
from planner.render.figures import picture

_MEASURES = {"seconds": "Seconds", "value_nodes": "Value nodes", "error_bound": "Error bound"}
_MARKERS = "osD^vP*X"
_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
svg { width: 100%; height: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.15rem 0.7rem; border-bottom: 1px solid #ddd; text-align: right; }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left; }
"""


def to_html(title: str, rows: Sequence[Row]) -> str:
    families: dict[str, list[Row]] = defaultdict(list)
    for row in typical(rows):
        if row["sweep"] and is_solved(row):
            families[row["family"]].append(row)
    methods = list(dict.fromkeys(row["method"] for row in rows))
    parts = [f"<h1>{escape(title)}</h1>", _list(_provenance(rows))]
    parts += [_table(peers)] if (peers := against_peers(rows)) else []
    parts += [f"<h2>{escape(name)}</h2>{_plots(each, methods)}" for name, each in families.items()]
    parts.append(_table(overview("All runs", rows)))
    told = [r for r in rows if r["message"] and r["status"] != "skipped"]
    if notes := [f"{r['problem']}, {r['method']}: {r['message']}" for r in told]:
        parts += ["<h2>Messages</h2>", _list(notes)]
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{_CSS}</style>'
    return "\n".join(
        [f'<!doctype html>\n<html lang="en"><head>{head}</head><body>', *parts, "</body></html>\n"]
    )


def _provenance(rows: Sequence[Row]) -> list[str]:
    solvers = [(row["settings"].get("solver", "planner"), row["version"]) for row in rows]
    versions = ", ".join(dict.fromkeys(f"{name} {version}" for name, version in solvers if version))
    days = sorted({row["date"][:10] for row in rows if row["date"]})
    facts = [
        *dict.fromkeys(row["machine"] for row in rows),
        versions,
        " to ".join(days[:1] + days[1:][-1:]),
    ]
    return [
        *filter(None, facts),
        "Times leave out reading and writing. Of repeats, the median is shown.",
    ]


def _plots(rows: Sequence[Row], methods: Sequence[str]) -> str:
    def draw(figure: Figure) -> None:
        lines = {}
        for axes, (key, label) in zip(figure.subplots(1, 3), _MEASURES.items(), strict=True):
            for number, method in enumerate(methods):
                points = sorted(
                    (r["size"], r[key]) for r in rows if r["method"] == method and r[key]
                )
                if points:
                    look = {"color": f"C{number}", "marker": _MARKERS[number % len(_MARKERS)]}
                    (lines[method],) = axes.plot(*zip(*points, strict=True), markersize=4, **look)
            axes.set(title=label, yscale="log" if axes.lines else "linear")
            axes.set_xlabel(rows[0]["sweep"], parse_math=False)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.grid(alpha=0.3)
        legend = figure.legend(lines.values(), lines, loc="outside right upper", frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)

    blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    svg = picture(draw, "svg", (11, 3.3), has_formulas=True, metadata=blank).decode()
    return svg[svg.index("<svg") :]


def _table(table: Table) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    body = line(table.columns, "th") + "".join(line(cells, "td") for cells in table.lines)
    return f"<h2>{escape(table.title)}</h2><p>{escape(table.footer)}</p><table>\n{body}</table>"


def _list(items: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"
