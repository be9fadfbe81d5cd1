"""The names by which a rule knows the variables and the actions of a model in any format."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from planner.formats.columns import own_names
from planner.formats.language import printing
from planner.formats.language.scope import Key
from planner.model.variables import MOST_VALUES, Finite, Value, Variable
from planner.runtime.errors import InputError
from planner.solution.solution import Solution

STEPS_TO_GO = "steps_to_go"

_INDEXED = re.compile(r"([^\[(]+)(?:\[([^\[\]()]+)\]|\(([^\[\]()]+)\))")
_NUMBERED = re.compile(r"(.*\D)(0|[1-9][0-9]{0,8})")
_FEWEST_NUMBERED = 3


class Names:
    """A name such as `up[3]`, or RDDL's `running(c3)`, makes its owner an element of an array. So do
    names such as `m1`, `m2` and `m3`, as many formats have no arrays."""

    def __init__(self, solution: Solution) -> None:
        if solution.policy.observations:
            raise InputError(
                "a rule reads the state, which this agent cannot see; solve with --fully-observable"
            )
        self.model = model = solution.model
        horizon = solution.summary["horizon"]
        self.countdown: Variable | None = None  # the steps to go, if the horizon is finite
        if horizon < MOST_VALUES:
            (name,) = own_names([STEPS_TO_GO], [state.name for state in model.states])
            self.countdown = Variable(name, Finite(tuple(range(int(horizon) + 1))))
        self.variables = [*model.states, *filter(None, [self.countdown])]
        self.actions = [action.name for action in model.actions]
        self.arrays = _arrays([variable.name for variable in self.variables])
        self.action_arrays = _arrays(self.actions)
        self.taken = {variable.name for variable in self.variables} | self.arrays.keys()
        keys = [
            key for each in (self.arrays, self.action_arrays) for a in each.values() for key in a
        ]
        values = [*keys, *[variable.domain.values for variable in self.variables]]
        self.named_values = {x for each in values for x in each if isinstance(x, str)}
        self.parameters = solution.action_parameters
        free = (n for count in itertools.count() if (n := f"i{count or ''}") not in self.taken)
        self.index = next(name for name in free if name not in self.named_values)  # of generators
        self.variable_texts = self._texts([v.name for v in self.variables], self.arrays)
        self.action_texts = self._texts(self.actions, self.action_arrays)

    @property
    def any_decision(self) -> str:
        """A rule for a model in which no decision is ever made."""
        zeros = ", ".join("0" for _ in self.parameters[0])
        return f"{printing.name(self.actions[0])}({zeros})" if zeros else self.action_texts[0]

    def can_write(self, key: Key) -> bool:
        """Whether these values can be written as they are. A variable hides a value of its name."""
        return self.taken.isdisjoint(key)

    def _texts(self, names: Sequence[str], arrays: dict[str, dict[Key, int]]) -> list[str]:
        texts = list(map(printing.name, names))
        for name, elements in arrays.items():
            for key in filter(self.can_write, elements):
                if _INDEXED.fullmatch(names[elements[key]]):
                    texts[elements[key]] = element(name, list(map(printing.literal, key)))
        return texts


def element(array: str, indices: Sequence[str]) -> str:
    """The text of an array's element, from the texts of its indices."""
    return f"{printing.name(array)}[{', '.join(indices)}]"


def _arrays(names: Sequence[str]) -> dict[str, dict[Key, int]]:
    """For each array, the places of its elements among the names, by their indices."""
    found: dict[str, dict[Key, int]] = defaultdict(dict)
    for place, name in enumerate(names):
        if parts := _INDEXED.fullmatch(name):
            key = tuple(map(_value, (parts[2] or parts[3]).split(",")))
            found[parts[1]].setdefault(key, place)
    numbered: dict[str, dict[Key, int]] = defaultdict(dict)
    for place, name in enumerate(names):
        if parts := _NUMBERED.fullmatch(name):
            numbered[parts[1]][int(parts[2]),] = place
    found = {stem: x for stem, x in numbered.items() if len(x) >= _FEWEST_NUMBERED} | found
    scalars = set(names)
    return {name: elements for name, elements in found.items() if name not in scalars}


def _value(text: str) -> Value:
    for kind in (int, float):
        with suppress(ValueError):
            if str(number := kind(text)) == text and math.isfinite(number):
                return number
    return {"true": True, "false": False}.get(text, text)
