"""What value iteration asks of whatever does its backups."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

from planner.diagrams.algebra import Diagram, Stored, ValueBounds
from planner.diagrams.stored import StoredDiagram
from planner.mdp.result import Coverage, Earlier

NO_ACTION = -1
"""The policy's leaf for a terminal state."""


Rule: TypeAlias = Callable[[int], Diagram | int | None]
"""A policy to evaluate, by the steps to go: a stored one, one action, or None for a random legal one."""


class Policy(Protocol):
    def same_as(self, other: Any, /) -> bool: ...


class Backed(NamedTuple):
    before: ValueBounds[Any]  # the input, in the algebra that did the work
    after: ValueBounds[Any]
    policy: Policy  # greedy for `before.lower`
    rounding: float


class Backend(Protocol):
    reason: str  # for being used
    coverage: Coverage
    has_terminals: bool
    loss_per_step: float  # of a policy that can only come close to a supremum

    def start(self) -> ValueBounds[Any]:
        """The value with no step to go."""

    def resume(self, earlier: Earlier) -> ValueBounds[Any] | None:
        """In place of `start`. None if the earlier values lack states that this horizon needs."""

    def order(self) -> Sequence[int]:
        """For a foothold."""

    def backup(self, known: ValueBounds[Any]) -> Backed: ...

    def tune(self, before: ValueBounds[Any], after: ValueBounds[Any], steps_left: float) -> None:
        """Between two backups, make the next ones cheaper."""

    def freeze_policy(self, policy: Any) -> Diagram: ...

    def keep_policy(self, policy: Any) -> Stored:
        """The same, in whatever form costs least."""

    def solved_states(self) -> StoredDiagram | None:
        """Those of the last backup, unless that is all."""

    def on_solved_states(self, known: ValueBounds[Any]) -> AbstractContextManager[ValueBounds[Any]]:
        """For summing up: without what only later backups need."""

    def extremes(self, known: ValueBounds[Any], stored: Any) -> tuple[float | None, float | None]:
        """The smallest and largest value of the middle, which `stored` is, if they can be told."""

    def first_state(self, known: ValueBounds[Any]) -> tuple[float, float, float] | None:
        """The means of the lower, middle and upper function, the outer two rounded outwards."""
