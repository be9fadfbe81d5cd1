"""Cells for all steps of a task, and the kernel's work on them."""

import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from planner._kernel import GridJob, GridStage
from planner.compiler.boxes.program import Program
from planner.diagrams.table.dense import Reals
from planner.mdp.grid import growth, ranges
from planner.mdp.grid.boxes import Reach
from planner.mdp.solver import Task
from planner.model.tails import tail_effect
from planner.runtime.errors import BeyondCalculus, InputError
from planner.solution.cells import CAP, LOWER, ROOT, SLACK, UPPER, Cells, Numbers
from planner.solution.grid import GridPolicy


class Tuning(NamedTuple):
    """Limits on the work of one backup."""

    most_boxes: int = 48  # of a branch and bound, times the square of the number of parameters
    most_evaluations: int = 3000  # of one expectation
    farthest: float = 1e60  # a box ends here


TUNING = Tuning()


class Grid:
    """The cells of all steps, in layers. A layer has a tree for each finite state. Each number of
    steps to go has `period` layers: one for each kind of post-decision state, and then one for the
    states. They are numbered from 1, and each leads to lower ones. An infinite horizon has one
    period, which leads back to its top."""

    def __init__(self, task: Task) -> None:
        model, criterion, options, limits, earlier = task
        self.program = program = Program(model)
        self.criterion, self.budget, self._threads = criterion, limits.budget, options.thread_count
        self.is_stationary = criterion.horizon == math.inf
        self.stage_count = 1 if self.is_stationary else int(criterion.horizon)
        self.period = len(program.chance_moves) + 1
        self.top, self._finite_count = self.stage_count * self.period, program.layout.finite_count
        self.jump = 1.0  # what an infinite gap counts as, in choices
        self.reach = reach = Reach(program, limits.budget)
        self.asked = reach.asked()
        boxes, self.is_closed = reach.for_steps(self.asked, criterion)
        self.boxes = boxes
        self.tail_error = growth.tail_error(model, criterion, self._named(boxes[-1]))
        if not self.tail_error < math.inf:
            raise BeyondCalculus(
                "a draw has no largest value, and the reward may be infinite or grow too fast for its "
                "tail to be cut; give the variables and parameters finite ranges, cap the draw where "
                "it is used, as in min(d, 100), and write 'require' in place of a reward of -inf",
                model.reward.at,
            )
        self.tail_error += tail_effect(model).on_value(criterion.weight_of(criterion.horizon))
        self._caps = self._first_caps(boxes[-1] if self.is_closed else reach.wider(boxes[-1]))
        self.cells = self._roots(reach, boxes)
        self.goes_on = False
        if earlier and isinstance(earlier.policy, GridPolicy):
            saved, self.goes_on = earlier.policy.stages.cells.saved(), True
            self.cells = Cells.of_saved({name: array.copy() for name, array in saved.items()})
        nowhere = np.zeros((2, *self.asked.shape))
        self._start = Cells.of_roots(nowhere, np.zeros(2, np.int32), program.parameter_count)

    def _named(self, box: Reals) -> ranges.Box:
        return dict(zip(self.program.layout.reals, map(tuple, box.tolist()), strict=True))

    def _first_caps(self, ends: Reals) -> Reals:
        """For each layer, bounds on the value and on its negation in the box."""
        model, criterion, box = self.program.model, self.criterion, self._named(ends)
        caps = np.full((self.top, 2), np.inf)
        if self.is_closed:
            low, high = ranges.rewards(model, box)
            steps = [math.inf] if self.is_stationary else range(1, self.stage_count + 1)
            weights = list(map(criterion.weight_of, steps))
            caps[self.period - 1 :: self.period] = _padded(np.outer(weights, [high, -low]))
        else:
            low, high = ranges.interval_bounds(model, criterion, box)
            caps[-1] = np.minimum([high, -low], growth.largest_value(model, criterion, box))
        return caps

    def _roots(self, reach: Reach, boxes: list[Reals]) -> Cells:
        layers = []
        for clock, box in enumerate(boxes):
            layers.append(box)
            if self.period > 1:
                between = reach.after(box, self.program.decisions, clock)
                layers += [np.where(between[:, :1] <= between[:, 1:], between, 0)] * (
                    self.period - 1
                )
        ends = np.array(layers[::-1]).repeat(self._finite_count, axis=0)
        self._are_cut = [(abs(box) > TUNING.farthest).any() for box in layers[::-1]]
        ends, roots = (
            ends.clip(-TUNING.farthest, TUNING.farthest),
            np.arange(len(ends), dtype=np.int32),
        )
        cells = Cells.of_roots(ends, roots, self.program.parameter_count)
        cells.planes[..., :SLACK] = self._caps.repeat(self._finite_count, axis=0)[..., None]
        return cells

    def layers(self, nodes: Numbers) -> Numbers:
        return cast(Numbers, self.cells.links[nodes, ROOT] // self._finite_count + 1)

    def by_layer(self, nodes: Numbers) -> Iterator[tuple[int, Numbers]]:
        """The nodes of each layer that has any, from the lowest up."""
        layers = self.layers(nodes)
        ordered, counts = nodes[np.argsort(layers, kind="stable")], np.bincount(layers)
        for layer, end in zip(np.flatnonzero(counts), np.cumsum(counts)[counts > 0], strict=True):
            yield int(layer), ordered[end - counts[layer] : end]

    def of_states(self, nodes: Numbers) -> Numbers:
        """Those of the nodes that hold states, and not post-decision states."""
        return cast(Numbers, nodes[self.layers(nodes) % self.period == 0])

    def job(self, layer: int, leaves: Numbers) -> GridJob:
        """Work on these leaves, each with its own tolerance."""
        kind = (layer - 1) % self.period
        if self.period > 1 and kind == self.period - 1:
            return self._job(self.cells, leaves, self.program.decisions, layer, layer - kind, 1)
        actions = self.program.chance_moves[kind : kind + 1] or self.program.decisions
        return self.whole_step(self.cells, leaves, layer, actions)

    def whole_step(
        self, own: Cells, leaves: Numbers, layer: int, actions: range | None = None
    ) -> GridJob:
        """Work on leaves whose actions, by default the model's, lead to the next states."""
        later = self.top if self.is_stationary else (layer - 1) // self.period * self.period
        actions = actions or range(self.program.action_count)
        return self._job(own, leaves, actions, layer, later, self.criterion.discount)

    def back_up(self, layer: int, leaves: Numbers) -> None:
        faults = self.job(layer, leaves).back_up()
        for density in self.program.densities.intersection(faults[faults >= 0].tolist()):
            raise InputError(*self.program.faults[density])

    def one_step(self, own: Cells, leaves: Numbers) -> GridJob:
        """Work on leaves of states with nothing after the step."""
        return self._job(own, leaves, range(self.program.action_count), self.top, 0, 0)

    def lasting_caps(self, caps: Reals) -> Reals:
        """Bounds at an infinite horizon, from bounds on one step anywhere in the box."""
        own = _padded(caps * self.criterion.weight_of(math.inf)) if self.is_closed else math.inf
        return cast(Reals, np.minimum(own, self._caps[-1]))

    def start_job(self, tolerance: float, is_chance: bool = False) -> GridJob:
        """Work on the step into the initial state. It earns that state's value or, if `is_chance`, 1."""
        self._start.tolerances[:] = tolerance
        return self.into_first_states(self._start, np.array([is_chance], np.int32), is_chance)

    def into_first_states(self, own: Cells, leaves: Numbers, is_chance: bool = False) -> GridJob:
        action, later = self.program.action_count + is_chance, 0 if is_chance else self.top
        return self._job(own, leaves, range(action, action + 1), self.top, later, 1)

    def check_first_faults(self, faults: Numbers) -> None:
        if (fault := int(faults.max())) >= 0:
            cause, at = self.program.faults[fault]
            raise InputError(f"{cause} in the initial state", at)

    def first_value(self, tolerance: float) -> tuple[float, float]:
        """Bounds on the initial state's value, but for the tails."""
        self.check_first_faults(self.start_job(tolerance).back_up())
        high, low = self._start.planes[0, :, CAP] * [1, -1]
        if not (weight := self.program.model.initial and self.program.model.initial.weight):
            return float(low), float(high)
        self.start_job(tolerance / self.jump, is_chance=True).back_up()
        most, least = self._start.planes[1, :, CAP] * [1, -1]
        if most <= 0:
            raise InputError("the weight is 0 almost everywhere", weight.at)
        if least <= 0:
            return -math.inf, math.inf
        high, low = _padded(np.outer([high, -low], [1 / least, 1 / most]).max(axis=1))
        return -float(low), float(high)

    def _job(
        self, own: Cells, leaves: Numbers, actions: range, layer: int, later: int, discount: float
    ) -> GridJob:
        outside = -math.inf, -math.inf
        if later and (self._are_cut[later - 1] or (later == self.top and not self.is_closed)):
            outside = self._caps[later - 1, UPPER], self._caps[later - 1, LOWER]
        root = (later - 1) * self._finite_count if later else -1
        time = root, (self.top - layer) // self.period, discount, outside
        limits = self.jump, TUNING.most_boxes, TUNING.most_evaluations
        stage = GridStage(actions.start, actions.stop, *time, *limits)
        work = leaves, own.tolerances[leaves], self.budget, self._threads
        return GridJob(self.program.kernel, own, self.cells, stage, *work)


def _padded(caps: Reals) -> Reals:
    return np.where(np.isfinite(caps), caps + 1e-12 * abs(np.nan_to_num(caps)), caps)
