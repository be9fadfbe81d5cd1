"""Dynamic programming over diagrams: eliminate the variables, from the innermost block outwards."""

from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce

from planner.diagrams.manager import Add, AddManager, Budget, OutOfWork, allowance
from planner.inference.elimination import find_order
from planner.inference.ssat.branching import Literals
from planner.model.formula import Formula, Quantifier
from planner.model.variables import BOOL, Variable
from planner.runtime.bounds import Bounds, Task

_SLOWNESS = 10  # how many steps of the search take as long as one on large diagrams
_FIRST_TURN = 100_000  # steps of work


class Diagrams:
    """The clauses as ADDs. `top` are variables that stand above all others."""

    def __init__(
        self, formula: Formula, budget: Budget, top: Sequence[int | Variable] = ()
    ) -> None:
        self._formula, self._budget = formula, budget
        self.variables = {number: Variable(str(number), BOOL) for number in formula.prefix}
        scopes = [[self.variables[abs(x)] for x in clause] for clause in formula.clauses]
        blocks = enumerate(reversed(formula.blocks))
        self._depths = {v: depth for depth, block in blocks for v in block.variables}
        self._numbers = {variable: number for number, variable in self.variables.items()}
        depths = {self.variables[v]: depth for v, depth in self._depths.items()}
        order = find_order(scopes, budget, phases=depths, most_attempts=4).variables
        self._order = [int(variable.name) for variable in order]
        first = [self.variables[v] if isinstance(v, int) else v for v in top]
        # Encodings number their variables so that those of one step or gate are close.
        levels = dict.fromkeys([*first, *[self.variables[v] for v in sorted(formula.prefix)]])
        self.manager = AddManager(list(levels), budget=budget)
        self.truths = {number: self.manager.index(v) for number, v in self.variables.items()}
        # Each outermost choice, with the product from which it was eliminated.
        self.products: list[tuple[int, Add]] = []

    def without(self, gone: Sequence[int]) -> Generator[None, None, Add]:
        """The formula with these variables eliminated, which are the innermost."""
        places = {v: place for place, v in enumerate(filter(set(gone).__contains__, self._order))}
        buckets: list[list[tuple[Add, list[int]]]] = [[] for _ in range(len(places) + 1)]
        readers = Counter[int]()  # for each variable, the factors in the buckets that read it

        def file(factor: Add, read: list[int]) -> None:
            readers.update(read)
            buckets[min([places[v] for v in read], default=-1)].append((factor, read))

        for clause in self._formula.clauses:
            literals = [self.truths[x] if x > 0 else 1 - self.truths[-x] for x in clause]
            file(reduce(Add.maximum, literals), [abs(x) for x in clause if abs(x) in places])
        for first, place in places.items():
            if not buckets[place]:
                continue
            own, buckets[place] = buckets[place], []
            message = yield from self._product([factor for factor, _ in own])
            readers.subtract(met := [v for _, read in own for v in read])
            # All of the block that no other factor reads can go now. From the lowest level upwards,
            # the diagram grows least.
            ready = {v for v in met if not readers[v] and self._depths[v] == self._depths[first]}
            for variable in sorted(ready, reverse=True):
                if variable in self._formula.choices:
                    self.products.append((variable, message))
                operation = partial(self._eliminated, message, variable)
                message = yield from _in_turns(operation, self._budget)
            read = [self._numbers.get(v, 0) for v in self.manager.support(message)]
            file(message, [v for v in read if v in places])
        return (yield from self._product([factor for factor, _ in buckets[-1]]))

    def fixed(self, f: Add, values: Mapping[int, bool]) -> float:
        stage = {self.variables[v]: self.manager.constant(value) for v, value in values.items()}
        return self.manager.expectation(f, [stage]).bounds()[0]

    def _product(self, factors: Sequence[Add]) -> Generator[None, None, Add]:
        product = self.manager.one
        for factor in sorted(factors, key=Add.size):
            product = yield from _in_turns(partial(Add.__mul__, product, factor), self._budget)
        return product

    def _eliminated(self, f: Add, number: int) -> Add:
        variable, quantifier = self.variables[number], self._formula.prefix[number]
        if quantifier is Quantifier.MEAN:
            chance = self._formula.chances[number]
            row = self.manager.row({0: float(1 - chance), 1: float(chance)})
            return self.manager.expectation(f, [{variable: self.manager.constant(row)}])
        sign = 1 if quantifier is Quantifier.MAX else -1
        return (f * sign).max_out([self.manager.numbers[variable]]) * sign


def eliminated(formula: Formula, bounds: Bounds[Literals], budget: Budget) -> Task:
    diagrams = Diagrams(formula, budget)
    value = (yield from diagrams.without(list(formula.prefix))).bounds()[0]
    values = dict.fromkeys(formula.choices, False)
    for variable, product in reversed(diagrams.products):
        if_true = diagrams.fixed(product, values | {variable: True})
        values[variable] = if_true > diagrams.fixed(product, values)
    bounds.offer(value, [v if is_true else -v for v, is_true in values.items()])
    bounds.cap(max(value, formula.underflow))


def _in_turns(operation: Callable[[], Add], budget: Budget) -> Generator[None, None, Add]:
    """Run an operation that cannot pause: if it overruns its turn, retry with a longer one."""
    turn = _FIRST_TURN
    while True:
        before, result = budget.work, None
        with suppress(OutOfWork), allowance(budget, turn):
            result = operation()
        budget.tick(_SLOWNESS * (budget.work - before))
        yield
        if result is not None:
            return result
        turn *= 2
