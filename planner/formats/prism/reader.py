"""Read a PRISM model and a property as a decision process. docs/prism.md tells what they mean."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from planner.formats.prism.composition import Choice, Command, Module, choices_of, dynamics_of
from planner.formats.prism.expressions import Definition, Names, Scope
from planner.formats.prism.properties import Part, Property, PropertyFile
from planner.formats.prism.syntax import parse
from planner.formats.trees import Node
from planner.model import build
from planner.model.expressions import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Categorical,
    Certain,
    Const,
    Expr,
    Read,
)
from planner.model.limits import MOST_VARIABLES, check_count
from planner.model.mdp import Initial, LocatedExpr, Model, Objective
from planner.model.variables import BOOL, MOST_VALUES, Finite, Kind, Variable
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

PROPERTY = "property"

_DEFINITIONS = ("constant", "formula", "label")
_SUM_TOLERANCE = 1e-5  # PRISM's own, which lets three times 0.333333 pass
_NO_PROPERTY = "with no --property, the rewards are those of the first reward structure"


def read_prism(sources: Sequence[Source], parameters: Mapping[str, str]) -> Model:
    """The second source, if there is one, has the properties."""
    reader = _Reader(sources[0])
    settings = dict(_settings(parameters))
    file, wanted = _properties(sources[1:], settings.pop(PROPERTY, None))
    question, stated = None, {}
    if file:
        reader.declare(file.declared)
        question, stated[PROPERTY] = file.chosen(wanted)
    reader.set_constants(settings)
    return replace(reader.model(question), parameters=settings | stated)


def _settings(parameters: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """As in PRISM, one setting may be a list such as N=3,K=2."""
    for name, text in parameters.items():
        first, *others = [text] if name == PROPERTY else re.split(r",\s*(\w+)\s*=", text)
        yield from [(name, first), *zip(others[::2], others[1::2], strict=True)]


def _properties(
    files: Sequence[Source], text: str | None
) -> tuple[PropertyFile | None, str | None]:
    """The properties to pick from, and the name or the number of the one that is wanted."""
    if text is None or (files and "[" not in text):
        return PropertyFile(files[0]) if files else None, text
    if "[" in text:
        declared = PropertyFile(files[0]).declared.text.strip() + "\n" if files else ""
        return PropertyFile(Source("--property", declared.lstrip() + text)), None
    name, _, wanted = text.rpartition(":") if not Path(text).is_file() else (text, "", "")
    if not Path(name).is_file():
        raise InputError(
            f"--property {text} is neither a property, such as 'Pmax=? [F \"goal\"]', nor a file; "
            "to pick one by its name, give the file of properties after the model"
        )
    return PropertyFile(Source.read(Path(name))), wanted or None


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._names, self._at = source, Names(), source.at(0)
        self._scope = Scope(self._names, source)
        self._parts: dict[str, list[Node]] = {}
        self._first: dict[Variable, LocatedExpr] = {}
        self._owners: dict[Variable, str | None] = {}
        self._labels: set[str] = set()
        self._notes: list[str] = []
        for node in self.declare(source):
            self._parts.setdefault("module" if node.data == "copy" else node.data, []).append(node)
        for kind, what in [("kind", "type of the model"), ("initial", "block of initial states")]:
            for node in self._parts.get(kind, [])[1:]:
                raise InputError(f"this is a second {what}", self._scope.at(node))
        if "module" not in self._parts:
            raise InputError("the model has no module", source.at(len(source.text.rstrip())))
        kinds = [node.children[0].lower() for node in self._parts.get("kind", [])]
        self._is_chain = bool({"dtmc", "probabilistic"} & set(kinds))

    def declare(self, source: Source) -> list[Node]:
        """Take in the constants, formulas and labels of a file, and give all its statements."""
        nodes: list[Node] = parse(source).children
        for node in nodes:
            if node.data in _DEFINITIONS:
                self._names.define(node, source)
        return nodes

    def set_constants(self, settings: Mapping[str, str]) -> None:
        known = [name for name, (n, _) in self._names.definitions.items() if n.data == "constant"]
        for name, text in settings.items():
            if name not in known:
                hint = suggestion(name, known) or f"; it has {listing(known) or 'none'}"
                raise InputError(f"{self._source.name} has no constant '{name}'{hint}")
            source = Source(f"--set {name}", text.lower() if text in ("True", "False") else text)
            self._names.settings[name] = Definition(parse(source, "lone_value").children[0], source)

    def model(self, question: Property | None) -> Model:
        at, modules = self._at, self._modules()
        choices, states = choices_of(modules), tuple(self._owners)
        guards = [choice.guard(at) for choice in choices]
        is_stuck = build.cases([(guard, FALSE) for guard in guards], TRUE)
        names = [choice.name for choice in choices]
        names.append("deadlock" + "." * ("deadlock" in names))
        action = chosen = Variable("action", Finite(("step",) if self._is_chain else tuple(names)))
        legal, drawn = build.switch(action, [*guards, is_stuck]), {}
        if self._is_chain:
            legal, chosen = TRUE, Variable(self._unused("choice"), Finite(range(len(names))))
            outcomes = tuple(Certain(Const(number), at) for number in range(len(names)))
            drawn[chosen] = LocatedExpr(Categorical(outcomes, (*guards, is_stuck), True, at), at)
        initial, is_first = self._initial()
        for name, label in [('"deadlock"', is_stuck), ('"init"', is_first)]:
            if name not in self._names.definitions:
                self._names.known[name] = label
        dynamics = drawn | dynamics_of(states, choices, chosen, at)
        reward = self._reward(question, choices, chosen)
        ends = LocatedExpr(FALSE, at)
        model = Model(
            self._source, states, (action,), dynamics, LocatedExpr(legal, at), reward, ends, initial
        )
        notes = (*self._notes, *[_NO_PROPERTY] * (not question))
        model = replace(model, objective=Objective("total"), notes=notes)
        return self._asked(model, question) if question else model

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self._names.variables else name

    def _modules(self) -> list[Module]:
        bodies: dict[str, tuple[Node, Scope]] = {}
        written = {node.children[0]: node for node in self._parts["module"]}
        for node in self._parts["module"]:
            if (name := node.children[0]) in bodies:
                raise InputError(f"there are two modules {name}", self._scope.at(name))
            bodies[name] = self._body(node, written, ())
        variables: list[tuple[str | None, Node, Scope, Node]] = [
            (None, node.children[0], self._scope, node) for node in self._parts.get("global", [])
        ]
        for name, (body, scope) in bodies.items():
            own = [node for node in body.children[1:] if node.data == "variable"]
            variables += [
                (name, node, scope, written[name] if scope.renaming else node) for node in own
            ]
        if not variables:
            raise InputError("the model has no variable", self._scope.at(self._parts["module"][0]))
        check_count(len(variables), MOST_VARIABLES, "variables", self._at)
        for _, node, scope, place in variables:
            self._names.declare(scope.renamed(node.children[0]), scope.at(place))
        for owner, node, scope, _ in variables:
            self._add_variable(owner, node, scope)
        modules = []
        for name, (body, scope) in bodies.items():
            nodes = [node for node in body.children[1:] if node.data == "command"]
            done = dict[str, tuple[Variable, Certain]]()
            commands = [
                self._command(name, n, node, scope, done) for n, node in enumerate(nodes, 1)
            ]
            modules.append(
                Module(Variable(self._unused(f"{name}_branch"), Finite(range(1))), commands)
            )
        return modules

    def _body(
        self, node: Node, written: Mapping[str, Node], copies: tuple[Node, ...]
    ) -> tuple[Node, Scope]:
        """The text of a module, and the scope that has its renaming."""
        if node.data == "module":
            return node, self._scope
        _, original, *pairs = node.children
        if original not in written or node in copies:
            hint = suggestion(original, written.keys() - {original, node.children[0]})
            raise InputError(
                f"there is no module {original} to copy{hint}", self._scope.at(original)
            )
        own: dict[str, str] = {}
        for old, new in (pair.children for pair in pairs):
            if own.setdefault(old, str(new)) != new:
                raise InputError(f"{old} is renamed twice", self._scope.at(old))
        body, inner = self._body(written[original], written, (*copies, node))
        renaming = own | {old: own.get(new, new) for old, new in inner.renaming.items()}
        return body, Scope(self._names, self._source, renaming)

    def _add_variable(self, owner: str | None, node: Node, scope: Scope) -> None:
        name, kind, first = node.children
        domain = BOOL
        if kind.data == "range":
            low, high = (int(scope.value(end, Kind.INT)) for end in kind.children)
            if low > high:
                raise InputError(f"the range [{low}..{high}] is empty", scope.at(kind))
            check_count(high - low + 1, MOST_VALUES, "values", scope.at(kind))
            domain = Finite(range(low, high + 1))
        variable, at = Variable(str(scope.renamed(name)), domain), scope.at(first or name)
        if first and "initial" in self._parts:
            raise InputError("with init ... endinit, no variable may have its own init", at)
        value = scope.value(first, domain.kind) if first else domain.values[0]
        if value not in domain.indices:
            raise InputError(f"{variable.name} starts at {value}, outside its range", at)
        self._first[variable] = LocatedExpr(Certain(Const(value), at), at)
        self._owners[variable] = owner
        self._names.add_variable(variable)

    def _command(
        self,
        module: str,
        number: int,
        node: Node,
        scope: Scope,
        done: dict[str, tuple[Variable, Certain]],
    ) -> Command:
        """`done` has the module's assignments so far, by their text."""
        action, guard, *branches = node.children
        weights, updates, text = [], [], self._source.text
        for branch in branches:
            weight, update = branch.children if branch.data == "branch" else (None, branch)
            weights.append(scope.number(weight) if weight else ONE)
            updates.append(changes := dict[Variable, Certain]())
            for part in update.children:
                if not (found := done.get(key := text[part.start_pos : part.end_pos])):
                    found = done[key] = self._assignment(module, part, scope)
                if found[0] in changes:
                    raise InputError(f"this update changes {found[0].name} twice", scope.at(part))
                changes[found[0]] = found[1]
        numbers = [float(weight.value) for weight in weights if isinstance(weight, Const)]
        is_cut = len(numbers) == len(weights) and 1e-9 < abs(sum(numbers) - 1) <= _SUM_TOLERANCE
        at, label = scope.at(node), action.children[0]
        if is_cut and not self._notes:
            self._notes.append(
                f"{at}: these chances sum to {sum(numbers):.12g}, and are scaled to 1"
            )
        if label := label and str(scope.renamed(label)):
            self._labels.add(label)
        return Command(
            f"{module}.{number}", label, scope.condition(guard), tuple(weights), updates, is_cut, at
        )

    def _assignment(self, module: str, node: Node, scope: Scope) -> tuple[Variable, Certain]:
        name, at = scope.renamed(node.children[0]), scope.at(node)
        if not (variable := self._names.variables.get(name)):
            raise InputError(
                f"there is no variable {name}{suggestion(name, self._names.variables)}", at
            )
        if (owner := self._owners[variable]) not in (None, module):
            raise InputError(
                f"{module} cannot change {name}, which belongs to the module {owner}", at
            )
        return variable, Certain(scope.typed(node.children[1], variable.domain.kind), at)

    def _initial(self) -> tuple[Initial, Expr]:
        """The initial states, and the condition that they meet."""
        for node in self._parts.get("initial", []):
            condition = self._scope.condition(node.children[0])
            return Initial({}, LocatedExpr(condition, self._scope.at(node))), condition
        tests = [
            build.call("==", [Read(variable), first.value], at)
            for variable, (first, at) in self._first.items()
            if isinstance(first, Certain)
        ]
        return Initial(self._first), build.call("and", tests, self._at)

    def _reward(
        self, question: Property | None, choices: Sequence[Choice], chosen: Variable
    ) -> LocatedExpr:
        """What a step pays under the reward structure that the question names."""
        if question and question.operator != "R":
            return LocatedExpr(ONE, question.at)
        if not (node := self._structure(question)):
            return LocatedExpr(ZERO, self._at)
        scope, at = self._scope, self._scope.at(node)
        items: dict[str | None, list[Expr]] = {"": []}
        for action, guard, amount in (item.children for item in node.children[1:]):
            if (label := action.children[0] if action else "") and label not in self._labels:
                hint = suggestion(label, self._labels)
                raise InputError(f"no command has the label {label}{hint}", scope.at(action))
            paid = build.cases([(scope.condition(guard), scope.number(amount))], ZERO)
            items.setdefault(label, []).append(paid)
        sums = {label: build.call("+", each, at) for label, each in items.items()}
        moves = {n: sums[choice.label] for n, choice in enumerate(choices) if choice.label in sums}
        return LocatedExpr(build.call("+", [sums[""], build.override(chosen, moves, ZERO)], at), at)

    def _structure(self, question: Property | None) -> Node | None:
        structures = self._parts.get("rewards", [])
        if not question:
            return structures[0] if structures else None
        named: dict[str, Node] = {node.children[0]: node for node in structures if node.children[0]}
        numbered = {str(number): node for number, node in enumerate(structures, 1)}
        if not (node := (numbered | named).get(wanted := question.rewards or "1")):
            hint = (
                suggestion(wanted, named)
                or f"; it has {listing(named) or len(structures) or 'none'}"
            )
            raise InputError(f"the model has no reward structure {wanted}{hint}", question.at)
        return node

    def _asked(self, model: Model, question: Property) -> Model:
        """The model with the terminal states, the rewards and the horizon that answer the question."""
        at, operator = question.at, question.operator
        if not (question.direction or self._is_chain):
            raise InputError(f"an mdp needs {operator}min=? or {operator}max=?", at)
        reward = model.reward
        if question.target:
            target = ends = self._condition(question.target)
            if question.safe:
                fails = build.call("not", [self._condition(question.safe)], at)
                ends = build.call("or", [target, fails], at)
            objective = Objective(
                "probability" if operator == "P" else "arrival", LocatedExpr(target, at)
            )
            model = replace(model, objective=objective, terminal=LocatedExpr(ends, at))
            if operator == "P":
                entered = build.Renamed({state: state.primed for state in model.states}).of(target)
                reward = LocatedExpr(entered, at)
        if minimizes := question.direction == "min":
            reward = LocatedExpr(build.call("neg", [reward.expression], at), reward.at)
        return replace(model, reward=reward, minimizes=minimizes, horizon=self._steps(question))

    def _condition(self, part: Part) -> Expr:
        return Scope(self._names, part.source).condition(part.node)

    def _steps(self, question: Property) -> float:
        if not (bound := question.bound):
            return math.inf
        steps = (
            int(Scope(self._names, bound.source).value(bound.node, Kind.INT)) - question.is_strict
        )
        if steps < 0:
            raise InputError(
                "this bound leaves no step", Position(bound.source, bound.node.start_pos)
            )
        return steps
