"""`planner check`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common
from planner.runtime.errors import TooLarge, listing

if TYPE_CHECKING:
    from planner.model.mdp import LocatedExpr, Model
    from planner.model.network import Network
    from planner.model.variables import Variable

_MOST_VARIABLES_LISTED = 40


@click.command(short_help="Read and validate a model, and describe its network.")
@common.model_arguments
@common.output_option("FILE", "Draw the network: .dot .svg .png .pdf")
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
    from planner.compiler.checking import check_model
    from planner.model.network import Network
    from planner.render import dot, export, network_drawing
    from planner.runtime import files as replacing

    model = common.open_subject(model_name, instance, settings)
    if isinstance(model, Network):
        _check_network(model, output, as_json)
        return
    if cut_short := check_model(model, all_states):
        common.note(f"the search for faults in single states was cut short: {cut_short}")
    if output:
        kind = export.kind_of(output, export.DRAWINGS)
        replacing.write_file(output, dot.render(network_drawing.network_to_dot(model), kind))
    facts = _describe(model)
    if as_json:
        common.print_json(facts)
        return
    subjects = {
        "variables": "next value",
        "observations": "observation",
        "intermediates": "intermediate",
    }
    variables = [
        (subject, variable) for key, subject in subjects.items() for variable in facts[key]
    ]
    rows: list[tuple[str, str]] = []
    for subject, variable in variables[:_MOST_VARIABLES_LISTED]:
        parents = listing(variable["parents"]) or "nothing"
        rows.append((variable["name"], f"{variable['type']}; {subject} reads {parents}"))
    if len(variables) > len(rows):
        rows.append(("...", f"and {len(variables) - len(rows):,} more"))
    rows += [
        ("actions", listing(facts["actions"] or ["too many to list"])),
        *[
            (action, ", ".join(f"{n}: {t}" for n, t in each.items()))
            for action, each in facts["parameters"].items()
        ],
        *[("adversary", f"picks {listing(facts['noise'])}")] * bool(facts["noise"]),
        ("reward", f"reads {listing(facts['reward_parents']) or 'nothing'}"),
        ("first state", "given" if model.initial else "not given"),
        *[
            (key, f"{facts[key]:g}")
            for key in ("discount", "horizon", "tolerance")
            if facts[key] is not None
        ],
    ]
    actions = (
        common.counted(len(facts["actions"]), "action") if facts["actions"] else "very many actions"
    )
    size = f"{common.state_space(model)}, {actions}"
    common.print_rows(f"{model.source.name} is valid: {size}", rows)


def _check_network(network: "Network", output: Path | None, as_json: bool) -> None:
    from planner.inference.engines import Engine
    from planner.render import dot, export, network_drawing
    from planner.runtime import files as replacing
    from planner.runtime.limits import limited

    with limited(None, None) as budget:
        Engine(network, "auto", budget)
    if output:
        kind = export.kind_of(output, export.DRAWINGS)
        replacing.write_file(output, dot.render(network_drawing.static_to_dot(network), kind))
    parents = {v: [parent.name for parent in each] for v, each in network.parents.items()}
    if as_json:
        entries = [
            {
                "name": v.name,
                "type": str(v.domain),
                "values": v.domain.values or None,
                "parents": each,
            }
            for v, each in parents.items()
        ]
        decisions = [decision.name for decision in network.decisions]
        common.print_json(
            {"variables": entries, "factors": len(network.factors), "decisions": decisions}
        )
        return
    rows = [
        (
            v.name,
            f"{v.domain}; {'sees' if v in network.decisions else 'reads'} {listing(each) or 'nothing'}",
        )
        for v, each in parents.items()
    ]
    more = [("...", f"and {len(rows) - _MOST_VARIABLES_LISTED:,} more")] * (
        len(rows) > _MOST_VARIABLES_LISTED
    )
    size = (
        f"{common.counted(len(rows), 'variable')}, {common.counted(len(network.factors), 'factor')}"
    )
    common.print_rows(
        f"{network.source.name} is a valid network: {size}", rows[:_MOST_VARIABLES_LISTED] + more
    )


def _action_names(model: "Model") -> list[str] | None:
    try:
        return [action.name for action in model.actions]
    except TooLarge:
        return None


def _describe(model: "Model") -> dict[str, Any]:
    primed = [state.primed for state in model.states]
    ordered = [*model.states, *model.intermediates, *primed, *model.action_variables, *model.noise]
    ordered += model.all_action_parameters
    places = {variable: place for place, variable in enumerate(ordered)}

    def parents(located: "LocatedExpr") -> list[str]:
        return list(
            dict.fromkeys(v.name for v in sorted(located.expression.reads, key=places.__getitem__))
        )

    def entry(variable: "Variable", drawn: "Variable") -> dict[str, Any]:
        return {
            "name": variable.name,
            "type": str(variable.domain),
            "values": variable.domain.values or None,
            "parents": parents(model.dynamics[drawn]),
        }

    return {
        "states": model.state_count
        if model.state_count < 1e300 and not any(s.is_real for s in model.states)
        else None,
        "variables": [entry(state, state.primed) for state in model.states],
        "intermediates": [entry(v, v) for v in model.intermediates if v not in model.observations],
        "observations": [entry(v, v) for v in model.observations],
        "actions": _action_names(model),
        "parameters": {
            name: {v.name: str(v.domain) for v in each.variables}
            for name, each in model.action_parameters.items()
            if each.variables
        },
        "noise": [variable.name for variable in model.noise],
        "reward_parents": parents(model.reward),
        "has_initial_state": model.initial is not None,
        "discount": model.discount,
        "horizon": model.horizon,
        "tolerance": model.tolerance,
    }
