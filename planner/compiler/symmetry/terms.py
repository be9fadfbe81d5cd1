"""A normal form for expressions, in which equal terms have the same number.

The operands of a commutative operator have no order, and a decision tree has no order of tests.
Constants are compared exactly. So two expressions with one term have the same value everywhere.
"""

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.model.expressions import (
    Call,
    Cases,
    Categorical,
    Const,
    Expr,
    Read,
    Switch,
    parts_of,
)
from planner.model.operators import unrounded
from planner.model.quotient import multiset_count
from planner.model.variables import Variable, size_of

_ASSOCIATIVE = frozenset(["+", "*", "min", "max", "and", "or"])
_MIRRORED = {">": "<", ">=": "<="}
_MOST_OPERANDS = 10_000  # shared sums can spell exponentially many
_LARGEST_TABLE = 2**20  # of a decision tree
_MOST_ENTRIES = 2**12  # of that table, once the variables that it only counts are counted


class Term(NamedTuple):
    label: Hashable
    children: tuple[int, ...] = ()
    is_ordered: bool = True


class Terms:
    """The first terms are the variables that can be permuted."""

    def __init__(self, states: Sequence[Variable], intermediates: Sequence[Variable]) -> None:
        self.variables = [*states, *intermediates]
        self.items = [
            Term(("variable", place < len(states), variable.domain))
            for place, variable in enumerate(self.variables)
        ]
        self.reads = [1 << place for place in range(len(self.items))]  # a bit for each variable
        self._numbers: dict[Term, int] = {}
        self._of_variable = {variable: place for place, variable in enumerate(self.variables)}
        self._of_variable |= {v.primed: self.make("next", [n]) for n, v in enumerate(states)}
        self._done: dict[Expr, int] = {}
        self._trees: dict[Expr, int | None] = {}
        self._tables: dict[int, int] = {}

    def make(self, label: Hashable, children: Iterable[int] = (), is_ordered: bool = True) -> int:
        term = Term(label, tuple(children if is_ordered else sorted(children)), is_ordered)
        if (number := self._numbers.setdefault(term, len(self.items))) == len(self.items):
            reads = 0
            for child in term.children:
                reads |= self.reads[child]
            self.items.append(term)
            self.reads.append(reads)
        return number

    def set_of(self, children: Iterable[int]) -> int:
        return self.make("set", children, is_ordered=False)

    def draw(self, variable: Variable, distribution: Expr) -> int:
        return self.make("draw", [self._of_variable[variable], self.of(distribution)])

    def operands(self, number: int, operator: str) -> Sequence[int]:
        """The operands if the term applies this operator to them in any order, and else the term."""
        label, children, is_ordered = self.items[number]
        is_open = label == operator and not is_ordered and len(children) < _MOST_OPERANDS
        return children if is_open else (number,)

    def of(self, e: Expr) -> int:
        if (number := self._done.get(e)) is None:
            number = self._done[e] = self._of(e)
        return number

    def renamed(self, root: int, names: Mapping[int, int]) -> dict[int, int]:
        """What becomes of the root, and of each term in it that reads a renamed variable."""
        images, moved = dict(names), sum(1 << variable for variable in names)

        def image(number: int) -> int:
            if number not in images:
                label, children, is_ordered = self.items[number]
                parts = [image(child) if self.reads[child] & moved else child for child in children]
                images[number] = self.make(label, parts, is_ordered)
            return images[number]

        image(root)
        return images

    def _of(self, e: Expr) -> int:
        match e:
            case Const(value):
                # A plain double stands for its decimal, which only another such double equals.
                is_plain = type(value) is float and not value.is_integer()
                return self.make(("constant", is_plain, value if is_plain else unrounded(value)))
            case Read(variable):
                return self._of_variable[variable]
            case Call(name, operands) if name in _MIRRORED:
                return self.make(_MIRRORED[name], map(self.of, operands[::-1]))
            case Call("and" | "or" as name, operands) if e.may_fail:  # one may guard the next
                return self.make(name, map(self.of, operands))
            case Call(name, operands) if name in _ASSOCIATIVE:
                parts = [part for x in operands for part in self.operands(self.of(x), name)]
                return self.make(name, parts, is_ordered=False)
            case Call(name, operands):
                return self.make(name, map(self.of, operands), name not in ("==", "!="))
            case Switch() if (tree := self._tree(e)) is not None:
                if tree not in self._tables:
                    self._tables[tree] = self._table(tree, e.reads)
                return self._tables[tree]
            case Switch(variable):
                return self.make("test", [self._of_variable[variable], *map(self.of, e.branches())])
            case Categorical(normalise=normalise):
                return self.make(("categorical", normalise), map(self.of, parts_of(e)))
            case Cases():
                return self.make("cases", map(self.of, parts_of(e)))
        return self.make(type(e).__name__, map(self.of, parts_of(e)))

    def _tree(self, e: Expr) -> int | None:
        """The term of a decision tree with constant leaves, with its tests in their written order."""
        if not e.reads:
            return self.of(e)
        if isinstance(e, Switch) and e not in self._trees:
            parts = [self._tree(branch) for branch in e.branches()]
            known = [self._of_variable[e.variable], *[part for part in parts if part is not None]]
            self._trees[e] = None if None in parts else self.make("test", known)
        return self._trees.get(e)

    def _table(self, tree: int, reads: frozenset[Variable]) -> int:
        """The tree as a set of entries, unless that is too large. Variables that can be exchanged
        in the table form a set, and an entry tells only how many of them have each value."""
        if len(reads) == 1 or size_of(reads) > _LARGEST_TABLE:
            return tree
        arities = {self._of_variable[v]: len(v.domain) for v in reads}
        axes = sorted(variable for variable, arity in arities.items() if arity > 1)
        table = np.broadcast_to(self._dense(tree, axes, {}), [arities[axis] for axis in axes])
        groups: list[list[int]] = []
        for place in range(len(axes)):
            if not (table == table.take([0], place)).all():
                alike = (g for g in groups if np.array_equal(table, table.swapaxes(g[0], place)))
                if not (group := next(alike, [])):
                    groups.append(group)
                group.append(place)
        sizes = [(len(group), table.shape[group[0]]) for group in groups]
        if math.prod(itertools.starmap(multiset_count, sizes)) > _MOST_ENTRIES:
            return tree
        options = []
        for group, (count, arity) in zip(groups, sizes, strict=True):
            members = [self.set_of(axes[place] for place in group)]
            each = itertools.combinations_with_replacement(range(arity), count)
            options.append([(values, self.make(("have", values), members)) for values in each])
        entries, places, index = [], list(itertools.chain(*groups)), np.zeros(len(axes), int)
        for choice in itertools.product(*options):
            index[places] = [value for values, _ in choice for value in values]
            parts = [int(table[tuple(index)]), *[term for _, term in choice]]
            entries.append(self.make("entry", parts, is_ordered=False))
        return self.make("table", entries, is_ordered=False)

    def _dense(
        self, tree: int, axes: Sequence[int], known: dict[int, NDArray[np.int32]]
    ) -> NDArray[np.int32]:
        """The leaves of a tree as an array, with length 1 on the axes that it does not test."""
        if not self.reads[tree]:
            return np.full([1] * len(axes), tree, np.int32)
        if tree not in known:
            variable, *branches = self.items[tree].children
            parts = [self._dense(branch, axes, known) for branch in branches]
            if len(parts) > 1:
                axis = axes.index(variable)
                slices = [part.take([i], axis, mode="clip") for i, part in enumerate(parts)]
                parts = [np.concatenate(np.broadcast_arrays(*slices), axis)]
            known[tree] = parts[0]
        return known[tree]
