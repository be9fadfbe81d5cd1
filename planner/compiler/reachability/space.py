"""The reachable states of a finite model, found by running its expressions on packed states."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import Lister, States
from planner.compiler.causes import when
from planner.compiler.reachability.code import Code, NotListable
from planner.compiler.reachability.program import Program
from planner.diagrams.listed import StateList
from planner.diagrams.manager import AddManager, Budget, nonzero
from planner.model.build import Substitution
from planner.model.expressions import Certain, Const, Expr
from planner.model.mdp import LocatedExpr, Model, parents_first
from planner.runtime.errors import InputError

__all__ = ["Moves", "NotListable", "StateSpace"]

Numbers = NDArray[np.uint32]

_NO_FAULT, _OF_THE_STATE = -2, -1
_NO_STATES = np.zeros(0, np.uint32)


class Moves(NamedTuple):
    """The legal actions of some states, in compressed sparse row form."""

    starts: NDArray[np.int64]  # of each state's moves
    actions: NDArray[np.int32]
    rewards: NDArray[np.float64]
    branch_starts: NDArray[np.int64]  # of each move's successors
    targets: Numbers
    chances: NDArray[np.float64]


class StateSpace:
    """Numbers states in the order in which they are found, from the initial states on. It raises
    `NotListable` for a model, or later a state, that only diagrams can work out exactly.

    A search either calls `expand` on the states of its choice, or lets `explore` go breadth first.
    """

    def __init__(self, model: Model, budget: Budget, threads: int = 1) -> None:
        self.model, self._budget, program = model, budget, Program(model)
        self.packing, self._fields = program.packing, program.code.fields
        self.most_outcomes = program.most_outcomes  # a bound on those of one move
        sizes, roots = (self.packing.width, program.words), (program.terminal, program.actions)
        self.lister = Lister(budget, program.code.nodes, *sizes, *roots, threads)

    @cached_property
    def first(self) -> tuple[Numbers, NDArray[np.float64]]:
        """The initial states and their probabilities."""
        rows, weights = _first_states(self.model, self._budget)
        return self.number(rows), weights / weights.sum()

    @property
    def count(self) -> int:
        return len(self.first[0]) and self.lister.count

    def expand(self, states: Numbers) -> Moves:
        """The moves of these states. A fault of the model in one of them is raised."""
        try:
            self._run(states := np.asarray(states, np.uint32), 0)
        finally:
            starts, actions, rewards, branch_starts, targets, chances, _ = self.lister.take(0)
        wide = starts.astype(np.int64), branch_starts.astype(np.int64)
        return Moves(wide[0], actions, rewards, wide[1], targets, chances)

    def explore(self, end: int = 2**32 - 1) -> bool:
        """Expand all states with numbers below `end`, and tell whether no other is left. The moves
        stay in `lister`. After a limit, this can be called again."""
        self._run(_NO_STATES, end if self.count else 0)
        return self.lister.expanded == self.count

    def number(self, rows: NDArray[np.int64]) -> Numbers:
        """The numbers of these states. One that is new gets the next number."""
        return self.lister.number(self.packing.keys(rows).ravel())

    def rows(self, states: Numbers) -> NDArray[np.int64]:
        """For each state, the position of each variable's value."""
        return self.packing.rows(self.lister.keys(np.asarray(states, np.uint32)))

    def evaluate(self, expression: Expr, states: Numbers) -> NDArray[np.float64]:
        """An expression that reads only the state. It is NaN where it has a fault."""
        code = Code(self._fields)
        root = code.value(expression)
        return self.lister.evaluate(code.nodes, root, np.asarray(states, np.uint32))

    def listed(self, states: Numbers | None = None) -> StateList:
        """These states, or all, as a solution stores them."""
        states = np.arange(self.count, dtype=np.uint32) if states is None else states
        keys = self.lister.keys(np.asarray(states, np.uint32))
        return StateList(self.packing, keys.reshape(-1, self.packing.width))

    def _run(self, states: Numbers, end: int) -> None:
        if (action := self.lister.expand(states, end)) != _NO_FAULT:
            state = states[self.lister.expanded] if len(states) else self.lister.expanded
            row = self.rows(np.array([state], np.uint32))[0].tolist()
            raise _fault(self.model, row, action, self._budget) or NotListable


def _first_states(model: Model, budget: Budget) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    assert model.initial
    draws, row = model.initial.draws, []
    for state in model.states if not model.initial.weight else ():
        match draws.get(state):
            case LocatedExpr(Certain(Const(value))) if value in state.domain.indices:
                row.append(state.domain.indices[value])
    if len(row) == len(model.states):
        return np.array([row], np.int64), np.ones(1)
    from planner.compiler.compiler import Compiler
    from planner.compiler.problem import compile_start

    manager = AddManager(model.states, budget=budget)
    start = compile_start(model, manager, Compiler(manager))
    weight = start.weight
    for variable in start.network.cpds:
        table = start.network.table(variable)
        weight *= manager.relation(variable, table, list(map(manager.outcomes, table.leaves())))
    states = States(nonzero(weight), range(len(model.states)))
    columns = [states.evaluate(manager.index(state), 2**31) for state in model.states]
    return np.array(columns, np.int64).T, states.evaluate(weight, 2**31)


def _fault(model: Model, row: list[int], action: int, budget: Budget) -> InputError | None:
    """The error for a state at which the machine stopped, in the words of the compiler of diagrams.
    There is none if only the machine's rounding was at fault."""
    from planner.compiler.compiler import Compiler
    from planner.compiler.faults import report
    from planner.compiler.network import Network

    state = dict(zip(model.states, row, strict=True))
    context = when({variable: variable.domain.values[i] for variable, i in state.items()})
    manager = AddManager(list(model.dynamics), budget=budget)
    compiler = Compiler(manager)
    if action == _OF_THE_STATE:
        for fault in compiler.compile(Substitution(state).of(model.terminal.expression)).faults:
            return report(fault, manager, context)
        cause = f"no action is legal, and the state is not terminal{context}"
        return InputError(cause, model.legal.at)
    choice = (
        model.actions[action].choice if model.concurrency else {model.action_variables[0]: action}
    )
    fixed = Substitution(state | dict(choice)).of
    dynamics = {variable: LocatedExpr(fixed(e), at) for variable, (e, at) in model.dynamics.items()}
    network = Network(manager, compiler, parents_first(dynamics))
    reward = fixed(model.reward.expression)
    drawn = [*[variable.primed for variable in model.states], *reward.reads]
    for fault in [
        *compiler.compile(fixed(model.legal.expression)).faults,
        *network.cpt_faults(drawn, manager.one),
        *network.possible_faults(compiler.compile(reward).faults, reward.reads, manager.one),
    ]:
        error = report(fault, manager, f" under action {model.action_names[action]}{context}")
        return (
            InputError(error.cause.partition(context)[0] + context, error.at) if context else error
        )
    return None
