"""`column("FILE.csv", "HEADER")`, a list that comes from a spreadsheet.

Each call is replaced by its list in the model's text, before that is read. So a solution folder,
which keeps that text, stands alone.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from planner.runtime.errors import InputError, Position, Source, listing, suggestion

_CALL = re.compile(r'(?i)#.*|"[^"\n]*"|\bcolumn\s*\(\s*"([^"\n]+)"\s*,\s*"([^"\n]+)"\s*,?\s*\)')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_FIGURE = re.compile(r"[-+]?([\d\s.]*,|[\d\s,]*\.)\d+([eE][-+]?\d+)?")  # but no date


def with_columns(source: Source, folder: Path) -> Source:
    """The source with its lists written out, and its lines where they were."""

    def written(call: re.Match[str]) -> str:
        if not call[1]:
            return call[0]
        cells = _cells(folder / call[1], call[2], source.at(call.start()))
        return f"[{', '.join(cells)}]" + "\n" * call[0].count("\n")

    if "column" not in source.text.lower():
        return source
    text = _CALL.sub(written, source.text)
    return source if text == source.text else replace(source, text=text)


def settings_with_columns(settings: Mapping[str, str], folder: Path) -> dict[str, str]:
    return {k: with_columns(Source(f"--set {k}", x), folder).text for k, x in settings.items()}


def _cells(path: Path, name: str, at: Position) -> list[str]:
    """The numbers under a header, as the language writes them. A shorter column ends early."""
    from planner.formats.columns import DecimalMarks, folded_name
    from planner.formats.csv_files import records, table_with_header

    def places(header: list[str]) -> list[int]:
        similar = [i for i, cell in enumerate(header) if folded_name(cell) == folded_name(name)]
        return [i for i in similar if header[i] == name] or similar

    if not path.is_file():
        hint = suggestion(path.name, [each.name for each in path.parent.glob("*.csv")])
        raise InputError(f"there is no file {path}{hint}", at)
    file = Source.read(path)
    header, body = table_with_header(file, places, 1, False)
    if not (found := places(header)):
        known = max((row.cells for row in records(file)[:5]), key=len, default=[])
        hint = suggestion(name, known) or f"; it has {listing(known) or 'none'}"
        raise InputError(f"{path} has no column '{name}'{hint}", at)
    if len(found) > 1:
        raise InputError(f"{path} has two columns called '{name}'", at)
    table = [
        (offset, [cell.replace("\N{MINUS SIGN}", "-") for cell in cells])
        for offset, cells in body
        if not cells[0].startswith("# ")
    ]
    rows = [(offset, cells[found[0]]) for offset, cells in table]
    while rows and not rows[-1][1]:
        rows.pop()
    if not rows:
        raise InputError(f"the column '{name}' of {path} is empty", at)
    # The other columns help to tell what 1.250 means, and semicolons often go with decimal commas.
    figures = [cell for _, cells in table for cell in cells if _FIGURE.fullmatch(cell)]
    has_semicolons = ";" in file.text[rows[0][0] :].partition("\n")[0]
    marks, numbers = DecimalMarks(figures, doubts_points=has_semicolons), []
    for offset, cell in rows:
        try:
            number = marks.with_point(cell)
        except InputError as error:
            raise InputError(error.cause, file.at(offset)) from None
        if not _NUMBER.fullmatch(number):
            what = f"'{cell}'" if cell else "an empty cell"
            raise InputError(f"the column '{name}' must hold numbers, not {what}", file.at(offset))
        numbers.append(re.sub(r"^\+|(?<=\d)\.0*$", "", number))
    return numbers
