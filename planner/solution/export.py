"""Write a policy or a value function to a file, whose extension picks the form."""

from collections.abc import Sequence
from pathlib import Path

from planner.errors import InputError
from planner.solution import dot, drawing, listings
from planner.solution.replacing import write_file
from planner.solution.solution import Solution

DRAWINGS = ("dot", *dot.PICTURES)
_LISTINGS = {"txt": listings.to_cases, "csv": listings.to_csv}


def kind_of(path: Path, kinds: Sequence[str]) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in kinds:
        choices = ", ".join(f".{known}" for known in kinds)
        raise InputError(
            f"cannot tell what to write to {path}: its name must end in one of {choices}"
        )
    return kind


def export(
    solution: Solution,
    path: Path,
    what: str = "policy",
    steps_to_go: int | None = None,
    depth: int | None = None,
) -> None:
    kind = kind_of(path, [*DRAWINGS, *_LISTINGS])
    if kind in DRAWINGS:
        write_file(path, dot.render(drawing.to_dot(solution, what, steps_to_go, depth), kind))
    else:
        diagram = drawing.diagram_of(solution, what, steps_to_go)
        write_file(path, _LISTINGS[kind](solution, what, diagram).encode())
