"""`planner check`"""

from collections.abc import Iterable, Sequence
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
    from planner.render.export import write_drawing
    from planner.render.network_drawing import network_to_dot

    model = common.open_subject(model_name, instance, settings)
    if isinstance(model, Network):
        _check_network(model, output, as_json)
        return
    if cut_short := check_model(model, all_states):
        common.note(f"the search for faults in single states was cut short: {cut_short}")
    if output:
        write_drawing(output, network_to_dot(model))
    facts = _describe(model)
    if as_json:
        common.print_json(facts)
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
    rows.append(("first state", "given" if model.initial else "not given"))
    rows += [
        (k, f"{facts[k]:g}") for k in ("discount", "horizon", "tolerance") if facts[k] is not None
    ]
    count = len(facts["actions"] or ())
    actions = common.counted(count, "action") if count else "very many actions"
    common.print_rows(f"{model.source.name} is valid: {common.state_space(model)}, {actions}", rows)


def _check_network(network: "Network", output: Path | None, as_json: bool) -> None:
    from planner.inference.engines import Engine
    from planner.render.export import write_drawing
    from planner.render.network_drawing import static_to_dot
    from planner.runtime.limits import limited

    with limited(None, None) as budget:
        Engine(network, "auto", budget)
    if output:
        write_drawing(output, static_to_dot(network))
    parents = {v: [parent.name for parent in each] for v, each in network.parents.items()}
    factors, decisions = len(network.factors), [decision.name for decision in network.decisions]
    if as_json:
        entries = [_entry(variable, each) for variable, each in parents.items()]
        common.print_json({"variables": entries, "factors": factors, "decisions": decisions})
        return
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


def _entry(variable: "Variable", parents: list[str]) -> dict[str, Any]:
    values = variable.domain.values or None
    return {
        "name": variable.name,
        "type": str(variable.domain),
        "values": values,
        "parents": parents,
    }


def _action_names(model: "Model") -> list[str] | None:
    try:
        return [action.name for action in model.actions]
    except TooLarge:
        return None


def _describe(model: "Model") -> dict[str, Any]:
    from planner.model.clock import without_clock

    primed = [state.primed for state in model.states]
    ordered = [*model.states, *model.intermediates, *primed, *model.action_variables, *model.noise]
    ordered += model.all_action_parameters
    places = {variable: place for place, variable in enumerate(ordered)}

    def parents(located: "LocatedExpr") -> list[str]:
        read = sorted(located.expression.reads, key=places.__getitem__)
        return list(dict.fromkeys(variable.name for variable in read))

    def entry(variable: "Variable", drawn: "Variable") -> dict[str, Any]:
        return _entry(variable, parents(model.dynamics[drawn]))

    clock, model = model.clock and model.clock.variable.name, without_clock(model)
    is_countable = model.state_count < 1e300 and not any(s.is_real for s in model.states)
    return {
        "states": model.state_count if is_countable else None,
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
        "sense": "minimize" if model.minimizes else "maximize",
        "clock": clock,
        "has_initial_state": model.initial is not None,
        "discount": model.discount,
        "horizon": model.horizon,
        "tolerance": model.tolerance,
    }
