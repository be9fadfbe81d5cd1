"""`planner psdd explain` and `planner psdd draw`"""

from pathlib import Path
from typing import Any

import click

from planner.cli import common, psdd_common
from planner.runtime.errors import listing


@click.command(short_help="Tell what a node of a PSDD means.")
@psdd_common.file_argument
@click.argument("node", type=int, required=False)
@psdd_common.vtree_option
@common.json_option
def explain(path: Path, node: int | None, vtree: Path | None, as_json: bool) -> None:
    """Tell in which context NODE applies, and which independence it states. The default is the
    root. NODE is a node's number in the file, which psdd draw shows.

    \b
    Example:
      planner psdd explain courses.psdd
    """
    from planner.psdd.meaning import NodeExplainer
    from planner.psdd.opening import open_psdd

    meaning = NodeExplainer(open_psdd(path, vtree)).of(node)
    if as_json:
        common.print_json(meaning)
    else:
        heading = f"Node {meaning['node']}, over {listing(meaning['variables'])}"
        common.print_rows(heading, _rows(meaning))


def _rows(m: dict[str, Any]) -> list[tuple[str, str]]:
    allows = "the cases below" if m["allows"] == f"node {m['node']}" else m["allows"]
    rows = [("allows", f"{allows} ({common.counted(m['models'], 'assignment')})")]
    rows += [("or" if number else "context", text) for number, text in enumerate(m["contexts"])]
    if (more := m["context_count"] - len(m["contexts"])) > 0:
        rows.append(("or", common.counted(more, "more case")))
    rows.append(("P(context)", f"{m['context_probability']:.6g}"))
    for e in m["elements"]:
        text = e["prime"]
        if "sub" in e:
            text = f"{text} [node {e['prime_node']}]; {e['sub']} [node {e['sub_node']}]"
        rows.append((f"with {e['probability']:.6g}", text))
    if m["other_variables"]:
        inside, outside = listing(m["variables"]), listing(m["other_variables"])
        rows.append(("independent", f"{{{inside}}} of {{{outside}}}, given the context"))
    if m["sides"]:
        left, right = map(listing, m["sides"])
        which = " and which case above holds" * (len(m["elements"]) > 1)
        rows.append(("independent", f"{{{left}}} of {{{right}}}, given the context{which}"))
    return rows


@click.command(short_help="Draw a small PSDD.")
@psdd_common.file_argument
@psdd_common.vtree_option
@common.output_option("FILE", "Write this .dot, .svg, .png or .pdf file.", required=True)
@click.option(
    "--depth", type=click.IntRange(min=1), metavar="D", help="Draw only the top D levels."
)
def draw(path: Path, vtree: Path | None, output: Path, depth: int | None) -> None:
    """Draw the PSDD. A circle picks one of the boxes under it. A box joins two parts over different
    variables: its prime (solid arrow) and its sub (dashed arrow).

    \b
    Example:
      planner psdd draw courses.psdd -o courses.png
    """
    from planner.psdd.opening import open_psdd
    from planner.render import dot
    from planner.render.circuit_drawing import to_dot
    from planner.render.export import DRAWINGS
    from planner.runtime.files import kind_of, write_file

    kind = kind_of(output, DRAWINGS)
    write_file(output, dot.render(to_dot(open_psdd(path, vtree), depth), kind))
