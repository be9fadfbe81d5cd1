"""Choose an order of the variables from the structure of the network."""

import heapq
import math
from collections.abc import Mapping, Sequence, Set
from typing import TypeAlias

from planner.model.mdp import Model
from planner.model.variables import Variable, arities_of, size_of

Parents: TypeAlias = Mapping[Variable, Set[Variable]]

_CLEARLY_BETTER = 6  # bits of estimated cost


def variable_order(model: Model) -> list[Variable]:
    """The declared order, unless the network shows it to be poor.

    Authors tend to declare related variables together, and the most important first. That is
    knowledge about the value function, which the arcs alone do not give.
    """
    graph = _interaction_graph(model)
    to_beat = log_cost(model.states, graph) - _CLEARLY_BETTER
    if to_beat > math.log2(len(model.states)):  # which no order costs less than
        narrow = narrow_order(model.states, graph)
        if log_cost(narrow, graph) < to_beat:
            return with_drawn(model, narrow)
    return with_drawn(model, model.states)


def regression_order(model: Model) -> list[Variable]:
    """The order that makes an expectation cheapest when the value function has no structure."""
    return with_drawn(model, narrow_order(model.states, state_parents(model)))


def narrow_order(variables: Sequence[Variable], parents: Parents) -> list[Variable]:
    """Fill the order from the bottom, so that few variables above are parents of those below.

    An expectation works upwards, and at each level it is a function of those parents too.
    """
    bits = dict(zip(variables, map(math.log2, arities_of(variables)), strict=True))
    place = {variable: index for index, variable in enumerate(variables)}
    children: dict[Variable, list[Variable]] = {variable: [] for variable in variables}
    for variable in variables:
        for parent in parents[variable] - {variable}:
            children[parent].append(variable)
    # How much taking each variable next would add to the parents above.
    growth = {v: math.fsum(map(bits.__getitem__, parents[v] - {v})) for v in variables}
    met: set[Variable] = set()
    order = []
    waiting = sorted((round(growth[v], 6), -place[v]) for v in variables)
    while growth:
        if (chosen := variables[-heapq.heappop(waiting)[1]]) not in growth:
            continue  # an entry from before its growth fell
        del growth[chosen]
        order.append(chosen)
        for variable in {chosen, *parents[chosen]} - met:
            met.add(variable)
            for relieved in growth.keys() & {variable, *children[variable]}:
                growth[relieved] -= bits[variable]
                heapq.heappush(waiting, (round(growth[relieved], 6), -place[relieved]))
    return order[::-1]


def log_cost(order: Sequence[Variable], parents: Parents) -> float:
    """log2 of the sum, over the levels, of the joint values of the parents above that level."""
    below: set[Variable] = set()
    above: set[Variable] = set()
    total = 0
    for variable in reversed(order):
        below.add(variable)
        above = (above | parents[variable]) - below
        total += size_of(above)
    return math.log2(total)


def with_drawn(model: Model, states: Sequence[Variable]) -> list[Variable]:
    """Add the variables that CPDs and rewards read within a step, each near its relatives.

    A next value follows its state variable. An intermediate follows the last of its parents or,
    if it has none, comes before the first state variable that it affects.
    """
    read = set().union(*[s.expression.reads for s in (*model.dynamics.values(), model.reward)])
    places: dict[Variable, float] = {state: index for index, state in enumerate(states)}
    places |= {s.primed: index + 0.1 for index, s in enumerate(states) if s.primed in read}
    first_reader: dict[Variable, float] = {}
    for state in reversed(states):
        parents = model.dynamics[state.primed].expression.reads
        first_reader |= dict.fromkeys(parents, places[state] - 0.1)
    for variable in model.intermediates:
        above = [places[p] for p in model.dynamics[variable].expression.reads if p in places]
        places[variable] = max(above, default=first_reader.get(variable, len(states)))
    return sorted(places, key=places.__getitem__)


def state_parents(model: Model) -> dict[Variable, Set[Variable]]:
    draws = model.dynamics
    return {
        state: _states_behind(model, draws[state.primed].expression.reads) for state in model.states
    }


def _states_behind(model: Model, variables: Set[Variable]) -> Set[Variable]:
    """The state variables among these, and those that their CPDs read, directly or not."""
    if not model.dynamics.keys().isdisjoint(variables):
        variables = model.ancestors_of(variables).difference(model.dynamics)
    return set(variables).difference(model.action_variables)


def _interaction_graph(model: Model) -> Parents:
    """Arcs in both directions, with the variables of each term of the reward all linked.

    A term that reads most variables says nothing about their order.
    """
    neighbours = {state: set(parents) for state, parents in state_parents(model).items()}
    for child, parents in list(neighbours.items()):
        for parent in list(parents):
            neighbours[parent].add(child)
    shared, own = model.reward_terms
    for reads in {term.reads for _, term in set(shared).union(*own)}:
        scope = _states_behind(model, reads)
        for state in scope if 2 * len(scope) <= len(model.states) else ():
            neighbours[state] |= scope
    return neighbours
