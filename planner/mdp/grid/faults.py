"""Rule out the faults of a model that is solved on a grid, or else look for them along random paths."""

import warnings
from typing import NamedTuple

import numpy as np

from planner.compiler import causes
from planner.compiler.boxes.program import NO_LEGAL_ACTION
from planner.diagrams.table.dense import Reals
from planner.mdp.grid.backups import Grid
from planner.model.variables import Value, Variable
from planner.runtime.errors import InputError, ModelWarning
from planner.solution.cells import ACTION, ROOT, Cells

_PATHS = 200
_MOST_STEPS = 200
_DEAD_END = -2


class Caveat(NamedTuple):
    """A fault that could not be ruled out."""

    text: str
    counts: bool  # or else the initial state is proven not to reach it


def check_faults(grid: Grid, all_count: bool) -> Caveat | None:
    """Raise a fault that counts and is found. Warn unless all faults are ruled out."""
    reach, program = grid.reach, grid.program
    if (fault := reach.open_fault(grid.boxes, grid.is_closed)) is None:
        return None
    if error := _on_paths(grid, from_anywhere=all_count):
        raise error
    own = fault if all_count else reach.open_fault(*reach.for_steps(reach.first(), grid.criterion))
    if own is not None:
        cause, at = program.faults[own]
        text = f"no bound is proven, as this fault could not be ruled out: {at}: {cause}"
    else:
        found = _on_paths(grid, from_anywhere=True)
        cause, place = (found.cause, found.at) if found else program.faults[fault]
        text = (
            "the bounds are proven for the initial state, but not for a state that can reach "
            f"this fault: {place}: {cause}"
        )
    warnings.warn(text, ModelWarning, stacklevel=1)
    return Caveat(text, own is not None)


def _on_paths(grid: Grid, from_anywhere: bool) -> InputError | None:
    """A fault that some path meets. Draws and parameters favour the ends of their ranges."""
    program, rng = grid.program, np.random.default_rng(0)
    low, high = grid.asked.T
    shares = rng.uniform(-0.25, 1.25, (_PATHS, len(low)))
    points = np.clip(low + shares * (high - low), *_inside(low, high))
    roots = rng.integers(program.layout.finite_count, size=_PATHS, dtype=np.int32)
    paths = Cells.of_roots(np.stack([points, points], axis=2), roots, program.parameter_count)
    alive = np.arange(_PATHS, dtype=np.int32)
    if not from_anywhere:
        grid.check_first_faults(grid.into_first_states(paths, alive).walk(_MOST_STEPS))
    for step in range(int(min(grid.criterion.horizon, _MOST_STEPS))):
        alive = alive[paths.links[alive, ROOT] >= 0]
        layer = grid.top - (0 if grid.is_stationary else step * grid.period)
        faults = grid.whole_step(paths, alive, layer).walk(step)
        for path, fault in zip(alive[faults != -1], faults[faults != -1], strict=True):
            action = (
                "" if fault == _DEAD_END else program.model.actions[paths.links[path, ACTION]].name
            )
            cause, at = program.faults.get(fault, (NO_LEGAL_ACTION, program.model.legal.at))
            context = action and f" under action {action}"
            return InputError(cause + context + causes.when(_state(grid, paths, path)), at)
    return None


def _inside(low: Reals, high: Reals) -> tuple[Reals, Reals]:
    """Ends that were rounded outwards are moved back in. A short number was not rounded."""
    inner = [
        np.where(x == x.astype(np.float32), x, np.nextafter(x, y))
        for x, y in [(low, high), (high, low)]
    ]
    return inner[0], inner[1]


def _state(grid: Grid, paths: Cells, path: int) -> dict[Variable, Value]:
    reals, finites, _ = grid.program.layout
    shown = [float(f"{x:.12g}") for x in paths.boxes[path].mean(axis=1)]
    state: dict[Variable, Value] = dict(zip(reals, shown, strict=True))
    number = int(paths.links[path, ROOT])
    for variable in finites:
        number, position = divmod(number, len(variable.domain))
        state[variable] = variable.domain.values[position]
    return state
