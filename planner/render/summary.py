"""The few lines that end a solve."""

import math
from decimal import ROUND_FLOOR
from typing import cast

from planner.diagrams.stored import StoredTable
from planner.formats.labels import bound
from planner.model.mdp import Model
from planner.render.words import budget_rows, counted, state_space, worded
from planner.solution.solution import Solution
from planner.solution.stages import DiagramValues

_ENDINGS = {
    "solved": "Solved",
    "time_limit": "The time limit stopped",
    "memory_limit": "The memory limit stopped",
    "accuracy_limit": "The error that was asked for could not be proven for",
    "interrupted": "Interrupted",
    "refused": "Only partly solved",
}
_AIMS = {"total": "expected total", "average": "long-run average"}


def described(
    solution: Solution, model: Model, has_bounds: bool = True
) -> tuple[str, list[tuple[str, str]]]:
    """A heading, and labelled lines. `has_bounds` adds those on an exact value too."""
    s = solution.summary
    horizon = "infinite horizon" if s["horizon"] == math.inf else f"horizon {s['horizon']}"
    aim = _AIMS.get(s.get("criterion", ""), f"{horizon}, discount {s['discount']:g}")
    size = f"{state_space(model)}, {counted(len(solution.actions), 'action')}"
    if solution.action_defaults is not None:
        size = f"{state_space(model)}, {counted(len(solution.action_defaults), 'action variable')}"
    is_learned = s["backend"] == "learned" and not solution.policy.is_empty
    has_beliefs = solution.policy.observations and not is_learned
    rows = _belief_rows(solution) if has_beliefs else _state_rows(solution, model)
    if is_learned:
        rows = _learned_rows(solution)
    elif has_bounds and s["lower"] is not None and "optimal value" not in dict(rows):
        rows.insert(1, ("optimal value", between(s["lower"], cast(float, s["upper"]))))
    cost = f"{sum(s['seconds'].values()):.2f} s, {s['peak_memory_mb']:.0f} MB"
    work = counted(s["backups" if has_beliefs else "iterations"], "backup")
    work = f"{counted(s['iterations'], 'round')} of learning" if is_learned else work
    work = counted(s["iterations"], "round") if s["backend"] in ("grid", "search") else work
    work += f" ({s['resumed_from']:,} of them earlier)" if s["resumed_from"] else ""
    if symmetry := s.get("symmetry"):
        states = counted(count, "state") if (count := symmetry["states"]) else "the states"
        left = f"{states} and {counted(symmetry['actions'], 'action')} remain"
        rows.append(("symmetry", f"{symmetry['description']}; {left}"))
    rows += [
        ("backend", f"{s['backend']}: {s['backend_reason']}"),
        ("work", f"{work}, {cost}"),
    ]
    return f"{_ENDINGS[s['status']]} {s['model']}: {size}, {aim}", list(worded(solution, rows))


def between(lower: float, upper: float) -> str:
    return f"between {bound(lower, 8, ROUND_FLOOR)} and {bound(upper, 8)}"


def _learned_rows(solution: Solution) -> list[tuple[str, str]]:
    s = solution.summary
    if not (estimate := s.get("estimate")):
        return [("policy earns", "not known, as the model has no initial state")]
    mean, lower, upper = estimate["mean"], cast(float, s["lower"]), cast(float, s["upper"])
    gain = max(0.0, mean - lower if solution.minimizes else upper - mean)
    share = f", or {gain / abs(mean):.1%}" if 0 < abs(mean) < math.inf else ""
    sample = f"an estimate from {counted(estimate['episodes'], 'episode')}"
    return [
        ("policy earns", f"{mean:.6g} ± {estimate['stderr']:.2g} ({sample})"),
        ("optimal value", between(lower, upper)),
        *[("gap", f"{gain:.4g}{share}, from that estimate to the bound")] * (gain < math.inf),
    ]


def _belief_rows(solution: Solution) -> list[tuple[str, str]]:
    s = solution.summary
    earned = "nothing was reached" if s["value"] is None else f"{s['value']:.10g}"
    if solution.in_rewards["upper"] == -math.inf:
        earned += ", as every policy risks an illegal action, or a reward of -inf"
    is_wider = s["status"] == "solved" and s["error_bound"] > s["tolerance"]
    aim = f"tolerance {s['tolerance']:g}" + ", but rounding hides the rest" * is_wider
    return [
        ("policy earns", earned),
        ("optimal value", between(cast(float, s["lower"]), cast(float, s["upper"]))),
        ("policy loss", f"at most {bound(s['policy_loss_bound'])} ({aim})"),
        (
            "policy graph",
            f"{counted(s['policy_nodes'], 'node')}; {s['value_nodes']:,} with those for other beliefs",
        ),
    ]


def _state_rows(solution: Solution, model: Model) -> list[tuple[str, str]]:
    s = solution.summary
    is_solved = s["status"] == "solved"
    rows = []
    if s["value"] is not None:
        rows.append(
            ("value a step" if solution.is_average else "initial value", f"{s['value']:.10g}")
        )
    if s["lower"] is not None and s["upper"] is not None and (s["approximation"] or not is_solved):
        ends = bound(s["lower"], 6, ROUND_FLOOR), bound(s["upper"], 6)
        rows.append(("optimal value", "between {} and {}".format(*ends)))
    if ends_at_first := s.get("initial_range"):
        rows.append(("initial states", "{:.10g} to {:.10g}".format(*ends_at_first)))
    rows += budget_rows(s)
    if drawn := len(getattr(solution.policy, "lotteries", ())):
        rows.append(("policy", f"draws its action in {counted(drawn, 'state')}"))
    if not is_solved:
        cause = "unfinished"
    elif s["approximation"]:
        cause = "approximate"
    else:
        cause = "tolerance and rounding" if solution.is_stationary else "exact, but for rounding"
    value, policy = counted(s["value_nodes"], "node"), counted(s["policy_nodes"], "node")
    size = "diagrams", f"value {value}, policy {policy}"
    if s["backend"] == "lumped" and _ends_with_a_table(solution):
        size = "sizes", f"value a table of {s['value_nodes']:,} entries, policy {policy}"
    if solution.has_only_counts:
        size = "diagrams", f"{size[1]}, over the counts"
    if solution.has_only_orbits:
        size = "tables", "a value and the best actions for each orbit of states"
    if s["backend"] == "factored":
        size = "local terms", f"{counted(s['value_nodes'], 'number')} in their tables"
    if s["backend"] == "search":
        size = "elsewhere", "the policy looks one step ahead on the heuristic"
    if s["backend"] == "grid":
        size = "cells", f"{counted(s['value_nodes'], 'node')} in their trees"
    if s["solved_states"] == "partial":
        rows.append(("solved", "not all states: the first, and those whose bounds are as close"))
    elif s["solved_states"] != "all":
        count = (
            counted(s["solved_state_count"], "state") if s["solved_state_count"] else "the states"
        )
        scope = {
            "reachable": "that can be reached",
            "decided": "that graph search decided",
            "searched": "that the search needed",
            "by_step": "in all; with k steps to go, only those that the other steps reach",
        }[s["solved_states"]]
        if s["solved_states"] == "by_step" and not s["solved_state_count"]:
            count, scope = "with k steps to go,", "only the states that the other steps reach"
        rows.append(("solved", f"{count} {scope}"))
    elif model.initial and not (model.is_hybrid or solution.policy.is_empty):
        rows.append(("solved", "every state"))
    if s["min"] is not None:
        rows.append(("all values", f"{s['min']:.6g} to {s['max']:.6g}"))
    return [
        *rows,
        ("value error", f"at most {bound(s['error_bound'])} ({cause})"),
        ("policy loss", f"at most {bound(s['policy_loss_bound'])}"),
        *([("caveat", s["caveat"])] if "caveat" in s else []),
        size,
    ]


def _ends_with_a_table(solution: Solution) -> bool:
    values = solution.value_function
    last = values.stages.items[-1:] if isinstance(values, DiagramValues) else []
    return any(isinstance(stage.value, StoredTable) for stage in last)
