"""Open and save solutions. A query needs no reader and no drawing, so it does not import them."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from planner.runtime.errors import Source
from planner.solution import folder
from planner.solution.solution import Solution

if TYPE_CHECKING:
    from planner.model.mdp import Model


def load_solution(path: str | Path) -> Solution:
    """Open a folder that `save_solution` or a command wrote."""
    return folder.load(Path(path), model_from_texts)


def save_solution(solution: Solution, path: str | Path) -> None:
    """Write the folder that the commands read. It replaces only an earlier solution."""
    saved(solution, Path(path))


def saved(solution: Solution, path: Path) -> Solution:
    """Save the solution, and give it back with the time that this took in its summary."""
    from planner.render.export import folder_drawings

    return folder.save(solution, path, folder_drawings(solution))


def model_from_texts(solution: Solution) -> "Model":
    """Read the model of a solution that came from a folder."""
    from planner.api.loading import starting
    from planner.formats.reading import is_rddl, read_model, with_settings
    from planner.model.matrices import MatrixSource

    summary, seen = solution.summary, solution.policy.observations
    source = Source(summary["model"], solution.source.text)
    if matrices := solution.source.matrices:
        horizon = summary["horizon"] if summary["horizon"] < math.inf else None
        source = MatrixSource.of(source.name, matrices, summary["discount"], horizon)
    if is_rddl(source) and "reader_version" not in summary:
        from planner.formats.rddl.reader import read_rddl
        from planner.formats.rddl.saved import Saved

        old = Saved([*solution.variables, *seen, *solution.action_parameters[0]], solution.actions)
        model = read_rddl([source], summary["parameters"], summary["horizon"], old)
    else:
        model = read_model(source, summary["parameters"], summary["ranges_for"])
        model = with_settings(model, summary["horizon"], summary["discount"])
    return starting(model if seen else model.fully_observable(), solution.source.initial)
