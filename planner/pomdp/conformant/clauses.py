"""An encoding as stochastic SAT: max over the actions, mean over coins, max over what they imply.

A variable is the bits of its value's position. Each path of a table's diagram implies a value, by way
of coins if it is random. A node that several paths share gets a variable of its own.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

from planner.diagrams.manager import Add, Budget
from planner.inference.compiling import Compilation
from planner.inference.decomposition import decomposed
from planner.model.formula import Clause, Formula, Quantifier
from planner.model.mdp import LocatedExpr
from planner.model.variables import Variable
from planner.pomdp.conformant.encoding import Encoding


class Clauses:
    """An encoding as a formula. A plan earns the offset plus `scale` times the formula's value."""

    def __init__(self, encoding: Encoding, budget: Budget) -> None:
        network = decomposed(encoding.network)
        self._actions, self.scale = encoding.actions, encoding.scale
        self._compilation = Compilation(network, budget)
        self._numbers = itertools.count(1)
        self._chances: dict[int, Fraction] = {}
        self._clauses: list[Clause] = []
        self.bits: dict[Variable, list[int]] = {}
        for variable in network.variables:
            self._bits_of(variable)
            if isinstance(draw := network.draws.get(variable), LocatedExpr):
                self._draw(variable, self._compilation.rows(draw, variable))
        for factor in network.factors:
            self._factor(self._compilation.diagram(factor, None))
        for action in self._actions:
            unused = range(len(action.domain), 2 ** len(self.bits[action]))
            self._clauses += [self._differs(action, position) for position in unused]
        chosen = [bit for action in self._actions for bit in self.bits[action]]
        prefix = dict.fromkeys(chosen, Quantifier.MAX)
        prefix |= dict.fromkeys(self._chances, Quantifier.MEAN)
        implied = {v: Quantifier.MAX for v in range(1, next(self._numbers)) if v not in prefix}
        self.formula = Formula(prefix | implied, self._chances, self._clauses)

    def plan(self, literals: Sequence[int]) -> list[int]:
        true = set(literals)
        return [
            min(sum(2**i for i, bit in enumerate(self.bits[a]) if bit in true), len(a.domain) - 1)
            for a in self._actions
        ]

    def _bits_of(self, variable: Variable) -> list[int]:
        if variable not in self.bits:
            width = (len(variable.domain) - 1).bit_length()
            self.bits[variable] = list(itertools.islice(self._numbers, width))
        return self.bits[variable]

    def _differs(self, variable: Variable, position: int) -> Clause:
        bits = enumerate(self._bits_of(variable))
        return tuple(-bit if position >> i & 1 else bit for i, bit in bits)

    def _coin(self, chance: float) -> int:
        self._chances[coin := next(self._numbers)] = Fraction(chance)
        return coin

    def _draw(self, variable: Variable, table: Add) -> None:
        @cache
        def implied(row: float) -> list[Clause]:
            """The first coin that wins gives the value, and the last value needs none."""
            clauses, earlier = list[Clause](), list[int]()
            outcomes = sorted(self._compilation.manager.outcomes(row), key=lambda pair: pair[1])
            for place, (position, chance) in enumerate(outcomes):
                rest = sum(p for _, p in outcomes[place:])
                coins = [self._coin(chance / rest)] if place < len(outcomes) - 1 else []
                unless = (*earlier, *[-coin for coin in coins])
                clauses += [(*unless, -literal) for literal in self._differs(variable, position)]
                earlier += coins
            return clauses

        self._paths(table, implied)

    def _factor(self, weights: Add) -> None:
        top = weights.bounds()[1]
        self.scale *= top or 1

        @cache
        def implied(weight: float) -> list[Clause]:
            return [()] if weight == 0 else [(self._coin(weight / top),)] if weight < top else []

        self._paths(weights, implied)

    def _paths(self, f: Add, implied: Callable[[float], list[Clause]]) -> None:
        manager = self._compilation.manager
        diagram = manager.export(f)
        parents, names = Counter(diagram.children.tolist()), dict[int, int]()
        waiting: list[tuple[int, Clause]] = [(diagram.root, ())]
        while waiting:
            node, unless = waiting.pop()
            if node < 0:
                self._clauses += [unless + rest for rest in implied(float(diagram.leaves[~node]))]
                continue
            if parents[node] > 1:
                is_new = node not in names
                names[node] = names.get(node) or next(self._numbers)
                self._clauses.append((*unless, names[node]))
                if not is_new:
                    continue
                unless = (-names[node],)
            tested = manager.variables[diagram.tests[node]]
            children = enumerate(diagram.children_of(node))
            waiting += [(child, unless + self._differs(tested, value)) for value, child in children]
