"""Episodes of a model under the policies of any shape."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner.compiler.tape.step import Step
from planner.diagrams.table.dense import Reals
from planner.diagrams.tape import (
    NOISE,
    NOISE_DECAY,
    NOISE_KEY,
    STEP,
    TOTAL,
    WEIGHT,
    Runner,
    random_keys,
)
from planner.mdp.policy_search.features import Feature, Features
from planner.mdp.policy_search.shapes import (
    CONSTANT,
    LARGEST_FEATURE,
    RANDOM,
    Family,
    FamilyWriter,
    Shape,
)
from planner.mdp.solver import Task
from planner.model.clock import any_start
from planner.model.expressions import is_random
from planner.runtime.errors import InputError
from planner.simulation.taped import first_rows, raise_fault
from planner.solution.searched import Interface, SearchedPolicy


class Tuning(NamedTuple):
    negligible: float = 1e-6  # the weight of a step, at which a discounted episode is cut
    unimportant: float = 1e-2  # likewise, while policies are only being searched
    first_states: int = 4096  # that the search draws once
    sample: tuple[int, int] = (16, 40)  # episodes and steps, on which the features are measured
    work_of_a_number: int = 100  # in that sample
    work_of_an_instruction: int = 8000  # that Python writes


TUNING = Tuning()


class Simulator:
    """Holds the model as instructions, and counts all work in the units of `Runner`."""

    def __init__(self, task: Task) -> None:
        model, self._criterion = task.model, task.criterion
        if model.observations and (read := model.legal.expression.reads & set(model.states)):
            cause = (
                f"which actions are legal depends on {min(v.name for v in read)}, which is hidden"
            )
            raise InputError(
                f"{cause}; --fully-observable solves the MDP beneath it", model.legal.at
            )
        self.model = replace(model, initial=model.initial or any_start(model))
        self._budget, self._threads, self.work = task.limits.budget, task.options.thread_count, 0
        self.length = self._steps_until(TUNING.negligible)
        self.short_length = self._steps_until(TUNING.unimportant)
        self.step = Step(model, task.criterion.discount)
        self.features = Features(model, self.step, task.criterion.horizon)
        first = self.model.initial
        assert first
        is_given = first.draws.keys() == set(model.states) and not (first.weight or first.joint)
        self._has_one_start = is_given and not any(is_random(e) for e, _ in first.draws.values())
        self.is_certain = self._has_one_start and not self.step.lowering.is_random
        count = 1 if self._has_one_start else TUNING.first_states
        self._first = first_rows(self.model, count, np.random.default_rng(0))
        self._interface = self._described()
        self._families: dict[Shape, tuple[Family, Runner]] = {}
        self._standards: dict[Feature, tuple[float, float]] = {}

    def _steps_until(self, weight: float) -> int:
        horizon, discount = self._criterion.horizon, self._criterion.discount
        if horizon < math.inf:
            return int(horizon)
        return math.ceil(math.log(weight, discount)) if discount else 1

    def _described(self) -> Interface:
        model, controls = self.model, self.step.controls
        places = {control.variable: place for place, control in enumerate(controls)}
        common = (
            self._criterion.horizon,
            self.length,
            not self.step.lowering.is_random,
            self._first[0].tolist(),
        )
        if model.concurrency:
            return Interface(*common, [c.default for c in controls], [list(places.values())])
        own = [model.parameters_of(name).variables for name in model.action_names]
        return Interface(*common, None, [[places[v] for v in each] for each in own])

    def spend(self, work: float) -> None:
        self.work += int(work)
        self._budget.tick(int(work) // 256)
        self._budget.poll()

    def family(self, shape: Shape) -> Family:
        if shape not in self._families:
            if shape.kind not in (RANDOM, CONSTANT) and not self._standards:
                self._measure_features()
            self._families[shape] = self._written(shape)
        return self._families[shape][0]

    def _written(self, shape: Shape) -> tuple[Family, Runner]:
        family = FamilyWriter(
            self.step, self.features, self._standards, self.length, shape
        ).family()
        added = len(family.tape.initial) - 0.9 * len(self.step.builder.initial)
        self.spend(TUNING.work_of_an_instruction * added)
        return family, Runner(family.tape, len(family.terms), self._threads, self.spend)

    def runner(self, shape: Shape) -> Runner:
        self.family(shape)
        return self._families[shape][1]

    def policy(self, shape: Shape, weights: Reals | None = None) -> SearchedPolicy:
        """Weights that are left out, such as those of a plan, are 0."""
        family = self.family(shape)
        given = np.zeros(0) if weights is None else weights
        padded = np.pad(given, (0, len(family.terms) - len(given)))
        described = shape._asdict(), self._interface, self.model.observations
        return SearchedPolicy(family.tape, padded, *described)

    def _episodes(self, runner: Runner, count: int, rng: np.random.Generator) -> Reals:
        """One seed gives the same first episodes, whatever their number."""
        numbers = rng.random((count, 2))
        first = self._first[(numbers[:, 0] * len(self._first)).astype(int)]
        return runner.episodes(first, np.floor(numbers[:, 1] * 2.0**52))

    def means(self, shape: Shape, weights: Reals, count: int, rng: np.random.Generator) -> Reals:
        """What each row of weights earns in the same few episodes. A fault is the worst result."""
        runner = self.runner(shape)
        episodes = np.tile(self._episodes(runner, count, rng), (len(weights), 1))
        runner.run(episodes, weights, self.short_length)
        totals = np.where(np.isnan(episodes[:, TOTAL]), -math.inf, episodes[:, TOTAL])
        with np.errstate(all="ignore"):
            means: Reals = totals.reshape(-1, count).mean(axis=1)
        return np.where(np.isnan(means), -math.inf, means)

    def returns(self, policy: SearchedPolicy, count: int, seed: int) -> Reals:
        """What the policy earns in some episodes. Only seed 0 takes the initial states that the search
        has seen. A fault of the model that an episode meets is raised."""
        runner, rng = self.runner(Shape(**policy.shape)), np.random.default_rng([seed, 2])
        count = 1 if self.is_certain else count
        if seed and not self._has_one_start:
            start = runner.episodes(first_rows(self.model, count, rng), random_keys(count, rng))
        else:
            start = self._episodes(runner, count, rng)
        totals = policy.play(start.copy(), self.length, runner)
        for row in np.flatnonzero(np.isnan(totals))[:1]:
            raise_fault(self.model, policy, start[row], self.length)
        return np.where(np.isnan(totals), -math.inf, totals)

    def work_of_a_noisy_step(self, policy: SearchedPolicy) -> float:
        """What one step of a rollout takes, with the repairs that its noise makes necessary."""
        runner, before, (count, _) = self.runner(Shape(**policy.shape)), self.work, TUNING.sample
        episodes = self._episodes(runner, count, rng := np.random.default_rng(0))
        episodes[:, NOISE], episodes[:, NOISE_KEY] = 1, random_keys(count, rng)
        episodes[:, NOISE_DECAY] = 0.5
        runner.run(episodes, policy.weights, self.short_length)
        return max(runner.cost, (self.work - before) / max(1, float(episodes[:, STEP].sum())))

    def adapted(self, shape: Shape, policy: SearchedPolicy) -> Family:
        """The family, with parameters that suit the states which this policy visits."""
        family, features = self.family(shape), self.features.all
        if not len(family.links):
            return family
        means, deviations = np.array([self._standards[feature] for feature in features]).T
        values = self._sample(policy)
        is_truth = np.isin(values, (0, 1)).all(axis=0)
        values = ((values - means) / deviations).clip(-LARGEST_FEATURE, LARGEST_FEATURE)
        spreads = np.where(is_truth, 1, values.std(axis=0))
        return family.adapted(values.mean(axis=0), np.where(spreads > 1e-6, spreads, 1))

    def _sample(self, policy: SearchedPolicy) -> Reals:
        """The features in some of the states that the policy visits, with a row for each."""
        (count, steps), shape = TUNING.sample, Shape(**policy.shape)
        runner, stride = self.runner(shape), math.ceil(self.short_length / steps)
        episodes, samples = self._episodes(runner, count, np.random.default_rng(0)), []
        watched = self.family(shape).numbers[[feature.register for feature in self.features.all]]
        for taken in range(0, max(1, self.short_length - stride), stride or 1):
            seen = runner.run(episodes, policy.weights, stride if taken else 1, watched)
            samples.append(seen[episodes[:, WEIGHT] > 0] if taken else seen)
        values = np.nan_to_num(np.concatenate(samples), posinf=0, neginf=0).clip(-1e100, 1e100)
        self.spend(TUNING.work_of_a_number * values.size)
        return values

    def _measure_features(self) -> None:
        """Find each feature's mean and deviation under random actions. A family has one of each."""
        values, features = self._sample(self.policy(Shape(RANDOM))), self.features.all
        columns = defaultdict[Hashable, list[int]](list)
        for column, feature in enumerate(features):
            columns[feature.name.family].append(column)
        for own in columns.values():
            mean, deviation = float(values[:, own].mean()), float(values[:, own].std())
            if np.isin(values[:, own], (0, 1)).all():
                deviation = 0.5
            elif deviation <= 1e-14 * abs(mean):
                deviation = 1.0
            self._standards |= dict.fromkeys([features[i] for i in own], (mean, deviation))
