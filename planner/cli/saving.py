"""The two folders of a solve: the solution, and the checkpoint beside it."""

from pathlib import Path

from planner.cli.common import note
from planner.solution import folder
from planner.solution.solution import Solution


class Saving:
    """A checkpoint has its own folder, so a run that dies leaves the earlier solution as it was."""

    def __init__(self, out: Path, resumes: bool) -> None:
        self._out = out
        self._checkpoint = Path(f"{out}.checkpoint")
        found = [path for path in (self._checkpoint, out) if folder.is_solution(path)]
        self._owns_checkpoint = resumes and self._checkpoint in found
        self.earlier = folder.load(found[0]) if resumes and found else None
        if resumes and not found:
            note(f"{out} holds nothing to resume, so this run starts anew")
        elif self._checkpoint in found and not resumes:
            note(f"an unfinished run left {self._checkpoint}; --resume would go on with it")

    def checkpoint(self, solution: Solution) -> None:
        folder.save(solution, self._checkpoint)
        self._owns_checkpoint = True

    def finish(self, solution: Solution) -> tuple[Solution, Path | None]:
        """Gives the solution with its writing time, and where it went."""
        reached_nothing = solution.summary["status"] != "solved" and not solution.has_policy
        if reached_nothing and (self.earlier or folder.is_solution(self._out)):
            stays = self._checkpoint if self._owns_checkpoint else self._out
            note(f"no backup finished, so the earlier solution in {stays} stays")
            return solution, None
        if self.earlier and not solution.summary["resumed_from"]:
            note("the earlier values do not serve for this horizon, so the run started anew")
        solution = folder.save(solution, self._out)
        if self._owns_checkpoint and not reached_nothing and folder.is_solution(self._checkpoint):
            folder.remove(self._checkpoint)
        return solution, self._out
