"""The tests and leaves of a policy's own diagrams, in the terms of a rule."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from planner.diagrams.stored import StoredDiagram
from planner.diagrams.xadd.piecewise import Piecewise, PiecewiseSum, Point
from planner.diagrams.xadd.polynomial import constant_of
from planner.formats.formulas import EPSILON, Formulas
from planner.formats.language import printing
from planner.model.variables import Variable
from planner.rules.names import Names
from planner.rules.quantities import among
from planner.rules.reading import read_quantity
from planner.rules.trees import Columns, Condition, Leaf, Quantity, Rows, Test, Tree, branch
from planner.simulation.evaluation import Evaluator
from planner.solution.solution import Solution


class XaddPolicy:
    """One stage of a policy with real variables."""

    def __init__(self, names: Names, diagram: PiecewiseSum) -> None:
        self._names, self.diagram = names, diagram
        spelt = [
            Variable(t, v.domain)
            for t, v in zip(names.variable_texts, names.variables, strict=True)
        ]
        self._formulas = [Formulas(part, spelt) for part in diagram.parts]
        self.decision = cache(self._decision)

    def leaves_at(self, state: Point) -> tuple[int, ...]:
        """The number of the leaf that the state reaches in each part."""
        return tuple(int(part.at(state)[0]) for part in self._numbered)

    def tests(self) -> list[Quantity]:
        parts = enumerate(self.diagram.parts)
        return [
            self.test(n, t)
            for n, part in parts
            for t in sorted({t for t, *_ in part.nodes})
            if t >= 0
        ]

    def test(self, part: int, number: int) -> Quantity:
        comparison, names = self._formulas[part].inequality(number), self._names
        text, denial = (self._spelt(part, str(each)) for each in (comparison, comparison.negated()))
        condition = cache(lambda: read_quantity(names, text))

        def of(columns: Columns, rows: Rows) -> Any:
            known = {v: column[rows] for v, column in zip(names.variables, columns, strict=True)}
            return Evaluator(len(rows), np.random.default_rng(0), False, known).of(condition())

        return Quantity(text, of, 1, denial)

    @cached_property
    def _numbered(self) -> list[Piecewise]:
        parts = self.diagram.parts
        return [replace(p, leaves=[(float(n), ()) for n in range(len(p.leaves))]) for p in parts]

    def _decision(self, leaves: tuple[int, ...]) -> str | None:
        """The action of these leaves, with the formulas of its parameters. None in a terminal state."""
        each = [part.leaves[n][1] for part, n in zip(self.diagram.parts, leaves, strict=True)]
        if min(numbers := [int(constant_of(annotations[0]) or 0) for annotations in each]) < 0:
            return None
        slots = self.diagram.slots or [range(len(each[0]) - 1)]
        settings = {
            slot: self._spelt(part, self._formulas[part].value(formula))
            for part, annotations in enumerate(each)
            for slot, formula in zip(slots[part], annotations[1:], strict=True)
        }
        if not settings:
            return self._names.action_texts[numbers[0]]
        arguments = ", ".join(settings[slot] for slot in sorted(settings))
        return f"{printing.name(self._names.actions[numbers[0]])}({arguments})"

    def _spelt(self, part: int, formula: str) -> str:
        epsilon = (self._formulas[part].epsilon or "0").rpartition(" ")[2]
        return formula.replace(EPSILON, epsilon).replace("*", " * ")


def saved_policy_as_tree(solution: Solution, names: Names, most_size: int) -> Tree | None:
    """The policy's diagrams, unfolded. The tree is only for writing, and cannot be followed."""
    horizon = 1 if solution.is_stationary else solution.stage_count
    tree, last = None, None
    for steps in range(1, horizon + 1):
        diagram = solution.policy.diagram_in_use(math.inf if solution.is_stationary else steps)
        if diagram is last:
            continue
        if isinstance(diagram, PiecewiseSum) and len(diagram.parts) > 1:
            return None
        own, last = _unfolded(names, diagram, most_size), diagram
        if tree and own:
            earlier = among(names, len(names.variables) - 1, range(steps))
            own = branch(earlier, tree, own)
        if not (tree := own) or tree.size > most_size:
            return None
    return tree


def _unfolded(names: Names, diagram: StoredDiagram | PiecewiseSum, most_size: int) -> Tree | None:
    """Children come before their parents. A terminal state may take any action."""
    done: dict[int, Tree | None] = {}
    source: StoredDiagram | Piecewise
    if isinstance(diagram, StoredDiagram):
        source, count = diagram, len(diagram.tests)
        texts = [names.action_texts[int(n)] if n >= 0 else None for n in diagram.leaves]
    else:
        source, stage = diagram.parts[0], XaddPolicy(names, diagram)
        count, texts = len(source.nodes), [stage.decision((n,)) for n in range(len(source.leaves))]
    done |= {~n: Leaf.constant(text, 0) if text else None for n, text in enumerate(texts)}

    def condition(node: int, outcomes: Sequence[int]) -> Condition:
        if isinstance(source, StoredDiagram):
            return among(names, source.tests[node], outcomes)
        if (test := source.nodes[node][0]) < 0:
            return among(names, source.finites[~test], outcomes)
        return Test(stage.test(0, test), 0.5, outcomes[0] == 0)

    for node in range(count):
        sides: dict[int, list[int]] = {}
        for outcome, child in enumerate(source.children_of(node)):
            sides.setdefault(child, []).append(outcome)
        ordered = sorted(sides.items(), key=lambda side: -len(side[1]))
        tree = None
        for child, outcomes in itertools.filterfalse(lambda side: not done[side[0]], ordered):
            below = done[child]
            assert below
            tree = branch(condition(node, outcomes), below, tree) if tree else below
        if tree and tree.size > most_size:
            return None
        done[node] = tree
    return done[source.root]
