"""Draw the dynamic Bayesian network of a model, or a static network."""

import itertools
from collections.abc import Sequence, Set

from planner.model.mdp import Model
from planner.model.network import Network
from planner.model.variables import Variable
from planner.render.dot import INK, Dot

_FAINT = "#999999"
_BOLD = {"color": "#cc3311", "penwidth": "2.5"}


def network_to_dot(model: Model) -> str:
    """This step on the left and the next on the right, with the arcs that any action has."""
    primed = [state.primed for state in model.states]
    chosen = [*model.action_variables, *model.all_action_parameters]
    variables = [*model.states, *chosen, *model.noise, *model.intermediates, *primed]
    ids = {variable: f"v{number}" for number, variable in enumerate(variables)}
    dot = Dot(rankdir="LR", ranksep="1.2", nodesep="0.15")
    for group, shape, colour in [
        (model.states, "ellipse", "#ffffff"),
        (chosen, "box", "#eedd88"),
        (model.noise, "box", "#ee8866"),
        ([v for v in model.intermediates if v not in model.observations], "ellipse", "#dddddd"),
        (primed, "ellipse", "#99ddff"),
        (model.observations, "hexagon", "#44bb99"),
    ]:
        for variable in group:
            dot.node(ids[variable], variable.name, shape, colour)
    dot.node("reward", "cost" if model.minimizes else "reward", "diamond", "#bbcc33")
    dot.side_by_side([ids[variable] for variable in (*model.states, *chosen)])
    dot.side_by_side([ids[variable] for variable in primed])

    children = {ids[v]: located for v, located in {**model.noise, **model.dynamics}.items()}
    for child, located in (children | {"reward": model.reward}).items():
        for parent in filter(located.expression.reads.__contains__, variables):
            if ids[parent] == child:  # the limits of noise read the noise itself
                continue
            is_faint = child == "reward" or parent in model.action_variables
            dot.add(f"{ids[parent]} -> {child}", **({"color": _FAINT} if is_faint else {}))
    return dot.text()


def static_to_dot(
    network: Network, observed: Set[Variable] = frozenset(), path: Sequence[Variable] = ()
) -> str:
    """Observed variables are shaded, and the arcs of the path are bold."""
    ids = {variable: f"v{number}" for variable, number in network.places.items()}
    steps, dot = set(map(frozenset, itertools.pairwise(path))), Dot()
    for variable in network.variables:
        is_decision = variable in network.decisions
        colour = "#bbbbbb" if variable in observed else "#eedd88" if is_decision else "#ffffff"
        dot.node(ids[variable], variable.name, "box" if is_decision else "ellipse", colour)
        usual = {"style": "dashed"} if is_decision else {}
        for parent in network.parents[variable]:
            look = _BOLD if {parent, variable} in steps else usual
            dot.add(f"{ids[parent]} -> {ids[variable]}", **look)
    for number, scope in enumerate(map(network.scope, network.factors)):
        dot.node(f"f{number}", "", "square", INK, width="0.12", height="0.12")
        for variable in scope:
            is_taken = any(variable in step and step <= set(scope) for step in steps)
            dot.add(f"{ids[variable]} -> f{number}", dir="none", **(_BOLD if is_taken else {}))
    for number, utility in enumerate(network.utilities):
        dot.node(f"u{number}", "utility", "diamond", "#bbcc33")
        for variable in network.scope(utility):
            dot.add(f"{ids[variable]} -> u{number}", color=_FAINT)
    return dot.text()
