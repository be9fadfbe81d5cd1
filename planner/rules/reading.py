"""Read a rule: an expression of the language whose result is an action."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from planner.formats.language import expressions
from planner.formats.language.checks import element_of
from planner.formats.language.declarations import Declarations
from planner.formats.language.scope import Array, Definition, Key, Scope
from planner.formats.language.syntax import name_of, parse_value
from planner.formats.registry import recognised
from planner.formats.trees import Node
from planner.model import build
from planner.model.expressions import ZERO, Const, Expr, Read
from planner.model.variables import MOST_VALUES, Kind
from planner.rules.names import STEPS_TO_GO, Names
from planner.runtime.errors import InputError, Position, Source, listing, suggestion


class Rule(NamedTuple):
    """A rule as expressions over the state and the steps to go."""

    names: Names
    action: Expr  # the number of the action
    parameters: list[Expr]  # the first of that action's real parameters, the second, and so on
    at: Position

    @property
    def reads_countdown(self) -> bool:
        return any(self.names.countdown in part.reads for part in (self.action, *self.parameters))


def read_rule(names: Names, text: str) -> Rule:
    source = Source("--rule", text)
    node, reader = parse_value(source), _Reader(names, source)
    reader.add_names_of_the_model(node)
    action = reader.grounded(node, reader.action)
    count = max(len(each.parameters.variables) for each in names.model.actions)
    parameters = [reader.grounded(node, partial(reader.parameter, n)) for n in range(count)]
    return Rule(names, action, parameters, source.at(0))


def read_quantity(names: Names, text: str) -> Expr:
    """An expression over the state and the steps to go."""
    source = Source("--rule", text)
    return expressions.expression(parse_value(source), _Reader(names, source).scope)


def action_nodes(root: Node) -> list[Node]:
    """The parts of a rule that stand for actions."""
    found, waiting = [], [root]
    while waiting:
        if (node := waiting.pop()).data == "conditional":
            waiting += filter(None, node.children[1:])
        elif node.data == "match":
            waiting += [arm.children[-1] for arm in node.children[1:]]
        else:
            found.append(node)
    return found


class _Reader:
    def __init__(self, names: Names, source: Source) -> None:
        self._names, self._at = names, source.at(0)
        self._numbers = {name: number for number, name in enumerate(names.actions)}
        self._renamed = build.Renamed({})
        reads = list(map(Read, names.variables))
        own = {r.variable.name: Definition.of(r.variable.name, self._at, r) for r in reads}
        for name, elements in names.arrays.items():
            own[name] = Definition.of(name, self._at, self._array(elements, reads.__getitem__))
        self.scope = Scope(source, set(names.named_values), top=own)

    def add_names_of_the_model(self, root: Node) -> None:
        """Add the parameters, types and `let`s of a model in the language, if the rule may use any.
        The model keeps none of them, so its declarations are read again."""
        model, scope, actions = self._names.model, self.scope, set(map(id, action_nodes(root)))
        used = {name_of(n.children[0]) for n in root.find_data("name") if id(n) not in actions}
        used -= {name_of(binder.children[0]) for binder in root.find_data("binder")}
        used -= scope.definitions.keys() | scope.named_values
        if used and not recognised(model.source.text):
            declarations = Declarations(model.parameters)
            statements, theirs = declarations.top_level(model.source)
            if model.clock:
                name = model.clock.variable.name
                theirs.definitions[name] = scope.definitions[name]
            declarations.enter(statements, theirs)
            for name, definition in theirs.definitions.items():
                if name not in scope.named_values:
                    scope.definitions.setdefault(name, definition)
            scope.named_values.update(theirs.named_values)
            ours = {state.name: state for state in model.states}
            self._renamed = build.Renamed({s: ours[s.name] for s in declarations.states})
        if STEPS_TO_GO in used - scope.definitions.keys():
            raise InputError(f"{STEPS_TO_GO} needs a horizon below {MOST_VALUES:,}", self._at)

    def grounded(self, root: Node, ground: expressions.Translator) -> Expr:
        def of(node: Node, scope: Scope) -> Expr:
            if node.data in ("conditional", "match"):
                return expressions.branching(node, scope, of)
            return ground(node, scope)

        result = self._renamed.of(of(root, self.scope))
        if others := result.reads.difference(self._names.variables):
            names = listing(sorted(variable.name for variable in others), most=4)
            raise InputError(f"a rule may read only the current state, not {names}", self._at)
        return result

    def action(self, node: Node, scope: Scope) -> Expr:
        names = self._names
        if node.data != "call" and (node.data != "name" or node.children[-1] is not None):
            raise scope.error(f"expected an action, such as {names.action_texts[0]}", node)
        name = name_of(node.children[0])
        indices = [] if node.data == "call" else node.children[1:-1]
        if indices and name in names.action_arrays:
            array = self._array(names.action_arrays[name], Const)
            key = [expressions.expression(x, scope) for each in indices for x in each.children]
            number = element_of(array, key, lambda element: element, node, scope)
            wanted = names.model.actions[next(iter(names.action_arrays[name].values()))]
        elif name in self._numbers and not indices:
            number, wanted = Const(self._numbers[name]), names.model.actions[self._numbers[name]]
        elif name in names.action_arrays:
            example = names.action_texts[next(iter(names.action_arrays[name].values()))]
            raise scope.error(f"{name} takes an index in square brackets, as in {example}", node)
        elif name in self._numbers:
            raise scope.error(f"the action {name} takes no index", node)
        else:
            hint = suggestion(name, [*names.actions, *names.action_arrays])
            hint = hint or f"; the actions are {listing(names.action_texts, most=6)}"
            raise scope.error(f"there is no action '{name}'{hint}", node)
        if len(_arguments(node)) != len(parameters := wanted.parameters.variables):
            form = f'"{wanted.name}"' if "[" in wanted.name else wanted.name
            form += f"({listing(v.name for v in parameters)})" if parameters else ""
            raise scope.error(f"this action is written as {form}", node)
        return number

    def parameter(self, place: int, node: Node, scope: Scope) -> Expr:
        given = _arguments(node)
        return expressions.typed(given[place], scope, Kind.REAL) if place < len(given) else ZERO

    def _array(self, places: Mapping[Key, int], meaning: Callable[[int], Expr]) -> Array:
        return Array({key: Definition.of("", self._at, meaning(n)) for key, n in places.items()})


def _arguments(action: Node) -> list[Node]:
    return list(filter(None, action.children[1:])) if action.data == "call" else []
