"""Diagrams as the text of SPUDD trees, with a `dd` for each large part that is used twice."""

import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from planner.diagrams.manager import Add, AddManager
from planner.formats.spelling import decimal
from planner.formats.spudd.names import Names
from planner.model.variables import Variable

_WIDTH = 90


@dataclass(frozen=True, eq=False)
class Tree:
    """A tree as it is printed. A test has a label for each child, and a leaf has no child."""

    head: str  # a number, a variable or an operator
    labels: tuple[str, ...] = ()
    children: tuple["Tree", ...] = ()


class TreePrinter:
    """Turns diagrams into trees, in which equal subtrees are one object, and prints them."""

    def __init__(self, manager: AddManager, names: Names) -> None:
        self._manager = manager
        self._names = names
        self._trees: dict[object, Tree] = {}
        self._texts: dict[Tree, str] = {}

    def function(self, diagram: Add) -> Tree:
        return self._of_diagram(diagram, self._number)

    def table(self, diagram: Add, variable: Variable, primed: bool) -> Tree:
        """A tree that ends in a test of the variable, whose leaves are its probabilities."""

        def draw(row: float) -> Tree:
            chances = dict(self._manager.outcomes(row))
            leaves = [self._number(chances.get(i, 0.0)) for i in range(len(variable.domain))]
            return self._test(self._names.of(variable) + "'" * primed, variable, leaves)

        return self._of_diagram(diagram, draw)

    def combination(self, operator: str, trees: list[Tree]) -> Tree:
        if len(trees) > 1:
            return self._tree(operator, (), tuple(trees))
        return trees[0] if trees else self._number(0.0)

    def definitions(self, roots: Sequence[Tree]) -> list[str]:
        """Work out the text of the trees, and give the `dd`s that it refers to."""
        uses: Counter[Tree] = Counter()
        waiting = list(roots)
        while waiting:
            uses[tree := waiting.pop()] += 1
            waiting += tree.children if uses[tree] == 1 else ()
        lines: list[str] = []
        for tree in filter(uses.__contains__, self._trees.values()):  # children first
            self._texts[tree] = self._compose(tree)
            if uses[tree] > 1 and "\n" in self._texts[tree]:
                name = self._names.of_tree(len(lines) + 1)
                lines.append(f"{self.entry(f'dd {name}', tree)}\nenddd\n")
                self._texts[tree] = f"({name})"
        return lines

    def entry(self, head: str, tree: Tree) -> str:
        text = self._texts[tree]
        return f"{head}\n{textwrap.indent(text, '    ')}" if "\n" in text else f"{head} {text}"

    def _compose(self, tree: Tree) -> str:
        parts = [self._texts[child] for child in tree.children]
        if tree.labels:
            parts = [f"({label} {part})" for label, part in zip(tree.labels, parts, strict=True)]
        opening, closing = ("[", "]") if parts and not tree.labels else ("(", ")")
        line = " ".join([tree.head, *parts])
        if len(line) > _WIDTH or "\n" in line:
            line = "\n".join([tree.head, *[textwrap.indent(part, "  ") for part in parts]])
        return f"{opening}{line}{closing}"

    def _of_diagram(self, diagram: Add, of_leaf: Callable[[float], Tree]) -> Tree:
        stored = self._manager.export(diagram)
        trees = {~i: of_leaf(leaf) for i, leaf in enumerate(stored.leaves.tolist())}
        for node, number in enumerate(stored.tests):
            variable = self._manager.variables[number]
            children = [trees[child] for child in stored.children_of(node)]
            trees[node] = self._test(self._names.test(variable), variable, children)
        return trees[stored.root]

    def _test(self, word: str, variable: Variable, children: list[Tree]) -> Tree:
        labels = tuple(self._names.values(variable))
        return self._tree(word, labels, tuple(self._names.listed(variable, children)))

    def _number(self, value: float) -> Tree:
        return self._tree(decimal(value), (), ())

    def _tree(self, head: str, labels: tuple[str, ...], children: tuple[Tree, ...]) -> Tree:
        return self._trees.setdefault((head, labels, children), Tree(head, labels, children))
