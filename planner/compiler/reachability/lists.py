"""Search state by state, which also gives the moves for the sparse backend."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from operator import itemgetter

from planner._kernel import Explorer, States
from planner.compiler.problem import Problem
from planner.diagrams.manager import Add
from planner.model.variables import Variable


class ListSearch:
    """Breadth-first search over the relevant variables. It can go on after a limit stopped it."""

    def __init__(self, problem: Problem, first: Add | None = None) -> None:
        """`first` has the states to start from, if those are not the model's first ones."""
        self._problem, self._first = problem, first

    @cached_property
    def states(self) -> States:
        problem = self._problem
        numbers = [problem.manager.numbers[state] for state in problem.states]
        return States(problem.on_relevant(self._first or problem.first_states()), numbers)

    @cached_property
    def explorer(self) -> Explorer:
        problem, manager = self._problem, self._problem.manager
        diagrams: dict[Add, int] = {}
        kept = {state: manager.index(state) for state in problem.states}
        drawn = set(manager.variables) - set(problem.model.states)

        def number(f: Add) -> int:
            return diagrams.setdefault(f, len(diagrams))

        def numbered(tables: Iterable[tuple[Variable, Add]]) -> list[tuple[int, int]]:
            return [(manager.numbers[variable], number(table)) for variable, table in tables]

        # An action lists only those CPTs that differ from the most common one.
        cpts = [{**kept, **action.step[0]} for action in problem.actions]
        usual, actions = {}, []
        for state in problem.states:
            counts = Counter(map(itemgetter(state), cpts))
            table = max(counts, key=counts.__getitem__)
            usual[state] = kept[state] if drawn and drawn & manager.support(table) else table
        for action, own in zip(problem.actions, cpts, strict=True):
            legal, rewards = number(action.legal), list(map(number, action.reward))
            draws = numbered(pair for stage in action.step[:0:-1] for pair in stage.items())
            unusual = numbered([(s, table) for s, table in own.items() if table is not usual[s]])
            actions.append((legal, rewards, draws, unusual))
        changing = sorted(numbered((s, t) for s, t in usual.items() if t is not kept[s]))
        terminal, shared = number(problem.terminal), list(map(number, problem.shared_reward))
        return Explorer(self.states, list(diagrams), terminal, shared, changing, actions)

    @property
    def depth(self) -> int:
        return self.explorer.depth if "explorer" in vars(self) else 0

    @property
    def has_found_all(self) -> bool:
        """Whether it has come across every state, even if it has not yet listed their moves."""
        return "explorer" in vars(self) and self.states.as_set(2**31).equals(1)

    def expand(self, depth: int) -> bool:
        return self.explorer.expand(depth)

    def within(self, depth: int) -> Add:
        return self.states.as_set(self.explorer.within(depth)[0])
