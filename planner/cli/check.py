"""`planner check`"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from planner.cli import common
from planner.runtime.errors import listing

if TYPE_CHECKING:
    from planner.model.network import Network

_MOST_VARIABLES_LISTED = 40


@click.command(short_help="Read and validate a model, and describe its network.")
@common.model_arguments
@common.output_option("FILE", "Draw the network as .dot, .svg, .png or .pdf.")
@click.option("--all-states", is_flag=True, help="Check unreachable states too.")
@common.json_option
def check(
    model_name: str,
    instance: str | None,
    settings: Sequence[str],
    output: Path | None,
    all_states: bool,
    as_json: bool,
) -> None:
    """Check MODEL for faults in the states that would be solved, without solving it.

    \b
    Example:
      planner check coffee -o network.png
    """
    from planner.api.examining import checked
    from planner.model.network import Network
    from planner.render.export import write_drawing
    from planner.render.network_drawing import network_to_dot, static_to_dot

    model = common.open_subject(model_name, instance, settings)
    facts, cut_short = checked(model, all_states)
    if cut_short:
        common.note(cut_short)
    if output:
        write_drawing(
            output, static_to_dot(model) if isinstance(model, Network) else network_to_dot(model)
        )
    if as_json:
        common.print_json(facts)
        return
    if isinstance(model, Network):
        _print_network(model)
        return
    subjects = {
        "variables": "next value",
        "observations": "observation",
        "intermediates": "intermediate",
    }
    rows = _shortened(
        (v["name"], f"{v['type']}; {subject} reads {listing(v['parents']) or 'nothing'}")
        for key, subject in subjects.items()
        for v in facts[key]
    )
    rows.append(("actions", listing(facts["actions"] or ["too many to list"])))
    for action, each in facts["parameters"].items():
        rows.append((action, ", ".join(f"{name}: {kind}" for name, kind in each.items())))
    if facts["noise"]:
        rows.append(("adversary", f"picks {listing(facts['noise'])}"))
    paid = "cost" if model.minimizes else "reward"
    rows += [("clock", facts["clock"])] * bool(facts["clock"])
    rows.append((paid, f"reads {listing(facts['reward_parents']) or 'nothing'}"))
    rows += [("budget", f"{name} {limit}") for name, limit in facts["budgets"].items()]
    rows.append(("initial state", "given" if model.initial else "not given"))
    rows += [
        (k, f"{getattr(model, k):g}")
        for k in ("discount", "horizon", "tolerance")
        if facts[k] is not None
    ]
    rows = [(k, "average" if k == "horizon" and model.is_average else text) for k, text in rows]
    count = len(facts["actions"] or ())
    actions = common.counted(count, "action") if count else "very many actions"
    common.print_rows(f"{model.source.name} is valid: {common.state_space(model)}, {actions}", rows)


def _print_network(network: "Network") -> None:
    parents = {v: [parent.name for parent in each] for v, each in network.parents.items()}
    factors = len(network.factors)
    verbs = dict.fromkeys(network.decisions, "sees")
    rows = _shortened(
        (v.name, f"{v.domain}; {verbs.get(v, 'reads')} {listing(each) or 'nothing'}")
        for v, each in parents.items()
    )
    size = f"{common.counted(len(parents), 'variable')}, {common.counted(factors, 'factor')}"
    common.print_rows(f"{network.source.name} is a valid network: {size}", rows)


def _shortened(variables: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    hidden = len(rows := list(variables)) - _MOST_VARIABLES_LISTED
    return rows[:_MOST_VARIABLES_LISTED] + [("...", f"and {hidden:,} more")] * (hidden > 0)
