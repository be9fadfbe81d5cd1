"""Check and describe models and networks. Each answer is its command's JSON document."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from planner.formats.states import StateReader
from planner.model.clock import without_clock
from planner.model.mdp import LocatedExpr, Model
from planner.model.network import Network
from planner.model.variables import Variable
from planner.runtime.errors import InputError, ModelWarning, TooLarge


def check(subject: Model | Network, /, *, all_states: bool = False) -> dict[str, Any]:
    """Raise the first fault in a state that would be solved, and else describe the subject."""
    facts, cut_short = checked(subject, all_states)
    if cut_short:
        warnings.warn(cut_short, ModelWarning, stacklevel=2)
    return facts


def checked(subject: Model | Network, all_states: bool) -> tuple[dict[str, Any], str | None]:
    """The description, and a note if the search for faults was cut short."""
    if isinstance(subject, Model):
        from planner.compiler.checking import check_model
        from planner.mdp.bellman.forecast import check_on_arrays

        is_done = _action_names(subject) is not None and check_on_arrays(subject, all_states)
        cause = None if is_done else check_model(subject, all_states)
        note = cause and f"the search for faults in single states was cut short: {cause}"
        return _describe(subject), note
    from planner.inference.engines import Engine
    from planner.runtime.limits import limited

    with limited(None, None) as budget:
        Engine(subject, "auto", budget)
    return {
        "variables": [_entry(v, [p.name for p in each]) for v, each in subject.parents.items()],
        "factors": len(subject.factors),
        "decisions": [decision.name for decision in subject.decisions],
    }, None


def graph(
    network: Network,
    /,
    *,
    separated: tuple[str, str] | None = None,
    given: Sequence[str] = (),
    blanket: str | None = None,
    drawing: str | Path | None = None,
) -> dict[str, Any]:
    """Tell whether two variables are d-separated by the `given` ones, or list a Markov blanket.
    `drawing` is a file to draw the network in."""
    from planner.inference.separation import Graph
    from planner.render.export import write_drawing
    from planner.render.network_drawing import static_to_dot

    if not isinstance(network, Network):
        raise InputError(f"{network.source.name} is no static network")
    reader, arcs, facts = StateReader(network.variables), Graph(network), dict[str, Any]()
    observed = {variable for name in given for variable in reader.family(name.partition("=")[0])}
    path = None
    if separated:
        first, second = map(reader.family, separated)
        path = arcs.open_path(first, set(second), observed)
        facts["separated"] = not path
        facts["path"] = path and " ".join(f"{arrow} {v.name}" for arrow, v in path).strip()
    if blanket:
        facts["blanket"] = [variable.name for variable in arcs.blanket(reader.variable(blanket))]
    if drawing:
        hops = [hop.variable for hop in path or []]
        write_drawing(Path(drawing), static_to_dot(network, observed, hops))
    return facts


def _entry(variable: Variable, parents: list[str]) -> dict[str, Any]:
    listed = variable.domain.values
    values = listed if listed and isinstance(listed, tuple) else None
    return {
        "name": variable.name,
        "type": str(variable.domain),
        "values": values,
        "parents": parents,
    }


def _action_names(model: Model) -> list[str] | None:
    try:
        return [action.name for action in model.actions]
    except TooLarge:
        return None


def _describe(model: Model) -> dict[str, Any]:
    primed = [state.primed for state in model.states]
    ordered = [*model.states, *model.intermediates, *primed, *model.action_variables, *model.noise]
    ordered += model.all_action_parameters
    places = {variable: place for place, variable in enumerate(ordered)}

    def parents(located: LocatedExpr) -> list[str]:
        read = sorted(located.expression.reads, key=places.__getitem__)
        return list(dict.fromkeys(variable.name for variable in read))

    def entry(variable: Variable, drawn: Variable) -> dict[str, Any]:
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
        "budgets": {
            b.name: f"{'>=' if b.is_least else '<='} {b.limit:.12g}" for b in model.budgets
        },
        "has_initial_state": model.initial is not None,
        "discount": model.discount,
        "horizon": "average" if model.is_average else model.horizon,
        "tolerance": model.tolerance,
    }
