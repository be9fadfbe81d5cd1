"""The words that a SPUDD file gives to a model's variables, values and actions.

They are those that Symbolic Perseus reads: a word starts with a letter or an underscore.
"""

import re
from collections.abc import Sequence
from typing import TypeVar

from planner.formats.spelling import distinct_words, report_renaming
from planner.model.variables import Kind, Variable, show

T = TypeVar("T")

NUMBER_PREFIX = "v"
INTEGERS = f"// The values of these variables are integers, with a {NUMBER_PREFIX} before each:"
"""The start of a comment, from which our reader gets the integers back."""

_KEYWORDS = {"action", "endaction", "cost", "observe", "endobserve", "variables", "observations"}


class Names:
    """Gives each variable, value and action a word that no other has."""

    def __init__(
        self,
        states: Sequence[Variable],
        extras: Sequence[Variable],
        seen: Sequence[Variable],
        actions: Sequence[str],
    ) -> None:
        self.variables = [*states, *extras]
        self.actions = dict(zip(actions, distinct_words(actions, _word), strict=True))
        named = [*self.variables, *seen]
        self._labels = {v: distinct_words(list(map(show, v.domain.values)), _word) for v in named}
        self._taken: set[str] = set()
        while True:  # a variable must not be named like a predefined tree, which would hide it
            words = distinct_words([variable.name for variable in named], _word, self._taken)
            self._words = dict(zip(named, words, strict=True))
            self._taken |= {f"SAME{word}" for word in words}
            self._taken |= {self._words[v] + label for v in named for label in self._labels[v]}
            if self._taken.isdisjoint(words):
                break
        self._taken.update(words)
        self._tests = {state: self._words[state] for state in states}
        self._tests |= {state.primed: f"{self._words[state]}'" for state in states}
        self._tests |= {extra: f"{self._words[extra]}'" for extra in (*extras, *seen)}
        self._labels |= {state.primed: self._labels[state] for state in states}

    def of(self, variable: Variable) -> str:
        return self._words[variable]

    def of_tree(self, number: int) -> str:
        return distinct_words([f"tree{number}"], str, self._taken)[0]

    def test(self, variable: Variable) -> str:
        return self._tests[variable]

    def values(self, variable: Variable) -> list[str]:
        """The words for a variable's values, in the order in which the file lists them."""
        return self.listed(variable, self._labels[variable])

    def report(self) -> list[str]:
        """Warn of the names that had to change, and give the comments that list them."""
        renaming = {variable.name: word for variable, word in self._words.items()}
        renaming |= {f"action {name}": f"action {word}" for name, word in self.actions.items()}
        integers = [variable for variable in self._words if variable.domain.kind is Kind.INT]
        for variable, word in self._words.items():
            values = map(show, variable.domain.values)
            pairs = list(zip(values, self._labels[variable], strict=True))
            for value, label in pairs[:1] if variable in integers else pairs:
                if value != label:
                    renaming[f"{variable.name}={value}"] = f"{word}={label}"
        lines = report_renaming(renaming, "Symbolic Perseus takes only words as names and values")
        return lines + [" ".join([INTEGERS, *map(self.of, integers)])] * bool(integers)

    @staticmethod
    def listed(variable: Variable, items: list[T]) -> list[T]:
        """Put one item for each value into the file's order, which has true before false."""
        return items[::-1] if variable.domain.kind is Kind.BOOL else items


def _word(name: str) -> str:
    word = re.sub(r"[^\w.-]+", "_", name.removesuffix("]")) or "_"
    prefix = "" if re.match(r"[^\W\d]", word) else NUMBER_PREFIX
    return prefix + word + "_" * (word.lower() in _KEYWORDS)
