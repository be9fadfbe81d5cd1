"""Write a model in SPUDD's modern dialect, with the same optimal value in every state.

The dialect has no preconditions, terminal states or intermediate variables; docs/spudd.md says
what stands in for them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from planner.compiler.checking import check_model
from planner.compiler.network import Network
from planner.compiler.problem import ActionFactors, Problem, Start, compile_problem
from planner.diagrams.manager import Add, where
from planner.formats.spelling import decimal
from planner.formats.spudd.names import Names
from planner.formats.spudd.printing import Tree, TreePrinter
from planner.model.mdp import Model
from planner.model.settings import CHECKS
from planner.model.variables import Variable
from planner.runtime.errors import InputError


def write_spudd(model: Model) -> str:
    if model.is_hybrid:
        raise InputError(f"{model.source.name} has real variables, which SPUDD files cannot hold")
    if (problem := compile_problem(model)).faults:
        check_model(model)
    return _Writer(problem).text()


class _Writer:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._model, self._manager = problem.model, problem.manager
        self._alive = 1 - problem.terminal
        self._seen = self._model.observations
        self._hidden = [v for v in self._model.intermediates if v not in self._seen]
        self._drawn = [*[state.primed for state in self._model.states], *self._seen]
        if self._seen and any(not ((1 - a.legal) * self._alive).equals(0) for a in problem.actions):
            cause = "with observations, no cost can stand in for a precondition; write .txt"
            raise InputError(cause, self._model.legal.at)
        self._extras = self._correlating_draws()
        actions = [action.name for action in problem.actions]
        self._names = Names(self._model.states, self._extras, self._seen, actions)
        self._printer = TreePrinter(self._manager, self._names)

    def text(self) -> str:
        model, names = self._model, self._names
        entries: list[tuple[str, Tree | None]] = []
        if self._problem.start:
            entries.append(("init", self._init(self._problem.start)))
        penalty = self._penalty()
        for action in self._problem.actions:
            entries.append((f"\naction {names.actions[action.name]}", None))
            entries += [*self._action(action, penalty), ("endaction", None)]
        reward = [
            self._printer.function(term * self._alive) for term in self._problem.shared_reward
        ]
        entries.append(("\nreward", self._printer.combination("+", reward)))

        lines = [f"// Converted from {Path(model.source.name).name}.", *names.report()]
        remark = "is drawn anew in each step; its value in a state is idle."
        lines += [f"// {names.of(extra)} {remark}" for extra in self._extras]
        for heading, group in [("variables", names.variables), ("observations", self._seen)]:
            entered = [f"  ({names.of(v)} {' '.join(names.values(v))})" for v in group]
            lines += [f"({heading}", *entered, ")\n"] if group else []
        lines += self._printer.definitions([tree for _, tree in entries if tree])
        lines += [self._printer.entry(head, tree) if tree else head for head, tree in entries]
        lines.append("")
        settings = {key: getattr(model, key) for key in CHECKS}
        lines += [f"{key} {decimal(v)}" for key, v in settings.items() if v not in (None, math.inf)]
        return "\n".join(lines) + "\n"

    def _action(self, action: ActionFactors, penalty: float) -> Iterator[tuple[str, Tree | None]]:
        taken, network = action.legal * self._alive, action.network
        used = set(network.ancestry(self._drawn))
        for state in self._model.states:
            table = where(taken, self._marginal(network, state.primed), self._manager.index(state))
            yield f"  {self._names.of(state)}", self._printer.table(table, state, primed=True)
        for extra in self._extras:
            table = self._marginal(network, extra) if extra in used else self._manager.zero
            yield f"  {self._names.of(extra)}", self._printer.table(table, extra, primed=True)
        if self._seen:
            yield "  observe", None
            for seen in self._seen:
                tree = self._printer.table(self._marginal(network, seen), seen, primed=True)
                yield f"    {self._names.of(seen)}", tree
            yield "  endobserve", None
        costs = [term * taken * -1 for term in action.reward] + [(self._alive - taken) * penalty]
        if trees := [self._printer.function(cost) for cost in costs if not cost.equals(0)]:
            yield "  cost", self._printer.combination("+", trees)

    def _penalty(self) -> float:
        """A cost for staying put that no legal action loses to, at any horizon and discount.

        With rewards of at most R in size, V^h - discount * V^(h-1) is at least -2R.
        """
        groups = [action.reward for action in self._problem.actions]
        largest = max(map(_size, groups)) + _size(self._problem.shared_reward)
        if largest == math.inf:
            raise InputError("SPUDD has no infinite rewards; use 'require'", self._model.reward.at)
        return float(math.ceil(4 * largest) + 1)

    def _correlating_draws(self) -> list[Variable]:
        """The intermediate variables that two next values or observations depend on, under some action."""
        found: set[Variable] = set()
        for action in self._problem.actions if self._hidden else ():
            seen: set[Variable] = set()
            for drawn in self._drawn:
                own = set(self._hidden_ancestors(action.network, drawn))
                found |= seen & own
                seen |= own
        return [variable for variable in self._hidden if variable in found]

    def _hidden_ancestors(self, network: Network, variable: Variable) -> list[Variable]:
        """The intermediates that a variable reads, directly or through others; children first."""
        read, found = set(network.reads(variable)), []
        for ancestor in network.ancestry(read):
            if ancestor in read and ancestor in self._hidden:
                found.append(ancestor)
                read |= network.reads(ancestor)
        return found

    def _marginal(self, network: Network, variable: Variable) -> Add:
        """The variable's table, with the intermediates that the file lacks averaged out."""
        manager, table = self._manager, network.table(variable)
        hidden = [v for v in self._hidden_ancestors(network, variable) if v not in self._extras]
        if not hidden:
            return table
        step = [{v: network.table(v)} for v in hidden]
        rows: list[Mapping[int, float]] = [dict(manager.outcomes(row)) for row in table.leaves()]
        masses = [
            manager.expectation(table.relabel(np.array([row.get(i, 0.0) for row in rows])), step)
            for i in range(len(variable.domain))
        ]
        cells, columns = manager.partition(masses)
        marginals = [manager.row(dict(enumerate(p))) for p in zip(*columns, strict=True)]
        return cells.relabel(np.array(marginals))

    def _init(self, start: Start) -> Tree:
        tables = {v: table for stage in start.step for v, table in stage.items()}
        factors = [
            self._printer.table(tables.get(variable, self._manager.zero), variable, primed=False)
            for variable in self._names.variables
        ]
        weight = [] if start.weight.equals(1) else [self._printer.function(start.weight)]
        return self._printer.combination("*", factors + weight)


def _size(terms: Sequence[Add]) -> float:
    return sum(max(map(abs, term.bounds())) for term in terms)
