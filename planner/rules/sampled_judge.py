"""Judge rules by episodes, where the states are real or too many to list."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from planner.diagrams.xadd.piecewise import PiecewiseSum, Point
from planner.rules.diagram_rules import XaddPolicy
from planner.rules.judges import Assessment, Judge, Visits, regrets_of, summed, thinned
from planner.rules.lookahead import Batch, Choices, action_values
from planner.rules.names import Names
from planner.rules.policy import are_alike
from planner.rules.trees import Flags, Leaf, Reals, Rows, Tree
from planner.runtime.errors import InputError
from planner.simulation import rollout
from planner.solution.interfaces import NO_ACTION, Decisions, Indices, States
from planner.solution.solution import Solution


class Tuning(NamedTuple):
    episodes: int = 300
    real_episodes: int = 40  # with real variables, which are simulated in fractions
    most_steps: int = 300
    least_weight: float = 1e-3  # of a step, at which an episode is cut
    first_rows: int = 3000  # that are kept of the policy's visits
    later_rows: int = 800  # and of each rule's
    most_formulas: int = 60  # of the policy's leaves, and of its tests


TUNING = Tuning()

_Decide: TypeAlias = Callable[[States, float], Decisions]


class Comparison(NamedTuple):
    """The saved policy's decisions in some rows, beside those of each choice."""

    saved: Decisions
    choices: list[tuple[Decisions, Flags]]  # each with where it is legal
    is_saved: Flags  # by choice and row


class SampledJudge(Judge):
    """Judges rules by sampled episodes. Regrets are estimated by one step of lookahead on the saved
    values. The saved policy counts as the best."""

    is_exact = False
    precision = 0.0
    aim = 0.25

    def __init__(self, solution: Solution, names: Names) -> None:
        self._solution, self._names = solution, names
        self._policy = solution.policy.controller(1)
        self._stage = cache(lambda diagram: XaddPolicy(names, diagram))
        self._numbers: dict[tuple[Any, ...], int] = {}  # of the rows
        batch, weights = self.rows_of_the_policy()
        plain = [
            text * (not own) for text, own in zip(names.action_texts, names.parameters, strict=True)
        ]
        texts = self._formulas(batch, weights)
        self._choices = Choices(names, [*plain, *[text for text in texts if text not in plain]])
        self.choices = list(
            map(Leaf.constant, self._choices.texts, range(len(self._choices.texts)))
        )
        self.columns = [column[:0] for column in batch.columns(names)]
        self.regrets = np.zeros((0, len(self.choices) + 1))
        self._unit = max(1e-9, abs(self.optimum)) / max(1.0, weights.sum())
        self.best_visits = self._visits(batch, weights)

    def assess(self, tree: Tree) -> Assessment:
        faults: list[Batch] = []

        def decide(states: States, steps_to_go: float) -> Decisions:
            batch = Batch.of(self._names, states, steps_to_go)
            choices = tree.of(batch.columns(self._names), np.arange(len(states)))
            (actions, parameters), is_legal = self._choices.decisions(batch, choices)
            if not is_legal.all():
                faults.append(batch.taken(np.flatnonzero(~is_legal)[:3]))
                saved = self._saved_decisions(states, steps_to_go)
                pairs = zip(is_legal, parameters, saved.parameters, strict=True)
                actions, parameters = (
                    np.where(is_legal, actions, saved.actions),
                    [x if ok else y for ok, x, y in pairs],
                )
            return Decisions(actions, parameters)

        batch, weights, _ = _episodes(self._solution, self._names, decide, TUNING.later_rows)
        batch = Batch.joined([batch, *faults[:30]])
        rare = np.full(len(batch.steps) - len(weights), weights.min(initial=1.0))
        visits = self._visits(batch, np.concatenate([weights, rare]))
        return Assessment(float(visits.weights @ regrets_of(self, tree, visits.rows)), visits)

    def rows_of_the_policy(self) -> tuple[Batch, Reals]:
        batch, weights, self.optimum = _episodes(
            self._solution, self._names, self._saved_decisions, TUNING.first_rows
        )
        return batch, weights

    def _saved_decisions(self, states: States, steps_to_go: float) -> Decisions:
        return self._policy.act(np.arange(len(states)), states, steps_to_go)

    def _formulas(self, batch: Batch, weights: Reals) -> list[str]:
        """The policy's most frequent leaves with real parameters. Its tests go to `tests`."""
        if not self._solution.has_xadds:
            return []
        votes, stages = Counter[str](), defaultdict[XaddPolicy, float](float)
        for state, steps, weight in zip(batch.states, batch.steps, weights, strict=True):
            diagram = self._solution.policy.diagram_in_use(steps)
            assert isinstance(diagram, PiecewiseSum)
            stages[stage := self._stage(diagram)] += weight
            if text := stage.decision(stage.leaves_at(state)):
                votes[text] += weight
        tests = [t for stage in sorted(stages, key=lambda s: -stages[s]) for t in stage.tests()]
        self.tests = list(dict.fromkeys(tests))[: 2 * TUNING.most_formulas]
        return [text for text, _ in votes.most_common(TUNING.most_formulas)]

    def _visits(self, batch: Batch, weights: Reals) -> Visits:
        """Number the rows, and find the regrets of those that are new."""
        known = len(self._numbers)
        numbers = [self._numbers.setdefault(key, len(self._numbers)) for key in batch.identities()]
        rows, firsts, places = np.unique(
            np.array(numbers, np.int64), return_index=True, return_inverse=True
        )
        if len((new := batch.taken(firsts[rows >= known])).steps):
            self.columns = list(map(np.append, self.columns, new.columns(self._names)))
            self.regrets = np.concatenate([self.regrets, self.regrets_in(new)])
        return Visits(rows, summed(places, weights))

    def compared(self, batch: Batch) -> Comparison:
        saved, count = batch.decisions(self._saved_decisions), len(batch.steps)
        each = [self._choices.decisions(batch, np.full(count, n)) for n in range(len(self.choices))]
        return Comparison(saved, each, np.array([are_alike(own, saved) for own, _ in each]))

    def regrets_in(self, batch: Batch) -> Reals:
        """Where no lookahead is possible, every other choice than the policy's has one regret."""
        saved, each, is_saved = self.compared(batch)
        regrets = np.full(is_saved.shape, self._unit)
        with suppress(InputError), np.errstate(invalid="ignore"):
            every = [(saved, np.ones(len(batch.steps), bool)), *each]
            values = action_values(self._solution, self._names, batch, every)
            best, gaps = values[0], np.where(values[1:] == values[0], 0, values[0] - values[1:])
            # Sampling may favour another choice by chance. Only an exact tie is believed.
            is_tied = abs(gaps) <= 1e-12 * np.where(np.isfinite(best), abs(best), 0)
            gaps = np.where(is_tied, 0, np.maximum(gaps, 1e-4 * self._unit))
            regrets = np.where(np.isnan(gaps), self._unit, gaps)
        regrets = np.where([legal for _, legal in each], np.where(is_saved, 0, regrets), math.inf)
        return np.column_stack([regrets.T, np.full(len(batch.steps), math.inf)])


def visited_states(solution: Solution, names: Names, count: int) -> list[Point]:
    """Up to this many of the states in which the saved policy decides, in sampled episodes."""
    policy = solution.policy.controller(1)

    def decide(states: States, steps_to_go: float) -> Decisions:
        return policy.act(np.arange(len(states)), states, steps_to_go)

    return list(_episodes(solution, names, decide, count)[0].states.tolist())


def _episodes(
    solution: Solution, names: Names, decide: _Decide, most_rows: int
) -> tuple[Batch, Reals, float]:
    """Some of the distinct rows in which decisions were made, their weights, and the mean."""
    count = TUNING.real_episodes if names.model.is_hybrid else TUNING.episodes
    recorder = _Recorder(solution, names, decide)
    outcome = rollout.simulate(solution, recorder, count, seed=1, is_merged=True)
    batch = Batch.joined(recorder.batches)
    kinds: dict[tuple[Any, ...], int] = {}
    places = np.array([kinds.setdefault(key, len(kinds)) for key in batch.identities()], np.int64)
    totals = summed(places, np.concatenate(recorder.weights) / count)
    totals /= TUNING.most_steps if solution.is_average else 1
    firsts = np.unique(places, return_index=True)[1]
    rows, weights = thinned(Visits(firsts, totals), totals, most_rows)
    return batch.taken(rows), weights, solution.shown(outcome.mean)


class _Recorder:
    """A controller that keeps the states in which it decides, and ends the episodes early."""

    def __init__(self, solution: Solution, names: Names, decide: _Decide) -> None:
        self._solution, self._names, self._decide = solution, names, decide
        nothing = np.zeros((0, len(names.model.states)), np.int64)
        self.batches, self.weights = [Batch.of(names, nothing, math.inf)], [np.zeros(0)]

    def act(self, episodes: Indices, states: States, steps_to_go: float) -> Decisions:
        step = len(self.batches) - 1
        weight = self._solution.summary["discount"] ** step
        if steps_to_go == math.inf and (weight < TUNING.least_weight or step > TUNING.most_steps):
            return Decisions(np.full(len(states), NO_ACTION), [()] * len(states))
        decisions = self._decide(states, steps_to_go)
        # A long horizon is sampled by few episodes in each step.
        rows: Rows = np.flatnonzero(decisions.actions != NO_ACTION)
        stride = (
            1 + int(self._solution.summary["horizon"] // TUNING.most_steps)
            if steps_to_go < math.inf
            else 1
        )
        rows = rows[(episodes[rows] + step) % stride == 0]
        self.batches.append(Batch.of(self._names, states, steps_to_go).taken(rows))
        self.weights.append(np.full(len(rows), stride * max(weight, 1e-100)))
        return decisions

    def observe(self, episodes: Indices, observed: Sequence[Point]) -> None:
        """The next state tells all that a rule needs."""
