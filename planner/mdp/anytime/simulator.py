"""Episodes of a compiled model, many at a time."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.compiler.flattening import FlatProblem
from planner.compiler.problem import Problem
from planner.diagrams.factors import Table, entries
from planner.diagrams.manager import Add
from planner.diagrams.stored import StoredDiagram
from planner.mdp.criteria import Criterion
from planner.mdp.first_states import FirstStates
from planner.model.graphs import ancestors
from planner.simulation.evaluation import Evaluator
from planner.simulation.positions import position_rows
from planner.simulation.sampling import first_states
from planner.solution.learned import Choice, Foresight, LearnedTerms
from planner.solution.neural import input_count

States: TypeAlias = NDArray[np.int32]


class Tuning(NamedTuple):
    negligible: float = 1e-5  # the weight of a step, at which a discounted episode is cut
    numbers_at_once: int = 2**20  # in a batch of episodes, for all actions and variables
    least_weight: float = 0.05  # of a step, at which a discounted episode of learning ends


TUNING = Tuning()


class Simulator(FlatProblem):
    """Runs episodes, and holds the model in the forms that the other parts of the solver read.

    Work is counted in entries that the kernel reads, of which a core does about 5e8 in a second.
    """

    def __init__(self, problem: Problem, criterion: Criterion, threads: int) -> None:
        super().__init__(problem)
        self.criterion, self.threads, tables = criterion, threads, self.tables
        self.arities = tables.arities[: tables.count]
        self.first = FirstStates(problem, tables, problem.manager.one)
        self.length = self.steps_until(TUNING.negligible)
        self.is_stationary = self.length < criterion.horizon
        self.learning_length = self.length
        if self.is_stationary:
            self.learning_length = min(self.length, max(20, self.steps_until(TUNING.least_weight)))
        self.work, self._work_each = 0, 0
        self._faulty = None
        if problem.faults:
            anywhere = reduce(Add.maximum, [fault.region for fault, _ in problem.faults])
            anywhere = anywhere.max_out(range(tables.count, len(problem.manager.variables)))
            self._faulty = StoredDiagram(problem.manager.arities, *anywhere.flatten())

    def steps_until(self, weight: float) -> int:
        """The horizon, or the steps after which the discount has brought the weight this low."""
        horizon, discount = self.criterion.horizon, self.criterion.discount
        if discount == 1:
            return int(horizon)
        return int(min(horizon, math.ceil(math.log(weight, discount)) if discount else 1))

    def spend(self, work: float) -> None:
        self.work += int(work)
        self.problem.manager.budget.tick(int(work) // 32)

    def blank(
        self,
        scopes: Sequence[Sequence[int]],
        choice: Choice = Choice.GREEDY,
        has_all_knots: bool = False,
    ) -> LearnedTerms:
        """Terms that are 0 everywhere. Their knots are Fibonacci numbers, unless all are asked for."""
        knots, steps = [1], 1 if self.is_stationary else max(1, self.length - 1)
        knots = list(range(1, steps + 1)) if has_all_knots else knots
        while knots[-1] < steps:
            further = sum(knots[-2:]) + (len(knots) == 1)
            knots.append(further if 1.25 * further < steps else steps)
        weights = np.zeros((len(knots), sum(entries(scope, self.arities) for scope in scopes)))
        model = self.stored, self.tables.count, self.criterion.discount
        return LearnedTerms(*model, scopes, knots, weights, np.zeros(steps), choice)

    def first_states(self, count: int, rng: np.random.Generator) -> States:
        """If the model has no initial state, all states are equally likely."""
        if not self.problem.start:
            return rng.integers(self.arities, size=(count, len(self.arities)), dtype=np.int32)
        if self.first.is_certain:
            return np.tile(self.first.example.astype(np.int32), (count, 1))
        columns = first_states(
            self.problem.model, partial(Evaluator, count, rng, False), count, rng, None
        )
        return np.ascontiguousarray(position_rows(columns), np.int32)

    def steps_to_go(self, length: int) -> Iterator[float]:
        return (self.criterion.horizon - step for step in range(length))

    def foresight(self, terms: LearnedTerms, states: States, steps: float) -> Foresight:
        sight = terms.action_values(states, steps, 4 * self._work_each, self.threads)
        self._work_each = sight.work // len(states)
        self.spend(sight.work)
        return sight

    def returns(
        self, terms: LearnedTerms, count: int, seed: int, visited: list[States] | None = None
    ) -> Table:
        """What the policy earns in each of some episodes. One seed gives every policy the same
        random numbers. The states of each step are added to `visited`.

        A second row has the same with the luck taken out: what each next state's value differs by
        from its expectation. Where that expectation is exact, both rows have the same mean."""
        size = TUNING.numbers_at_once // (len(self.own_rewards) * input_count(self.arities))
        starts = range(0, count, size := max(64, min(size, 1024)))
        batches = [
            (min(size, count - start), np.random.default_rng([seed, start])) for start in starts
        ]
        return np.hstack([self._returns(terms, *batch, visited) for batch in batches])

    def _returns(
        self,
        terms: LearnedTerms,
        count: int,
        rng: np.random.Generator,
        visited: list[States] | None,
    ) -> Table:
        totals, luck = np.zeros(count), np.zeros(count)
        seeds = rng.integers(2**63, size=self.length).tolist()
        states, discount, episodes = (
            self.first_states(count, rng),
            self.criterion.discount,
            np.arange(count),
        )
        for step, steps in enumerate(self.steps_to_go(self.length)):
            self._check(states)
            if visited is not None:
                visited.append(states.copy())
            sight = self.foresight(terms, states, steps)
            actions = terms.actions(states, steps, sight.q)
            if actions.max() < 0:
                break
            rewards = self.kernel.step(states, actions, seeds[step])
            totals += discount**step * rewards
            if self._is_independent and steps > 1:
                rows = episodes[(actions >= 0) & (rewards > -math.inf)]
                expected = sight.of_tables[rows, actions[rows]] - rewards[rows]
                luck[rows] += discount**step * (
                    discount * terms.table_values(states[rows], steps - 1) - expected
                )
        return np.array([totals, totals - luck])

    @cached_property
    def _is_independent(self) -> bool:
        """Whether no two next values depend on one random draw, given the state and the action."""
        manager, count, readers = self.problem.manager, self.tables.count, Counter[int]()
        reads, is_random = dict[int, set[int]](), set[int]()
        for number, (_, cpts) in self.dynamics.variants.items():
            read = {self.tables.of_step[v] for cpt in cpts for v in manager.support(cpt)}
            readers.update(reads.setdefault(number, read - set(range(count, 2 * count))))
            if any(len(manager.outcomes(row)) > 1 for cpt in cpts for row in cpt.leaves()):
                is_random.add(number)
        shared = [number for number, times in readers.items() if times + (number < count) > 1]
        return is_random.isdisjoint(ancestors(shared, reads.__getitem__))

    def _check(self, states: States) -> None:
        """Raise a fault that one of these states has."""
        if self._faulty and (flags := self._faulty.evaluate(states.astype(np.int64))).any():
            manager, state = self.problem.manager, self.problem.manager.one
            for variable, position in zip(
                self.problem.model.states, states[flags.argmax()], strict=True
            ):
                state *= manager.from_dense(
                    1.0 * (np.arange(len(variable.domain)) == position), [variable]
                )
            if error := self.problem.fault_in(state):
                raise error
