"""What a solver asks of the code that does its Bellman backups."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import Enum
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

from planner.diagrams.algebra import Diagram, Stored, ValueBounds
from planner.diagrams.stored import StoredDiagram
from planner.solution.stages import ResumeState
from planner.solution.summary import SymmetryFigures


class Choice(Enum):
    """A way to pick actions that needs no diagram."""

    GREEDY = "the best action"
    RANDOM = "a legal action at random"


Rule: TypeAlias = Choice | Diagram | int
"""How a backup picks its actions: by one of the choices, by a diagram, or as one action's number."""

FixedPolicy: TypeAlias = Callable[[int], Rule]
"""A policy to evaluate, which gives a rule for each number of steps to go."""


class DecisionRule(Protocol):
    """The actions that one backup picked."""

    def same_as(self, other: Any, /) -> bool: ...

    def export(self) -> Diagram: ...

    def export_cheaply(self) -> Stored:
        """Export the rule as a diagram or as a table, whichever costs less."""


Leap: TypeAlias = Iterable[tuple[DecisionRule, Any, float]]
"""Several greedy backups in a row, each as its rule, its function and the slack of that."""


class Backup(NamedTuple):
    """The bounds before and after one backup."""

    before: ValueBounds[Any]  # the input, in the algebra that did the work
    after: ValueBounds[Any]
    rule: DecisionRule  # greedy for `before.lower`
    rounding: float  # of this backup alone
    spent: float = 0.0  # the part of `rounding` that `Bellman.offer` allowed
    is_comparable: bool = True  # whether `before` holds for the states of `after`


class Costly(Exception):
    """The backups that remain are expected to take this much work, in entries of a table. This is
    raised before one of them is done, and that backup can be asked for again."""

    def __init__(self, work: float) -> None:
        self.work = work


class Coverage(NamedTuple):
    """Which states are solved, as the summary tells it."""

    kind: str  # all, reachable, or by_step: with k steps to go, those reachable in the other steps
    size: int | None  # of the finite states; None if it is too large to tell


class Ranges(NamedTuple):
    """Proven bounds, each as its lower and its upper end."""

    reward: tuple[float, float]  # of any step
    value: tuple[float, float]  # the optimal one, over the selected states


class SolvedStates(Protocol):
    """The states for which values are computed. They may shrink as the steps to go grow."""

    coverage: Coverage
    has_terminals: bool
    depend_on_horizon: bool
    symmetry: SymmetryFigures | None = None  # if the backups use one
    end_in_time: bool = False  # they go by step, and every run ends within the horizon
    have_two_readings: bool = False  # see `planner.compiler.hybrid.ties`

    def select(self, steps: int) -> None:
        """From now on, operations on values hold for the states of this many steps to go."""

    def diagram(self) -> StoredDiagram | None:
        """A diagram that is 1 at the selected states, or None if no such diagram is needed."""
        return None

    def can_read(self, value: StoredDiagram) -> bool:
        """Whether it tests only variables on which the values of this run may depend."""
        return False

    def restricted(self, value: ValueBounds[Any]) -> AbstractContextManager[ValueBounds[Any]]:
        """The value without the states that only later backups need, for summing it up."""
        return nullcontext(value)

    def extremes(self, value: ValueBounds[Any], stored: Any) -> tuple[float | None, float | None]:
        """The least and the most of the value, whose export is `stored`, if they can be told."""

    def initial_value(self, value: ValueBounds[Any]) -> tuple[float, float, float] | None:
        """The expected lower bound, middle and upper bound at the model's initial state, if any."""

    def ranges_ahead(self, value: ValueBounds[Any]) -> Ranges | None:
        """Bounds on what lies ahead of the initial state, if the selected states come only later."""
        return None

    def variable_order(self) -> Sequence[int]:
        """The current order of the finite state variables, which a checkpoint stores."""
        return []


class Bellman(Protocol):
    """The Bellman operator, for one way to store value functions."""

    states: SolvedStates
    reason: str  # why this backend is used
    loss_per_step: float = 0.0  # of a policy that can only come close to a supremum

    def zero(self) -> ValueBounds[Any]:
        """The function that is 0 everywhere."""

    def load(self, state: ResumeState) -> ValueBounds[Any]:
        """The last bounds of an earlier run."""

    def backup(self, value: ValueBounds[Any], steps: int, rule: Rule) -> Backup:
        """The bounds for this many steps to go, from those for one step fewer. It selects the
        states of that many steps."""

    def leap(self, value: ValueBounds[Any], most_steps: int) -> Leap:
        """Do up to this many greedy backups of the last result, if each is so quick that the work
        between two backups would take longer."""
        return ()

    def is_worth_an_error(self) -> bool:
        """Whether simplifying a large diagram is likely to pay."""
        return True

    def offer(self, error: float) -> None:
        """The next backup may be off by this much, if that saves work."""
        return

    def cost(self) -> float:
        """The counted work of a backup like the last, in entries of a table; 0 if it is unknown."""
        return 0.0

    def tune(self, before: ValueBounds[Any], after: ValueBounds[Any], steps_left: float) -> None:
        """Between two backups, make the next ones cheaper if that is possible."""
        return


@runtime_checkable
class Evaluating(Protocol):
    """A Bellman operator that has the linear equations of a policy at hand."""

    def evaluate(self, last: Backup, span: float) -> ValueBounds[Any]:
        """Move the last backup's value towards that of its policy, until a step under that policy
        changes the states by amounts within `span`."""

    def evaluation_cost(self) -> float:
        """About how many backups one evaluation costs."""

    def eliminate(self, last: Backup, margin: float) -> None:
        """Actions that the last backup found worse than the best by this margin are never optimal."""
