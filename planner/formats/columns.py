"""Columns of CSV files: the names of those that we add, decimal commas, and counts of rows."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from planner.runtime.errors import InputError, Source, suggestion

_COUNT_NAMES = ("count", "counts", "freq", "frequency")
_POSSIBLE_COUNT_NAMES = ("n", "weight", "weights", "cases", "occurrences", "times", "total")

_DECIMAL_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}([.\s]\d{3})+),\d+([eE][-+]?\d+)?")
_GROUPED_BY_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})")
_ONE_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a decimal, or a number of thousands


def folded_name(text: str) -> str:
    """The name without spaces, letter case, a spreadsheet's quote or the @ of RDDL's values."""
    name = "".join(text.removeprefix("'").casefold().split()).removeprefix("@")
    return name.replace("(@", "(").replace(",@", ",").replace("=@", "=")


def own_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Headers for the columns that we add beside the user's. Each gets underscores in front until
    it differs from every taken name, in any letter case."""
    folded, headers = set(map(folded_name, taken)), []
    for name in names:
        while folded_name(name) in folded:
            name = f"_{name}"
        headers.append(name)
    return headers


class DecimalMarks:
    """Reads the decimal commas of one file. Its other numbers tell what 1,250 or 1.250 means."""

    def __init__(self, numbers: Iterable[str], doubts_points: bool = False) -> None:
        """Unless `doubts_points`, 1.250 is a decimal where the file has no decimal comma."""
        clear = [cell for cell in set(numbers) if not _ONE_GROUP.fullmatch(cell)]
        has_commas = any(map(_DECIMAL_COMMA.fullmatch, clear))
        has_points = any("." in x and not _DECIMAL_COMMA.fullmatch(x) for x in clear)
        is_point_decimal = has_points or not (has_commas or doubts_points)
        self._is_decimal = {",": has_commas and not has_points, ".": is_point_decimal}

    def with_point(self, cell: str) -> str:
        """The cell with a point as its decimal mark."""
        if _ONE_GROUP.fullmatch(cell) and not self._is_decimal[mark := cell[-4]]:
            raise InputError(
                f"'{cell}' is ambiguous, as '{mark}' may be a decimal mark or may separate "
                f"thousands; write {cell}0 or {cell.replace(mark, '')}"
            )
        if _DECIMAL_COMMA.fullmatch(cell):
            return re.sub(r"[.\s]", "", cell).replace(",", ".")
        return cell.replace(",", "") if _GROUPED_BY_COMMAS.fullmatch(cell) else cell


class CountOptions(NamedTuple):
    """What the user says of the columns that are no variables."""

    counts: str | None = None  # the column that says how often each row occurred
    ignored: Sequence[str] = ()

    def unused(self, names: Iterable[str]) -> list[str]:
        """The names that neither option mentions."""
        mentioned = set(map(folded_name, [self.counts or "", *self.ignored]))
        return [name for name in names if folded_name(name) not in mentioned]

    def column_of_counts(self, source: Source, names: Sequence[str]) -> str | None:
        """Which of these columns holds counts: the one that is given, or one with a name like `count`."""
        if self.counts:
            for name in names:
                if folded_name(name) == folded_name(self.counts):
                    return name
            cause = f"{source.name} has no column '{self.counts}' beside those of the variables"
            raise InputError(f"--counts: {cause}{suggestion(self.counts, names)}")
        found = [name for name in self.unused(names) if may_be_counts(name)]
        clear = [name for name in found if is_named_as_counts(name)]
        if found and len(clear) != 1:
            doubt = f"the column '{found[0]}' of {source.name} may say how often each row occurred"
            advice = f"if so, give --counts '{found[0]}', and if not, --ignore '{found[0]}'"
            raise InputError(f"{doubt}; {advice}")
        return clear[0] if clear else None


def is_named_as_counts(name: str) -> bool:
    return folded_name(name) in _COUNT_NAMES


def may_be_counts(name: str) -> bool:
    return folded_name(name) in (*_COUNT_NAMES, *_POSSIBLE_COUNT_NAMES)


def read_counts(
    source: Source, name: str, cells: Sequence[str], offsets: Sequence[int], are_whole: bool = False
) -> list[float]:
    """The numbers in a column of counts, whose rows start at these offsets."""
    marks, counts = DecimalMarks(cells, doubts_points=True), dict[str, float]()
    for cell in dict.fromkeys(cells):
        try:
            count = counts[cell] = float(marks.with_point(cell))
            if not 0 <= count < math.inf or (are_whole and not count.is_integer()):
                raise ValueError
        except InputError as error:
            raise InputError(error.cause, source.at(offsets[cells.index(cell)])) from None
        except ValueError:
            rule = f"the column '{name}' is read as counts, which are {'whole ' * are_whole}numbers"
            cause = f"{rule} from 0 up, not '{cell}'; to leave it out, give --ignore '{name}'"
            raise InputError(cause, source.at(offsets[cells.index(cell)])) from None
    if not 0 < sum(map(counts.__getitem__, cells)) < math.inf:
        raise InputError(f"the counts in {source.name} must have a finite sum above 0")
    return [counts[cell] for cell in cells]
