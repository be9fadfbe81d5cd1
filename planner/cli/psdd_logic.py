"""`planner psdd count` and `planner psdd equivalent`"""

from collections.abc import Sequence
from pathlib import Path

import click

from planner.cli import common, psdd_common
from planner.runtime.errors import Source


@click.command(short_help="Count what constraints allow, and compile them.")
@click.argument("names", metavar="CONSTRAINT...", nargs=-1, required=True)
@common.set_option
@psdd_common.vtree_option
@click.option("--minimize", is_flag=True, help="Search for a vtree that makes the SDD smaller.")
@common.output_option("FILE.sdd", "Write the SDD to this file, and its .vtree beside it.")
@common.json_option
def count(
    names: Sequence[str],
    settings: Sequence[str],
    vtree: Path | None,
    minimize: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """Say whether the constraints can hold together, and in exactly how many ways.

    \b
    Examples:
      planner psdd count paths:4x4
      planner psdd count courses --minimize -o courses.sdd
    """
    from planner.model.variables import show_assignment
    from planner.psdd import logic, opening
    from planner.psdd.constraints import Constraint
    from planner.psdd.formats.lines import names_text
    from planner.psdd.formats.vtrees import read_vtree
    from planner.runtime.files import kind_of

    if output:
        kind_of(output, ["sdd"])
        psdd_common.check_outputs(output, names)
    constraint = Constraint(opening.open_parts(names, dict(common.pairs(settings)), vtree))
    _, circuit = constraint.first_circuit(read_vtree(Source.read(vtree)).vtree if vtree else None)
    if minimize or output:
        circuit, sdd, tree = logic.as_sdd(constraint.encoding, circuit, minimize)
        if output:
            text = names_text(constraint.encoding) + sdd
            psdd_common.write_with_vtree(output, text, tree, [vtree, *opening.vtrees_of(names)])
    example = logic.example(constraint.encoding, circuit)
    variables = len(constraint.encoding.variables)
    if as_json:
        report = {"satisfiable": circuit.is_satisfiable, "models": circuit.models}
        sizes = {"variables": variables, "nodes": circuit.node_count}
        common.print_json({**report, **sizes, "example": example})
        return
    rows = [("variables", f"{variables:,}"), ("models", f"{circuit.models:,}")]
    rows += [("such as", show_assignment(example))] if example else []
    rows += [("written to", f"{output} and {output.with_suffix('.vtree')}")] if output else []
    common.print_rows("Satisfiable" if example else "Unsatisfiable", rows)


@click.command(short_help="Decide whether two constraints allow the same assignments.")
@click.argument("names", metavar="CONSTRAINT CONSTRAINT", nargs=2)
@common.set_option
@common.json_option
def equivalent(names: Sequence[str], settings: Sequence[str], as_json: bool) -> None:
    """Decide whether two constraints allow the same assignments. If they do not, show what only one
    of them allows.

    \b
    Example:
      planner psdd equivalent courses courses.psdd
    """
    from planner.model.variables import show_assignment
    from planner.psdd import logic, opening

    first, second = opening.open_parts(names, dict(common.pairs(settings)))
    differences = logic.differences(first, second)
    is_same = not any(each.models for each in differences)
    if as_json:
        one, other = (each._asdict() for each in differences)
        common.print_json({"equivalent": is_same, "only_first": one, "only_second": other})
    elif is_same:
        click.secho("Equivalent", bold=True)
    else:
        rows = [
            (f"only {name}", f"{common.counted(n, 'model')}, such as {show_assignment(example)}")
            for name, (n, example) in zip(names, differences, strict=True)
            if example
        ]
        common.print_rows("Not equivalent", rows)
