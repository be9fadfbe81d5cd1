"""Rows as tables for people: repeats become one line, and methods or result files are compared."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from decimal import ROUND_FLOOR
from typing import Any, NamedTuple

from planner.bench.peers import PEERS
from planner.bench.results import Row, agree
from planner.formats.labels import bound


class Table(NamedTuple):
    """A table as text, which the terminal and the report both show."""

    title: str
    columns: Sequence[str]
    lines: list[list[str]]
    footer: str = ""


def typical(rows: Sequence[Row]) -> list[Row]:
    """For each run, the repeat with the median time, or else one that failed."""
    groups: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["problem_key"], row["problem"], row["method"]].append(row)
    ordered = [sorted(each, key=lambda row: row["seconds"] or 0) for each in groups.values()]
    return [next((r for r in each if not is_solved(r)), each[len(each) // 2]) for each in ordered]


def is_solved(row: Row) -> bool:
    return bool(row["status"] == "solved")


def overview(title: str, rows: Sequence[Row]) -> Table:
    lines = [
        [
            row["problem"],
            row["method"],
            (is_solved(row) and row["backend"]) or row["status"].replace("_", " "),
            _text(row["seconds"], ".3f"),
            _value(row) + " DISAGREES" * (row["agrees"] is False),
            "" if row["error_bound"] is None else bound(row["error_bound"], 2),
            _text(row["value_nodes"] if is_solved(row) else None, ","),
            _text(row["peak_memory_mb"], ",.0f"),
        ]
        for row in typical(rows)
    ]
    columns = ("Problem", "Method", "Result", "Seconds", "Value", "Error bound", "Nodes", "MB")
    solved = sum(map(is_solved, typical(rows)))
    return Table(title, columns, lines, f"{solved} of {len(lines)} solved.")


def against_peers(rows: Sequence[Row]) -> Table | None:
    """A peer that hit a limit counts as taking the time limit."""
    problems: dict[str, list[Row]] = defaultdict(list)
    for row in typical(rows):
        problems[row["problem_key"]].append(row)
    lines, ratios = [], []
    for each in problems.values():
        peers = [r for r in each if r["settings"].get("solver") in PEERS]
        ours = [r for r in each if r not in peers and is_solved(r)]
        best = min(peers, key=_seconds_or_limit, default=None)
        if ours and best and _seconds_or_limit(best) < math.inf:
            ratios.append(_seconds_or_limit(best) / ours[0]["seconds"])
            theirs = f"{'' if is_solved(best) else 'over '}{_seconds_or_limit(best):.3f}"
            peer = best["method"] if is_solved(best) else "none"
            lines.append(
                [best["problem"], peer, theirs, f"{ours[0]['seconds']:.3f}", f"{ratios[-1]:,.1f}"]
            )
    if not lines:
        return None
    columns = ("Problem", "Best peer", "Its seconds", "Ours", "Ratio")
    return Table("Against the peers", columns, lines, _mean_ratio(ratios))


def comparison(old: Sequence[Row], new: Sequence[Row]) -> list[dict[str, Any]]:
    """The runs that both have, known by their problem and method."""
    earlier = {(row["problem"], row["method"]): row for row in typical(old)}
    pairs = [(earlier.get((row["problem"], row["method"])), row) for row in typical(new)]
    return [
        {
            "problem": after["problem"],
            "method": after["method"],
            "old_status": before["status"],
            "new_status": after["status"],
            "old_seconds": before["seconds"],
            "new_seconds": after["seconds"],
            "speedup": before["seconds"] / after["seconds"]
            if is_solved(before) and is_solved(after)
            else None,
            "agrees": agree(before, after),
        }
        for before, after in pairs
        if before
    ]


def comparison_table(pairs: Sequence[dict[str, Any]]) -> Table:
    def outcome(pair: dict[str, Any], side: str) -> str:
        status: str = pair[f"{side}_status"]
        return f"{pair[f'{side}_seconds']:.3f}" if status == "solved" else status.replace("_", " ")

    verdicts = {True: "agree", False: "DISAGREE", None: ""}
    lines = [
        [
            p["problem"],
            p["method"],
            outcome(p, "old"),
            outcome(p, "new"),
            _text(p["speedup"], ".2f"),
            verdicts[p["agrees"]],
        ]
        for p in pairs
    ]
    ratios = [pair["speedup"] for pair in pairs if pair["speedup"]]
    columns = ("Problem", "Method", "Old seconds", "New seconds", "Speed-up", "Values")
    return Table("Old against new", columns, lines, _mean_ratio(ratios) if ratios else "")


def _mean_ratio(ratios: Sequence[float]) -> str:
    return f"Geometric mean {statistics.geometric_mean(ratios):,.2f}, least {min(ratios):,.2f}."


def _seconds_or_limit(row: Row) -> float:
    if row["status"] not in ("solved", "time_limit", "memory_limit"):
        return math.inf
    return float(row["seconds"] if is_solved(row) else row["settings"].get("time_limit", math.inf))


def _value(row: Row) -> str:
    if row["value"] is not None:
        return f"{row['value']:.10g}"
    if row["lower"] is not None:
        return f"{bound(row['lower'], 6, ROUND_FLOOR)} to {bound(row['upper'], 6)}"
    return f"max {row['max']:.10g}" if is_solved(row) and row["max"] is not None else ""


def _text(number: float | None, form: str) -> str:
    return "" if number is None else format(number, form)
