"""Read Cassandra's `.pomdp` format. docs/pomdp-files.md describes it."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from planner.formats.pomdp.expected import expected_rewards, is_too_wide
from planner.formats.pomdp.tables import (
    ANY,
    Entry,
    Names,
    Row,
    Tables,
    as_row,
    checked_count,
    checked_numbers,
    named_values,
)
from planner.formats.words import Words
from planner.model.expressions import FALSE, TRUE
from planner.model.mdp import Initial, LocatedExpr, Model
from planner.model.settings import checked_discount
from planner.model.variables import Finite, Variable
from planner.runtime.errors import InputError, Position, Source, suggestion

_LISTS = ("states", "actions", "observations")
_KEYWORDS = ("discount", "values", *_LISTS, "start", "T", "O", "R")
_AXES = {
    "t": ("actions", "states", "states"),
    "o": ("actions", "states", "observations"),
    "r": ("actions", "states", "states", "observations"),
}
_new = tuple.__new__  # which makes a named tuple in half the time


def read_cassandra(source: Source) -> Model:
    return _Reader(source).model()


def _is_number(word: str) -> bool:
    """Whether the word starts like one, which no name may."""
    return word[0] in "+-.0123456789"


def _plain_number(word: str) -> float:
    if "_" in word or not math.isfinite(number := float(word)):
        raise ValueError
    return number


class _Words(Words):
    """A colon is a word even with no space around it."""

    word = r"[^\s:]+|:"

    def split(self, text: str) -> list[str]:
        return text.replace(":", " : ").split()


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._words = source, _Words(source)
        self._places: dict[str, int] = {}  # the number of each keyword's first word
        self._names: dict[str, Names] = {}
        self._axes: dict[str, list[Names]] = {}
        self._entries: dict[str, list[Entry]] = {kind: [] for kind in _AXES}
        self._discount, self._minimizes = 1.0, False
        self._start: float | Row | None = None

    def model(self) -> Model:
        while self._words.next:
            self._statement()
            self._single_entries()
        for keyword in ("discount", "states", "actions"):
            if keyword not in self._places:
                raise InputError(f"the file has no line '{keyword}:'", self._words.at(0))
        tables, entries = Tables(self._words.at), self._entries
        state, action = self._names["states"].variable, self._names["actions"].variable
        seen = [self._names["observations"].variable] if "observations" in self._names else []
        start = [Entry((), ANY, self._first_belief(), self._places.get("start", 0))]
        first = tables.distribution(state, [], start, "the first probabilities", self._at("start"))
        dynamics = {
            state.primed: tables.distribution(
                state, [action, state], entries["t"], "the probabilities T", self._at("t")
            )
        }
        for variable in seen:
            dynamics[variable] = tables.distribution(
                variable, [action, state.primed], entries["o"], "the probabilities O", self._at("o")
            )
        paid = entries["r"]
        if self._minimizes:
            paid = [e._replace(content=-e.content) for e in paid if isinstance(e.content, float)]
        reward = tables.rewards([action, state, state.primed, *seen], paid)
        notes = tables.notes
        if is_too_wide(reward, dynamics):
            expected = list(expected_rewards(reward, action, state, dynamics))
            reward = tables.rewards([action, state], expected)
            notes += ("the rewards depend on each single transition, so a step pays their mean",)
        return Model(
            source=self._source,
            states=(state,),
            action_variables=(action,),
            dynamics=dynamics,
            legal=LocatedExpr(TRUE, self._source.at(0)),
            reward=LocatedExpr(reward, self._at("r")),
            terminal=LocatedExpr(FALSE, self._source.at(0)),
            initial=Initial({state: first}),
            minimizes=self._minimizes,
            observations=tuple(seen),
            discount=self._discount,
            notes=notes,
        )

    def _at(self, keyword: str) -> Position:
        return self._words.at(self._places.get(keyword, 0))

    def _first_belief(self) -> float | Row:
        return 1 / self._names["states"].size if self._start is None else self._start

    def _statement(self) -> None:
        words, place = self._words, self._words.used
        (word,) = words.take("a keyword")
        keyword, kind = word.lower(), ""
        if keyword == "start" and words.next.lower() in ("include", "exclude"):
            kind = words.take("include or exclude")[0].lower()
        if keyword not in _AXES and keyword not in _KEYWORDS:
            hint = suggestion(word, _KEYWORDS) if words.next == ":" else ""
            cause = f"expected a keyword such as 'states:' or 'T:', not '{word}'{hint}"
            raise InputError(cause, words.at())
        if words.take("a colon") != [":"]:
            raise InputError(f"expected a colon after '{word}'", words.at())
        if self._places.setdefault(keyword, place) != place and keyword not in _AXES:
            raise InputError(f"'{keyword}' is given twice", words.at(place))
        if keyword in _AXES:
            self._entry(keyword, place)
        elif keyword in _LISTS:
            self._declare(keyword)
        elif keyword == "start":
            self._start = self._start_row(kind)
        elif keyword == "discount":
            self._discount = checked_discount(self._numbers(self._rest(), 1, False)[0], words.at())
        elif (sense := words.take("reward or cost")[0].lower()) in ("reward", "cost"):
            self._minimizes = sense == "cost"
        else:
            raise InputError(f"the values are 'reward' or 'cost', not '{sense}'", words.at())

    def _single_entries(self) -> None:
        """Take a run of entries that set one number each, of which most of a large file consists.
        It stops before anything else, and before any fault."""
        words, place = self._words.all, self._words.used
        tables = {
            kind.upper(): (self._entries[kind].append, [names.places for names in axes])
            for kind, axes in self._axes.items()
        }
        number = cache(_plain_number)
        with suppress(KeyError, ValueError, IndexError):
            while True:
                add, axes = tables[key := words[place]]
                last = 2 * len(axes)  # the place of the last name, which the number follows
                own = words[place : place + last + 4]  # with the next keyword and its colon
                if not own[1] == own[3] == own[5] == own[last - 1] == own[last + 3] == ":":
                    break
                x, pattern = number(own[last + 1]), (axes[0][own[2]], axes[1][own[4]])
                if key == "R":
                    rest = (axes[2][own[6]], axes[-1][own[last]])[: len(axes) - 2]
                    add(_new(Entry, (pattern + rest, ANY, x, place)))
                elif 0 <= x <= 1:
                    add(_new(Entry, (pattern, axes[2][own[6]], x, place)))
                else:
                    break
                place += last + 2
        self._words.used = place

    def _rest(self) -> list[str]:
        """Take the words up to the next statement, whose keyword stands before a colon."""
        words = self._words
        try:
            end = words.all.index(":", words.used) - 1
            end -= words.all[end - 1].lower() == "start" and words.all[end].lower().endswith(
                "clude"
            )
        except ValueError:
            end = len(words.all)
        if end < words.used:
            raise InputError("there is a colon too many here", words.at(words.used))
        return words.take("", end - words.used)

    def _declare(self, keyword: str) -> None:
        words, first = self._words, self._words.used
        if self._axes:
            raise InputError(f"'{keyword}:' must stand before T, O and R", self._at(keyword))
        if not (given := self._rest()):
            raise InputError(f"expected the number of {keyword}, or their names", words.at())
        for number, (word, after) in enumerate(itertools.pairwise(given), first):
            if word in _KEYWORDS and (after in ("uniform", "reward", "cost") or _is_number(after)):
                raise InputError(f"expected a colon after '{word}'", words.at(number))
        if len(given) == 1 and _is_number(given[0]):
            domain = Finite(range(checked_count(given[0], keyword, words.at())))
        else:
            domain = named_values(given, lambda number: words.at(first + number))
        self._names[keyword] = Names(Variable(keyword[:-1], domain), keyword[:-1], True)

    def _declared(self, keyword: str) -> Names:
        if keyword not in self._names:
            raise InputError(f"'{keyword}:' must stand before this", self._words.at())
        return self._names[keyword]

    def _start_row(self, kind: str) -> float | Row:
        states, first = self._declared("states"), self._words.used
        given = self._rest()
        if not kind and [word.lower() for word in given] == ["uniform"]:
            return 1 / states.size
        are_numbers = all(map(_is_number, given))
        is_one_state = len(given) == 1 and given[0] in states.places
        if not kind and are_numbers and not is_one_state:
            return as_row(self._numbers(given, states.size, True))
        for number, word in enumerate(given):
            if states.places.get(word, ANY) == ANY:
                raise states.unknown(word, self._words.at(first + number))
        chosen = set(map(states.places.__getitem__, given))
        if not (chosen := set(range(states.size)) - chosen if kind == "exclude" else chosen):
            raise InputError("no state can be the first", self._at("start"))
        return dict.fromkeys(chosen, 1 / len(chosen))

    def _entry(self, kind: str, place: int) -> None:
        words, axes = self._words, self._axes.get(kind) or self._axes_of(kind)
        pattern: list[int] = []
        while True:
            names, (word,) = axes[len(pattern)], words.take("a name or a number")
            if word not in names.places:
                raise names.unknown(word, words.at())
            pattern.append(names.places[word])
            if words.next != ":":
                break
            words.used += 1
            if len(pattern) == len(axes):
                form = " : ".join(names.variable.name for names in axes)
                raise InputError(f"an entry {kind.upper()} has at most {form}", words.at())
        sizes = [names.size for names in axes[len(pattern) :]]
        if kind == "r":
            self._rewards(pattern, sizes, place)
        elif sizes:
            self._rows(kind, pattern, sizes, place)
        else:
            (chance,) = self._numbers(self._rest(), 1, True)
            self._entries[kind].append(Entry(tuple(pattern[:-1]), pattern[-1], chance, place))

    def _axes_of(self, kind: str) -> list[Names]:
        """The rewards of a file with no observations, which is an MDP, have one axis less."""
        is_shorter = kind == "r" and "observations" not in self._names
        self._axes[kind] = list(map(self._declared, _AXES[kind][: 3 if is_shorter else 4]))
        return self._axes[kind]

    def _rewards(self, pattern: list[int], sizes: list[int], place: int) -> None:
        numbers = self._numbers(self._rest(), math.prod(sizes), False)
        cells = zip(itertools.product(*map(range, sizes)), numbers, strict=True)
        self._entries["r"] += [Entry((*pattern, *cell), ANY, x, place) for cell, x in cells]

    def _rows(self, kind: str, pattern: list[int], sizes: list[int], place: int) -> None:
        first, width, entries = self._words.used, sizes[-1], self._entries[kind]
        given = self._rest()
        shorthand = given[0].lower() if len(given) == 1 else ""
        if shorthand == "uniform" or (shorthand, kind) == ("reset", "t"):
            content = 1 / width if shorthand == "uniform" else self._first_belief()
            entries.append(Entry((*pattern, ANY)[:2], ANY, content, place))
        elif shorthand == "identity":
            if sizes != [width, width]:
                raise InputError("'identity' stands only for a square matrix", self._words.at())
            entries += [Entry((*pattern, s), ANY, {s: 1.0}, place) for s in range(width)]
        else:
            numbers = self._numbers(given, math.prod(sizes), True)
            for s, start in enumerate(range(0, len(numbers), width)):
                row = as_row(numbers[start : start + width])
                entries.append(Entry((*pattern, s)[:2], ANY, row, first + start))

    def _numbers(self, given: Sequence[str], count: int, are_chances: bool) -> list[float]:
        """The words that were just taken, which must be so many numbers."""
        words = self._words
        first = words.used - len(given)
        numbers = checked_numbers(given[:count], are_chances, lambda n: words.at(first + n))
        if len(given) != count:
            wanted = f"{count:,} numbers" if count > 1 else "one number"
            if len(given) > count:
                cause = f"expected {wanted} and then a keyword with a colon, not '{given[count]}'"
                raise InputError(cause, words.at(first + count))
            raise InputError(f"expected {wanted}, but found {len(given):,}", words.at())
        return numbers
