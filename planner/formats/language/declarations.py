"""The statements that give names a meaning: `param`, `type`, `state`, `let` and their like."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from planner.formats.language import distributions, expressions, real_draws
from planner.formats.language.checks import value_of
from planner.formats.language.families import NotAlike
from planner.formats.language.scope import Array, Definition, Key, Meaning, Scope, indexed
from planner.formats.language.syntax import bare_name, name_of, parse_statements, parse_value
from planner.formats.trees import Node
from planner.model.expressions import Const, Expr, Read
from planner.model.limits import MOST_ELEMENTS, MOST_VARIABLES, check_count
from planner.model.mdp import LocatedExpr
from planner.model.operators import position, unrounded
from planner.model.variables import Domain, Real, Value, Variable, exact, show
from planner.runtime.errors import InputError, Source, listing, suggestion

KEYWORDS = ("param", "type", "state", "let", "var", "decision", "observation")


def named_values(statements: list[Node]) -> set[str]:
    """The names that sets introduce. One that is a parameter or an index stands for its value."""
    nodes = list(statements)
    for node in nodes:
        if node.data in ("action", "loop") and node.children[-1]:
            nodes += node.children[-1].children
    declared = [
        part
        for node in nodes
        if node.data in KEYWORDS or node.data == "action"
        for part in node.children[1:]
        if part is not None and part.data in ("members", "indices")
    ]
    sets = [found for part in declared for found in part.find_data("members")]
    names = {name for s in sets for m in s.children if (name := bare_name(m))}
    everything = Node("start", statements if names else []).iter_subtrees()
    return names - {
        name_of(n.children[0]) for n in everything if n.data in ("param", "let", "binder")
    }


class Declarations:
    """Enters declarations into scopes, and collects the variables that they make."""

    def __init__(self, overrides: Mapping[str, str], has_draws: bool = False) -> None:
        """`has_draws` tells whether a `var` may have a definition."""
        self._has_draws = has_draws
        self.decisions: dict[Variable, tuple[Variable, ...]] = {}
        self.states: list[Variable] = []
        self.observations: dict[Variable, Node] = {}
        self.declared_at: dict[Variable, Node] = {}
        self.initial: dict[Variable, LocatedExpr] = {}
        self.draws: dict[Variable, LocatedExpr] = {}
        self.noise: dict[Variable, LocatedExpr] = {}
        self.choices: list[Variable] = []
        self.free: list[Variable] = []  # parameters with no value
        self._overrides = overrides
        self._instances: dict[Variable, Scope] = {}

    def enter(self, statements: list[Node], scope: Scope) -> None:
        """Define the names of one block, then work out each, so that none goes unchecked."""
        readers = {"param": self._param, "type": self._type, "state": self._state, "let": self._let}
        readers |= dict.fromkeys(["var", "decision", "observation"], self._var)
        own = [statement for statement in statements if statement.data in KEYWORDS]
        definitions = [scope.define(s.children[0], partial(readers[s.data], s, scope)) for s in own]
        for statement, definition in zip(own, definitions, strict=True):
            for element in _elements(definition):
                if not isinstance(found := element.meaning(), Read):
                    continue
                if statement.data == "state":
                    self._add_state(found.variable, statement, element)
                elif statement.data == "observation":
                    self.observations[found.variable] = statement
                elif statement.data in ("var", "decision", "param"):
                    group = self.free if statement.data == "param" else self.choices
                    group.append(found.variable)
                    self.declared_at[found.variable] = statement
                    if statement.data != "param":
                        self._complete(found.variable, statement, element)

    def parameters(self, declared: list[Node], scope: Scope) -> list[Variable]:
        """Define the real parameters of an action."""
        found = []

        def parameter(node: Node, name: str, inner: Scope) -> Meaning:
            found.append(Variable(name, expressions.domain(node.children[2], inner)))
            if not found[-1].is_real:
                cause = "a parameter is real; for a finite choice, write action go[k in 0..5]"
                raise scope.error(cause, node)
            return Read(found[-1])

        for node in declared:
            family = partial(_family, node, scope, partial(parameter, node))
            for element in _elements(scope.define(node.children[0], family)):
                element.meaning()
        return found

    def top_level(self, source: Source) -> tuple[list[Node], Scope]:
        """Parse a file into its statements and their scope. Each override must name a `param`."""
        statements = parse_statements(source)
        self.refuse_unknown_overrides(statements, source)
        return statements, Scope(source, named_values(statements))

    def refuse_unknown_overrides(self, statements: list[Node], source: Source) -> None:
        known = [name_of(s.children[0]) for s in statements if s.data == "param"]
        for name in self._overrides:
            if name not in known:
                hint = suggestion(name, known) or f"; it has {listing(known) or 'none'}"
                raise InputError(f"--set: {source.name} has no parameter '{name}'{hint}")

    def unrolled(
        self, statements: list[Node], scope: Scope, allowed: Sequence[str], place: str
    ) -> Iterator[tuple[Node, Scope]]:
        """Enter the block of a file without actions. Yield its statements, with loops unrolled."""
        for statement in statements:
            if statement.data not in ("let", "loop", *allowed):
                raise scope.error(f"this has no place in {place}", statement)
        self.enter(statements, scope)
        in_loops = [word for word in allowed if word in ("require", "factor", "utility")]
        for statement in statements:
            if statement.data == "loop":
                indices, body = statement.children
                for _, inner in expressions.instances(indices, scope):
                    yield from self.unrolled(body.children, inner.inner(), in_loops, "a loop")
            else:
                yield statement, scope

    def refuse_free_parameters(self, scope: Scope) -> None:
        for variable in self.free:
            cause = f"{variable.name} needs a value, here or with --set"
            raise scope.error(cause, self.declared_at[variable])

    def _param(self, statement: Node, scope: Scope) -> Meaning:
        name, indices, allowed, node = statement.children
        if node is None and allowed and name_of(name) not in self._overrides:
            return self._var(statement, scope)
        if indices or not (node or allowed):
            cause = (
                "a parameter is a value or a list, as in param n = 5, or is left free with a type"
            )
            raise scope.error(cause, statement)
        inner = scope
        if name_of(name) in self._overrides:
            inner = replace(scope, source=Source(f"--set {name}", self._overrides[name_of(name)]))
            node = parse_value(inner.source)
        found = expressions.meaning(node, inner)
        for element in _elements(Definition.of(name, inner.at(node), found)):
            if not allowed and type(element.meaning()) is Const:
                continue
            value = value_of(element.expression(), node, inner)
            if allowed and not _holds(domain := expressions.domain(allowed, scope), value):
                raise inner.error(f"{name} must be in {domain}, not {show(value)}", node)
        return found

    def _var(self, statement: Node, scope: Scope) -> Meaning:
        def variable(name: str, inner: Scope) -> Meaning:
            declared = Variable(name, expressions.domain(statement.children[2], inner))
            self._instances[declared] = inner
            return Read(declared)

        return _family(statement, scope, variable)

    def _complete(self, variable: Variable, statement: Node, element: Definition) -> None:
        """Read the end of a declaration: the draw of a `var`, or what a `decision` sees."""
        ending, scope = statement.children[3], self._instances[variable]
        if statement.data == "decision":
            if variable.is_real:
                raise scope.error("a decision has finitely many values", statement)
            nodes = ending.children if ending else []
            seen = [each for node in nodes for each in _seen(node, scope)]
            self.decisions[variable] = tuple(dict.fromkeys(seen))
        elif ending and not self._has_draws:
            raise scope.error("a choice has no definition; is this for 'planner infer'?", ending)
        elif ending:
            draw = distributions.definition(ending, scope, variable)
            self.draws[variable] = LocatedExpr(draw, element.at)

    def _type(self, statement: Node, scope: Scope) -> Meaning:
        return expressions.domain(statement.children[1], scope)

    def _state(self, statement: Node, scope: Scope) -> Meaning:
        def variable(name: str, inner: Scope) -> Meaning:
            state = Variable(name, expressions.domain(statement.children[2], inner))
            scope.states.add(state)
            self._instances[state] = inner
            return Read(state)

        return _family(statement, scope, variable)

    def _add_state(self, state: Variable, statement: Node, element: Definition) -> None:
        self.states.append(state)
        check_count(len(self.states), MOST_VARIABLES, "state variables", element.at)
        self.declared_at[state] = statement
        if start := statement.children[3]:
            draw = distributions.definition(start, self._instances[state], state)
            self.initial[state] = LocatedExpr(draw, element.at)

    def _let(self, statement: Node, scope: Scope) -> Meaning:
        _, _, declared, definition = statement.children

        def element(name: str, inner: Scope) -> Meaning:
            if definition.children[0] == "=" and not declared:
                return expressions.meaning(definition.children[1], inner)
            if scope.members:
                return _member_draw(name, statement, inner, scope.indices)
            name = indexed(name, scope.indices)
            variable = Variable(name, expressions.domain(declared, inner)) if declared else None
            if real_draws.is_adversary(definition):
                noise = variable or Variable(name, Real())
                allowed = real_draws.allowed_noise(definition.children[1], inner, noise)
                self.noise[noise] = LocatedExpr(allowed, scope.at(statement))
                return Read(noise)
            draw = distributions.definition(definition, inner, variable)
            if variable is None:
                variable = Variable(name, distributions.inferred_domain(draw, statement, inner))
            self.draws[variable] = LocatedExpr(draw, scope.at(statement))
            return Read(variable)

        return _family(statement, scope, element)


def _member_draw(name: str, statement: Node, scope: Scope, indices: Key) -> Meaning:
    """A `let` that draws, in a family of actions. Each member gets a variable of its own."""
    (_, _, declared, definition), members = statement.children, scope.members
    if not members or real_draws.is_adversary(definition):
        raise NotAlike
    domain = expressions.domain(declared, scope) if declared else None

    def variable(key: Key, draw: Expr) -> Variable:
        own = indexed(name, (*indices[: members.depth], *key, *indices[members.depth :]))
        return Variable(own, domain or distributions.inferred_domain(draw, statement, scope))

    draw = distributions.definition(definition, scope, Variable(name, domain) if domain else None)
    return members.drawn(variable((), draw), scope.located(draw, statement), variable)


def _seen(node: Node, scope: Scope) -> Iterator[Variable]:
    for element in _elements(Definition.of("", scope.at(node), expressions.meaning(node, scope))):
        if not isinstance(found := element.meaning(), Read):
            raise scope.error("a decision sees variables", node)
        yield found.variable


def _holds(domain: Domain, value: Value) -> bool:
    if isinstance(domain, Real):
        return not isinstance(value, str) and domain.low <= exact(value) <= domain.high
    return position(domain, unrounded(value)) is not None


def _family(statement: Node, scope: Scope, element: Callable[[str, Scope], Meaning]) -> Meaning:
    """One element, or an array of them if the declaration has indices."""
    name, indices = name_of(statement.children[0]), statement.children[1]
    if indices is None:
        return element(name, scope)
    for index in indices.children[:-1]:
        if index.data != "binder" and not expressions.is_set(index, scope):
            raise scope.error("expected the set of indices, such as 1..n", index)
    elements, at = dict[Key, Definition](), scope.at(statement)
    most = MOST_VARIABLES if statement.data in ("state", "observation") else MOST_ELEMENTS
    for key, inner in expressions.instances(indices, scope):
        check_count(max(inner.passes, len(elements) + 1), most, "elements", at)
        full_name = indexed(name, key)
        elements[key] = Definition(full_name, at, partial(element, full_name, inner))
    return Array(elements)


def _elements(definition: Definition) -> Iterator[Definition]:
    found = definition.meaning()
    return iter(found.elements.values() if isinstance(found, Array) else [definition])
