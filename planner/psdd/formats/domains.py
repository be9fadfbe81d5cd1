"""The values of a variable that no constraint declares, from the cells of its column."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from planner.formats.csv_files import Record
from planner.model.variables import BOOL, Finite, Value, show
from planner.psdd.formats.columns import Body, bit_in, is_number, look_alikes, values_in
from planner.psdd.formats.markers import Markers, too_frequent
from planner.runtime.errors import InputError, ModelWarning, Source, listing

_MOST_VALUES = 200
_MOST_UNIT_ROWS = 2
_UNIT = re.compile(r".+/.+|\(.*\)|\[.*\]")  # such as yes/no, (years) or [kg]


def domains(
    source: Source, places: Mapping[str, int], body: Body, markers: Markers
) -> list[Finite]:
    """Infer the domain of each named column from its cells."""
    present: dict[str, Counter[str]] = {}
    for name, place in places.items():
        uses = body.uses(place)
        present[name] = Counter({x: n for x, n in uses.items() if not markers.is_missing(x, name)})
        for cell in markers.frequent(uses - present[name], len(body.rows), name):
            at = source.at(body.offset_of(place, cell))
            raise too_frequent(cell, f"the column {name}", at)
    doubts = list(_check_units(source, places, body.rows, present, markers))
    found = []
    for name, uses in present.items():
        values = values_in(list(uses))
        is_boolean = all(bit_in(show(value)) in (0, 1) for value in values)
        for cause, cell in () if is_boolean else _oddities(name, values, uses):
            raise InputError(cause, source.at(body.offset_of(places[name], cell)))
        found.append(BOOL if is_boolean else Finite(tuple(values)))
    for doubt in doubts:
        warnings.warn(doubt, ModelWarning, stacklevel=1)
    return found


def _check_units(
    source: Source,
    places: Mapping[str, int],
    body: Sequence[Record],
    present: Mapping[str, Counter[str]],
    markers: Markers,
) -> Iterator[str]:
    """Refuse a row of units, and yield a warning for a row that may be one. Its words occur nowhere
    else in their columns. It stands under the header or, where files were joined, anywhere and more
    than once."""
    shaped = {name: set(filter(_UNIT.fullmatch, uses)) for name, uses in present.items()}
    # A column of dates or paths has slashes in its other rows too.
    rare = {name: cells for name, cells in shaped.items() if 0 < len(cells) <= _MOST_UNIT_ROWS}
    suspects = [row for name in rare for row in body if row.cells[places[name]] in rare[name]]
    doubted = {tuple(r.cells): r for r in [*body[:-1][:_MOST_UNIT_ROWS], *suspects][::-1]}
    # Only a row with a word in it can be one of units.
    doubted = {cells: row for cells, row in doubted.items() if not all(map(_is_datum, cells))}
    every = (tuple(row.cells) for row in body)
    copies = Counter(filter(doubted.__contains__, every if doubted else ()))
    for cells, row in doubted.items():
        filled = {
            name: cells[place] for name, place in places.items() if cells[place] in present[name]
        }
        lone = {
            name: cell
            for name, cell in filled.items()
            if present[name][cell] == copies[cells]
            and not (_is_datum(cell) or cell == name)
            and markers.declared(cell, name) is None
        }
        is_all_lone, is_single = bool(lone) and len(lone) == len(filled), copies[cells] == 1
        units = [cell for name, cell in lone.items() if cell in rare.get(name, ())]
        units += [x for name, x in lone.items() if is_all_lone and _is_only_word(x, present[name])]
        if units and is_all_lone and (is_single or len(units) == len(filled) > 1):
            cause = f"this looks like a row of units, as it has '{units[0]}'"
            advice = f"delete it or, if it is data, give --value='{units[0]}'"
            raise InputError(f"{cause}; {advice}", source.at(row.offset))
        if is_single and (units or is_all_lone):
            fact = f"{source.at(row.offset)}: no other row has {listing(lone.values())}"
            advice = "this row is read as data, so delete it if it holds units or descriptions"
            yield f"{fact}; {advice}"


def _is_datum(cell: str) -> bool:
    return is_number(cell) or bit_in(cell) is not None


def _is_only_word(cell: str, uses: Counter[str]) -> bool:
    """Whether all the other cells of its column are numbers."""
    return len(uses) > 1 and all(is_number(other) for other in uses if other != cell)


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
