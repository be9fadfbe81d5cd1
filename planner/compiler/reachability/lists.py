"""Search state by state, which also gives the moves for the sparse backend."""

from collections import Counter
from functools import cached_property

from planner._kernel import Explorer, States
from planner.compiler.problem import Problem
from planner.diagrams.manager import Add


class ListSearch:
    """Over the problem's relevant variables. It can be stopped by a limit, and go on later."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    @cached_property
    def states(self) -> States:
        problem = self._problem
        return States(
            problem.on_relevant(problem.first_states()),
            [problem.manager.numbers[s] for s in problem.states],
        )

    @cached_property
    def explorer(self) -> Explorer:
        problem, manager = self._problem, self._problem.manager
        diagrams: dict[Add, int] = {}
        kept = {state: manager.index(state) for state in problem.states}
        drawn = set(manager.variables) - set(problem.model.states)

        def number(f: Add) -> int:
            return diagrams.setdefault(f, len(diagrams))

        usual = {}
        for state in problem.states:
            ((table, _),) = Counter(
                a.step[0].get(state, kept[state]) for a in problem.actions
            ).most_common(1)
            usual[state] = kept[state] if drawn and drawn & manager.support(table) else table
        actions = [
            (
                number(action.legal),
                list(map(number, action.reward)),
                [
                    (manager.numbers[v], number(table))
                    for stage in action.step[:0:-1]
                    for v, table in stage.items()
                ],
                [
                    (manager.numbers[s], number(table))
                    for s in kept
                    if (table := action.step[0].get(s, kept[s])) is not usual[s]
                ],
            )
            for action in problem.actions
        ]
        changing = sorted(
            (manager.numbers[s], number(table))
            for s, table in usual.items()
            if table is not kept[s]
        )
        terminal, shared = number(problem.terminal), list(map(number, problem.shared_reward))
        return Explorer(self.states, list(diagrams), terminal, shared, changing, actions)

    @property
    def depth(self) -> int:
        return self.explorer.depth if "explorer" in vars(self) else 0

    def expand(self, depth: int) -> bool:
        return self.explorer.expand(depth)

    def within(self, depth: int) -> Add:
        return self.states.as_set(self.explorer.within(depth)[0])
