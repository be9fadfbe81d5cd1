"""Read the .gm and .query files of the Java solver for symbolic variable elimination."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from lark import Token

from planner.formats.cmdp_trees import TreeReader, parser
from planner.formats.parsing import Node
from planner.model import build, densities
from planner.model.expressions import ZERO, Bernoulli, Const, Density, Expr, Read
from planner.model.mdp import LocatedExpr
from planner.model.network import Network
from planner.model.variables import BOOL, Domain, Real, Variable
from planner.runtime.errors import InputError, Position, Source, suggestion

_MOST_INDICES = 10_000


class Query(NamedTuple):
    """A .query file: the ranges of the indices, the evidence and the variables asked for."""

    indices: dict[str, range]
    given: list[tuple[str, str]]
    variables: list[str]


def read_gm_query(source: Source) -> Query:
    ranges, reals, booleans, names = parser().parse(source, "query").children
    indices = {}
    for name, first, last in (each.children for each in ranges.children):
        if not (first.isdigit() and last.isdigit() and 0 <= int(last) - int(first) < _MOST_INDICES):
            cause = "expected a range of whole numbers, such as 1 -- 3"
            raise InputError(cause, source.at(first.start_pos))
        indices[str(name)] = range(int(first), int(last) + 1)
    pairs = (each.children for each in reals.children + booleans.children)
    given = [(str(name), str(value)) for name, value in pairs]
    return Query(indices, given, list(map(str, names.children)))


def read_gm(source: Source, indices: dict[str, range]) -> Network:
    return _Reader(source, indices).network(parser().parse(source, "network"))


class _Reader(TreeReader):
    def __init__(self, source: Source, indices: dict[str, range]) -> None:
        super().__init__(source)
        self._indices = indices
        self._variables: dict[str, Variable] = {}
        self._aliases: dict[str, Variable] = {}  # within one definition
        self._ends: list[tuple[Expr, Expr]] = []  # of the shapes in one density

    def network(self, root: Node) -> Network:
        reals, booleans, definitions = root.children
        windows = {
            variable: (float(window.low), float(window.high))
            for name, window in self._ranges(*reals.children)
            for variable in self._declare(name, Real())
        }
        for name in booleans.children[0].children:
            list(self._declare(name, BOOL))
        draws: dict[Variable, LocatedExpr] = {}
        for name, tree in zip(definitions.children[::2], definitions.children[1::2], strict=True):
            for variable in self._instances(name):
                if variable in draws:
                    raise InputError(f"{variable.name} is defined twice", self._at(name))
                draws[variable] = LocatedExpr(self._cpd(variable, tree), self._at(name))
        for variable in (v for v in self._variables.values() if v not in draws):
            raise InputError(f"{variable.name} has no definition", self._at(reals))
        return Network(self._source, tuple(self._variables.values()), draws, windows=windows)

    def _declare(self, name: Token, domain: Domain) -> Iterator[Variable]:
        base, _, index = name.partition("_")
        if index.isalpha() and index not in self._indices:
            cause = f"{name} needs a range for {index}; give the query file with --query-file"
            raise InputError(cause, self._at(name))
        names = [f"{base}_{k}" for k in self._indices[index]] if index.isalpha() else [str(name)]
        for each in names:
            if each in self._variables:
                raise InputError(f"{each} is declared twice", self._at(name))
            yield self._variables.setdefault(each, Variable(each, domain))

    def _instances(self, name: Token) -> Iterator[Variable]:
        """Yield each x_k that x_i' defines. Meanwhile primed names have the index k, others k - 1."""
        index, is_chain = name.removesuffix("'").partition("_")[2], name.endswith("'")
        if index not in self._indices:
            self._aliases = {}
            yield self._read(name).variable
            return
        for k in self._indices[index][is_chain:]:
            steps = [("'", k), ("", k - 1)] if is_chain else [("", k)]
            self._aliases = {
                f"{full.partition('_')[0]}_{index}{prime}": variable
                for full, variable in self._variables.items()
                for prime, number in steps
                if full.partition("_")[2] == str(number)
            }
            yield self._read(name).variable

    def _cpd(self, variable: Variable, tree: Node) -> Expr:
        if not variable.is_real:
            return self._tree(tree, Bernoulli)
        outcome, at, self._ends = Variable("the outcome", Real()), self._at(tree), []
        density = build.Renamed({variable: outcome}).of(self._tree(tree, lambda e, _: e))
        ends = [pair for pair in self._ends if variable not in pair[0].reads | pair[1].reads]
        lows, highs = zip(*ends or [(Const(-math.inf), Const(math.inf))], strict=True)
        low, high = build.call("min", lows, at), build.call("max", highs, at)
        return Density(outcome, density, low, high, True, at)

    def _function(self, name: Token, arguments: list[Expr]) -> Expr:
        at = self._at(name)
        if name not in ("U", "T", "N") or len(arguments) != 4:
            raise InputError("the shapes are U(x, c, l, r), T(x, c, l, r) and N(x, c, v, w)", at)
        x, centre, left, right = arguments
        left = right if name == "N" else left
        widths = [build.exact_value(w) for w in (left, right) if isinstance(w, Const)]
        if len(widths) < 2 or min(widths) < 0 or not 0 < sum(widths) < math.inf:
            raise InputError("widths are constants of at least 0, and not both 0", at)
        apply = densities.applier(at)
        low, high = apply("-", centre, left), apply("+", centre, right)
        self._ends.append((low, high))
        height = _height(str(name), apply("-", x, centre), left, right, at)
        return build.cases([(build.between(low, x, high, at), height)], ZERO)

    def _read(self, name: Token) -> Read:
        if variable := self._aliases.get(name) or self._variables.get(name):
            return Read(variable)
        cause = f"unknown name '{name}'{suggestion(name, self._variables)}"
        raise InputError(cause, self._at(name))


def _height(shape: str, offset: Expr, left: Expr, right: Expr, at: Position) -> Expr:
    apply = densities.applier(at)
    level = apply("/", Const(1), apply("+", left, right))
    if shape == "U":
        return level
    if shape == "N":  # a parabola, and no Gaussian
        share = apply("/", offset, right)
        return apply("*", Const(1.5), level, apply("-", Const(1), apply("*", share, share)))
    sides = [(">", "-", right), ("<", "+", left)]
    slopes = [
        (apply(test, offset, ZERO), apply(sign, Const(1), apply("/", offset, width)))
        for test, sign, width in sides
        if isinstance(width, Const) and width.value
    ]
    return apply("*", Const(2), level, build.cases(slopes, Const(1)))
