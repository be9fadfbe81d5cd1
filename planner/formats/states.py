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
from functools import cache, partial
from typing import Any, NamedTuple

from planner.diagrams.xadd.piecewise import Point
from planner.formats.columns import DecimalMarks, own_names
from planner.formats.columns import folded_name as folded_name
from planner.model.variables import Kind, Real, Value, Variable, show
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
SEPARATORS = ",;\t| "
CSV_COMMENT = r"(?m:^#[ \t].*)"
MOST_TITLE_ROWS = 100
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(name: str) -> str:
    """A name for a CSV cell, which a spreadsheet will not take for a formula."""
    return f"'{name}" if name.startswith(_FORMULA_STARTS) else name


class StateTable(NamedTuple):
    """The rows of a CSV file."""

    states: list[Point]
    offsets: list[int]  # where each row starts
    others: dict[str, list[str]]  # the cells of each column that is no variable, by its header


class StateReader:
    """Letter case and spaces do not matter, except where they tell two names apart."""

    def __init__(self, variables: Sequence[Variable], own: Variable | None = None) -> None:
        """`own` is a column that we add, such as `action`, and comes last in each state. If a
        variable has its name, its header is the one that `own_names` gives."""
        self._headers = {variable: variable.name for variable in variables}
        self._exact = {variable.name: variable for variable in variables}
        if own:
            (self._headers[own],) = own_names([own.name], self._exact)
            self._exact = {own.name: own, self._headers[own]: own} | self._exact
        self._variables = list(self._headers)
        self._similar: dict[str, list[Variable]] = defaultdict(list)
        self._arrays: dict[str, list[Variable]] = defaultdict(list)
        for variable, name in self._headers.items():
            self._similar[folded_name(name)].append(variable)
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
        return self.whole_table(source)[:2]

    def whole_table(self, source: Source) -> StateTable:
        """The header is the first row that names every variable."""
        layouts = [self._header(source, separator) for separator in SEPARATORS]
        header, body = max(layouts, key=lambda layout: len(self.places(layout[0])))
        found = self.places(header)
        if missing := [name for v, name in self._headers.items() if v not in found]:
            raise InputError(f"{source.name} has no column for {listing(missing)}")
        if repeated := [variable.name for variable in self._variables if found[variable][1:]]:
            raise InputError(f"{source.name} has two columns for {listing(repeated)}")
        places = {variable: found[variable][0] for variable in self._variables}
        offsets, rows = list[int](), list[list[str]]()
        for offset, cells in body:
            offsets.append(offset)
            rows.append(_fitted(cells, len(header), source.at(offset)))
        numeric = [place for v, place in places.items() if v.domain.kind is not Kind.NAMED]
        marks = DecimalMarks(cells[place] for place in numeric for cells in rows)
        states, position = list[Point](), cache(partial(position_in_file, marks))
        for offset, cells in zip(offsets, rows, strict=True):
            try:
                states.append([position(v, cells[place]) for v, place in places.items()])
            except InputError as error:
                raise InputError(error.cause, source.at(offset)) from None
        others = {
            name: [cells[place] for cells in rows]
            for place, name in enumerate(header)
            if name and place not in places.values()
        }
        return StateTable(states, offsets, others)

    def places(self, header: Sequence[str]) -> dict[Variable, list[int]]:
        """The columns that name each variable. Its exact name wins over a similar one."""
        found: dict[Variable, list[int]] = {}
        for place, name in enumerate(header):
            if variable := self.find(name):
                found.setdefault(variable, []).append(place)
        return {
            variable: [place for place in places if header[place] == variable.name] or places
            for variable, places in found.items()
        }

    def _header(
        self, source: Source, separator: str
    ) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
        """The row that names the most variables, and the rows after one that names all. Where the
        names are numbers, a row of data could pass for it, so only a narrow title may come first."""
        is_numbered = all(variable.name.isdecimal() for variable in self._variables)
        rows = csv_rows(source, separator)
        best: list[str] = []
        for _, cells in itertools.islice(rows, MOST_TITLE_ROWS):
            best = max(best, rejoined(cells, separator), key=lambda row: len(self.places(row)))
            is_wide = sum(map(bool, cells)) >= len(self._variables) > 1
            if len(self.places(best)) == len(self._variables) or (is_numbered and is_wide):
                break
        return best, rows

    def find(self, name: str) -> Variable | None:
        similar = self._similar.get(folded_name(name), [])
        return self._exact.get(name) or (similar[0] if len(similar) == 1 else None)


def _fitted(cells: list[str], width: int, at: Position) -> list[str]:
    """One cell for each column. In a file of one column, a comma is a decimal mark."""
    if width == 1 and re.fullmatch(r"[-+]?\d+,\d+", number := ",".join(cells)):
        return [number]
    if any(cells[width:]):
        is_split = any(a[-1:].isdigit() and b.isdigit() for a, b in itertools.pairwise(cells))
        hint = "; if it has decimal commas, separate the cells with semicolons" * is_split
        raise InputError(f"this row has more cells than the header's {width}{hint}", at)
    return cells + [""] * (width - len(cells))


def csv_rows(source: Source, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with where it starts."""
    source.require_utf8(CSV_COMMENT)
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


def position_in_file(marks: DecimalMarks, variable: Variable, cell: str) -> int | Fraction:
    is_named = variable.domain.kind is Kind.NAMED
    return position_of(variable, cell if is_named else marks.with_point(cell))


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


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [as_text(x) if isinstance(x, str) else "" if x is None else show(x) for x in row]
        for row in itertools.chain([header], rows)
    )
    return text.getvalue()
