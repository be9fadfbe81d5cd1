"""Write a finite model for PRISM and Storm: one module for each variable, all synchronised on the
action. docs/bench.md tells how the rest is encoded."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from planner.diagrams.frozen import Frozen
from planner.diagrams.space import Add, finite_range, nonzero
from planner.errors import InputError, listing
from planner.factors.problem import ActionFactors, Problem, compile_problem
from planner.model.mdp import Model
from planner.model.variables import BOOL, Variable, show, size_of

_MOST_JOINT_VALUES = 4096


def write_prism(model: Model) -> str:
    if model.is_hybrid:
        raise InputError(f"{model.source.name} has real variables, which PRISM files cannot hold")
    if model.observations:
        raise InputError(
            f"{model.source.name} has observations, which the PRISM output would lose; "
            "write .txt or .spudd"
        )
    return _Writer(compile_problem(model)).text()


class _Writer:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._model, self._space = problem, problem.model, problem.space
        self._names = {s: _identifier("s", i, s.name) for i, s in enumerate(self._model.states)}
        self._labels = [_identifier("a", i, a.name) for i, a in enumerate(problem.actions)]
        self._formulas: dict[str, str] = {}
        self._condition = cache(lambda f: self._expression(f, is_condition=True))
        self._commands = cache(self._commands_of)

    def text(self) -> str:
        model = self._model
        body = [line for group in self._groups() for line in self._module(group)]
        body += [*self._control(), *self._rewards(), f"\ninit {self._first_states()} endinit"]
        lines = [f"// Converted from {Path(model.source.name).name!r}."]
        lines.append(f"// The optimal value is Rmax=? [ {_total(model.horizon)} ].")
        for state in (s for s in model.states if s.domain != BOOL):
            values = ", ".join(repr(show(value)) for value in state.domain.values)
            lines.append(f"// {self._names[state]} counts from 0 through {values}.")
        lines += ["mdp\n", *[f"formula {name} = {text};" for text, name in self._formulas.items()]]
        return "\n".join([*lines, *body, ""])

    def _groups(self) -> list[list[Variable]]:
        """A module cannot read another's next value, so variables that share a draw share one."""
        states = self._model.states
        groups = {state: {state} for state in states}
        for action in (action for action in self._problem.actions if len(action.step) > 1):
            readers: dict[Variable, Variable] = {}
            for state in states:
                for drawn in action.network.ancestry([state.primed]):
                    joined = groups[state] | groups[readers.setdefault(drawn, state)]
                    groups |= dict.fromkeys(joined, joined)
        ordered = (tuple(other for other in states if other in groups[state]) for state in states)
        return list(map(list, dict.fromkeys(ordered)))

    def _module(self, group: Sequence[Variable]) -> Iterator[str]:
        yield f"\nmodule of_{self._names[group[0]]}"
        for state in group:
            kind = "bool" if state.domain == BOOL else f"[0..{len(state.domain) - 1}]"
            yield f"  {self._names[state]} : {kind};"
        for label, action in zip(self._labels, self._problem.actions, strict=True):
            if not action.step[0].keys() & set(group):
                continue
            is_alone = len(group) == 1 and len(action.network.ancestry([group[0].primed])) == 1
            commands = (
                self._commands(group[0], action.network.table(group[0].primed))
                if is_alone
                else [self._joint_command(group, action)]
            )
            yield from (f"  [{label}] {command};" for command in commands)
        yield "endmodule"

    def _commands_of(self, state: Variable, table: Add) -> list[str]:
        commands = []
        for row in table.leaves():
            updates = [f"{p!r}:{self._update(state, to)}" for to, p in self._space.outcomes(row)]
            commands.append(f"{self._condition(1 - nonzero(table - row))} -> {' + '.join(updates)}")
        return commands

    def _joint_command(self, group: Sequence[Variable], action: ActionFactors) -> str:
        if size_of(group) > _MOST_JOINT_VALUES:
            raise InputError(
                f"PRISM must list the joint next values of {listing(s.name for s in group)}, "
                f"which share draws, and there are more than {_MOST_JOINT_VALUES:,}"
            )
        space, updates = self._space, []
        for values in itertools.product(*[range(len(state.domain)) for state in group]):
            pairs = list(zip(group, values, strict=True))
            hit = math.prod((1 - nonzero(space.index(s) - to) for s, to in pairs), start=space.one)
            if not (chance := space.expectation(hit, action.step)).equals(0):
                update = " & ".join(self._update(*pair) for pair in pairs)
                updates.append(f"{self._expression(chance)}:{update}")
        return f"true -> {' + '.join(updates)}"

    def _update(self, state: Variable, position: int) -> str:
        return (
            f"({self._names[state]}'={show(bool(position)) if state.domain == BOOL else position})"
        )

    def _control(self) -> Iterator[str]:
        """Preconditions, terminal states, and the discount as a chance that the run goes on."""
        problem, discount = self._problem, self._model.discount
        yield "\nmodule control"
        if discount < 1:
            yield "  ended : bool;"
        update = "true" if discount == 1 else f"{discount!r}:true + {1 - discount!r}:(ended'=true)"
        for label, action in zip(self._labels, problem.actions, strict=True):
            guard = self._condition(action.legal * (1 - problem.terminal))
            yield f"  [{label}] {guard}{' & !ended' * (discount < 1)} -> {update};"
        if discount < 1 or not problem.terminal.equals(0):
            yield f"  [] {self._condition(problem.terminal)}{' | ended' * (discount < 1)} -> true;"
        yield "endmodule"

    def _rewards(self) -> Iterator[str]:
        problem = self._problem
        alive = self._condition(1 - problem.terminal) + " & !ended" * (self._model.discount < 1)
        yield f"\nrewards\n  {alive} : {self._sum(problem.shared_reward)};"
        for label, action in zip(self._labels, problem.actions, strict=True):
            if action.reward:
                yield f"  [{label}] true : {self._sum(action.reward)};"
        yield "endrewards"

    def _sum(self, terms: Sequence[Add]) -> str:
        if any(term.bounds() != finite_range(term) for term in terms):
            raise InputError("PRISM has no infinite rewards", self._model.reward.at)
        return " + ".join(self._expression(part) for f in terms for part in self._parts(f)) or "0"

    def _parts(self, f: Add) -> list[Add]:
        """A sum over single variables is written as one, even if the model spelled it as a tree."""
        space, read = self._space, [v for v in self._space.order if v in self._space.support(f)]
        if len(read) < 3:
            return [f]
        parts = [space.expectation(f, [dict.fromkeys(read, space.zero)])]
        for kept in read:
            others = {variable: space.zero for variable in read if variable is not kept}
            parts.append(space.expectation(f, [others]) - parts[0])
        total = space.zero
        for part in parts:
            if (total := total + part).size() > 2 * f.size():
                return [f]
        return parts if total.same_as(f) else [f]

    def _first_states(self) -> str:
        states = self._problem.first_states() if self._problem.start else self._space.one
        return self._condition(states) + " & !ended" * (self._model.discount < 1)

    def _expression(self, f: Add, is_condition: bool = False) -> str:
        """A node with several parents becomes a formula."""
        diagram: Frozen = self._space.freeze(f)
        uses = Counter(diagram.children.tolist())
        texts = {
            ~leaf: show(bool(x)) if is_condition else f"({x!r})" if x < 0 else repr(x)
            for leaf, x in enumerate(diagram.leaves.tolist())
        }
        for node, test in enumerate(diagram.tests.tolist()):
            cases = [texts[child] for child in diagram.children_of(node)]
            texts[node] = text = self._branching(self._space.variables[test], cases)
            if uses[node] > 1 and len(text) > 40:
                texts[node] = self._formulas.setdefault(text, f"f{len(self._formulas)}")
        return texts[diagram.root]

    def _branching(self, variable: Variable, cases: Sequence[str]) -> str:
        name, text = self._names[variable], cases[0]
        for position, case in enumerate(cases[1:], start=1):
            if case != cases[0]:
                text = _if(name if variable.domain == BOOL else f"({name}={position})", case, text)
        return text


def _if(test: str, then: str, otherwise: str) -> str:
    if otherwise == "false":
        return test if then == "true" else f"({test} & {then})"
    if then == "false":
        return f"!{test}" if otherwise == "true" else f"(!{test} & {otherwise})"
    if "true" in (then, otherwise):
        return f"({test} | {otherwise})" if then == "true" else f"(!{test} | {then})"
    return f"({test} ? {then} : {otherwise})"


def _identifier(prefix: str, number: int, name: str) -> str:
    """The number keeps it apart from keywords, and from names that differ only in punctuation."""
    return f"{prefix}{number}_{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_')}"


def _total(horizon: float | None) -> str:
    return "C" if horizon in (None, math.inf) else f"C<={horizon}"
