"""The values and the actions of a solution as arrays, for all states or for some."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.api.optional import optional
from planner.diagrams.stored import StoredDiagram
from planner.diagrams.xadd.piecewise import PiecewiseSum
from planner.formats.columns import own_names
from planner.formats.states import position_of
from planner.model.variables import BOOL, Kind, Variable, size_of
from planner.runtime.errors import InputError, TooLarge, listing
from planner.solution.graph import AlphaFunctions, PolicyGraph
from planner.solution.interfaces import NO_ACTION, States
from planner.solution.solution import Solution, checked_solution
from planner.solution.stages import DiagramValues

if TYPE_CHECKING:
    from pandas import DataFrame

Reals = NDArray[np.float64]
Integers = NDArray[np.int64]

MOST_CELLS = 2**28
_ROWS_AT_ONCE = 2**18


class Batch(NamedTuple):
    """Some states that one stage of a solution holds."""

    places: Any  # in the flat array of all that were asked for
    states: States
    stage: int | None


class Answers(NamedTuple):
    """What `query` gives. Each array has the shape in which the states were given."""

    values: Reals
    actions: Integers  # places in `solution.actions`; -1 where no action is taken
    parameters: dict[str, Reals]  # real ones, by name; NaN where the action has no such parameter


class AlphaVectors(NamedTuple):
    """The value of a belief b is the largest `(vector * b).sum()`; in costs, it is the least."""

    vectors: Reals  # one for each plan, with an axis for each variable
    actions: Integers  # the first action of each plan


def axes_of(solution: Solution) -> list[Variable]:
    """The variables of the state, which must be finite. The clock is none of them."""
    if reals := [
        variable.name for variable in checked_solution(solution).variables if variable.is_real
    ]:
        raise InputError(
            f"{listing(reals)} is real, so the states cannot be listed; give an array of states "
            "to planner.query, or use Diagram.of"
        )
    return [variable for variable in solution.variables if variable is not solution.clock]


def shape_of(solution: Solution) -> tuple[int, ...]:
    """The shape of an array with an entry for each state, but an end that `from_gym` has added."""
    if size_of(axes := axes_of(solution)) > MOST_CELLS:
        raise TooLarge(
            f"an array of about 10^{round(math.log10(size_of(axes)))} states is too large; give "
            "some of them to planner.query, or use Diagram.of"
        )
    has_end = bool(solution.source.matrices and solution.source.matrices.has_end)
    return tuple(len(variable.domain) - has_end for variable in axes)


def every_state(solution: Solution, steps_to_go: int | None) -> Iterator[Batch]:
    """The states that were solved, in parts."""
    shape, (pairs, steps) = shape_of(solution), solution.timed([], steps_to_go)
    stage, count = solution.stage_for(steps), math.prod(shape)
    solved = None if solution.policy.observations else solution.policy.solved_states(stage)
    for first in range(0, count, _ROWS_AT_ONCE):
        places = np.arange(first, min(count, first + _ROWS_AT_ONCE))
        columns = list(np.unravel_index(places, shape)) if shape[1:] else [places]
        if clock := solution.clock:
            time = np.full(len(places), position_of(clock, pairs[0][1]))
            columns.insert(solution.variables.index(clock), time)
        states = np.array(columns, np.int64).T
        is_solved: Any = solved.evaluate(states) != 0 if solved else slice(None)
        yield Batch(places[is_solved], states[is_solved], stage)


def some_states(
    solution: Solution, given: Any, steps_to_go: int | None
) -> tuple[tuple[int, ...], list[Batch]]:
    """The shape of an array of states, and the states themselves."""
    columns, clock = _columns(checked_solution(solution), given), solution.clock
    if clock and clock not in columns:
        columns[clock] = np.asarray(solution.timed([], steps_to_go)[0][0][1])
    if missing := [variable.name for variable in solution.variables if variable not in columns]:
        raise InputError(f"the state needs a value for {listing(missing)}")
    try:
        shape = np.broadcast_shapes(*[column.shape for column in columns.values()])
    except ValueError:
        shapes = listing(f"{v.name} has {x.shape}" for v, x in columns.items() if x.ndim)
        raise InputError(f"the shapes of the arrays do not fit together: {shapes}") from None
    is_hybrid = any(variable.is_real for variable in solution.variables)
    table = np.empty((len(columns), math.prod(shape)), object if is_hybrid else np.int64).T
    for place, variable in enumerate(solution.variables):
        table[:, place] = np.broadcast_to(_positions(variable, columns[variable]), shape).ravel()
    groups: list[tuple[Any, int | None]] = [(slice(None), steps_to_go)]
    if clock:
        times = table[:, solution.variables.index(clock)]
        steps = {
            t: solution.timed([(clock.name, t + 1)], steps_to_go)[1] for t in {*times.tolist()}
        }
        groups = [(np.flatnonzero(times == t), solution.stage_for(k)) for t, k in steps.items()]
    elif solution.summary.get("ends_in_time"):
        stages = np.array(solution.stages_of(table, steps_to_go), object)
        groups = [(np.flatnonzero(stages == k), k) for k in dict.fromkeys(stages)]
    return shape, [Batch(p, table[p].tolist() if is_hybrid else table[p], k) for p, k in groups]


def _columns(solution: Solution, given: Any) -> dict[Variable, NDArray[Any]]:
    if hasattr(given, "items") and hasattr(given, "keys"):
        reader, columns = solution.reader, dict[Variable, NDArray[Any]]()
        pairs = [(str(name), np.asarray(column)) for name, column in given.items()]
        if hasattr(given, "columns"):  # a frame's other columns are ignored, as in a CSV file
            pairs = [pair for pair in pairs if reader.find(pair[0])]
        for name, column in sorted(pairs, key=lambda pair: bool(reader.find(pair[0]))):
            columns |= dict.fromkeys(reader.family(name), column)
        return columns
    own = [variable for variable in solution.variables if variable is not solution.clock]
    rows = np.asarray(given, None if isinstance(given, np.ndarray) else object)
    if len(own) == 1:
        return {own[0]: rows}
    if rows.shape[-1:] != (len(own),):
        names = listing(variable.name for variable in own)
        raise InputError(f"the last axis of an array of states has a value for each of {names}")
    return {variable: rows[..., place] for place, variable in enumerate(own)}


def _positions(variable: Variable, column: NDArray[Any]) -> NDArray[Any]:
    domain = variable.domain
    if domain == BOOL and column.dtype == bool:
        return column
    if domain.is_range and column.dtype.kind == "i" and column.size:
        first = int(domain.values[0])
        if first <= int(column.min()) and int(column.max()) < first + len(domain):
            return column.astype(np.int64, copy=False) - first if first else column
    cells = column.ravel().tolist()
    known = {cell: position_of(variable, cell) for cell in dict.fromkeys(cells)}
    kind = object if variable.is_real else np.int64
    return np.fromiter(map(known.__getitem__, cells), kind, len(cells)).reshape(column.shape)


def values_at(solution: Solution, states: Any, steps_to_go: int | None) -> Any:
    shape, batches = some_states(solution, states, steps_to_go)
    return _values(solution, shape, batches)[()]


def actions_at(solution: Solution, states: Any, steps_to_go: int | None) -> Any:
    shape, batches = some_states(solution, states, steps_to_go)
    if solution.action_defaults is None:
        return np.array([*solution.actions, None], object)[_decisions(solution, shape, batches)[0]]
    names = np.empty(math.prod(shape), object)
    for places, rows, stage in batches:
        names[places] = [decision.action for decision in solution.decisions(rows, stage)]
    return names.reshape(shape)


def query(solution: Solution, states: Any, steps_to_go: int | None = None) -> Answers:
    """The values, the actions and their parameters in many states at once.

    `states` is a dictionary from names to arrays that broadcast, a pandas frame, or an array whose
    last axis runs over the variables. With one variable, it may be any array of its values.
    """
    shape, batches = some_states(solution, states, steps_to_go)
    return Answers(_values(solution, shape, batches), *_decisions(solution, shape, batches))


def _values(solution: Solution, shape: tuple[int, ...], batches: Sequence[Batch]) -> Reals:
    values = np.full(math.prod(shape), np.nan)
    for places, states, stage in batches:
        values[places] = _values_in(solution, states, stage)
    return values.reshape(shape)


def _values_in(solution: Solution, states: States, stage: int | None) -> Any:
    """A table or a diagram gives its array at once, with no list in between."""
    if isinstance(function := solution.value_function, DiagramValues):
        values = function.array_at(states, stage)
        return 0 - values if solution.minimizes else values
    return solution.values.at(states, stage)


def _decisions(
    solution: Solution, shape: tuple[int, ...], batches: Sequence[Batch]
) -> tuple[Integers, dict[str, Reals]]:
    actions = np.full(math.prod(shape), NO_ACTION)
    names = [variable.name for each in solution.action_parameters for variable in each]
    parameters = {name: np.full(len(actions), np.nan) for name in names}
    for places, states, stage in batches:
        decisions = solution.policy.decide(states, stage)
        actions[places] = decisions.actions
        if parameters:
            pairs = zip(
                np.arange(len(actions))[places], solution.named(decisions, False), strict=True
            )
            for place, (_, own) in pairs:
                for name, number in own.items():
                    parameters[name][place] = np.nan if isinstance(number, str) else number
    return actions.reshape(shape), {name: x.reshape(shape) for name, x in parameters.items()}


def to_arrays(solution: Solution, steps_to_go: int | None) -> tuple[Reals, Integers]:
    shape = shape_of(solution)
    if (stages := solution.plain_stages) and math.prod(shape) == size_of(solution.variables):
        policy, value, _, solved = stages.at(steps_to_go)
        if not (isinstance(policy, PiecewiseSum) or isinstance(value, PiecewiseSum | None)):
            values, actions = value.to_array(shape), policy.to_array(shape).astype(np.int64)
            if solved:
                is_unsolved = solved.to_array(shape) == 0
                values[is_unsolved], actions[is_unsolved] = np.nan, NO_ACTION
            return 0 - values if solution.minimizes else values, actions
    values, actions = np.full(math.prod(shape), np.nan), np.full(math.prod(shape), NO_ACTION)
    for places, states, stage in every_state(solution, steps_to_go):
        values[places] = _values_in(solution, states, stage)
        actions[places] = solution.policy.decide(states, stage).actions
    return values.reshape(shape), actions.reshape(shape)


def to_frame(solution: Solution, steps_to_go: int | None) -> "DataFrame":
    pandas = optional("pandas", "a frame")
    (values, actions), axes = to_arrays(solution, steps_to_go), axes_of(solution)
    solved: Any = ~is_unsolved.ravel() if (is_unsolved := np.isnan(values)).any() else slice(None)
    columns: dict[str, Any] = {}
    grids: Sequence[Integers] = np.indices(values.shape, sparse=True)
    for v, places in zip(axes, grids, strict=True):
        is_named = v.domain.kind is Kind.NAMED
        cells = places if is_named else np.array(v.domain.values)[places]
        cells = np.broadcast_to(cells, values.shape).flatten()[solved]
        columns[v.name] = (
            pandas.Categorical.from_codes(cells, v.domain.values) if is_named else cells
        )
    value, action = own_names(["cost" if solution.minimizes else "value", "action"], columns)
    columns[value] = values.ravel()[solved]
    columns[action] = pandas.Categorical.from_codes(actions.ravel()[solved], solution.actions)
    return pandas.DataFrame(columns, copy=False)


def action_values(solution: Solution, states: Any = None, steps_to_go: int | None = None) -> Reals:
    """What each action is worth if the best is done afterwards, in a last axis that runs over
    `solution.actions`. `states` is as for `query`; by default there is an axis for each variable.

    An action that cannot be taken has -inf, or inf in costs. A state that was not solved has NaN.
    """
    from planner.mdp.lookahead import action_value_table
    from planner.rules.listed import listed_action_values

    if states is None:
        shape, batches = shape_of(solution), list(every_state(solution, steps_to_go))
    else:
        shape, batches = some_states(solution, states, steps_to_go)
    if math.prod(shape) * len(solution.actions) > MOST_CELLS:
        raise TooLarge("the pairs of a state and an action are too many; give some of the states")
    found = np.full((math.prod(shape), len(solution.actions)), np.nan)
    for places, rows, stage in batches:
        solution.policy.decide(rows, stage)  # refuses a state that was not solved
        listed = listed_action_values(solution, rows, stage)
        found[places] = action_value_table(solution, rows, stage) if listed is None else listed
    return (0 - found if solution.minimizes else found).reshape(*shape, len(solution.actions))


def alpha_vectors(solution: Solution, steps_to_go: int | None = None) -> AlphaVectors:
    """What each conditional plan of a POMDP's solution earns in each state. A plan has -inf, or inf
    in costs, in the states that it was not made for."""
    graph, function = checked_solution(solution).policy, solution.value_function
    if not (isinstance(graph, PolicyGraph) and isinstance(function, AlphaFunctions)):
        raise InputError("this solution sees the state, so it has values; use to_arrays")
    shape, horizon = shape_of(solution), solution.summary["horizon"]
    steps = horizon if steps_to_go is None else steps_to_go
    pairs = zip(graph.nodes, function.alphas, strict=True)
    plans = [(node, alpha) for node, alpha in pairs if alpha is not None and node.steps == steps]
    if not plans:
        raise InputError(
            f"this solution stores no alpha vector for {steps:g} steps to go; planner.agent "
            "gives the value of any belief"
        )
    if len(plans) * math.prod(shape) > MOST_CELLS:
        raise TooLarge("the alpha vectors are too large; planner.agent gives a belief's value")
    vectors = np.full((len(plans), math.prod(shape)), -math.inf)
    if listed := function.listing:
        axes = [solution.variables.index(variable) for variable in axes_of(solution)]
        cells = np.ravel_multi_index(tuple(listed.states[:, axes].T), shape)
        blocks = np.array([node.block for node, _ in plans])
        for block in np.unique(blocks):
            rows = np.flatnonzero(blocks == block)
            vectors[np.ix_(rows, cells[listed.blocks == block])] = [plans[n][1] for n in rows]
    else:
        for places, states, _ in every_state(solution, steps_to_go):
            for vector, (_, alpha) in zip(vectors, plans, strict=True):
                assert isinstance(alpha, StoredDiagram)
                vector[places] = alpha.evaluate(np.asarray(states))
    vectors = (0 - vectors if solution.minimizes else vectors).reshape(len(plans), *shape)
    return AlphaVectors(vectors, np.array([node.action for node, _ in plans]))
