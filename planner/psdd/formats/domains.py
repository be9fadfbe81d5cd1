"""The values of a variable that no constraint declares, from the cells of its column."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from planner.formats.csv_files import Record
from planner.model.variables import BOOL, Finite, Value, show
from planner.psdd.formats.columns import bit_in, is_number, look_alikes, values_in
from planner.psdd.formats.markers import Markers, too_frequent
from planner.runtime.errors import InputError, ModelWarning, Position, Source, listing

_MOST_VALUES = 200
_MOST_UNIT_ROWS = 2
_UNIT = re.compile(r".+/.+|\(.*\)|\[.*\]")  # such as yes/no, (years) or [kg]


def domains(
    source: Source, places: Mapping[str, int], body: Sequence[Record], markers: Markers
) -> list[Finite]:
    """Infer the domain of each named column from its cells."""
    columns = {name: [row.cells[place] for row in body] for name, place in places.items()}
    present: dict[str, Counter[str]] = {}
    for name, cells in columns.items():
        uses = Counter(cells)
        present[name] = Counter({x: n for x, n in uses.items() if not markers.is_missing(x, name)})
        for cell in markers.frequent(uses - present[name], len(cells), name):
            at = source.at(body[cells.index(cell)].offset)
            raise too_frequent(cell, f"the column {name}", at)
    found = []
    for name, uses in present.items():
        values = values_in(list(uses))
        is_boolean = all(bit_in(show(value)) in (0, 1) for value in values)
        for cause, cell in () if is_boolean else _oddities(name, values, uses):
            raise InputError(cause, source.at(body[columns[name].index(cell)].offset))
        found.append(BOOL if is_boolean else Finite(tuple(values)))
    for row in body[:-1][:_MOST_UNIT_ROWS]:
        cells_of_row = {name: row.cells[place] for name, place in places.items()}
        _check_units(source.at(row.offset), cells_of_row, present, markers)
    return found


def _check_units(
    at: Position, cells: Mapping[str, str], present: Mapping[str, Counter[str]], markers: Markers
) -> None:
    """Report a row of units or descriptions, whose words occur nowhere else in their columns."""
    filled = {name: cell for name, cell in cells.items() if cell in present[name]}
    lone = {
        name: cell
        for name, cell in filled.items()
        if present[name][cell] == 1
        and not (is_number(cell) or bit_in(cell) is not None or cell == name)
        and markers.declared(cell, name) is None
    }
    # A column of dates or paths has slashes in its other rows too.
    rare = [n for n in lone if sum(bool(_UNIT.fullmatch(x)) for x in present[n]) <= _MOST_UNIT_ROWS]
    units = [lone[name] for name in rare if _UNIT.fullmatch(lone[name])]
    is_all_lone = bool(lone) and len(lone) == len(filled)
    if units and is_all_lone:
        cause = f"this looks like a row of units, as it has '{units[0]}'"
        raise InputError(f"{cause}; delete it or, if it is data, give --value='{units[0]}'", at)
    if units or is_all_lone:
        fact = f"no other row has {listing(lone.values())}"
        advice = "this row is read as data, so delete it if it holds units or descriptions"
        warnings.warn(f"{at}: {fact}; {advice}", ModelWarning, stacklevel=1)


def _oddities(name: str, values: Sequence[Value], uses: Counter[str]) -> Iterator[tuple[str, str]]:
    """The likely mistakes in a column, each as a message and a cell that shows it."""
    present = list(uses)
    numbers, words = ([c for c in present if is_number(c) == kind] for kind in (True, False))
    advice = f"declare it in a constraint, or leave it out with --ignore '{name}'"
    if name in uses:
        cause = f"'{name}' is both the name of a column and a value in it"
        yield f"{cause}; is the header missing, or repeated?", name
    if alike := look_alikes(present):
        yield "{} has both '{}' and '{}'; spell them the same".format(name, *alike), alike[1]
    if numbers and words:
        odd = min(numbers, words, key=lambda cells: sum(uses[cell] for cell in cells))[0]
        yield f"{name} mixes numbers and words, such as '{odd}'; correct that, {advice}", odd
    if numbers and isinstance(values[0], str):
        odd = next(cell for cell in numbers if isinstance(values_in([cell])[0], str))
        yield f"{name} has the value '{odd}', and a circuit has finite variables; {advice}", odd
    if len(values) > _MOST_VALUES:
        yield f"{name} has {len(values):,} different values; {advice}", present[-1]
