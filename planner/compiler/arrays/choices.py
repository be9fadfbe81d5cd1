"""Hand the actions of a family to the kernel: one by one, or as windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planner._kernel import ArrayStep
from planner.compiler.arrays.chains import Layout
from planner.compiler.arrays.families import Family
from planner.compiler.arrays.grid import Grid, work_of
from planner.compiler.arrays.moves import Moves
from planner.compiler.arrays.rewards import ExpectedReward, Extremes, expected_reward, total
from planner.compiler.arrays.terms import Reals, Term, Terms, size_of
from planner.compiler.arrays.windows import Windows
from planner.diagrams.manager import Budget

NO_NODE = 2**32 - 1
NO_FAULT = 2**31 - 1

_WORK_OF_A_QUERY = 32  # for the maximum over a range, in entries
_WORK_OF_A_PAIR = 6  # of state and action, in building


@dataclass
class Site:
    """The step that is being built, and what has been found out about it. An action that is at
    fault in a state counts as illegal there."""

    step: ArrayStep
    budget: Budget
    threads: int
    is_alive: NDArray[np.bool_]
    is_faulty_state: NDArray[np.bool_]  # under any action
    is_faulty_node: NDArray[np.bool_] | None
    faults: NDArray[np.int32]  # for each state, its first action that is at fault
    can_act: NDArray[np.bool_]
    extremes: Extremes
    shifted: float = 0.0  # the most by which a window's values are off those of its actions

    def nodes(self, grid: Grid, node: Term) -> tuple[NDArray[np.uint32], NDArray[Any]]:
        """The nodes, with 0 in the place of one that is undefined, and where they are at fault."""
        found, is_faulty = grid.numbers(node), np.zeros(1, bool)
        if node.may_fail:
            found = np.where(is_faulty := np.isnan(found), 0, found)
        nodes = found.astype(np.uint32)
        if self.is_faulty_node is not None:
            is_faulty = is_faulty | self.is_faulty_node.take(nodes)
        return nodes, is_faulty


class Listed:
    """A family whose members are tried one by one."""

    def __init__(self, terms: Terms, family: Family, states: Sequence[Term], moves: Moves) -> None:
        self._terms, self._family, self._axes = terms, family, [family.member, *states]
        self._move = moves.add(self._axes, family.move)
        self._reward = expected_reward(terms, self._axes, family.reward, family.draws)
        self.entries, self.largest = size_of(self._axes), self._reward.largest
        self.work = self._reward.work + work_of([family.legal]) + _WORK_OF_A_PAIR * self.entries

    def build(self, site: Site) -> None:
        family, whole = self._family, Grid(self._axes, site.budget)
        pieces = self._reward.pieces(site.extremes, site.budget, site.threads)
        reward, is_alive = total(self._terms, pieces), site.is_alive.reshape(whole.shape[1:])
        is_faulty_state = (
            site.is_faulty_state.reshape(is_alive.shape) if site.is_faulty_state.any() else None
        )
        for start, grid in whole.parts():
            site.extremes.note(
                grid, [p for p in self._reward.certain if not start or family.member in p.axes]
            )
            tests, rewards = grid.of(family.legal), grid.numbers(reward)
            is_legal = np.broadcast_to(tests.astype(bool, copy=False) & is_alive, grid.shape)
            nodes, is_faulty = site.nodes(grid, self._move.node)
            if is_faulty_state is not None:
                is_faulty = is_faulty | is_faulty_state
            for term, values in ((family.legal, tests), (reward, rewards)):
                if term.may_fail and (is_missing := np.isnan(values)).any():
                    is_faulty = is_faulty | is_missing
            site.can_act |= is_legal.any(axis=0).ravel()
            if is_faulty.any() and (is_faulty := is_faulty & is_legal).any():
                for action, row in enumerate(is_faulty, family.first + start):
                    site.faults[row.ravel() & (site.faults > action)] = action
                is_legal = is_legal & ~is_faulty
            count = grid.shape[0]
            targets = np.where(is_legal, nodes, np.uint32(NO_NODE)).reshape(count, -1)
            reads_state = rewards.size > len(rewards)
            rows = np.broadcast_to(
                rewards, grid.shape if reads_state else (count, *rewards.shape[1:])
            )
            for i in range(count):
                site.step.add_action(family.first + start + i, targets[i], rows[i].ravel())


class Ranged:
    """A family whose best member is found as a maximum over a range of targets."""

    def __init__(
        self, terms: Terms, family: Family, found: Windows, states: Sequence[Term], moves: Moves
    ) -> None:
        self._terms, self._family, self._found, self._states = terms, family, found, states
        self._move = moves.add(found.axes, found.move)
        self._rewards = [
            (
                expected_reward(terms, states, window.of_state, found.draws),
                expected_reward(terms, found.axes, window.of_target, found.draws),
            )
            for window in found.windows
        ]
        each = _WORK_OF_A_QUERY * size_of(states) + 4 * size_of(found.axes)
        self.entries = each * len(found.windows)
        self.largest = max(reward.largest for pair in self._rewards for reward in pair)
        self.work = self.entries + sum(reward.work for pair in self._rewards for reward in pair)

    def build(self, site: Site) -> None:
        terms, family, found = self._terms, self._family, self._found
        states, targets = Grid(self._states, site.budget), Grid(found.axes, site.budget)
        nodes, is_faulty_node = site.nodes(targets, self._move.node)
        nodes = np.broadcast_to(nodes, targets.shape).ravel()
        of_first = {axis: axis for axis in found.axes} | {found.axes[-1]: found.base}
        origin = states.flat(Layout.of(found.axes).node(terms, of_first))
        may_act = site.is_alive.copy()
        for condition in found.conditions:
            may_act &= states.flat(condition) != 0
        for window, plans in zip(found.windows, self._rewards, strict=True):
            shift, rewards = (
                self._reward(site, *pair) for pair in zip(plans, (states, targets), strict=True)
            )
            ends = self._interval(states, window.limits)
            is_open = may_act & (ends[0] < ends[1])
            low, high = (np.where(is_open, origin + end, 0).astype(np.int32) for end in ends)
            site.can_act |= is_open
            is_faulty = is_faulty_node | np.isnan(rewards).reshape(targets.shape)
            faulty = np.append(np.flatnonzero(is_faulty), NO_FAULT)
            first = faulty[np.searchsorted(faulty, low)]
            first = np.where(np.isnan(shift) | site.is_faulty_state, low, first)
            actions = (family.first - origin).astype(np.int32)
            np.minimum(
                site.faults, first + actions, out=site.faults, where=first < high, casting="unsafe"
            )
            high = np.where(first < high, low, high)
            site.step.add_window(nodes, rewards, low, high, actions, shift)
            site.shifted = max(
                site.shifted, abs(shift).max(where=np.isfinite(shift) & is_open, initial=0)
            )

    def _reward(self, site: Site, plan: ExpectedReward, grid: Grid) -> Reals:
        pieces = plan.pieces(site.extremes, site.budget, site.threads)
        site.extremes.note(grid, plan.certain)
        return grid.flat(total(self._terms, pieces))

    def _interval(self, states: Grid, limits: Sequence[Term]) -> tuple[Reals, Reals]:
        """The first legal member, and the one after the last."""
        member = self._family.member
        low, high = (
            np.zeros(size_of(self._states)),
            np.full(size_of(self._states), float(member.size)),
        )
        for limit in limits:
            slope = limit.parts[member]
            rest = states.flat(self._terms.linear([(limit, 1), (member, -slope)]))
            if slope > 0:
                high = np.minimum(high, np.floor(-rest / slope) + 1)
            else:
                low = np.maximum(low, np.ceil(rest / -slope))
        return low, high
