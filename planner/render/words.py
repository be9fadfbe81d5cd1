"""Phrases that the commands and the report share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planner.model.mdp import Model
    from planner.solution.solution import Solution


def worded(solution: "Solution", rows: Sequence[tuple[str, str]]) -> Sequence[tuple[str, str]]:
    """The rows with labels that speak of costs, if the solution's figures are costs."""
    if not solution.minimizes:
        return rows
    return [(label.replace("value", "cost").replace("earns", "costs"), x) for label, x in rows]


def budget_rows(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    rows = []
    for name, each in summary.get("budgets", {}).items():
        end = "at least" if each["relation"] == ">=" else "at most"
        price = "" if each["shadow_price"] is None else f"; shadow price {each['shadow_price']:.6g}"
        rows.append(
            ("budget", f"{name} uses {float(each['use']):.8g} of {end} {each['limit']:.8g}{price}")
        )
    return rows


def counted(count: int, noun: str) -> str:
    from decimal import Decimal

    number = f"{count:,}" if count < 10**15 else f"{Decimal(count):.2e}"
    return f"{number} {noun}{'' if count == 1 else 's'}"


def state_space(model: "Model") -> str:
    reals = sum(state.is_real for state in model.states)
    count = model.state_count // (len(model.clock.variable.domain) if model.clock else 1)
    if not reals:
        return counted(count, "state")
    finite = f" in {counted(count, 'finite state')}" * (count > 1)
    return counted(reals, "real variable") + finite
