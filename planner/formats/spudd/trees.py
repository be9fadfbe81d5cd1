"""SPUDD's trees as expressions. Equal subtrees become one, so a tree of 2^n leaves may shrink."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from planner.formats.trees import Node, Token
from planner.model import build
from planner.model.expressions import Bernoulli, Categorical, Certain, Const, Expr, Read, Undefined
from planner.model.variables import Variable
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

_THIRD_BRANCH = "a test has a third branch; all such branches are ignored"
_OMITTED = "a test has no branch for some value; all such branches count as 0"


class Outcome(NamedTuple):
    """The next value of a variable, whose probability is being read off a tree."""

    variable: Variable
    position: int


class Trees:
    """Turns the trees of one file into expressions and distributions."""

    def __init__(
        self,
        source: Source,
        states: Sequence[Variable],
        observations: Sequence[Variable],
        modern: bool,
    ) -> None:
        self.normalise = False
        self._source = source
        self._modern = modern
        self._states = states
        self._variables = {v.name: v for state in states for v in (state, state.primed)}
        self._variables |= {f"{o.name}'": o for o in observations}
        self._drawn = {s.name: s.primed for s in states} | {o.name: o for o in observations}
        self._positions: dict[Variable, dict[str, int]] = {}
        self._declared_order: dict[Variable, list[int]] = {}
        self._named: dict[str, Node] = {}
        self._shared: dict[Hashable, Expr] = {}
        self._constants: dict[float, Expr] = {}
        self._numbers: dict[str, Expr] = {}  # by the words that spell them
        self._certain: dict[Variable, list[Certain]] = {}  # the draw of each value for sure
        self._functions: dict[tuple[int, Outcome | None], tuple[Node, Expr]] = {}
        self._expanding: set[str] = set()
        self._scalings = 0  # how many # operators are open
        self.notes: dict[str, Position] = {}  # each with the first place that it is true of

    def at(self, word: Token) -> Position:
        return self._source.at(word.start_pos)

    def declare(self, variable: Variable, labels: Sequence[str], order: list[int]) -> None:
        """`labels` name the values as the file lists them. `order` has each value's place there."""
        for each in (variable, variable.primed):
            self._declared_order[each] = order
            self._positions[each] = {str(labels[place]): i for i, place in enumerate(order)}

    def define(self, name: Token, tree: Node) -> None:
        if name in self._named:
            raise InputError(f"the tree '{name}' is defined twice", self.at(name))
        self._named[name] = tree

    def variable(self, word: Token) -> Variable:
        if word not in self._variables:
            hint = suggestion(word, self._variables)
            raise InputError(f"unknown variable '{word}'{hint}", self.at(word))
        return self._variables[word]

    def number(self, word: Token) -> float:
        value = _as_number(word)
        if value is None:
            raise InputError(f"expected a number, not '{word}'", self.at(word))
        return value

    def function(self, tree: Node, outcome: Outcome | None = None) -> Expr:
        """The tree as a number. Given an outcome, it is the probability of that next value."""
        if len(tree.children) == 1:
            if known := self._numbers.get(word := tree.children[0]):
                return known
            if (value := _as_number(word)) is not None:
                return self._numbers.setdefault(word, self._constant(value))
        if (key := (id(tree), outcome)) not in self._functions:
            self._functions[key] = tree, self._function(tree, outcome)
        return self._functions[key][1]

    def _function(self, tree: Node, outcome: Outcome | None) -> Expr:
        word, *rest = tree.children
        match tree.data:
            case "leaf" if rest:
                return self._constant(self._vector_entry(tree.children, outcome))
            case "leaf":
                return self._named_function(word, outcome)
            case "combination":
                parts = [self.function(operand, outcome) for operand in rest]
                at = self.at(word)
                return self._share((str(word), *parts), build.call, str(word), parts, at)
            case "normalised":
                self._scalings += 1
                scaled = self._normalised(self.variable(word), rest[0], outcome, self.at(word))
                self._scalings -= 1
                return scaled
        variable, branches = self._split(tree)
        # Elsewhere, a branch that was forgotten shows in a sum of probabilities.
        if not all(branches) and (outcome is None or self.normalise or self._scalings):
            self.notes.setdefault(_OMITTED, self.at(word))
        if outcome and variable is outcome.variable:
            return self._branch(branches[outcome.position], outcome)
        return self._switch(variable, [self._branch(branch, outcome) for branch in branches])

    def _branch(self, tree: Node | None, outcome: Outcome | None) -> Expr:
        return self.function(tree, outcome) if tree else self._constant(0)

    def _normalised(
        self, variable: Variable, tree: Node, outcome: Outcome | None, at: Position
    ) -> Expr:
        """The tree, divided by its sum over the values of the variable."""
        weight, positions = self.function(tree, outcome), range(len(variable.domain))
        if outcome and variable is outcome.variable:
            parts = [self.function(tree, Outcome(variable, i)) for i in positions]
        else:
            parts = [build.given(weight, {variable: i}) for i in positions]
        total = self._share(("+", *parts), build.call, "+", parts, at)
        return self._share(("/", weight, total), build.call, "/", [weight, total], at)

    def distribution(self, tree: Node, target: Variable) -> Expr:
        """The tree as the distribution of `target`, with draws as close to the leaves as can be."""
        word = tree.children[0]
        if tree.data in ("test", "boolean_test"):
            variable, branches = self._split(tree)
            parts: list[Expr] = []
            if variable is not target:
                for branch in branches:
                    if branch:
                        parts.append(self.distribution(branch, target))
                    else:
                        parts.append(self._no_draw(variable, len(parts), target, word))
                return self._switch(variable, parts)
            if all(branches):
                for branch in filter(None, branches):
                    known = len(branch.children) == 1 and self._numbers.get(branch.children[0])
                    parts.append(known or self.function(branch, Outcome(target, len(parts))))
                return self._draw(target, parts, word)
        elif not self._modern:
            probability = self.number(word)
            key = (target, probability)
            return self._share(key, lambda: Bernoulli(Const(probability), self.at(word)))
        elif len(tree.children) == 1:
            if word in self._named:
                return self._expand(word, target, lambda body: self.distribution(body, target))
            if f"{word}'" == f"SAME{target.name}":
                same = Read(self._variables[target.name[:-1]])
                return self._share(("same", target), Certain, same, self.at(word))
        weights = [self.function(tree, Outcome(target, i)) for i in range(len(target.domain))]
        return self._draw(target, weights, word)

    def _no_draw(self, tested: Variable, place: int, target: Variable, word: Token) -> Expr:
        label = list(self._positions[tested])[place]
        cause = f"this test of {tested.name} has no branch for {label}, "
        cause += f"so the probabilities of {target.name} sum to 0"
        return Certain(Undefined(cause, target.domain.kind, self.at(word)), self.at(word))

    def _draw(self, target: Variable, weights: Sequence[Expr], word: Token) -> Expr:
        if known := self._shared.get(key := (target, *weights, "draw")):
            return known
        at, kept, zero = self.at(word), weights, self._constant(0)
        if target not in self._certain:
            self._certain[target] = [Certain(Const(value), at) for value in target.domain.values]
        outcomes = self._certain[target]
        if zero in weights:
            places = [n for n, weight in enumerate(weights) if weight is not zero] or [0]
            outcomes, kept = [outcomes[n] for n in places], [weights[n] for n in places]
        if len(kept) == 1 and kept[0] is self._constant(1):
            return self._shared.setdefault(key, Certain(outcomes[0].value, at))
        draw = Categorical(tuple(outcomes), tuple(kept), self.normalise, at)
        return self._shared.setdefault(key, draw)

    def _split(self, test: Node) -> tuple[Variable, list[Node | None]]:
        """The tested variable, and its branches in the order of its domain; None if left out."""
        word = (parts := test.children)[0]
        variable = self.variable(word)
        if test.data == "boolean_test":
            if len(parts) > 3:
                self.notes.setdefault(_THIRD_BRANCH, self.at(word))
            return variable, [parts[2], parts[1]]
        positions = self._positions[variable]
        branches: list[Node | None] = [None] * len(positions)
        for number in range(1, len(parts), 2):
            if (place := positions.get(label := parts[number])) is None:
                hint = suggestion(label, positions) or f"; its values are {listing(positions)}"
                raise InputError(f"'{label}' is no value of {variable.name}{hint}", self.at(label))
            if branches[place]:
                raise InputError(f"this test has two branches for '{label}'", self.at(label))
            branches[place] = parts[number + 1]
        return variable, branches

    def _vector_entry(self, words: list[Token], outcome: Outcome | None) -> float:
        numbers = [self.number(word) for word in words]
        if not outcome:
            raise InputError("expected one number, not a list of probabilities", self.at(words[0]))
        order = self._declared_order[outcome.variable]
        if len(numbers) != len(order):
            cause = f"{outcome.variable.name} has {len(order)} values, but here are {len(numbers)}"
            raise InputError(f"{cause} probabilities", self.at(words[0]))
        return numbers[order[outcome.position]]

    def _named_function(self, word: Token, outcome: Outcome | None) -> Expr:
        if word in self._named:
            return self._expand(word, outcome, lambda body: self.function(body, outcome))
        for state in self._states:
            if word == f"SAME{state.name}":
                same = [self._is(state.primed, i, outcome) for i in range(len(state.domain))]
                return self._switch(state, same)
        for name, drawn in self._drawn.items():
            value = word.removeprefix(name)
            if value != word and value in self._positions[drawn]:
                return self._is(drawn, self._positions[drawn][value], outcome)
        known = [*self._named, *[f"SAME{state.name}" for state in self._states]]
        cause = f"'{word}' is neither a number nor the name of a tree{suggestion(word, known)}"
        raise InputError(cause, self.at(word))

    def _is(self, variable: Variable, position: int, outcome: Outcome | None) -> Expr:
        branches = [self._constant(i == position) for i in range(len(variable.domain))]
        if outcome and variable is outcome.variable:
            return branches[outcome.position]
        return self._switch(variable, branches)

    def _expand(self, name: Token, context: Hashable, read: Callable[[Node], Expr]) -> Expr:
        key = ("named", str(name), context)
        if key not in self._shared:
            if name in self._expanding:
                raise InputError(f"the tree '{name}' is defined by itself", self.at(name))
            self._expanding.add(name)
            self._shared[key] = read(self._named[name])
            self._expanding.remove(name)
        return self._shared[key]

    def _constant(self, value: float) -> Expr:
        return self._constants.get(value) or self._constants.setdefault(value, Const(value + 0.0))

    def _switch(self, variable: Variable, branches: list[Expr]) -> Expr:
        return self._share((variable, *branches), build.switch, variable, branches)

    def _share(self, key: Hashable, make: Callable[..., Expr], *arguments: object) -> Expr:
        if (found := self._shared.get(key)) is None:
            found = self._shared[key] = make(*arguments)
        return found


def _as_number(word: str) -> float | None:
    try:
        value = float(word)
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in word else None
