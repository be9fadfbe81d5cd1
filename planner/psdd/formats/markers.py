"""Which cells stand for a missing value."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planner.runtime.errors import InputError, Position

_CLEAR = ("", "?")
_USUAL = {"na", "n/a", "#n/a", "nan", "null", "*", "-"}


class Markers(NamedTuple):
    """The texts given to --missing and --value. Each holds everywhere, unless it is COLUMN=TEXT."""

    missing: Sequence[str] = ()
    values: Sequence[str] = ()

    def declared(self, cell: str, column: str = "") -> bool | None:
        """True if the cell is declared missing, False if a value, and None if neither."""
        for text in (f"{column}={cell}".casefold(), cell.casefold()):
            is_missing, is_value = (text in map(str.casefold, texts) for texts in self)
            if is_missing and is_value:
                raise InputError(f"'{text}' is given to both --missing and --value")
            if is_missing or is_value:
                return is_missing
        return None

    def is_missing(self, cell: str, column: str = "") -> bool:
        declared = self.declared(cell, column) if cell else True
        return is_marker(cell) if declared is None else declared

    def is_assumed(self, cell: str, column: str = "") -> bool:
        """Whether taking this cell for missing is a guess, since it might be a value."""
        return cell not in _CLEAR and self.declared(cell, column) is None

    def frequent(self, uses: Counter[str], rows: int, column: str = "") -> Iterator[str]:
        """The cells of `uses`, all taken for missing, that are a guess in over half of the rows."""
        folded = Counter[str]()
        for cell, count in uses.items():
            folded[cell.casefold()] += count
        return (x for x in uses if self.is_assumed(x, column) and 2 * folded[x.casefold()] > rows)


def is_marker(cell: str) -> bool:
    """Whether the cell is one of the usual ways to write a missing value."""
    return cell in _CLEAR or cell.casefold() in _USUAL


def too_frequent(cell: str, place: str, at: Position) -> InputError:
    advice = f"give --missing='{cell}', and if it is a value, give --value='{cell}'"
    cause = f"'{cell}' fills over half of {place}; if it marks a missing value, {advice}"
    return InputError(cause, at)
