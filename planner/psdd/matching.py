"""Match the variables and values of a PSDD with those of a model's state."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from planner.formats.states import StateReader, position_of
from planner.model.variables import Value, Variable, show
from planner.psdd.distribution import Psdd
from planner.psdd.encoding import Encoding, is_boolean
from planner.runtime.errors import InputError


class Match(NamedTuple):
    state: Variable
    places: Mapping[int, int]  # from the position of each possible value to that in the state


Matches: TypeAlias = Mapping[Variable, Match]


def matched(psdd: Psdd, states: Sequence[Variable], name: str) -> Matches:
    encoding, matches = psdd.encoding, {}
    (chances,) = psdd.marginals(encoding.row([]))
    for variable, state in zip(encoding.variables, _states(encoding, states, name), strict=True):
        bits = encoding.bits[variable]
        places = {
            i: _place(state, value, name)
            for i, value in enumerate(variable.domain.values)
            if (chances[bits[0], int(value)] if is_boolean(variable) else chances[bits[i], 1])
        }
        if len(set(places.values())) < len(places):
            raise InputError(f"two values of {variable.name} in {name} stand for one of the model")
        matches[variable] = Match(state, places)
    return matches


def _states(encoding: Encoding, states: Sequence[Variable], name: str) -> Sequence[Variable]:
    if encoding.is_named:
        reader = StateReader(states)
        try:
            states = [reader.variable(variable.name) for variable in encoding.variables]
        except InputError as error:
            raise InputError(f"{name} does not fit the model's state: {error.cause}") from None
    elif encoding.width != len(states):
        raise InputError(
            f"{name} has no names, so it needs one variable for each of the model's "
            f"{len(states)} state variables, not {encoding.width}"
        )
    if len(set(states)) < len(states):
        raise InputError(f"two variables of {name} stand for one of the model")
    if real := [state.name for state in states if state.is_real]:
        raise InputError(f"{real[0]} is real in the model, so {name} cannot give it")
    return states


def _place(state: Variable, value: Value, name: str) -> int:
    """The value's position in the state's domain. A boolean may be 0 and 1, or no and yes."""
    spellings = [int(value), "yes" if value else "no"] if isinstance(value, bool) else []
    for spelling in (value, *spellings):
        with suppress(InputError):
            return int(position_of(state, spelling))
    raise InputError(
        f"{name} can give {state.name} the value {show(value)}, outside {state.domain}"
    )
