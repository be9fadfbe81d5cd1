"""What the commands of `planner psdd` share."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planner.cli import common, data_options
from planner.cli.common import counted
from planner.runtime.errors import InputError, listing

if TYPE_CHECKING:
    from planner.psdd.distribution import Psdd
    from planner.psdd.encoding import Encoding
    from planner.psdd.formats.columns import Data
    from planner.psdd.formats.tables import DataOptions
    from planner.runtime.errors import Source

file_argument = click.argument("path", metavar="FILE.psdd", type=common.PATH)
vtree_option = click.option(
    "--vtree",
    type=common.PATH,
    metavar="FILE",
    help="Read the vtree from this file.  [default: the .vtree of the same name]",
)


def check_outputs(output: Path, constraints: Sequence[str]) -> None:
    """A constraint such as `paths:roads.csv` names a file that must not be replaced either."""
    from planner.psdd.opening import inputs_of

    for path in (output, output.with_suffix(".vtree")):
        common.check_output(path, inputs_of(constraints))


def write_with_vtree(
    output: Path, text: str, vtree: str, vtree_in_use: Iterable[Path | None]
) -> None:
    """Write a circuit and its vtree. A .vtree that another file depends on is never changed."""
    from planner.psdd.formats.vtrees import read_vtree
    from planner.runtime.errors import Source
    from planner.runtime.files import write_file, write_with_side_file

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


def data_options_of(
    counts: str | None, ignore: Sequence[str], missing: Sequence[str], values: Sequence[str]
) -> "DataOptions":
    from planner.formats.columns import CountOptions
    from planner.psdd.formats.markers import Markers
    from planner.psdd.formats.tables import DataOptions

    return DataOptions(CountOptions(counts, ignore), Markers(missing, values))


def read_and_report(
    source: "Source", encoding: "Encoding | None", options: "DataOptions"
) -> "Data":
    """Read data, and say what became of its other columns and what was taken as missing."""
    from planner.psdd.formats.tables import read_data

    data = read_data(source, encoding, options)
    unused = [name for name in options.columns.unused(data.others) if name != data.counts_column]
    data_options.note_columns(source.name, data.counts_column, unused)
    if cells := [f"'{x}' in {common.counted(n, 'cell')}" for x, n in data.assumed_missing.items()]:
        advice = "" if encoding else "; give --value=TEXT for one that is a value"
        common.note(f"taken as missing in {source.name}: {listing(cells)}{advice}")
    return data


def size_keys(psdd: "Psdd") -> dict[str, Any]:
    circuit = psdd.circuit
    keys = {"variables": len(psdd.encoding.variables), "models": circuit.models}
    return keys | {"nodes": circuit.node_count, "parameters": circuit.parameter_count}


def size_rows(r: dict[str, Any]) -> list[tuple[str, str]]:
    """The lines that show what `size_keys` has put in a report."""
    allowed = f"{counted(r['models'], 'assignment')} of {counted(r['variables'], 'variable')}"
    circuit = f"{counted(r['nodes'], 'node')}, {counted(r['parameters'], 'free parameter')}"
    return [("allowed", allowed), ("circuit", circuit)]
