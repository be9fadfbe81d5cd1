"""What the commands of `planner psdd` share."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from planner.cli import common
from planner.errors import InputError, listing

if TYPE_CHECKING:
    from planner.psdd.formats.columns import Data

file_argument = click.argument("path", metavar="FILE.psdd", type=common.PATH)
vtree_option = click.option(
    "--vtree", type=common.PATH, metavar="FILE", help="[default: the .vtree of the same name]"
)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    present = [path for path in inputs if path and path.exists()]
    for output in outputs:
        if output.is_dir():
            raise InputError(f"cannot write {output}: it is a folder")
        if output.exists() and any(map(output.samefile, present)):
            raise InputError(f"{output} is an input of this command; choose another name")


def write_with_vtree(
    output: Path, text: str, vtree: str, vtree_in_use: Iterable[Path | None]
) -> None:
    """Write a circuit and its vtree. A .vtree that another file depends on is never changed."""
    from planner.errors import Source
    from planner.psdd.formats.vtrees import read_vtree
    from planner.solution.replacing import write_file, write_with_side_file

    path = output.with_suffix(".vtree")
    sibling = output.with_suffix(".sdd" if output.suffix.lower() == ".psdd" else ".psdd")
    is_input = path.exists() and any(p and p.exists() and path.samefile(p) for p in vtree_in_use)
    if is_input or (path.exists() and sibling.exists()):
        if read_vtree(Source.read(path))[:2] != read_vtree(Source("", vtree))[:2]:
            owner = "is an input of this command" if is_input else f"belongs to {sibling}"
            raise InputError(f"{path} {owner}, and would change; choose another name than {output}")
        write_file(output, text.encode())
    else:
        write_with_side_file(output, text.encode(), path, vtree.encode())


def note_unused(data: "Data", ignored: Collection[str] = ()) -> None:
    if unused := [name for name in data.unused if name not in ignored]:
        common.note(f"these columns of {data.source.name} are no variables: {listing(unused)}")
