"""Draw the dynamic Bayesian network of a model."""

from planner.model.mdp import Model
from planner.solution.dot import Dot

_FAINT = "#999999"


def network_to_dot(model: Model) -> str:
    """This step on the left and the next on the right, with the arcs that any action has."""
    primed = [state.primed for state in model.states]
    chosen = [
        *model.action_variables,
        *model.all_controls,
    ]
    variables = [*model.states, *chosen, *model.noise, *model.intermediates, *primed]
    ids = {variable: f"v{number}" for number, variable in enumerate(variables)}
    dot = Dot(rankdir="LR", ranksep="1.2", nodesep="0.15")
    for group, shape, colour in [
        (model.states, "ellipse", "#ffffff"),
        (chosen, "box", "#eedd88"),
        (model.noise, "box", "#ee8866"),
        (model.intermediates, "ellipse", "#dddddd"),
        (primed, "ellipse", "#99ddff"),
    ]:
        for variable in group:
            dot.add(
                ids[variable], label=variable.name, shape=shape, style="filled", fillcolor=colour
            )
    dot.add("reward", shape="diamond", style="filled", fillcolor="#bbcc33")
    dot.side_by_side([ids[variable] for variable in (*model.states, *chosen)])
    dot.side_by_side([ids[variable] for variable in primed])

    children = {
        ids[variable]: stated for variable, stated in {**model.noise, **model.dynamics}.items()
    }
    for child, stated in (children | {"reward": model.reward}).items():
        for parent in filter(stated.expression.reads.__contains__, variables):
            if ids[parent] == child:  # the limits of noise read the noise itself
                continue
            is_faint = child == "reward" or parent in model.action_variables
            dot.add(f"{ids[parent]} -> {child}", **({"color": _FAINT} if is_faint else {}))
    return dot.text()
