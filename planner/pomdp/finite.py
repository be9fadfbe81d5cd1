"""What the engines for finitely many states and observations have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.pomdp.engine import B, Engine, F
from planner.pomdp.plans import Place, Plan, Point
from planner.solution.graph import Signal

Vector: TypeAlias = NDArray[np.float64]

LEAST_CHANCE = 1e-200
"""A possible state keeps this much, as underflow must not make an illegal action look legal."""

_NEARLY_ONE = 0.999

NOT_SOLVED = (
    "this belief holds a state that the first belief cannot reach in time, so it was not solved; "
    "solve again with --all-states"
)


def rounded_bits(chances: Vector) -> bytes:
    """Nearly equal vectors tend to give the same."""
    return ((chances.view(np.uint64) + (1 << 19)) >> 20).tobytes()


class FiniteFan(ABC):
    """Its branches are observations. Their bounds are not divided by their masses."""

    __slots__ = ("action", "children", "choices", "lowers", "masses", "place", "signals", "uppers")

    action: int
    place: Place
    signals: Sequence[Signal]
    masses: Vector
    lowers: Vector
    uppers: Vector
    choices: list[Plan]
    children: dict[int, Point]

    @abstractmethod
    def upper(self) -> float: ...

    @abstractmethod
    def lower(self) -> float: ...

    @abstractmethod
    def posterior(self, branch: int) -> Any: ...

    @abstractmethod
    def point_after(self, branch: int) -> Point: ...

    @abstractmethod
    def regress(self, alphas: Sequence[Any]) -> Any:
        """The value of the action, followed by one alpha function for each branch."""

    def stand_in(self, branch: int) -> int:
        """The branch whose plan is to follow one that this belief rules out."""
        return branch

    def plan(self, spare: float = 0.0) -> Plan:
        chosen = [self.choices[branch] for branch in self.followed()]
        alpha = self.regress([plan.alpha for plan in chosen])
        return Plan(self.action, self.signals, chosen, alpha, self.place)

    def followed(self) -> list[int]:
        """For each branch, itself or its stand-in."""
        return [i if p > 0 else self.stand_in(i) for i, p in enumerate(self.masses.tolist())]

    def widest(self, allowed: float) -> Point | None:
        if not len(self.masses):
            return None
        excess = np.zeros(len(self.masses))
        np.subtract(self.uppers, self.lowers, out=excess, where=self.uppers > self.lowers)
        excess -= allowed * self.masses
        return self.child(branch) if excess[branch := int(excess.argmax())] > 0 else None

    def drawn(self, share: float) -> Point | None:
        ends = np.cumsum(self.masses)
        branch = int(np.searchsorted(ends, share * ends[-1:].sum(), side="right"))
        return self.child(branch) if branch < len(ends) else None

    def child(self, branch: int) -> Point:
        if branch not in self.children:
            self.children[branch] = self.point_after(branch)
        child, mass = self.children[branch], float(self.masses[branch])
        child.cap(float(self.uppers[branch]) / mass)
        child.offer(self.choices[branch], float(self.lowers[branch]) / mass)
        return child

    def open_bounds(self) -> None:
        """Nothing is known yet about a branch that has mass."""
        self.uppers = np.where(self.masses > 0, math.inf, 0.0)
        self.lowers = np.where(self.masses > 0, -math.inf, 0.0)
        self.children = {}


class FiniteEngine(Engine[F, B]):
    @abstractmethod
    def fan(self, point: Point, action: int) -> FiniteFan: ...

    @abstractmethod
    def flattened(self, belief: B) -> B:
        """The uniform belief over the same states."""

    @abstractmethod
    def shifted(self, f: F, amount: float) -> F: ...

    def stationary_ceilings(self) -> list[F]:
        """Where episodes end, an iteration from 0 settles long before one from above."""
        if self.discount > _NEARLY_ONE:
            best, is_settled = self._limit(
                lambda f: self.maximum(self.informed([f])), self.constant(0)
            )
            if is_settled:
                return self.informed([self.shifted(best, self.settled_distance)])
        return super().stationary_ceilings()
