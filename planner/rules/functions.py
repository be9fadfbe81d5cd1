"""A Python function as a policy."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from planner._kernel import States as StateList
from planner.compiler.causes import when
from planner.diagrams.algebra import Diagram
from planner.diagrams.manager import AddManager
from planner.diagrams.stored import StoredDiagram
from planner.model.variables import Number, Value, exact
from planner.rules.names import Names
from planner.rules.policy import StatePolicy, are_legal, evaluator_at, named_state
from planner.runtime.errors import InputError, TooLarge, suggestion
from planner.solution.interfaces import NO_ACTION, Decisions, States
from planner.solution.solution import Solution

PolicyFunction: TypeAlias = Callable[[dict[str, Value]], Any]
"""Gives an action's name or number, or a pair of that and a dictionary of its real parameters."""

_MOST_STATES = 2**22  # in which a function is asked for its action


def _as_function(solution: Solution, policy: PolicyFunction | ArrayLike) -> PolicyFunction:
    """A policy may also be an array of actions, with one axis for each variable."""
    if callable(policy):
        return policy
    table, axes = np.asarray(policy), [v for v in solution.variables if v is not solution.clock]
    has_end = bool(solution.source.matrices and solution.source.matrices.has_end)
    if table.shape != (shape := tuple(len(v.domain.values) - has_end for v in axes)):
        raise InputError(f"a policy is a function of the state, or an array of the shape {shape}")
    return lambda state: table[tuple(v.domain.indices[state[v.name]] for v in axes)]


class FunctionPolicy(StatePolicy):
    """A policy that a Python function gives. The function is asked once for each distinct state
    that is not terminal. An action that is not legal is refused."""

    def __init__(self, solution: Solution, policy: PolicyFunction | ArrayLike) -> None:
        self._solution, self._names = solution, Names(solution)
        self._function = _as_function(solution, policy)
        self._numbers = {name: number for number, name in enumerate(solution.actions)}
        plain = {x: n for x, n in self._numbers.items() if not solution.action_parameters[n]}
        self._plain: dict[Any, int] = {
            **plain,
            **{n: n for n in plain.values()},
        }  # answers that need no check
        self._diagrams: dict[StoredDiagram | None, Diagram] = {}

    def decide(self, states: States, steps_to_go: int | None = None) -> Decisions:
        model = self._names.model
        points = list(map(tuple, states.tolist() if isinstance(states, np.ndarray) else states))
        places = {point: place for place, point in enumerate(dict.fromkeys(points))}
        distinct, names = list(places), [variable.name for variable in model.states]
        now = evaluator_at(self._names, distinct, 0, model.is_hybrid)
        values = [
            map(float if v.is_real else v.domain.values.__getitem__, column)
            for v, column in zip(model.states, zip(*distinct, strict=True), strict=True)
        ]
        actions, settings = np.full(len(distinct), NO_ACTION), [list[Number]()] * len(distinct)
        each = zip(now.of(model.terminal.expression).tolist(), *values, strict=True)
        for row, (has_ended, *state) in enumerate(each):
            if not has_ended:
                answer = self._function(dict(zip(names, state, strict=False)))
                if type(answer) in (str, int, np.int64) and answer in self._plain:
                    actions[row] = self._plain[answer]
                else:
                    actions[row], settings[row] = self._checked(answer, distinct[row])
        columns = [np.array(x, object) for x in zip_longest(*settings, fillvalue=0)]
        for row in np.flatnonzero(~are_legal(self._names, now, actions, columns))[:1].tolist():
            name, example = self._names.actions[actions[row]], named_state(model, distinct[row])
            raise InputError(f"the policy's action {name} is not legal{when(example)}")
        rows = list(map(places.__getitem__, points))
        return Decisions(actions[rows], list(map(settings.__getitem__, rows)))

    def diagram_in_use(self, steps_to_go: float) -> Diagram:
        """The function's actions in the states that the solution has solved."""
        solution = self._solution
        is_timed = solution.summary["solved_states"] == "by_step"
        solved = solution.policy.solved_states(int(steps_to_go) if is_timed else None)
        if solved not in self._diagrams:
            self._diagrams[solved] = self._tabulated(solved)
        return self._diagrams[solved]

    def _tabulated(self, solved: StoredDiagram | None) -> StoredDiagram:
        model, advice = self._names.model, "planner.simulate estimates what it earns"
        if model.is_hybrid or self._solution.summary["backend"] == "xadd":
            raise InputError(f"a function has no closed form, which a rule has; {advice}")
        manager = AddManager(model.states)
        members = manager.load(solved, model.states) if solved else manager.one
        numbers = list(range(len(model.states)))
        if (count := members.sum_out(numbers).bounds()[0]) > _MOST_STATES:
            raise TooLarge(f"a function cannot be asked in {count:.3g} states; {advice}")
        listed = StateList(members, numbers)
        columns = [listed.evaluate(manager.index(state), int(count)) for state in model.states]
        actions = self.decide(np.array(columns, np.int64).T).actions
        return manager.export(listed.to_diagram(actions.astype(float)))

    def _checked(self, answer: Any, point: Sequence[Any]) -> tuple[int, list[Number]]:
        state = named_state(self._names.model, point)
        is_pair = isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping)
        action, given = answer if is_pair else (answer, {})
        number = self._numbers.get(action) if isinstance(action, str) else action
        if not (isinstance(number, int | np.integer) and 0 <= number < len(self._numbers)):
            hint = suggestion(str(action), self._numbers)
            raise InputError(f"the policy gives '{action}', which is no action{when(state)}{hint}")
        wanted = [variable.name for variable in self._solution.action_parameters[int(number)]]
        if set(wanted) != set(given) or not np.isfinite([*map(float, given.values())]).all():
            raise InputError(
                f"the policy must give a pair of {self._names.actions[number]} and a dictionary "
                f"with a number for each of {wanted}{when(state)}"
            )
        return int(number), [
            x if isinstance(x := given[k], Fraction) else exact(float(x)) for k in wanted
        ]
