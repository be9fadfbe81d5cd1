"""Solve a model over a grid of one or two parameters, and tell where its policy changes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, TypeAlias

from planner.api.solving import solve
from planner.bench.policy_changes import policy_change
from planner.bench.results import Row
from planner.bench.suite import MOST_RUNS, grid, values_of_range
from planner.bench.tables import Table
from planner.bench.worker import figures_of
from planner.formats.columns import own_names
from planner.formats.csv_files import csv_text
from planner.formats.labels import bound
from planner.formats.reading import for_horizon, with_settings
from planner.mdp.criteria import criterion_of
from planner.mdp.options import Options
from planner.model.clock import any_start
from planner.model.mdp import Model
from planner.model.variables import show, show_assignment
from planner.render.losses import loss_words, percent
from planner.runtime.errors import InputError
from planner.runtime.limits import Limits
from planner.runtime.status import Status
from planner.solution.solution import Solution

Axes: TypeAlias = Mapping[str, list[Any]]

SETTINGS = ("discount", "horizon")
"""These can be swept like parameters."""

_KEYS = ("status", "value", "lower", "upper", "error_bound", "iterations", "seconds", "message")


def axes_of(written: Sequence[tuple[str, str]]) -> Axes:
    """Each parameter's values, from ranges and values with commas between them."""
    axes = {
        name: [x for item in _items(text) for x in values_of_range(item) or [_plain(item.strip())]]
        for name, text in written
    }
    if len(axes) != len(written) or len(axes) not in (1, 2):
        raise InputError("give --over once or twice, for different parameters")
    for name, values in axes.items():
        if wrong := [
            x for x in values if isinstance(x, str) and (not x or ".." in x or name == "discount")
        ]:
            raise InputError(
                f"--over {name}: '{wrong[0]}' is neither a value nor a rising range, such as 4..20 or '0.1..0.9 by 0.2'"
            )
    if sum(1 for _ in grid(axes)) > MOST_RUNS:
        raise InputError(f"these are over {MOST_RUNS:,} runs")
    return axes


def _with_a_value(model: Model, options: Mapping[str, Any]) -> Model:
    """A finite model with no initial state starts uniformly, so its value is the mean over all states."""
    if model.initial or model.is_hybrid:
        return model
    # Another horizon may have the model read again, which would lose the added initial state.
    settings = Options(**options)
    criterion = criterion_of(model, settings)
    with Limits(settings.time_limit, settings.memory_limit).enforced("while reading the model"):
        model = for_horizon(model, criterion.horizon)
        model = with_settings(model, criterion.horizon, criterion.discount)
    return replace(model, initial=any_start(model))


def sweep(
    read: Callable[[Mapping[str, str]], Model],
    axes: Axes,
    options: Mapping[str, Any],
    loss: float | None,
) -> Iterator[Row]:
    """A row for each point, as it is solved. `read` gives the model with these parameters set.

    The runs share one process, unlike those of a suite, so that each can start from the values of
    its neighbour. Given a `loss`, each row also has the shortest rule within that.
    """
    names, width = list(axes), len(list(axes.values())[-1])
    above: list[Solution | None] = [None] * width  # the latest solution in each column
    for number, point in enumerate(grid(axes)):
        column = number % width
        neighbours = {names[-1]: above[column - 1] if column else None}
        neighbours |= {names[0]: above[column]} if len(names) == 2 else {}
        settings = {name: x for name, x in point.items() if name in SETTINGS}
        try:
            model = read({name: show(x) for name, x in point.items() if name not in SETTINGS})
            nearest = next(filter(None, neighbours.values()), None)
            given = {**options, **settings}
            solution = solve(_with_a_value(model, given), start_from=nearest, **given)
        except InputError as error:
            raise InputError(f"with {show_assignment(point)}: {error.cause}", error.at) from None
        figures = figures_of(solution.summary)
        is_solved = solution.summary["status"] == Status.SOLVED
        changes = {n: policy_change(x, solution) for n, x in neighbours.items() if x and is_solved}
        above[column] = solution if is_solved else None
        row = {"set": point, **{key: figures[key] for key in _KEYS}, "changes": changes}
        yield row | (
            {"explanation": _explanation(solution, loss, options)} if loss is not None else {}
        )
        if figures["status"] == Status.INTERRUPTED:
            return


def _explanation(
    solution: Solution, loss: float, options: Mapping[str, Any]
) -> dict[str, Any] | None:
    from planner.api.explaining import explain

    try:
        limits = {key: options.get(key) for key in ("time_limit", "memory_limit")}
        return (
            explain(solution, loss, seed=0, **limits)
            if solution.summary["status"] == Status.SOLVED
            else None
        )
    except (InputError, TimeoutError, MemoryError):
        return None


def _plain(text: str) -> Any:
    """A number if that keeps all its digits, or else the text for `--set`."""
    if re.fullmatch(r"[-+]?[0-9]{1,999}", text):
        return int(text)
    if re.fullmatch(r"[-+]?(inf|([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?)", text):
        return float(text) if Decimal(repr(float(text))) == Decimal(text) else text
    return text


def _items(text: str) -> list[str]:
    """The parts between the commas that stand outside brackets and quotes."""
    items, depth = [""], 0
    for piece in re.findall(r'"[^"]*"|.', text, re.DOTALL):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if piece == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += piece
    return items


def change_words(row: Row) -> str:
    """How the policy differs from that of the point before it."""
    if not row["changes"]:
        return ""
    if (change := next(iter(row["changes"].values()))) is None:
        return "not compared"
    if not (example := change["example"]):
        return "same" if change["states"] is not None else "same in sampled states"
    count = change["states"]
    amount = (
        f"{count:,} state{'s' * (count > 1)}"
        if count
        else f"about {percent(change['share'])} of the states"
    )
    where = show_assignment(dict(list(example["state"].items())[:6])) + " ..." * (
        len(example["state"]) > 6
    )
    return (
        f"changes in {amount}, as from {example['before']} to {example['after']}"
        + f" at {where}" * bool(where)
    )


def sweep_table(title: str, rows: Sequence[Row], noun: str) -> Table:
    has_rules = "explanation" in rows[0]
    columns = [*rows[0]["set"], noun, "error", "backups", "policy", *["loss", "rule"] * has_rules]
    lines = []
    for row in rows:
        value = "" if row["value"] is None else f"{row['value']:.7g}"
        line = [
            *map(show, row["set"].values()),
            value if row["status"] == Status.SOLVED else row["status"],
        ]
        line += [bound(row["error_bound"], 2), f"{row['iterations']:,}", change_words(row)]
        found = row.get("explanation")
        lines.append(
            line
            + ([loss_words(found), found["rule"]] if found else ["", "(none found)"] * has_rules)
        )
    return Table(title, columns, lines)


def sweep_csv(rows: Sequence[Row]) -> str:
    names, keys = list(rows[0]["set"]), ["rule", "size", "loss"] * ("explanation" in rows[0])
    shares = [f"changed_along_{name}" for name in names]

    def line(row: Row) -> list[Any]:
        changes = [(row["changes"].get(name) or {}).get("share") for name in names]
        return [
            *row["set"].values(),
            *map(row.get, _KEYS),
            *changes,
            *map((row.get("explanation") or {}).get, keys),
        ]

    return csv_text([*names, *own_names([*_KEYS, *shares, *keys], names)], map(line, rows))
