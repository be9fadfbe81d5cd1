"""Write a finite model for PRISM and Storm: one module for each variable, all synchronised on the
action. docs/bench.md tells how the rest is encoded."""

import itertools
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from planner.compiler.problem import ActionFactors, Problem, compile_problem
from planner.diagrams.manager import Add, nonzero
from planner.diagrams.stored import StoredDiagram
from planner.formats.prism.encoding import Rewards, first_draws
from planner.model.mdp import Model
from planner.model.variables import BOOL, Variable, show, size_of
from planner.runtime.errors import InputError, ModelWarning, listing

_MOST_JOINT_VALUES = 4096


class Prism(NamedTuple):
    """A PRISM file. The model's value is `sign` * (the answer to its question - `offset`)."""

    text: str
    operator: str
    steps: float  # how many the question counts, with those that draw the initial state
    sign: int
    offset: float
    notes: list[str]  # on how the file differs from the model


def write_prism(model: Model) -> str:
    prism = to_prism(model)
    for note in prism.notes:
        warnings.warn(note, ModelWarning, stacklevel=1)
    return prism.text


def to_prism(model: Model, allow_costs: bool = True) -> Prism:
    if model.is_hybrid:
        raise InputError(f"{model.source.name} has real variables, which PRISM files cannot hold")
    if model.observations:
        cause = f"{model.source.name} has observations, which the PRISM output would lose"
        raise InputError(f"{cause}; write .txt or .spudd")
    return _Writer(compile_problem(model), allow_costs).prism()


class _Writer:
    def __init__(self, problem: Problem, allow_costs: bool) -> None:
        self._problem, self._model, self._manager = problem, problem.model, problem.manager
        self._names = {s: identifier("s", i, s.name) for i, s in enumerate(self._model.states)}
        self._labels = [identifier("a", i, a.name) for i, a in enumerate(problem.actions)]
        self._formulas: dict[str, str] = {}
        self._condition = cache(lambda f: self._expression(f, is_condition=True))
        self._commands = cache(self._commands_of)
        self._paid = Rewards.of(problem, allow_costs)
        self._modules = self._groups()
        self._draws = [step for stage in first_draws(problem) for step in self._steps(stage)]
        self._begun = f" & drawn={len(self._draws)}" * bool(self._draws)
        self._running = self._begun + " & !ended" * (self._model.discount < 1)

    def prism(self) -> Prism:
        model, (sign, shift, _) = self._model, self._paid
        body = [line for group in self._modules for line in self._module(group)]
        body += [*self._control_module(), *self._rewards()]
        body.append(f"\ninit {self._first_states()} endinit")
        horizon, discount = math.inf if model.horizon is None else model.horizon, model.discount
        weight = horizon if discount == 1 else (1 - discount**horizon) / (1 - discount)
        operator, offset = "Rmax" if sign > 0 else "Rmin", shift and shift * weight
        meaning = self._meaning(operator, horizon, offset)
        notes = [f"{change}; the optimal value {meaning}" for change in self._changes()]
        lines = [f"// Converted from {Path(model.source.name).name!r}."]
        lines += [f"// The optimal value {meaning}.", *[f"// {c}." for c in self._changes()]]
        for state in (s for s in model.states if s.domain != BOOL):
            values = ", ".join(repr(show(value)) for value in state.domain.values)
            lines.append(f"// {self._names[state]} counts from 0 through {values}.")
        lines += ["mdp\n", *[f"formula {name} = {text};" for text, name in self._formulas.items()]]
        text = "\n".join([*lines, *body, ""])
        return Prism(text, operator, horizon + len(self._draws), sign, offset, notes)

    def _meaning(self, operator: str, horizon: float, offset: float) -> str:
        """How the value follows from a property, as the end of a sentence."""
        added = len(self._draws)
        start, less = "is", f"{offset:.15g}"
        total = "C" if horizon == math.inf else f"C<={horizon + added}"
        if self._model.is_average and horizon == math.inf:
            total, offset = "S", self._paid.shift
            less = f"{offset:.15g}"
        elif offset == math.inf:  # the shift has no finite sum
            start, less = "of H steps is", f"{self._paid.shift:.15g} * H"
            total = f"C<=(H+{added})" if added else "C<=H"
        question = f"{operator}=? [ {total} ]"
        if self._paid.sign > 0:
            return f"{start} {question}" + f" - {less}" * bool(offset)
        return f"{start} {f'{less} -' if offset else 'minus'} {question}"

    def _changes(self) -> Iterator[str]:
        (sign, shift, _), count = self._paid, len(self._draws)
        changes = ["holds costs"] * (sign < 0) + [f"adds {shift:.15g} in each step"] * bool(shift)
        if changes:
            yield f"PRISM and Storm take no negative rewards, so the file {' and '.join(changes)}"
        if count:
            steps = "an added first step draws" if count == 1 else f"{count} added steps draw"
            yield f"PRISM has no distribution of initial states, so {steps} the initial state"

    def _steps(self, stage: Mapping[Variable, Add]) -> list[dict[Variable, Add]]:
        """Split a stage into steps, because a module can draw only one variable in a step."""
        queues = [[state for state in group if state in stage] for group in self._modules]
        return [{s: stage[s] for s in states if s} for states in itertools.zip_longest(*queues)]

    def _groups(self) -> list[list[Variable]]:
        """Group the variables that share a random outcome, as no module reads another's update."""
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
            kind = "bool" if state.domain == BOOL else f"[0..{max(1, len(state.domain) - 1)}]"
            yield f"  {self._names[state]} : {kind};"
        for step, tables in enumerate(self._draws):
            for state in tables.keys() & group:
                yield from (f"  [draw{step}] {c};" for c in self._commands(state, tables[state]))
        for label, action in zip(self._labels, self._problem.actions, strict=True):
            if not action.step[0].keys() & set(group):
                continue
            is_alone = len(group) == 1 and len(action.network.ancestry([group[0].primed])) == 1
            if is_alone:
                commands = self._commands(group[0], action.network.table(group[0].primed))
            else:
                commands = [self._joint_command(group, action)]
            yield from (f"  [{label}] {command};" for command in commands)
        yield "endmodule"

    def _commands_of(self, state: Variable, table: Add) -> list[str]:
        commands = []
        for row in table.leaves():
            updates = [f"{p!r}:{self._update(state, to)}" for to, p in self._manager.outcomes(row)]
            commands.append(f"{self._condition(1 - nonzero(table - row))} -> {' + '.join(updates)}")
        return commands

    def _joint_command(self, group: Sequence[Variable], action: ActionFactors) -> str:
        if size_of(group) > _MOST_JOINT_VALUES:
            cause = f"PRISM must list the joint next values of {listing(s.name for s in group)}"
            limit = f"there are more than {_MOST_JOINT_VALUES:,}"
            raise InputError(f"{cause}, which share draws, and {limit}")
        manager, updates = self._manager, []
        for values in itertools.product(*[range(len(state.domain)) for state in group]):
            pairs = list(zip(group, values, strict=True))
            matches = (1 - nonzero(manager.index(s) - to) for s, to in pairs)
            hit = math.prod(matches, start=manager.one)
            if not (chance := manager.expectation(hit, action.step)).equals(0):
                update = " & ".join(self._update(*pair) for pair in pairs)
                updates.append(f"{self._expression(chance)}:{update}")
        return f"true -> {' + '.join(updates)}"

    def _update(self, state: Variable, position: int) -> str:
        value = show(bool(position)) if state.domain == BOOL else position
        return f"({self._names[state]}'={value})"

    def _control_module(self) -> Iterator[str]:
        """The module for preconditions, terminal states, and the discount as a chance to go on."""
        problem, discount = self._problem, self._model.discount
        yield "\nmodule control"
        if discount < 1:
            yield "  ended : bool;"
        if self._draws:
            yield f"  drawn : [0..{len(self._draws)}];"
        for step in range(len(self._draws)):
            yield f"  [draw{step}] drawn={step} -> (drawn'={step + 1});"
        update = "true" if discount == 1 else f"{discount!r}:true + {1 - discount!r}:(ended'=true)"
        for label, action in zip(self._labels, problem.actions, strict=True):
            guard = self._condition(action.legal * (1 - problem.terminal))
            yield f"  [{label}] {guard}{self._running} -> {update};"
        if not problem.terminal.equals(0):
            yield f"  [] {self._condition(problem.terminal)}{self._running} -> {update};"
        if discount < 1:
            yield "  [] ended -> true;"
        yield "endmodule"

    def _rewards(self) -> Iterator[str]:
        """The rewards. A terminal state goes on earning the shift, so all policies earn it alike."""
        problem, (_, shift, in_states) = self._problem, self._paid
        alive = self._condition(1 - problem.terminal) + self._running
        yield f"\nrewards\n  {alive} : {self._sum(problem.shared_reward, in_states)};"
        if shift and not problem.terminal.equals(0):
            yield f"  {self._condition(problem.terminal)}{self._running} : {shift!r};"
        for label, action in zip(self._labels, problem.actions, strict=True):
            if action.reward or shift != in_states:
                yield f"  [{label}] true : {self._sum(action.reward, shift - in_states)};"
        yield "endrewards"

    def _sum(self, terms: Sequence[Add], constant: float) -> str:
        """The text of a sum that is at least 0, where `max` keeps rounding from taking it below."""
        parts = [part for f in terms for part in self._parts(f * self._paid.sign)]
        parts += [self._manager.constant(constant)] * bool(constant)
        text = " + ".join(map(self._expression, parts)) or "0"
        return f"max(0, {text})" if any(part.bounds()[0] < 0 for part in parts) else text

    def _parts(self, f: Add) -> list[Add]:
        """Split a function into terms of one variable each, if it is a sum of such terms."""
        manager, support = self._manager, self._manager.support(f)
        read = [v for v in manager.order if v in support]
        if len(read) < 3:
            return [f]
        parts = [manager.expectation(f, [dict.fromkeys(read, manager.zero)])]
        for kept in read:
            others = {variable: manager.zero for variable in read if variable is not kept}
            parts.append(manager.expectation(f, [others]) - parts[0])
        total = manager.zero
        for part in parts:
            if (total := total + part).size() > 2 * f.size():
                return [f]
        return parts if total.same_as(f) else [f]

    def _first_states(self) -> str:
        if self._draws:
            zeros = [f"!{n}" if s.domain == BOOL else f"{n}=0" for s, n in self._names.items()]
            first = " & ".join([*zeros, "drawn=0"])
        else:
            problem = self._problem
            first = self._condition(problem.first_states() if problem.start else self._manager.one)
            # PRISM refuses the range [0..0], so a variable with one value has a second, unused one.
            first += "".join(f" & {n}=0" for s, n in self._names.items() if len(s.domain) == 1)
        return first + " & !ended" * (self._model.discount < 1)

    def _expression(self, f: Add, is_condition: bool = False) -> str:
        """The text of a diagram. A node with several parents becomes a named formula."""
        diagram: StoredDiagram = self._manager.export(f)
        uses = Counter(diagram.children.tolist())
        texts = {
            ~leaf: show(bool(x)) if is_condition else f"({x!r})" if x < 0 else repr(x)
            for leaf, x in enumerate(diagram.leaves.tolist())
        }
        for node, test in enumerate(diagram.tests.tolist()):
            cases = [texts[child] for child in diagram.children_of(node)]
            texts[node] = text = self._branching(self._manager.variables[test], cases)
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


def identifier(prefix: str, number: int, name: str) -> str:
    """A PRISM name, whose number keeps it apart from keywords and from similar names."""
    return f"{prefix}{number}_{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_')}"
