"""States as users give them: NAME=VALUE pairs, or the rows of a CSV file."""

import csv
import io
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cache

from planner.diagrams.xadd.piecewise import Point
from planner.errors import InputError, Source, listing, suggestion
from planner.model.variables import Kind, Real, Value, Variable, show

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
SEPARATORS = ",;\t| "
MOST_TITLE_ROWS = 100
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(name: str) -> str:
    """A name for a CSV cell, which a spreadsheet will not take for a formula."""
    return f"'{name}" if name.startswith(_FORMULA_STARTS) else name


def folded_name(text: str) -> str:
    return (
        "".join(text.removeprefix("'").casefold().split())
        .removeprefix("@")
        .replace("(@", "(")
        .replace(",@", ",")
        .replace("=@", "=")
    )


class StateReader:
    """Letter case and spaces do not matter, except where they tell two names apart."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self._variables = variables
        self._exact = {variable.name: variable for variable in variables}
        self._similar: dict[str, list[Variable]] = defaultdict(list)
        self._arrays: dict[str, list[Variable]] = defaultdict(list)
        for variable in variables:
            self._similar[folded_name(variable.name)].append(variable)
            self._arrays[re.split(r"[\[(]", variable.name)[0]].append(variable)

    def variable(self, name: str) -> Variable:
        if variable := self.find(name):
            return variable
        raise InputError(f"unknown variable '{name}'{suggestion(name, self._exact)}")

    def family(self, name: str) -> list[Variable]:
        """The variable, or all elements of the array. In an unrolled process, `up@3` is one too."""
        base, _, time = name.rpartition("@")
        elements = self._arrays.get(name) or [
            v for v in self._arrays.get(base, []) if v.name.endswith(f"@{time}")
        ]
        return [self.variable(name)] if self.find(name) or not elements else elements

    def partial_state(self, pairs: Iterable[tuple[str, Value]]) -> dict[Variable, int | Fraction]:
        """A real value, or a finite one's position. An array's name sets its elements not named."""
        single: dict[Variable, int | Fraction] = {}
        whole: dict[Variable, int | Fraction] = {}
        for name, value in pairs:
            variable = self.find(name) if name in self._arrays else self.variable(name)
            chosen = single if variable else whole
            for each in [variable] if variable else self._arrays[name]:
                if chosen.setdefault(each, position := position_of(each, value)) != position:
                    raise InputError(f"{name} is given two different values")
        return whole | single

    def state(self, pairs: Iterable[tuple[str, Value]]) -> Point:
        given = self.partial_state(pairs)
        if missing := [variable.name for variable in self._variables if variable not in given]:
            raise InputError(f"the state needs a value for {listing(missing)}")
        return [given[variable] for variable in self._variables]

    def table(self, source: Source) -> list[Point]:
        return self.located_table(source)[0]

    def located_table(self, source: Source) -> tuple[list[Point], list[int]]:
        """The states in a CSV file, and where each starts. Its header is the first row that names
        every variable."""
        layouts = [self._header(source, separator) for separator in SEPARATORS]
        columns, rows = max(layouts, key=lambda layout: len(set(layout[0]) - {None}))
        if missing := [variable.name for variable in self._variables if variable not in columns]:
            raise InputError(f"{source.name} has no column for {listing(missing)}")
        if repeated := [
            variable.name for variable in self._variables if columns.count(variable) > 1
        ]:
            raise InputError(f"{source.name} has two columns for {listing(repeated)}")
        places = [columns.index(variable) for variable in self._variables]
        states, offsets, position = list[Point](), [], cache(position_of)
        for offset, cells in rows:
            try:
                if any(cells[len(columns) :]):
                    raise InputError(f"this row has more cells than the header's {len(columns)}")
                cells += [""] * (len(columns) - len(cells))
                states.append(
                    [position(v, cells[i]) for v, i in zip(self._variables, places, strict=True)]
                )
            except InputError as error:
                raise InputError(error.cause, source.at(offset)) from None
            offsets.append(offset)
        return states, offsets

    def _header(
        self, source: Source, separator: str
    ) -> tuple[list[Variable | None], Iterator[tuple[int, list[str]]]]:
        """The variables of the row that names the most, and the rows after a complete one."""
        rows = csv_rows(source, separator)
        best: list[Variable | None] = []
        for _, cells in itertools.islice(rows, MOST_TITLE_ROWS):
            columns = [self.find(name) for name in rejoined(cells, separator)]
            best = max(best, columns, key=lambda found: len(set(found) - {None}))
            if set(best) >= set(self._variables):
                break
        return best, rows

    def find(self, name: str) -> Variable | None:
        similar = self._similar.get(folded_name(name), [])
        return self._exact.get(name) or (similar[0] if len(similar) == 1 else None)


def csv_rows(source: Source, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with where it starts."""
    stream, offset = io.StringIO(source.text), 0
    try:
        for row in csv.reader(stream, delimiter=separator, skipinitialspace=True):
            if any(cells := [cell.strip() for cell in row]):
                yield offset, cells
            offset = stream.tell()
    except csv.Error as error:
        raise InputError(f"this is not CSV: {error}", source.at(offset)) from None


def rejoined(cells: list[str], separator: str) -> list[str]:
    """A header that is typed by hand has no quotes around a name like car[main,1]."""
    names: list[str] = []
    for cell in cells:
        if names and sum(map(names[-1].count, "[(")) > sum(map(names[-1].count, "])")):
            names[-1] += separator + cell
        else:
            names.append(cell)
    return names


def _real(variable: Variable, domain: Real, text: str) -> Fraction:
    """A decimal counts as written, so that 0.1 + 0.2 lies exactly on a boundary at 0.3."""
    try:
        if "/" not in text and (not math.isfinite(float(text)) or Decimal(text).adjusted() < -400):
            raise ValueError
        value = Fraction(text)
    except (ValueError, ArithmeticError):
        hint = "; write the decimal mark as a point" * ("," in text)
        raise InputError(
            f"{variable.name} is a real number, so it cannot be '{text}'{hint}"
        ) from None
    if not domain.low <= value <= domain.high:
        cause = f"{variable.name}={text} lies outside {domain}, which is what was solved"
        raise InputError(f"{cause}; widen that range in the model, and solve it again")
    return value


def position_of(variable: Variable, given: Value) -> int | Fraction:
    domain, text = variable.domain, show(given)
    if isinstance(domain, Real):
        return _real(variable, domain, text)
    value: Value | None = None
    if domain.kind is Kind.BOOL:
        value = BOOLEANS.get(folded_name(text).removesuffix(".0"))
    elif domain.kind is Kind.NAMED:
        similar = [name for name in domain.values if folded_name(str(name)) == folded_name(text)]
        value = similar[0] if len(similar) == 1 else text
    else:
        with suppress(ValueError):
            value = float(text)
    if value is None or value not in domain.indices:
        raise InputError(f"{variable.name} is of type {domain}, so it cannot be '{text}'")
    return domain.indices[value]
