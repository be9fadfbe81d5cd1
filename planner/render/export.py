"""Write a policy or a value function to a file, whose extension picks the form."""

from collections.abc import Sequence
from pathlib import Path

from planner.diagrams.stored import StoredDiagram
from planner.formats.closed_forms import closed_form
from planner.render import dot, drawing, listings
from planner.render.graph_drawing import graph_to_csv, graph_to_dot, graph_to_rules
from planner.render.outcomes import outcome_labels
from planner.runtime.errors import InputError
from planner.runtime.files import write_file
from planner.solution.graph import PolicyGraph
from planner.solution.solution import Solution

DRAWINGS = ("dot", *dot.PICTURES)


def kind_of(path: Path, kinds: Sequence[str]) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in kinds:
        choices = ", ".join(f".{known}" for known in kinds)
        raise InputError(
            f"cannot tell what to write to {path}: its name must end in one of {choices}"
        )
    return kind


def _scope_of(solution: Solution, steps_to_go: int | None) -> str:
    return (
        "# These cases hold in the reachable states.\n"
        if solution.policy.solved_states(steps_to_go)
        else ""
    )


def _graph_content(
    graph: PolicyGraph, actions: Sequence[str], kind: str, depth: int | None
) -> bytes:
    if kind in DRAWINGS:
        return dot.render(graph_to_dot(graph, actions, depth), kind)
    return (graph_to_csv if kind == "csv" else graph_to_rules)(graph, actions, depth).encode()


def export(
    solution: Solution,
    path: Path,
    what: str = "policy",
    steps_to_go: int | None = None,
    depth: int | None = None,
) -> None:
    kind = kind_of(path, [*DRAWINGS, "txt", "csv"])
    if isinstance(solution.policy, PolicyGraph):
        if what != "policy" or steps_to_go is not None:
            raise InputError(
                "with observations, export writes the policy from the first belief, so it takes "
                "neither --what value nor --steps-to-go; query gives the value of any belief"
            )
        write_file(path, _graph_content(solution.policy, solution.actions, kind, depth))
        return
    diagram = drawing.diagram_of(solution, what, steps_to_go)
    if kind in DRAWINGS:
        content = dot.render(drawing.to_dot(solution, what, steps_to_go, depth), kind)
    elif kind == "csv":
        content = listings.to_csv(solution, what, steps_to_go).encode()
    elif isinstance(diagram, StoredDiagram):
        content = (
            _scope_of(solution, steps_to_go) + listings.to_cases(solution, what, diagram)
        ).encode()
    else:
        blocks = [
            "\n".join(
                closed_form(solution.variables, part, outcome_labels(solution, what, diagram, i))
            )
            for i, part in enumerate(diagram.parts)
        ]
        content = (("\n\nplus\n\n" if what == "value" else "\n\n").join(blocks) + "\n").encode()
    write_file(path, content)


def folder_drawings(solution: Solution) -> dict[str, str]:
    """The drawings that a solution folder holds, by their file names."""
    if isinstance(solution.policy, PolicyGraph):
        return {"policy.dot": graph_to_dot(solution.policy, solution.actions)}
    sizes = {"value": solution.summary["value_nodes"], "policy": solution.summary["policy_nodes"]}
    small = [what for what, size in sizes.items() if size <= drawing.MOST_NODES_DRAWN_WHOLE]
    return {f"{what}.dot": drawing.to_dot(solution, what) for what in small}
