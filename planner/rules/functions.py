"""A Python function as a policy."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import repeat, zip_longest
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from planner._kernel import States as StateList
from planner.compiler.causes import when
from planner.diagrams.algebra import Diagram
from planner.diagrams.manager import AddManager
from planner.diagrams.rows import distinct_rows
from planner.diagrams.stored import StoredDiagram
from planner.model.variables import Number, Value, arities_of, exact
from planner.rules.names import Names
from planner.rules.policy import StatePolicy, are_legal, evaluator_at, named_state
from planner.runtime.errors import InputError, TooLarge, suggestion
from planner.solution.interfaces import NO_ACTION, Decisions, States
from planner.solution.solution import Solution

PolicyFunction: TypeAlias = Callable[[dict[str, Value]], Any]
"""Gives an action's name or number, or a pair of that and a dictionary of its real parameters."""

_PLAIN_TYPES = (str, int, np.int64)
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
        if self._names.model.is_hybrid or not len(states):
            points = list(map(tuple, states.tolist() if isinstance(states, np.ndarray) else states))
            places = {point: place for place, point in enumerate(dict.fromkeys(points))}
            distinct: States = list(places)
            rows = np.array(list(map(places.__getitem__, points)), np.int64)
        else:
            table = np.asarray(states, np.int64)
            columns = zip(table.T, arities_of(self._names.model.states), strict=True)
            firsts, kinds = distinct_rows(len(table), columns)
            order = np.argsort(firsts)
            distinct, rows = table[firsts[order]], np.argsort(order)[kinds]
        actions, settings = self._asked(distinct)
        return Decisions(actions[rows], list(map(settings.__getitem__, rows.tolist())))

    def _asked(self, states: States) -> Decisions:
        """The function's answers in distinct states."""
        model, function, plain = self._names.model, self._function, self._plain
        now = evaluator_at(self._names, states, 0, model.is_hybrid)
        alive = np.flatnonzero(~now.of(model.terminal.expression).astype(bool))
        table = np.asarray(states, object if model.is_hybrid else np.int64)[alive]
        values = [
            map(float if v.is_real else v.domain.values.__getitem__, column)
            for v, column in zip(model.states, table.T.tolist(), strict=True)
        ]
        names = [variable.name for variable in model.states]
        named = map(dict, map(zip, repeat(names), zip(*values, strict=True)))
        numbers, given = list[int](), dict[int, list[Number]]()
        for answer in map(function, named):
            if type(answer) in _PLAIN_TYPES and answer in plain:
                numbers.append(plain[answer])
            else:
                row = int(alive[len(numbers)])
                number, given[row] = self._checked(answer, states[row])
                numbers.append(number)
        actions, settings = np.full(len(states), NO_ACTION), [list[Number]()] * len(states)
        actions[alive] = numbers
        for row, own in given.items():
            settings[row] = own
        parameters = zip_longest(*settings, fillvalue=0) if given else ()
        columns = [np.array(x, object) for x in parameters]
        for row in np.flatnonzero(~are_legal(self._names, now, actions, columns))[:1].tolist():
            name, example = self._names.actions[actions[row]], named_state(model, states[row])
            raise InputError(f"the policy's action {name} is not legal{when(example)}")
        return Decisions(actions, settings)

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
        if model.is_hybrid or self._solution.has_xadds:
            raise InputError(f"a function has no closed form, which a rule has; {advice}")
        manager = AddManager(model.states)
        members = manager.load(solved, model.states) if solved else manager.one
        numbers = list(range(len(model.states)))
        if (count := members.sum_out(numbers).bounds()[0]) > _MOST_STATES:
            raise TooLarge(f"a function cannot be asked in {count:.3g} states; {advice}")
        listed = StateList(members, numbers)
        columns = [listed.evaluate(manager.index(state), int(count)) for state in model.states]
        actions = self._asked(np.array(columns, np.int64).T).actions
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
