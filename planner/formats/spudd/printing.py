"""Diagrams as the text of SPUDD trees, with a `dd` for each large part that is used twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from planner.diagrams.manager import Add, AddManager
from planner.formats.spelling import decimal
from planner.formats.spudd.names import Names
from planner.model.variables import Variable

_WIDTH = 90


@dataclass(eq=False, slots=True)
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
        self._number = cache(lambda value: self._tree(decimal(value), (), ()))
        self._labels = cache(lambda variable: tuple(names.values(variable)))

    def function(self, diagram: Add) -> Tree:
        return self._of_diagram(diagram, self._number)

    def table(self, diagram: Add, variable: Variable, primed: bool) -> Tree:
        """A tree that ends in a test of the variable, whose leaves are its probabilities."""

        word, labels = self._names.of(variable) + "'" * primed, self._labels(variable)
        places = self._names.listed(variable, list(range(len(labels))))

        def draw(row: float) -> Tree:
            chances = dict(self._manager.outcomes(row))
            return self._tree(
                word, labels, tuple([self._number(chances.get(i, 0.0)) for i in places])
            )

        return self._of_diagram(diagram, draw)

    def combination(self, operator: str, trees: list[Tree]) -> Tree:
        if len(trees) > 1:
            return self._tree(operator, (), tuple(trees))
        return trees[0] if trees else self._number(0.0)

    def definitions(self, roots: Sequence[Tree]) -> list[str]:
        """Work out the text of the trees, and give the `dd`s that it refers to."""
        uses: dict[Tree, int] = {}
        waiting = list(roots)
        for tree in waiting:
            if tree in uses:
                uses[tree] += 1
            else:
                uses[tree] = 1
                waiting += tree.children
        lines: list[str] = []
        for tree in filter(uses.__contains__, self._trees.values()):  # children first
            text = self._texts[tree] = self._compose(tree)
            if uses[tree] > 1 and "\n" in text:
                name = self._names.of_tree(len(lines) + 1)
                lines.append(f"{self.entry(f'dd {name}', tree)}\nenddd\n")
                self._texts[tree] = f"({name})"
        return lines

    def entry(self, head: str, tree: Tree) -> str:
        text = self._texts[tree]
        return head + f"\n{text}".replace("\n", "\n    ") if "\n" in text else f"{head} {text}"

    def _compose(self, tree: Tree) -> str:
        parts, texts = [tree.head], map(self._texts.__getitem__, tree.children)
        parts += map("({} {})".format, tree.labels, texts) if tree.labels else texts
        line = " ".join(parts)
        if len(line) > _WIDTH or "\n" in line:
            line = "\n".join(parts).replace("\n", "\n  ")
        return f"[{line}]" if tree.children and not tree.labels else f"({line})"

    def _of_diagram(self, diagram: Add, of_leaf: Callable[[float], Tree]) -> Tree:
        stored = self._manager.export(diagram)
        trees = {~i: of_leaf(leaf) for i, leaf in enumerate(stored.leaves.tolist())}
        children = iter(stored.children.tolist())
        for node, number in enumerate(stored.tests.tolist()):
            labels = self._labels(variable := self._manager.variables[number])
            own = self._names.listed(variable, [trees[next(children)] for _ in labels])
            trees[node] = self._tree(self._names.test(variable), labels, tuple(own))
        return trees[stored.root]

    def _tree(self, head: str, labels: tuple[str, ...], children: tuple[Tree, ...]) -> Tree:
        return self._trees.setdefault((head, labels, children), Tree(head, labels, children))
