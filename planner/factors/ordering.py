from planner.model.mdp import Model
from planner.model.variables import Variable


def variable_order(model: Model) -> list[Variable]:
    read = set().union(*[s.expression.reads for s in [*model.dynamics.values(), model.reward]])
    order = [v for s in model.states for v in (s, s.primed) if v is s or v in read]
    return order + list(model.intermediates)
