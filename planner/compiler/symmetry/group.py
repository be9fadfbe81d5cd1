"""Find permutations of the variables and actions that leave a model unchanged, and prove them.

The whole model, but for its initial state, becomes one term. The library bliss proposes automorphisms
of that term's graph. Each is proven by renaming the variables in the term, which must give the term.
"""

import operator
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from planner.compiler.symmetry.terms import Terms
from planner.diagrams.manager import Budget
from planner.model.graphs import ancestors
from planner.model.mdp import Model
from planner.model.quotient import Indices
from planner.model.variables import Variable

_MOST_SEARCH_NODES = 200_000  # after which bliss stops, with the generators that it has found


class Symmetry(NamedTuple):
    """Action a does in a state what action `actions[a]` does in the image of that state. There,
    the variable `states[v]` has the value that v had."""

    states: Mapping[Variable, Variable]  # only those that move
    actions: Indices


class Group(NamedTuple):
    generators: Sequence[Symmetry]
    firsts: Indices  # for each action, the first one that is the same in all but its name


def symmetries(model: Model, budget: Budget) -> Group:
    """Proven generators of a group of symmetries. Each moves some state variable."""
    terms, states = Terms(model.states, model.intermediates), model.states
    root, actions = _model_term(model, terms, budget)
    places = {term: place for place, term in reversed(list(enumerate(actions)))}
    generators = []
    for names in _automorphisms(terms, root):
        budget.poll()
        images = terms.renamed(root, names)
        keeps_types = all(terms.items[old] == terms.items[new] for old, new in names.items())
        moved = {states[old]: states[new] for old, new in names.items() if old < len(states)}
        if moved and keeps_types and images[root] == root:
            moves = [places[images.get(action, action)] for action in actions]
            generators.append(Symmetry(moved, np.array(moves)))
    return Group(generators, np.array([places[action] for action in actions]))


def _model_term(model: Model, terms: Terms, budget: Budget) -> tuple[int, list[int]]:
    """The model's term, and those of its actions. What most actions share is stated only once, so
    that renaming a few variables changes few terms."""
    draws, rewards = [], []
    for action in model.actions:
        budget.poll()
        draws.append({terms.draw(v, draw.expression) for v, draw in action.dynamics.items()})
        rewards.append(Counter(terms.operands(terms.of(action.reward.expression), "+")))
    uses = Counter(draw for each in draws for draw in each)
    usual = {draw for draw, count in uses.items() if 2 * count > len(draws)}
    shared = reduce(operator.and_, rewards)
    actions = []
    for action, own, reward in zip(model.actions, draws, rewards, strict=True):
        parts = terms.set_of(own - usual), terms.set_of((reward - shared).elements())
        actions.append(terms.make("action", [terms.of(action.legal.expression), *parts]))
    sets = map(terms.set_of, [usual, shared.elements(), set(actions)])
    return terms.make("model", [terms.of(model.terminal.expression), *sets]), actions


def _automorphisms(terms: Terms, root: int) -> list[dict[int, int]]:
    """Generators of the automorphisms of the term's graph, by the variables that each moves. The
    parts of a term that read no variable only add to its colour."""
    from pybliss import Digraph, Stats

    def open_parts(number: int) -> list[int]:
        return [child for child in terms.items[number].children if terms.reads[child]]

    graph, colours = Digraph(), dict[Hashable, int]()

    def vertex(colour: Hashable) -> int:
        return graph.add_vertex(colours.setdefault(colour, len(colours)))

    count, vertices = len(terms.variables), dict[int, int]()
    for number in sorted(ancestors([root], open_parts).union(range(count))):
        label, children, is_ordered = terms.items[number]
        parts, closed = open_parts(number), [-1 if terms.reads[c] else c for c in children]
        vertices[number] = parent = vertex((label, *(closed if is_ordered else sorted(closed))))
        edges = [(c, place) for place, c in enumerate(parts, 1)] if is_ordered else None
        for child, mark in edges or Counter(parts).items():
            source = parent
            if mark > 1:  # the place of an operand, or how often it occurs
                graph.add_edge(parent, source := vertex(mark))
            graph.add_edge(source, vertices[child])

    found, nodes_left = [], iter(range(_MOST_SEARCH_NODES))

    def report(_: int, images: Any) -> None:
        found.append({old: new for old, new in enumerate(images[:count].tolist()) if old != new})

    graph.find_automorphisms(Stats(), report, lambda: next(nodes_left, None) is None)
    return found
