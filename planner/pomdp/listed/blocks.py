"""Split the states into blocks, such that the agent always knows which block it is in.

A belief then lies within one block, and so does a plan's value. This finds the mixed observability
of Ong et al. (2010) without being told, also where it is no matter of whole variables.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from planner._kernel import Chain
from planner.pomdp.listed.chains import Places
from planner.pomdp.listed.process import Process, Step

_FEW_STATES = 64  # are best left in one block
_MOST_BLOCKS = 2000
_MOST_EXITS = 16  # of one action from one block


class Exit(NamedTuple):
    """Outcomes that share no signal with the others."""

    members: Places  # among the outcomes that the block has
    outcomes: Places  # among all


def exits(step: Step, states: Places) -> tuple[Chain, list[Exit]]:
    """The moves from these states, and their outcomes in groups."""
    moves, outcomes = step.moves.restricted(states.astype(np.uint32))
    groups = step.sensor.restricted(outcomes)[0].components()
    kinds = np.unique(groups)
    parts = (
        [np.arange(len(groups))]
        if len(kinds) > _MOST_EXITS
        else [np.flatnonzero(groups == kind) for kind in kinds]
    )
    return moves, [Exit(members, outcomes[members].astype(np.int64)) for members in parts]


def find_blocks(process: Process, first: Places) -> Places:
    """The block of each state, or -1 if no belief holds it."""
    if process.size <= _FEW_STATES:
        return np.zeros(process.size, np.int64)
    labels = np.full(process.size, -1)
    members: dict[int, Places] = {}
    waiting: dict[int, None] = {}

    def unite(states: Places) -> None:
        found = np.unique(labels[states]).tolist()
        if len(found) > 1 or found[0] < 0:
            joined = np.unique(np.concatenate([states, *[members.pop(i) for i in found if i >= 0]]))
            label = labels[joined] = int(joined[0])
            members[label], waiting[label] = joined, None

    def successors(states: Places) -> Iterator[Places]:
        for step in process.steps:
            yield from (step.targets[each.outcomes] for each in exits(step, states)[1])

    unite(first)
    while waiting:
        process.problem.manager.budget.poll()
        if len(members) > _MOST_BLOCKS:
            return np.zeros(process.size, np.int64)
        del waiting[label := next(iter(waiting))]
        for states in successors(members[label]) if label in members else ():
            unite(states)
    return np.where(labels < 0, -1, np.searchsorted(sorted(members), labels))
