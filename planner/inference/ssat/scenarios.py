"""The scenario expansion: a 0-1 program with a copy of the later choices for each way chance can go.

The innermost choices are eliminated first. Scenarios that then leave the same function are one node
of a diagram, and share their copy.
"""

from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence, Set
from typing import Any

import highspy
import numpy as np
import pulp

from planner.diagrams.manager import Budget
from planner.diagrams.stored import StoredDiagram
from planner.inference.ssat.branching import Literals
from planner.inference.ssat.elimination import Diagrams
from planner.model.formula import Block, Formula, Quantifier
from planner.model.variables import Finite, Variable
from planner.runtime.errors import InputError
from planner.runtime.isolation import isolated

_BYTES_OF_A_NODE = 5000  # in PuLP and HiGHS
_MAGNIFICATION = 1e6  # of the objective, as the tolerances of HiGHS are absolute


def expanded(formula: Formula, budget: Budget) -> Generator[None, None, tuple[float, Literals]]:
    """The optimum over all scenarios, and the outermost choices that give it."""
    outer, innermost = _split(formula)
    opposed = [v for quantifier, block in outer if quantifier is not Quantifier.MAX for v in block]
    diagrams = Diagrams(formula, budget, opposed)
    stored = diagrams.manager.export((yield from diagrams.without(innermost)))
    numbers = {v: diagrams.manager.numbers[variable] for v, variable in diagrams.variables.items()}
    chances = {numbers[v]: [float(1 - p), float(p)] for v, p in formula.chances.items()}
    blocks = [Block(quantifier, [numbers[v] for v in block]) for quantifier, block in outer]
    value, true = _Program(stored, chances, budget).solved(blocks)
    return value, [v if numbers[v] in true else -v for v in formula.choices]


def sampled(
    formula: Formula, count: int, rng: np.random.Generator, budget: Budget
) -> Generator[None, None, tuple[float, Literals]]:
    """The optimum over random scenarios, which is biased upwards, and its outermost choices."""
    outer, innermost = _split(formula)
    later = [block.quantifier for block in outer[bool(formula.choices) :]]
    if later not in ([], [Quantifier.MEAN]):
        raise InputError("sampled scenarios need a prefix of max, mean and max, in that order")
    scenario = Variable("scenario", Finite(tuple(range(count))))
    diagrams = Diagrams(formula, budget, [scenario])
    for variable, chance in formula.chances.items():
        coins = (rng.random(count) < float(chance)).astype(float)
        diagrams.truths[variable] = diagrams.manager.index(scenario).relabel(coins)
    stored = diagrams.manager.export((yield from diagrams.without(innermost)))
    numbers = {v: diagrams.manager.numbers[diagrams.variables[v]] for v in formula.choices}
    blocks = [Block(Quantifier.MAX, list(numbers.values())), Block(Quantifier.MEAN, [0])]
    value, true = _Program(stored, {0: [1 / count] * count}, budget).solved(blocks)
    return value, [v if numbers[v] in true else -v for v in formula.choices]


def _split(formula: Formula) -> tuple[list[Block], Sequence[int]]:
    *outer, last = formula.blocks
    if outer and last.quantifier is Quantifier.MAX:
        return outer, last.variables
    return formula.blocks, []


class _Program:
    """The 0-1 program of a Boolean diagram that tests the random and opposed variables first."""

    def __init__(
        self, diagram: StoredDiagram, chances: Mapping[int, Sequence[float]], budget: Budget
    ) -> None:
        self._diagram, self._chances, self._budget = diagram, chances, budget
        self._tests = diagram.tests.tolist()
        self._problem = pulp.LpProblem("scenarios", pulp.LpMaximize)
        self._count = 0

    def solved(self, blocks: Sequence[Block]) -> tuple[float, Set[int]]:
        """The optimum, and the variables of the first block that it makes true."""
        chooses = blocks[0].quantifier is Quantifier.MAX
        first = self._copies(blocks[0]) if chooses else {}
        value = pulp.lpSum(self._value(self._diagram.root, blocks[chooses:], first, {}))
        if not value.keys():
            return float(value.constant), set()
        self._problem.setObjective(_MAGNIFICATION * value)
        self._budget.poll()
        return isolated(lambda: self._optimum(value, first), self._budget)

    def _optimum(self, value: Any, first: Mapping[int, Any]) -> tuple[float, Set[int]]:
        # This forked process lacks the threads that HiGHS may have started in its parent.
        highspy.Highs.resetGlobalScheduler(False)
        highs = pulp.HiGHS(msg=False, gapRel=0, gapAbs=0, mip_feasibility_tolerance=1e-9)
        self._problem.solve(highs)
        if self._problem.sol_status != pulp.LpSolutionOptimal:  # `status` says so at a limit too
            status = self._problem.solverModel.getModelStatus()
            raise InputError(f"HiGHS ended with {status.name}; try another --method")
        return float(value.value()), {v for v, copy in first.items() if (copy.value() or 0) > 0.5}

    def _value(
        self, node: int, blocks: Sequence[Block], copies: Mapping[int, Any], known: dict[int, Any]
    ) -> Any:
        """A linear expression that is at most the node's value. `known` has those of decided nodes
        under these copies of the choices."""
        if node < 0 or not blocks:
            return self._holds(node, copies, known)
        block, rest = blocks[0], blocks[1:]
        if block.quantifier is Quantifier.MAX:
            return self._value(node, rest, {**copies, **self._copies(block)}, {})
        ends = self._ends(node, block)
        values = {end: self._value(end, rest, copies, known) for end in ends}
        if block.quantifier is Quantifier.MEAN:
            return pulp.lpSum(chance * values[end] for end, chance in ends.items())
        least = self._new(pulp.LpContinuous)
        for value in values.values():
            self._problem += least <= value
        return least

    def _ends(self, top: int, block: Block) -> dict[int, float]:
        """The nodes that the block's values lead to, with their chances."""
        tested, reached = set(block.variables), defaultdict(float, {top: 1.0})
        for node in range(top, -1, -1):  # parents come after their children
            if node in reached and (test := self._tests[node]) in tested:
                chance, children = reached.pop(node), self._diagram.children_of(node)
                for child, share in zip(children, self._chances.get(test, [1, 1]), strict=True):
                    reached[child] += chance * share
        return reached

    def _holds(self, node: int, copies: Mapping[int, Any], known: dict[int, Any]) -> Any:
        if node < 0:
            return float(self._diagram.leaves[~node])
        if node not in known:
            known[node] = holds = self._new(pulp.LpContinuous)
            children = self._diagram.children_of(node)
            low, high = (self._holds(child, copies, known) for child in children)
            choice = copies[self._tests[node]]
            self._problem += holds <= low + choice
            self._problem += holds <= high + 1 - choice
            self._problem += holds <= low + high
        return known[node]

    def _copies(self, block: Block) -> dict[int, Any]:
        return {variable: self._new(pulp.LpInteger) for variable in block.variables}

    def _new(self, kind: str) -> Any:
        self._count += 1
        self._budget.tick(1000)
        if self._count * _BYTES_OF_A_NODE > self._budget.bytes_left:
            raise MemoryError
        return self._problem.add_variable(f"v{self._count}", 0, 1, kind)
