"""The options and notes that the commands which read data share."""

from collections.abc import Sequence

import click

from planner.cli import common
from planner.runtime.errors import listing

counts_option = click.option(
    "--counts", metavar="COLUMN", help="This column says how often each row occurred."
)
ignore_option = click.option(
    "--ignore", multiple=True, metavar="COLUMN", help="Leave this column out."
)
missing_option = click.option(
    "--missing", multiple=True, metavar="[COLUMN=]TEXT", help="This text marks a missing value."
)
value_option = click.option(
    "--value",
    "values",
    multiple=True,
    metavar="[COLUMN=]TEXT",
    help="This text, such as NA or -, is a value.",
)


def note_columns(file: str, counts: str | None, unused: Sequence[str]) -> None:
    """Say what became of the columns that are no variables."""
    if counts:
        common.note(f"each row of {file} counts as often as its column '{counts}' says")
    if unused:
        hint = "" if counts else "; if one says how often its row occurred, give --counts COLUMN"
        common.note(f"these columns of {file} are no variables: {listing(unused)}{hint}")
