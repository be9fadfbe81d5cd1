"""Distributions as nodes whose values the kernel assumes in turn: choices and variates."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np

from planner.compiler import causes
from planner.compiler.boxes import slices
from planner.compiler.boxes.nodes import Expressions, Nodes, Op
from planner.diagrams.table.dense import Reals
from planner.model import build, parametric
from planner.model.densities import applier
from planner.model.expressions import (
    ONE,
    Bernoulli,
    Call,
    Cases,
    Categorical,
    Certain,
    Const,
    Density,
    Expr,
    Parametric,
    Read,
    Switch,
)
from planner.model.intervals import Intervals, code, declared
from planner.model.variables import Kind, Number, Real, Variable, size_of
from planner.runtime.errors import BeyondCalculus, Position

_MOST_LISTED = 12  # outcomes of a constant draw; more are sliced like those of a real one
_MOST_SHAPES = 128  # tables of one draw
_MOST_TERMS = 64  # of a product that is multiplied out

_Polynomial = dict[tuple[int, ...], Number]


class Draws(Expressions):
    """Compiles the draws of one action, or of the initial state."""

    def __init__(self, nodes: Nodes, tables: list[Reals], free_symbols: int) -> None:
        super().__init__(nodes)
        self._tables, self._free_symbols = tables, free_symbols
        self.variate_count = 0  # of the variables that have a variate, which each take a symbol
        self._has_variate, self._depth = False, 0

    def draw(self, target: Variable, e: Expr, at: Position) -> None:
        """Give the variable its nodes."""
        nodes, domain, self._has_variate = self.nodes, target.domain, False
        value, cause = self._outcome(target, e), f"{target.name} would be outside {target.domain}"
        self.variate_count += self._has_variate
        if isinstance(domain, Real):
            is_checked = domain.binds and (domain.low, domain.high) != (-math.inf, math.inf)
            checked = nodes.within(value, domain.low, domain.high, cause, at)
            self.values[target] = checked if is_checked else value
        elif domain.is_range or domain.values == (False, True):
            first, last = int(domain.values[0]), int(domain.values[-1])
            self.values[target] = value = nodes.within(value, first, last, cause, at)
            offset = nodes.add(Op.SUBTRACT, value, nodes.constant(first)) if first else value
            self.positions[target] = nodes.add(Op.SETTLE, offset)
        else:
            position = nodes.fault(cause, at)
            for place, listed in enumerate(map(nodes.constant, domain.values)):
                position = nodes.choose(nodes.equal(value, listed), nodes.constant(place), position)
            self.set_position(target, nodes.add(Op.SETTLE, position))

    def _outcome(self, target: Variable, e: Expr) -> int:
        match e:
            case Cases() | Switch():
                return self.branching(e, partial(self._outcome, target))
            case Certain(value):
                return self.of(value)
            case Bernoulli(chance, at):
                weights = applier(at)("-", ONE, chance), chance
                return self._choice(target, weights, at, are_weights=False)
            case Categorical():
                return self._categorical(target, e)
            case Density():
                return self._density(target, e)
            case Parametric():
                standard = Variable("a variate", Real())
                self.values[standard] = self._standard(target, e)
                return self.of(parametric.outcome(e, Read(standard)))
        return self.of(e)

    def _choice(
        self, target: Variable, weights: tuple[Expr, ...], at: Position, are_weights: bool
    ) -> int:
        nodes, apply, slack = self.nodes, applier(at), causes.RANGE_TOLERANCE
        total, bad = apply("+", *weights), f"a chance of {target.name} is below 0"
        total = ONE if self._expanded(total) == {(): 1} else total  # as that of p and 1 - p is
        ends = (math.ulp(0), math.inf)
        if not are_weights:
            ends = 1 - causes.SUM_TOLERANCE, 1 + causes.SUM_TOLERANCE
        whole = nodes.within(
            self.of(total), *ends, f"the chances of {target.name} have a bad sum", at
        )
        chances = []
        for weight in weights:
            checked = nodes.within(self.of(weight), -slack, math.inf, bad, at)
            share = nodes.add(Op.MAXIMUM, nodes.add(Op.DIVIDE, checked, whole), nodes.constant(0))
            share = nodes.add(Op.WITHIN, share, ends=(0, 1))
            known = apply("/", weight, total)
            is_whole = isinstance(total, Const) and ends[0] <= float(total.value) <= ends[1]
            if is_whole and isinstance(known, Const) and float(known.value) >= 0:
                share = self.of(known)
            chances.append(share)
        depth = self._depth  # a choice inside another is independent of it, whatever its chances
        return nodes.add(Op.CHOICE, items=chances, identity=(target, depth))

    def _expanded(self, e: Expr, depth: int = 6) -> _Polynomial:
        """The expression as a sum of products of nodes. Other operators and deep parts stay whole."""
        match e if depth else None:
            case Const(value) if e.kind is not Kind.NAMED and math.isfinite(code(value)):
                return {(): code(value)} if value else {}
            case Call("neg", (x,)):
                return {factors: -c for factors, c in self._expanded(x, depth - 1).items()}
            case Call("+", operands):
                return _collected(
                    term for x in operands for term in self._expanded(x, depth - 1).items()
                )
            case Call("*", operands):
                parts = [self._expanded(x, depth - 1).items() for x in operands]
                if math.prod(map(len, parts)) <= _MOST_TERMS:
                    return _collected(
                        (sum((f for f, _ in terms), ()), math.prod(c for _, c in terms))
                        for terms in itertools.product(*parts)
                    )
        return {(self.of(e),): 1}

    def _categorical(self, target: Variable, e: Categorical) -> int:
        values = [x.value for x in e.outcomes if isinstance(x, Certain)]
        is_long = len(values) == len(e.outcomes) > _MOST_LISTED and e.kind is not Kind.NAMED
        is_constant = all(isinstance(x, Const) for x in (*values, *e.weights))
        if is_long and is_constant and self.variate_count < self._free_symbols:
            ends = np.array([self.nodes.ranges[self.of(x)] for x in values])
            chances = np.array([self.nodes.ranges[self.of(x)][1] for x in e.weights])
            is_whole = e.normalise or abs(chances.sum() - 1) <= causes.SUM_TOLERANCE
            if is_whole and chances.min() >= 0 < chances.max():
                order = [i for i in np.argsort(ends[:, 0]) if chances[i]]
                table = slices.listed_table(ends[order, 0], ends[order, 1], chances[order])
                return self._variate(target, e, table)
        choice = self._choice(target, e.weights, e.at, e.normalise)
        self._depth += 1
        outcomes = [self._outcome(target, outcome) for outcome in e.outcomes]
        self._depth -= 1
        return self.nodes.add(Op.SWITCH, choice, items=outcomes)

    def _variate(
        self, target: Variable, e: Expr | None, table: Reals, needs: tuple[int, ...] = ()
    ) -> int:
        known = (i for i, other in enumerate(self._tables) if other is table)
        if (number := next(known, len(self._tables))) == len(self._tables):
            self._tables.append(table)
        self._has_variate = True
        return self.nodes.add(Op.VARIATE, number, items=needs, identity=(target, e))

    def _density(self, target: Variable, e: Density) -> int:
        """The draw is low + u * (high - low), where u has a density on [0, 1]."""
        nodes, height = self.nodes, _inside(e)
        if any(
            isinstance(end, Const) and abs(float(end.value)) == math.inf for end in (e.low, e.high)
        ):
            raise BeyondCalculus("the grid method needs a density with finite ends", e.at)
        is_uniform = not e.needs_check and e.outcome not in height.reads
        needs = () if is_uniform else tuple(sorted(self.values[v] for v in e.reads))
        share = self._variate(target, None if is_uniform else e, slices.uniform_table(), needs)
        low, high = self.of(e.low), self.of(e.high)
        width = nodes.add(Op.SUBTRACT, high, low)
        value = nodes.add(Op.ADD, low, nodes.add(Op.MULTIPLY, width, share))
        if not is_uniform:
            own = Variable("the outcome", Real())
            self.values[own] = value
            density = self.of(build.Renamed({e.outcome: own}).of(height))
            cause = f"the density of {target.name} is below 0, or does not integrate to 1"
            density = nodes.add(Op.MULTIPLY, density, width)
            if e.needs_check:
                density = nodes.within(density, 0, math.inf, cause, e.at)
            else:
                density = nodes.add(Op.WITHIN, density, ends=(0, math.inf))
            nodes.rows[nodes.may_fail(share, cause, e.at)][2] = density
        return value

    def _standard(self, target: Variable, e: Parametric) -> int:
        """The standard variate. If its shapes vary, they pick one of several tables."""
        nodes, variate = self.nodes, parametric.FAMILIES[e.family].variate
        shapes = e.arguments[: variate.shapes]
        read = sorted({v for shape in shapes for v in shape.reads}, key=self.values.__getitem__)
        if not any(v.is_real for v in read) and size_of(read) <= _MOST_SHAPES:
            items, position = [], nodes.constant(0)
            for places in itertools.product(*[range(len(v.domain)) for v in read]):
                fixed = [build.given(x, dict(zip(read, places, strict=True))) for x in shapes]
                numbers = tuple(float(x.value) for x in fixed if isinstance(x, Const))
                if len(numbers) == len(shapes) and all(x > 0 for x in numbers):
                    items.append(
                        self._variate(target, None, slices.variate_table(variate, numbers))
                    )
                else:
                    items.append(nodes.fault(f"{e.family} needs a shape above 0", e.at))
            for v in read:
                position = nodes.add(Op.MULTIPLY, position, nodes.constant(len(v.domain)))
                position = nodes.add(Op.ADD, position, self.positions[v])
            return nodes.add(Op.SWITCH, position, items=items) if read else items[0]
        low, high = Intervals(declared).of(shapes[0])
        if len(shapes) > 1 or not 0 < low < high < math.inf or any(not _binds(v) for v in read):
            cause = f"the grid method needs one shape of {e.family}, between two bounds above 0"
            raise BeyondCalculus(cause, e.at)
        width = (high - low) / (_MOST_SHAPES - 1)
        edges = [(float(low + i * width),) for i in range(_MOST_SHAPES + 1)]
        tables = [slices.variate_table(variate, edge, slices.COARSE) for edge in edges]
        items = [
            self._variate(target, e, slices.covering([*two])) for two in itertools.pairwise(tables)
        ]
        offset = nodes.add(Op.SUBTRACT, self.of(shapes[0]), nodes.constant(low))
        place = nodes.add(Op.FLOOR, nodes.add(Op.DIVIDE, offset, nodes.constant(width)))
        place = nodes.add(Op.WITHIN, place, ends=(0, _MOST_SHAPES - 1))
        return nodes.add(Op.SWITCH, nodes.add(Op.SETTLE, place), items=items)


def _collected(terms: Iterable[tuple[tuple[int, ...], Number]]) -> _Polynomial:
    sums: _Polynomial = defaultdict(int)
    for factors, coefficient in terms:
        sums[tuple(sorted(factors))] += coefficient
    return {factors: coefficient for factors, coefficient in sums.items() if coefficient}


def _binds(variable: Variable) -> bool:
    return not isinstance(variable.domain, Real) or variable.domain.binds


def _inside(e: Density) -> Expr:
    """The density between its ends, without the test that it is there."""

    def is_end(test: Expr) -> bool:
        match test:
            case Call("<=", (end, Read(variable))) if variable is e.outcome:
                return _are_same(end, e.low)
            case Call("<=", (Read(variable), end)) if variable is e.outcome:
                return _are_same(end, e.high)
        return isinstance(test, Call) and test.operator == "and" and all(map(is_end, test.operands))

    height = e.density
    while isinstance(height, Cases) and is_end(height.cases[0][0]):
        height = height.cases[0][1]
    return height


def _are_same(a: Expr, b: Expr) -> bool:
    return a is b or (isinstance(a, Const) and isinstance(b, Const) and a.value == b.value)
