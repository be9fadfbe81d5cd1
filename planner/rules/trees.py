"""The rules that the search builds: decision trees whose leaves may compute their action."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from textwrap import indent
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Rows: TypeAlias = NDArray[np.int64]
Reals: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Columns: TypeAlias = Sequence[NDArray[Any]]
"""A column for each variable that a rule may read. It holds numbers, or else values' positions."""

UNDEFINED = -1
"""What a leaf chooses where its index fits no action."""

_WIDTH = 88


@dataclass(frozen=True)
class Quantity:
    """A number or a truth value that a state has."""

    text: str
    of: Callable[[Columns, Rows], NDArray[Any]] = field(compare=False)
    size: int = 0  # the tests that are written in it
    denial: str = ""  # of a truth value: the text of its opposite
    minus: str = ""  # of a difference: what is subtracted from `text`
    is_whole: bool = True
    terms: tuple[tuple["Quantity", int], ...] = field(default=(), compare=False)  # of a sum


@dataclass(frozen=True)
class Test:
    """Compares a quantity with a threshold. A truth value is below its threshold if it is false."""

    quantity: Quantity
    threshold: float
    is_below: bool = True

    @property
    def size(self) -> int:
        return self.quantity.size + (not self.quantity.denial)

    def holds(self, columns: Columns, rows: Rows) -> Flags:
        values = self.quantity.of(columns, rows)
        return values < self.threshold if self.is_below else values >= self.threshold

    def negated(self) -> "Test":
        return replace(self, is_below=not self.is_below)

    def __str__(self) -> str:
        quantity, x = self.quantity, self.threshold
        if quantity.denial:
            return quantity.denial if self.is_below else quantity.text
        sign = "<" if self.is_below else ">="
        if quantity.minus and quantity.is_whole and x == 1:
            sign, x = "<=" if self.is_below else ">", 0
        return f"{quantity.text} {sign} {plus(quantity.minus, x)}"


@dataclass(frozen=True)
class Junction:
    """Conditions that are joined by `and`, or by `or`."""

    is_and: bool
    parts: tuple["Condition", ...]

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def holds(self, columns: Columns, rows: Rows) -> Flags:
        each = [part.holds(columns, rows) for part in self.parts]
        return np.asarray((np.logical_and if self.is_and else np.logical_or).reduce(each))

    def negated(self) -> "Junction":
        return Junction(not self.is_and, tuple(part.negated() for part in self.parts))

    def __str__(self) -> str:
        texts = [f"({part})" if isinstance(part, Junction) else str(part) for part in self.parts]
        return (" and " if self.is_and else " or ").join(texts)


Condition: TypeAlias = Test | Junction


@dataclass(frozen=True)
class Leaf:
    """An action, or an expression that gives one. `of` gives the number of each row's choice."""

    text: str
    of: Callable[[Columns, Rows], Rows] = field(compare=False)
    size: int = 0
    # Gives leaves that lack a `min` or a `max` of this one.
    plainer: Callable[[], Iterable["Leaf"]] = field(default=tuple, compare=False)

    @staticmethod
    def constant(text: str, number: int) -> "Leaf":
        return Leaf(text, lambda _, rows: np.full(len(rows), number))

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Branch:
    """Make one with `branch`, which simplifies it."""

    size: int
    condition: Condition
    yes: "Tree"
    no: "Tree"

    def of(self, columns: Columns, rows: Rows) -> Rows:
        choices = np.empty(len(rows), np.int64)
        for leaf, places in leaves_reached(self, columns, rows):
            choices[places] = leaf.of(columns, rows[places])
        return choices

    def __str__(self) -> str:
        """The larger side goes after `else`, which keeps the nesting shallow."""
        lines: list[str] = []
        rest: Tree = self
        while isinstance(rest, Branch):
            condition, then, rest = rest.condition, rest.yes, rest.no
            if (isinstance(then, Branch), then.size) > (isinstance(rest, Branch), rest.size):
                condition, then, rest = condition.negated(), rest, then
            if (
                isinstance(rest, Leaf)
                and str(condition).startswith("not ")
                and isinstance(condition, Test)
            ):
                condition, then, rest = condition.negated(), rest, then
            result = f" {then}" if isinstance(then, Leaf) else f"\n{indent(str(then), '  ')}"
            lines.append(f"{'else ' * bool(lines)}if {condition} then{result}")
        line = f"{lines[0]} else {rest}"
        is_short = len(lines) == 1 and len(line) <= _WIDTH and "\n" not in line
        return line if is_short else "\n".join([*lines, f"else {rest}"])


Tree: TypeAlias = Leaf | Branch


def joined(is_and: bool, parts: Sequence[Condition]) -> Condition:
    flat = [
        each
        for part in parts
        for each in (part.parts if isinstance(part, Junction) and part.is_and == is_and else [part])
    ]
    return flat[0] if len(flat) == 1 else Junction(is_and, tuple(flat))


def branch(condition: Condition, yes: Tree, no: Tree) -> Tree:
    """A subtree that both sides would have is written once, under `and` or `or`."""
    if yes == no:
        return yes
    if isinstance(yes, Branch) and no in (yes.yes, yes.no):
        inner, other = (
            (yes.condition, yes.yes) if no == yes.no else (yes.condition.negated(), yes.no)
        )
        return branch(joined(True, [condition, inner]), other, no)
    if isinstance(no, Branch) and yes in (no.yes, no.no):
        inner, other = (no.condition, no.no) if yes == no.yes else (no.condition.negated(), no.yes)
        return branch(joined(False, [condition, inner]), yes, other)
    return Branch(condition.size + yes.size + no.size, condition, yes, no)


def shorter_conditions(condition: Condition) -> list[Condition]:
    """The conditions that lack one part of this one."""
    if not isinstance(condition, Junction):
        return []
    parts, found = condition.parts, []
    for n, part in enumerate(parts):
        for changed in [[], *[[each] for each in shorter_conditions(part)]]:
            found.append(joined(condition.is_and, [*parts[:n], *changed, *parts[n + 1 :]]))
    return found


def shorter_trees(tree: Tree) -> Iterator[Tree]:
    """The trees that lack one branch of this one, or one part of a condition."""
    if isinstance(tree, Branch):
        condition, yes, no = tree.condition, tree.yes, tree.no
        yield from (yes, no)
        yield from (branch(each, yes, no) for each in shorter_conditions(condition))
        yield from (branch(condition, each, no) for each in shorter_trees(yes))
        yield from (branch(condition, yes, each) for each in shorter_trees(no))


def leaves_reached(tree: Tree, columns: Columns, rows: Rows) -> Iterator[tuple[Leaf, Rows]]:
    """Each leaf that some of the rows reach, with the places of those among the rows."""
    waiting = [(tree, np.arange(len(rows)))]
    while waiting:
        tree, places = waiting.pop()
        if isinstance(tree, Leaf):
            yield tree, places
            continue
        holds = tree.condition.holds(columns, rows[places])
        sides = (tree.yes, places[holds]), (tree.no, places[~holds])
        waiting += [side for side in sides if len(side[1])]


def with_leaves(
    tree: Tree, columns: Columns, rows: Rows, change: Callable[[Leaf, Rows], Tree]
) -> Tree:
    """The tree with each leaf that some of the rows reach changed, in view of those rows."""
    if not len(rows):
        return tree
    if isinstance(tree, Leaf):
        return change(tree, rows)
    holds = tree.condition.holds(columns, rows)
    yes = with_leaves(tree.yes, columns, rows[holds], change)
    no = with_leaves(tree.no, columns, rows[~holds], change)
    return tree if yes is tree.yes and no is tree.no else branch(tree.condition, yes, no)


def plus(text: str, number: float) -> str:
    """The sum of an expression, which may be empty, and a number."""
    if not text:
        return repr(float(number) + 0.0).removesuffix(".0")
    return f"{text} {'-' if number < 0 else '+'} {plus('', abs(number))}" if number else text
