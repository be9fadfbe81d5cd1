"""Write a policy or a value function to a file, whose extension picks the form."""

from pathlib import Path

from planner.render import dot, drawing, listings
from planner.render.graph_drawing import graph_to_csv, graph_to_dot, graph_to_rules
from planner.runtime.errors import InputError
from planner.runtime.files import kind_of, write_file
from planner.solution.factored import GreedyPolicy
from planner.solution.graph import PolicyGraph
from planner.solution.solution import Solution

DRAWINGS = ("dot", *dot.PICTURES)


def write_drawing(path: Path, text: str) -> None:
    """Write DOT text as it is, or as the picture that the file's extension names."""
    write_file(path, dot.render(text, kind_of(path, DRAWINGS)))


def export(
    solution: Solution, path: Path, what: str, steps_to_go: int | None, depth: int | None
) -> None:
    """`what` is "policy" or "value". `depth` cuts a drawing, or a policy graph in any form."""
    kind = kind_of(path, [*DRAWINGS, "txt", "csv"])
    if isinstance(solution.policy, PolicyGraph):
        if what != "policy" or steps_to_go is not None:
            raise InputError(
                "with observations, export writes the policy from the first belief, so it takes "
                "neither --what value nor --steps-to-go; query gives the value of any belief"
            )
        write = {"csv": graph_to_csv, "txt": graph_to_rules}.get(kind, graph_to_dot)
        text = write(solution.policy, solution.actions, depth)
    elif kind in DRAWINGS:
        text = drawing.to_dot(solution, what, steps_to_go, depth)
    else:
        text = (listings.to_csv if kind == "csv" else listings.to_cases)(
            solution, what, steps_to_go
        )
    write_file(path, dot.render(text, kind) if kind in DRAWINGS else text.encode())


def folder_drawings(solution: Solution) -> dict[str, str]:
    """The drawings that a solution folder holds, by their file names."""
    if isinstance(solution.policy, PolicyGraph):
        return {"policy.dot": graph_to_dot(solution.policy, solution.actions)}
    if isinstance(solution.policy, GreedyPolicy):
        return {}
    sizes = {"value": solution.summary["value_nodes"], "policy": solution.summary["policy_nodes"]}
    small = [what for what, size in sizes.items() if size <= drawing.MOST_NODES_DRAWN_WHOLE]
    return {f"{what}.dot": drawing.to_dot(solution, what) for what in small}
