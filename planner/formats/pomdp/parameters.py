"""The entries of a POMDPX `Parameter`, which is a table or a decision diagram."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from planner.formats.pomdp.elements import Element
from planner.formats.pomdp.tables import ANY, Entry, Names, as_row, checked_numbers
from planner.runtime.errors import InputError, TooLarge, listing

_MOST_PATHS = 2_000_000  # of a diagram, whose templates can stand for exponentially many


class Parameter:
    """Reads the probabilities of the variables `own` or, if there are none, rewards."""

    def __init__(
        self, element: Element, parents: Mapping[str, Names], own: Mapping[str, Names]
    ) -> None:
        self._element, self._axes, self._are_chances = element, {**parents, **own}, bool(own)
        self._outcomes = math.prod(names.size for names in own.values())

    def entries(self) -> list[Entry]:
        element = self._element
        kind = element.attributes.get("type", "TBL").strip()
        if kind.upper() == "TBL":
            element.allow_only("Entry")
            return [entry for child in element.children for entry in self._of_table(child)]
        if kind.upper() != "DD":
            raise InputError(f"the type of a <Parameter> is TBL or DD, not '{kind}'", element.at)
        element.allow_only("DAG", "SubDAGTemplate")
        found = list(itertools.islice(self._of_diagram(element.one("DAG"), {}, ()), _MOST_PATHS))
        if len(found) == _MOST_PATHS:
            raise TooLarge(f"this diagram has over {_MOST_PATHS:,} paths", element.at)
        return found

    def _entry(self, cell: Sequence[int], number: float, element: Element) -> Entry:
        if self._are_chances:
            return Entry(tuple(cell[:-1]), cell[-1], number, element.byte)
        return Entry(tuple(cell), ANY, number, element.byte)

    def _of_table(self, element: Element) -> list[Entry]:
        instance, table = element.one("Instance"), element.one("ProbTable", "ValueTable")
        choices, given = self._choices(instance), table.words
        shorthand = given[0].lower() if len(given) == 1 and self._are_chances else ""
        width = [*self._axes.values()][-1].size if self._are_chances else 0
        if shorthand == "uniform":
            cell = [own[0] if len(own) == 1 else ANY for own in choices]
            return [self._entry(cell, 1 / self._outcomes, table)]
        count = math.prod(map(len, choices))
        has_rows = self._are_chances and isinstance(choices[-1], range)
        if shorthand == "identity":
            if not has_rows or count != width * width:
                cause = "'identity' needs a - for the variable, and one for a parent of its size"
                raise InputError(cause, table.at)
            cells = enumerate(itertools.product(*choices[:-1]))
            return [Entry(cell, ANY, {number: 1.0}, table.byte) for number, cell in cells]
        numbers = checked_numbers(given, self._are_chances, table.at_word)
        if len(numbers) != count:
            cause = f"the instance '{' '.join(instance.words)}' needs {count:,} numbers"
            raise InputError(f"{cause}, but has {len(numbers):,}", table.at)
        if has_rows:
            rows = (as_row(numbers[start : start + width]) for start in range(0, count, width))
            pairs = zip(itertools.product(*choices[:-1]), rows, strict=True)
            return [Entry(cell, ANY, row, table.byte) for cell, row in pairs]
        single = zip(itertools.product(*choices), numbers, strict=True)
        return [self._entry(cell, number, table) for cell, number in single]

    def _choices(self, instance: Element) -> list[Sequence[int]]:
        """For each axis, the values that the table runs through."""
        words = instance.words
        if not self._axes and words in ([], ["null"], ["*"], ["-"]):  # a constant reward
            return []
        if len(words) != len(self._axes):
            cause = f"an instance needs one word for each of {listing(self._axes) or 'no parents'}"
            raise InputError(f"{cause}, but this has {len(words)}", instance.at)
        choices: list[Sequence[int]] = []
        for word, names in zip(words, self._axes.values(), strict=True):
            if word != "-" and word not in names.places:
                raise names.unknown(word, instance.at_word(len(choices)))
            choices.append(range(names.size) if word == "-" else [names.places[word]])
        return choices

    def _of_diagram(
        self, holder: Element, path: Mapping[str, int], templates: tuple[str, ...]
    ) -> Iterator[Entry]:
        """The entries below an element, given the values on the path to it."""
        element = holder.one("Node", "Terminal", "SubDAG")
        if element.is_a("Terminal"):
            (number,) = checked_numbers([element.only_word], self._are_chances, element.at_word)
            yield self._on_path(path, number, element)
        elif element.is_a("Node"):
            name = self._tested(element)
            element.allow_only("Edge")
            for edge in element.children:
                if path.get(name, value := self._value(name, edge)) == value:
                    yield from self._of_diagram(edge, {**path, name: value}, templates)
        elif (kind := element.attribute("type").lower()) == "template":
            name, known = element.attribute("idref"), self._element.all("SubDAGTemplate")
            found = [each for each in known if each.attribute("id") == name]
            if not found or name in templates:
                cause = "holds itself" if found else "is not defined in this <Parameter>"
                raise InputError(f"the template '{name}' {cause}", element.at)
            yield from self._of_diagram(found[0], path, (*templates, name))
        else:
            yield from self._of_shorthand(kind, element, path)

    def _of_shorthand(self, kind: str, element: Element, path: Mapping[str, int]) -> list[Entry]:
        name = self._tested(element)
        names = self._axes[name]
        if kind == "uniform":
            return [self._on_path(path, 1 / names.size, element)]
        if kind == "deterministic":
            return [self._on_path({**path, name: self._value(name, element)}, 1.0, element)]
        if kind != "persistent":
            cause = "the type of a <SubDAG> is deterministic, persistent, uniform or template"
            raise InputError(f"{cause}, not '{kind}'", element.at)
        for before, earlier in self._axes.items():
            if before != name and earlier.variable.primed is names.variable:
                values = [path[before]] if before in path else range(names.size)
                return [self._on_path({**path, before: x, name: x}, 1.0, element) for x in values]
        raise InputError(f"{name} can persist only if its last value is a parent", element.at)

    def _on_path(self, path: Mapping[str, int], number: float, element: Element) -> Entry:
        return self._entry([path.get(name, ANY) for name in self._axes], number, element)

    def _tested(self, element: Element) -> str:
        if (name := element.attribute("var")) not in self._axes:
            cause = f"this diagram reads {listing(self._axes)}, so it cannot test '{name}'"
            raise InputError(cause, element.at)
        return name

    def _value(self, name: str, element: Element) -> int:
        names, word = self._axes[name], element.attribute("val")
        if names.places.get(word, ANY) == ANY:
            raise names.unknown(word, element.at)
        return names.places[word]
