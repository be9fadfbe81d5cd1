"""The options and notes that the commands which read data share."""

from collections.abc import Sequence
from functools import partial

import click

from planner.cli import common
from planner.runtime.errors import listing

_column = partial(click.option, metavar="COLUMN")
_texts = partial(click.option, multiple=True, metavar="[COLUMN=]TEXT")

counts_option = _column(
    "--counts", help="Take this column as the number of times that each row occurred."
)
ignore_option = _column("--ignore", multiple=True, help="Leave this column out.")
missing_option = _texts("--missing", help="Take this text as a missing value.")
value_option = _texts("--value", "values", help="Take this text, such as NA or -, as a real value.")


def note_columns(file: str, counts: str | None, unused: Sequence[str]) -> None:
    """Say what became of the columns that are no variables."""
    if counts:
        common.note(f"each row of {file} counts as often as its column '{counts}' says")
    if unused:
        hint = "" if counts else "; if one says how often its row occurred, give --counts COLUMN"
        common.note(f"these columns of {file} are no variables: {listing(unused)}{hint}")
