"""Turn RDDL expressions into functions that ground them for given objects.

Each node is translated once. The function then runs for each combination of objects, and folds the
non-fluents as it goes.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from lark import Token

from planner.formats.parsing import Node
from planner.formats.rddl.fluents import CONSTANT, Fluent, Fluents, Key
from planner.formats.rddl.syntax import Block
from planner.formats.rddl.terms import FUNCTIONS, Term, Terms, kind, plain
from planner.model import build
from planner.model.expressions import Expr, Undefined
from planner.model.limits import MOST_GROUNDINGS, check_count
from planner.model.operators import OPERATORS
from planner.model.variables import Kind
from planner.runtime.errors import InputError, Position, suggestion

Binding: TypeAlias = dict[str, str]  # the object that each bound variable stands for
Lifted: TypeAlias = Callable[[Binding], Term]  # an expression, as a function of its variables
Scope: TypeAlias = Mapping[str, str]  # the type of each bound variable
_Choices: TypeAlias = list[list[str]]  # the objects that each variable of a loop runs through

_CONSTANTS = {"true": True, "false": False, "pos-inf": math.inf, "neg-inf": -math.inf}
_FOLDS = {"sum": "+", "avg": "+", "prod": "*"}
_FOLDS |= {"min": "min", "minimum": "min", "max": "max", "maximum": "max"}
_IDENTITIES = ("KronDelta", "DiracDelta")


def _bracket_hint(node: Node) -> str:
    """Advice for a sum that has taken a comparison into its body. It is empty otherwise."""
    for word, _, body in (each.children for each in node.find_data("aggregation")):
        if str(word).removesuffix("_") in _FOLDS and any(body.find_data("comparison")):
            return (
                f"; the body of {word} runs on to the right, so put brackets around the whole "
                f"of it, as in ({word}{{...}} ...) <= 1"
            )
    return ""


def _related(
    fluents: Fluents, relation: Fluent, arguments: list[str], names: list[str], members: _Choices
) -> Callable[[Binding], _Choices]:
    """For each of the names, the objects with which the relation can hold, given its other
    arguments. They come in their declared order."""
    outer, types = [x for x in arguments if x not in names], relation.types
    places = {x: fluents.places[t] for x, t in zip(arguments, types, strict=True)}
    facts: dict[Key, list[Binding]] = {}
    for key in filter(relation.values.get, relation.values):
        fact = dict(zip(arguments, key, strict=True))
        facts.setdefault(tuple([fact[x] for x in outer]), []).append(fact)

    def choices(objects: Binding) -> _Choices:
        own = facts.get(tuple([objects[x] for x in outer]), ())
        return [
            sorted({fact[x] for fact in own}, key=places[x].__getitem__) if x in places else every
            for x, every in zip(names, members, strict=True)
        ]

    return choices


class Context(Protocol):
    """What the grounder needs from the reader: the ground fluents, and the random draws."""

    guards: list[Term]  # the conditions of the branch that is being grounded

    def read(self, fluent: Fluent, key: Key, is_primed: bool, at: Position) -> Term: ...

    def draw(self, node: Node, scope: Scope) -> Lifted | None:
        """A random value inside a larger expression; None if the node is no draw."""


class Grounder:
    """Translates the expressions of one domain into functions of a binding."""

    def __init__(self, fluents: Fluents, domain: Block, context: Context) -> None:
        self.terms = Terms()
        self.fluents = fluents
        self.domain = domain
        self._context = context
        self._passes = 0

    def translate(self, node: Node, scope: Scope) -> Lifted:
        if drawn := self._context.draw(node, scope):
            return drawn
        if (rule := getattr(self, f"_{node.data}", None)) is None:
            raise self.domain.error("expected a plain expression here", node)
        ground: Lifted = rule(node, scope, self.domain.at(node))
        return ground

    def typed(self, node: Node, scope: Scope, wanted: Kind) -> Lifted:
        ground = self.translate(node, scope)
        accepted: set[type] = {bool} if wanted is Kind.BOOL else {bool, int, float}

        def checked(objects: Binding) -> Term:
            term = ground(objects)
            if type(term) not in accepted and not kind(term).fits(wanted):
                word = "a condition" if wanted is Kind.BOOL else "a number"
                hint = _bracket_hint(node) if wanted is Kind.BOOL else ""
                cause = f"expected {word}, but this is {kind(term).value}{hint}"
                raise self.domain.error(cause, node)
            return term

        return checked

    def bindings(
        self, binders: Node, scope: Scope, condition: Node | None = None
    ) -> tuple[Scope, Callable[[Binding], Iterator[Binding]]]:
        """The inner scope, and a loop over the objects of the variables. The loop may leave out
        those for which the condition is false."""
        names, types = list(map(str, binders.children[::2])), binders.children[1::2]
        for i, name in enumerate(names):
            if name in scope or name in names[:i]:
                raise self.domain.error(f"{name} is already in use", binders.children[2 * i])
        members = [self.fluents.of_type(each, self.domain) for each in types]
        inner = {**scope, **dict(zip(names, map(str, types), strict=True))}
        at, relation = self.domain.at(binders.children[0]), self._relation(condition, names, inner)
        choices = _related(self.fluents, *relation, names, members) if relation else None

        def loop(objects: Binding) -> Iterator[Binding]:
            own = choices(objects) if choices else members
            check_count(math.prod(map(len, own)), MOST_GROUNDINGS, "passes through loops", at)
            for combination in itertools.product(*own):
                self._passes += 1
                check_count(self._passes, MOST_GROUNDINGS, "passes through loops", at)
                objects.update(zip(names, combination, strict=True))
                yield objects

        return inner, loop

    def _relation(
        self, condition: Node | None, names: Sequence[str], scope: Scope
    ) -> tuple[Fluent, list[str]] | None:
        """A non-fluent that is false by default and that the condition needs, with its arguments.
        They are all variables, and one of them is among the names."""
        if condition is None:
            return None
        for part in condition.children if condition.data == "conjunction" else [condition]:
            if part.data != "application":
                continue
            fluent, arguments = self.fluents.by_name.get(part.children[0]), part.children[1:]
            if fluent and fluent.role == CONSTANT and fluent.default is False:
                variables = [str(x.children[0]) if x.data == "variable" else "" for x in arguments]
                if list(map(scope.get, variables)) == fluent.types and set(names) & set(variables):
                    return fluent, variables
        return None

    def branching(
        self, node: Node, scope: Scope, translate: Callable[[Node, Scope], Lifted]
    ) -> Lifted:
        """Translate an `if` or a `switch`. Branches that non-fluents rule out are not grounded."""
        at, guards = self.domain.at(node), self._context.guards
        tests, branches = self._tests_and_branches(node, scope)
        results = [translate(branch, scope) for branch in branches]

        def ground(objects: Binding) -> Term:
            pairs, depth, last = [], len(guards), None
            for test, result in itertools.zip_longest(tests, results):
                if (holds := test(objects) if test else True) is False:
                    continue
                guards.append(holds)
                term = result(objects)
                if holds is True:
                    last = term
                    break
                guards[-1] = self.terms.call("not", [holds], at)
                pairs.append((holds, term))
            del guards[depth:]
            found = [term for _, term in pairs] + [last] * (last is not None)
            if len({kind(term) is Kind.NAMED for term in found if term is not None}) > 1:
                raise InputError("objects and numbers are mixed in these branches", at)
            if last is None:
                result_kind = kind(pairs[0][1]) if pairs else Kind.BOOL
                last = Undefined("no case of this switch applies", result_kind, at)
            return self.terms.cases(pairs, last)

        return ground

    def _tests_and_branches(self, node: Node, scope: Scope) -> tuple[list[Lifted], list[Node]]:
        tests, branches = [], []
        if node.data == "conditional":
            while node.data == "conditional":
                test, then, node = node.children
                tests.append(self.typed(test, scope, Kind.BOOL))
                branches.append(then)
            return tests, [*branches, node]
        subject, *cases = node.children
        for *label, branch in sorted((case.children for case in cases), key=len, reverse=True):
            if label:
                at = self.domain.at(label[0])
                tests.append(self._compared(subject, "==", label[0], scope, at))
            branches.append(branch)
        return tests, branches

    def _conditional(self, node: Node, scope: Scope, at: Position) -> Lifted:
        return self.branching(node, scope, self.translate)

    _switch = _conditional

    def _number(self, node: Node, scope: Scope, at: Position) -> Lifted:
        value = plain(build.literal(node.children[0], at))
        return lambda _: value

    def _variable(self, node: Node, scope: Scope, at: Position) -> Lifted:
        if (name := str(node.children[0])) not in scope:
            raise InputError(f"{name} is not bound here{suggestion(name, scope)}", at)
        return operator.itemgetter(name)

    def _constant(self, node: Node, scope: Scope, at: Position) -> Lifted:
        if (name := self.fluents.object(node.children[0])) is None:
            known = [*self.fluents.by_name, *itertools.chain(*self.fluents.members.values())]
            cause = f"unknown name '{node.children[0]}'{suggestion(node.children[0], known)}"
            raise InputError(cause, at)
        return lambda _: name

    def _application(self, node: Node, scope: Scope, at: Position) -> Lifted:
        name, *arguments = node.children
        if (fluent := self.fluents.by_name.get(name.removesuffix("'"))) is not None:
            return self._fluent(fluent, name.endswith("'"), arguments, scope, at)
        if name in _IDENTITIES and len(arguments) == 1:
            return self.translate(arguments[0], scope)
        if name in _CONSTANTS and not arguments:
            return lambda _: _CONSTANTS[name]
        return self._function(node, scope, at) if arguments else self._constant(node, scope, at)

    def _fluent(
        self, fluent: Fluent, is_primed: bool, arguments: list[Node], scope: Scope, at: Position
    ) -> Lifted:
        if len(arguments) != len(fluent.types):
            cause = f"{fluent.name} takes {len(fluent.types)} objects, not {len(arguments)}"
            raise InputError(cause, at)
        grounds = [self.translate(argument, scope) for argument in arguments]
        members = [self.fluents.members[name] for name in fluent.types]
        known: dict[tuple[Term, ...], Term] = {}
        objects_of = [self.fluents.places[name] for name in fluent.types]

        def read(terms: tuple[Any, ...]) -> Term:
            """An argument that is itself a fluent becomes a case for each of its values."""
            for i, term in enumerate(terms):
                if type(term) is str and term in objects_of[i]:
                    continue
                is_known = isinstance(term, Expr) or term in members[i]
                if kind(term) is not Kind.NAMED or not is_known:
                    cause = f"expected an object of type {fluent.types[i]}"
                    raise self.domain.error(cause, arguments[i])
                if isinstance(term, Expr):
                    results = [read((*terms[:i], m, *terms[i + 1 :])) for m in members[i]]
                    tests = [self.terms.call("==", [term, m], at) for m in members[i]]
                    return self.terms.first_of(tests, results)
            if fluent.role == CONSTANT and not is_primed:
                return fluent.value(terms)
            return self._context.read(fluent, terms, is_primed, at)

        def ground(objects: Binding) -> Term:
            terms = tuple([argument(objects) for argument in grounds])
            if (term := known.get(terms)) is None:
                term = known[terms] = read(terms)
            return term

        return ground

    def _function(self, node: Node, scope: Scope, at: Position) -> Lifted:
        name, *arguments = node.children
        if name == "cholesky":
            return self._cholesky(arguments, scope, at)
        if name not in FUNCTIONS:
            hint = suggestion(name, [*self.fluents.by_name, *FUNCTIONS])
            raise InputError(f"'{name}' is no fluent, and no function that can be solved{hint}", at)
        if not FUNCTIONS[name][0] <= len(arguments) <= FUNCTIONS[name][1]:
            cause = f"{name} takes {FUNCTIONS[name][0]} arguments, not {len(arguments)}"
            raise InputError(cause, at)
        grounds = [self.typed(argument, scope, Kind.REAL) for argument in arguments]
        return lambda objects: self.terms.function(str(name), [g(objects) for g in grounds], at)

    def _cholesky(self, arguments: list[Node], scope: Scope, at: Position) -> Lifted:
        axes = {str(x.children[0]): str(x.children[1]) for x in arguments if x.data == "axis"}
        row, column = axes.get("row", ""), axes.get("col", "")
        if len(arguments) != 3 or row == column or scope.get(row, "") != scope.get(column):
            cause = "expected cholesky[row=?a, col=?b][...], with two variables of one type"
            raise InputError(cause, at)
        entry = self.typed(arguments[2], scope, Kind.REAL)
        members = self.fluents.members[scope[row]]

        def ground(objects: Binding) -> Term:
            i, j = members.index(objects[row]), members.index(objects[column])
            rows = [[{row: a, column: b} for b in members[: k + 1]] for k, a in enumerate(members)]
            lower = [[entry(objects | place) for place in each] for each in rows[: i + 1]]
            return self.terms.cholesky(lower, at)[i][j] if j <= i else 0.0

        return ground

    def _prefixed(self, node: Node, scope: Scope, at: Position) -> Lifted:
        sign, operand = node.children
        ground = self.typed(operand, scope, Kind.BOOL if sign == "~" else Kind.REAL)
        name = {"~": "not", "-": "neg", "+": "+"}[sign]
        return lambda objects: self.terms.call(name, [ground(objects)], at)

    def _sum(self, node: Node, scope: Scope, at: Position) -> Lifted:
        grounds = [self.typed(child, scope, Kind.REAL) for child in node.children[::2]]
        signs = ["+", *node.children[1::2]]

        def ground(objects: Binding) -> Term:
            terms = [
                g(objects) if s == "+" else self.terms.call("neg", [g(objects)], at)
                for s, g in zip(signs, grounds, strict=True)
            ]
            return self.terms.call("+", terms, at)

        return ground

    def _product(self, node: Node, scope: Scope, at: Position) -> Lifted:
        first, *others = [self.typed(child, scope, Kind.REAL) for child in node.children[::2]]
        signs = node.children[1::2]
        steps = [(str(s), self.domain.at(s), g) for s, g in zip(signs, others, strict=True)]

        def ground(objects: Binding) -> Term:
            result = first(objects)
            for sign, place, operand in steps:
                result = self.terms.call(sign, [result, operand(objects)], place)
            return result

        return ground

    def _comparison(self, node: Node, scope: Scope, at: Position) -> Lifted:
        *rest, sign, right = node.children
        left = rest[0] if len(rest) == 1 else Node("comparison", rest, node.meta)
        return self._compared(left, "!=" if sign == "~=" else str(sign), right, scope, at)

    def _compared(self, left: Node, sign: str, right: Node, scope: Scope, at: Position) -> Lifted:
        is_equality, quick = sign in ("==", "!="), OPERATORS[sign].function
        first, second = (
            self.translate(n, scope) if is_equality else self.typed(n, scope, Kind.REAL)
            for n in (left, right)
        )

        def ground(objects: Binding) -> Term:
            a: Any = first(objects)
            b: Any = second(objects)
            if type(a) is type(b) and isinstance(a, int | str):
                return bool(quick(a, b))
            if (kind(a) is Kind.NAMED) != (kind(b) is Kind.NAMED):
                raise InputError("an object cannot be compared with a number", at)
            return self.terms.call(sign, [a, b], at)

        return ground

    def _conjunction(self, node: Node, scope: Scope, at: Position) -> Lifted:
        """Operands that read only non-fluents go first, as they usually settle it."""
        name = "and" if node.data == "conjunction" else "or"
        children = sorted(node.children, key=lambda child: not self._is_constant(child))
        grounds = [self.typed(child, scope, Kind.BOOL) for child in children]
        return lambda objects: self._logical(name, (ground(objects) for ground in grounds), at)

    _disjunction = _conjunction

    def _implication(self, node: Node, scope: Scope, at: Position) -> Lifted:
        first, *others = [self.typed(child, scope, Kind.BOOL) for child in node.children]

        def ground(objects: Binding) -> Term:
            result = first(objects)
            for other in others:
                if node.data == "expression":  # an equivalence
                    result = self.terms.call("==", [result, other(objects)], at)
                elif result is False:
                    result = True
                else:
                    either = [self.terms.call("not", [result], at), other(objects)]
                    result = self._logical("or", iter(either), at)
            return result

        return ground

    _expression = _implication

    def _logical(self, name: str, terms: Iterator[Term], at: Position) -> Term:
        settles, open_terms = name == "or", []
        for term in terms:
            if term is settles:
                return settles
            if isinstance(term, Expr):
                open_terms.append(term)
        return self.terms.call(name, open_terms, at) if open_terms else not settles

    def _aggregation(self, node: Node, scope: Scope, at: Position) -> Lifted:
        word, binders, body = node.children
        name = word.removesuffix("_")
        inner, loop = self.bindings(binders, scope, body if name in ("sum", "exists") else None)
        if name in ("exists", "forall"):
            holds, joiner = self.typed(body, inner, Kind.BOOL), "or" if name == "exists" else "and"
            return lambda objects: self._logical(joiner, map(holds, loop(objects)), at)
        if name not in (*_FOLDS, "argmax", "argmin"):
            raise InputError(f"the aggregation {word} cannot be solved", at)
        each = self.typed(body, inner, Kind.REAL)

        def ground(objects: Binding) -> Term:
            terms = list(map(each, loop(objects)))
            if not terms and name not in ("sum", "prod"):
                raise InputError(f"{word} over no objects", at)
            if name.startswith("arg"):
                return self._argument(name[3:], terms, binders, at)
            kept = [t for t in terms if name not in ("sum", "prod") or t != int(name == "prod")]
            total = self.terms.call(_FOLDS[name], kept, at)
            return self.terms.call("/", [total, len(terms)], at) if name == "avg" else total

        return ground

    def _argument(self, extreme: str, terms: Sequence[Term], binders: Node, at: Position) -> Term:
        """The first object that has the extreme value."""
        if len(binders.children) != 2:
            raise InputError(f"arg{extreme}_ takes one variable", at)
        best = self.terms.call(extreme, terms, at)
        tests = [self.terms.call("==", [term, best], at) for term in terms]
        return self.terms.first_of(tests, self.fluents.members[binders.children[1]])

    def _is_constant(self, node: Node) -> bool:
        names: Iterator[Token] = node.scan_values(
            lambda v: isinstance(v, Token) and v.type in ("NAME", "DISCRETE", "BRACKETED")
        )
        fluents = self.fluents
        return all(
            name in fluents.members
            or (name in fluents.by_name and fluents.by_name[name].role == CONSTANT)
            for name in names
        )
