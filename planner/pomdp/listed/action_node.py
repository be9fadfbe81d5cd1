"""One action at one belief over a block of listed states."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from planner._kernel import Sawtooth
from planner.pomdp.engine import Engine
from planner.pomdp.finite import FiniteActionNode, Vector
from planner.pomdp.listed.blocks import Belief, BlockAction, BlockEdge
from planner.pomdp.plans import AlphaSet, BeliefNode, Plan


class Tuning(NamedTuple):
    most_interpolated: int = 12  # only so many likely branches of an edge get the sawtooth bound


TUNING = Tuning()

_WORK_OF_A_CALL = 8000  # of the kernel, with the Python around it


def expected(f: Vector, chances: Vector, may_be_infinite: bool = True) -> float:
    return float((np.where(chances > 0, f, 0.0) if may_be_infinite else f).dot(chances))


class InitialBounds(NamedTuple):
    action_bounds: Vector  # a column for each action
    span: float  # by which they can exceed the value of a plan


class ListedAlphaSet(AlphaSet):
    """Alpha vectors as the columns of a matrix, beside the sawtooth upper bound of their block."""

    def __init__(
        self, block: int, steps: float, shape: tuple[int, int], bounds: Callable[[], InitialBounds]
    ) -> None:
        """`shape` has the numbers of states and actions. Only a search asks for the `bounds`."""
        super().__init__(block, steps)
        self.matrix = np.empty((shape[0], 2 * shape[1]))  # a column for each plan
        self.points: dict[int, BeliefNode] = {}
        self._bounds = cache(bounds)

    @cached_property
    def action_bounds(self) -> Vector:
        return self._bounds().action_bounds

    @cached_property
    def sawtooth(self) -> Sawtooth:
        return Sawtooth(*self._bounds())

    def add(self, plan: Plan) -> None:
        super().add(plan)
        if (count := len(self.plans)) > self.matrix.shape[1]:
            wider = np.empty((len(self.matrix), count + count // 2))
            wider[:, : count - 1] = self.matrix
            self.matrix = wider
        self.matrix[:, count - 1] = plan.alpha

    def keep(self, places: list[int]) -> None:
        super().keep(places)
        self.matrix[:, : len(places)] = self.matrix[:, places]

    def add_point(self, node: BeliefNode) -> None:
        self.sawtooth.tighten(node.number, node.uppers)


class ListedActionNode(FiniteActionNode):
    """An action node whose bounds the kernel updates, one edge at a time."""

    __slots__ = ("_chances", "_effect", "_next_sets", "_reward", "_since", "signals")

    def __init__(
        self,
        engine: Engine[Vector, Belief],
        node: BeliefNode,
        action: int,
        effect: BlockAction,
        alpha_sets: list[ListedAlphaSet],
    ) -> None:
        self._chances = chances = node.belief.chances
        masses = [edge.transition.masses(chances) for edge in effect.edges]
        super().__init__(engine, node, action, np.concatenate(masses or [np.zeros(0)]))
        self._effect, self._next_sets = effect, alpha_sets
        self._count(3, 1)
        self.signals, self.choices = effect.signals, []
        self._reward = expected(effect.reward, chances, engine.banned[action])
        self._since = [0, -1] * len(masses)  # for each edge, the clocks of its plans and points
        for edge, alpha_set in zip(effect.edges, self._next_sets, strict=True):
            self.choices += alpha_set.plans[:1] * (edge.branches.stop - edge.branches.start)

    def upper(self) -> float:
        self.engine.work += _WORK_OF_A_CALL // 2
        for i, edge in enumerate(self._effect.edges):
            initial, sawtooth = self._next_sets[i].action_bounds, self._next_sets[i].sawtooth
            since, uppers = self._since[2 * i + 1], self.uppers[edge.branches]
            if since < 0 and len(uppers) > TUNING.most_interpolated:
                uppers[:] = self.lowers[edge.branches]
                self._raise(edge, initial, 0, initial.shape[1], uppers)
            if since < sawtooth.clock:
                picked = self._interpolated(edge)
                edge.transition.lower_to(self._chances, sawtooth, max(0, since), picked, uppers)
                self._since[2 * i + 1] = sawtooth.clock
                each = edge.transition.entries + 4 * len(self._next_sets[i].points)
                self.engine.work += _WORK_OF_A_CALL + len(picked) * each
        return self._total(self.uppers)

    def lower(self) -> float:
        for i, edge in enumerate(self._effect.edges):
            alpha_set = self._next_sets[i]
            if (since := self._since[2 * i]) == alpha_set.clock:
                continue
            self._since[2 * i], plans = alpha_set.clock, alpha_set.plans
            begin, lowers = alpha_set.first_since(since), self.lowers[edge.branches]
            winners = self._raise(edge, alpha_set.matrix, begin, len(plans), lowers)
            for branch, place in enumerate(winners, edge.branches.start):
                if place >= 0:
                    self.choices[branch] = plans[place]
                    plans[place].is_used = True
        return self._total(self.lowers)

    def posterior(self, branch: int) -> Belief:
        belief = self._effect.posterior(self._chances, branch)
        assert belief
        return belief

    def regress(self, alphas: Sequence[Vector]) -> Vector:
        future = np.zeros(len(self._chances))
        self._count(4, 4)
        for edge in self._effect.edges:
            own = alphas[edge.branches]
            distinct = {id(alpha): alpha for alpha in own}
            numbers = {key: number for number, key in enumerate(distinct)}
            future += edge.transition.regress([*distinct.values()], [numbers[id(f)] for f in own])
        return self._effect.reward + self.engine.discount * future

    def followed(self) -> list[int]:
        """The likeliest branch of each edge stands in for those that are ruled out."""
        followed: list[int] = []
        for edge in self._effect.edges:
            masses, first = self.masses[edge.branches].tolist(), edge.branches.start
            likeliest = first + masses.index(max(masses))
            followed += [i if p > 0 else likeliest for i, p in enumerate(masses, first)]
        return followed

    def _raise(self, edge: BlockEdge, fs: Vector, begin: int, end: int, best: Vector) -> list[int]:
        """Raise each branch's value by these columns of `fs`, and give the columns that won."""
        winners = np.empty(len(best), np.int32)
        has_risen = edge.transition.raise_to(self._chances, fs, begin, end, best, winners)
        self.engine.work += _WORK_OF_A_CALL + edge.transition.entries * (8 + end - begin) // 8
        return winners.tolist() if has_risen else []

    def _count(self, calls: int, passes: int) -> None:
        entries = sum(edge.transition.entries for edge in self._effect.edges)
        self.engine.work += calls * _WORK_OF_A_CALL + passes * entries

    def _interpolated(self, edge: BlockEdge) -> list[int]:
        masses, first = self.masses[edge.branches], edge.branches.start
        if len(masses) <= TUNING.most_interpolated:
            return [i for i, mass in enumerate(masses.tolist()) if mass > 0]
        likeliest = np.argsort(-masses, kind="stable")[: TUNING.most_interpolated].tolist()
        explored = [i - first for i in self.children if first <= i < edge.branches.stop]
        return [i for i in {*likeliest, *explored} if masses[i] > 0]

    def _total(self, futures: Vector) -> float:
        return self._reward + self.engine.discount * float(sum(futures.tolist()))
