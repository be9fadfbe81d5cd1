"""What a solver is given, what it must do, and what it hands back."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from planner.mdp.criteria import Criterion
from planner.mdp.options import Options
from planner.model.mdp import Model
from planner.model.variables import Variable
from planner.runtime.driver import Progress
from planner.runtime.limits import Limits
from planner.runtime.status import Status
from planner.solution.interfaces import Policy, ValueFunction
from planner.solution.solution import Solution
from planner.solution.stages import ResumeState
from planner.solution.summary import Summary


class Task(NamedTuple):
    """A model to solve, with all that was asked about it."""

    model: Model
    criterion: Criterion
    options: Options
    limits: Limits  # whose `budget` the kernel's operations should be given
    earlier: Solution | None = None  # a run to go on from


class Result(NamedTuple):
    """What a solver has reached, which becomes a `Solution`."""

    figures: Summary  # the keys that the solver knows; the others get the values of "unknown"
    policy: Policy
    value_function: ValueFunction
    resume_state: ResumeState | None = None
    actions: tuple[Sequence[str], Sequence[Sequence[Variable]]] | None = None  # if not the model's


class Solver(Protocol):
    """A method that solves a task in steps. `planner.api.solvers` lists the solvers, and
    `planner.runtime.driver` runs their steps."""

    def __init__(self, task: Task) -> None:
        """Work that takes time, such as compiling the model, belongs in `steps`."""

    @staticmethod
    def supports(task: Task) -> bool:
        """Whether it takes a task that has passed the test in its row of the table of solvers."""
        return True

    def steps(self) -> Iterator[Progress]:
        """Solve the task, and report after each step. A limit may interrupt this anywhere."""

    def result(self, status: Status) -> Result:
        """What has been reached. This is valid at any moment, and the steps may go on after it."""
