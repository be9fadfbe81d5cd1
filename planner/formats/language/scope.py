"""What names stand for. A definition is worked out on first use, so order does not matter."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from lark import Token

from planner.formats.language.families import Members
from planner.formats.language.syntax import name_of, position
from planner.formats.parsing import Node
from planner.model.expressions import Const, Expr
from planner.model.mdp import LocatedExpr
from planner.model.variables import Domain, Value, Variable, show
from planner.runtime.errors import InputError, Position, Source, suggestion

Key: TypeAlias = tuple[Value, ...]


def indexed(name: str, key: Key) -> str:
    return f"{name}[{','.join(map(show, key))}]" if key else name


@dataclass
class Array:
    """A family of definitions, such as x[1] to x[n], by their indices."""

    elements: Mapping[Key, "Definition"]


Meaning: TypeAlias = Expr | Array | Domain


class Definition:
    """A name whose meaning is worked out on first use, which also detects cycles."""

    def __init__(self, name: str, at: Position, work_out: Callable[[], Meaning]) -> None:
        self.name = name
        self.at = at
        self._work_out = work_out
        self._meaning: Meaning | None = None
        self._started = False

    @classmethod
    def of(cls, name: str, at: Position, meaning: Meaning) -> "Definition":
        return cls(name, at, lambda: meaning)

    def meaning(self) -> Meaning:
        if self._meaning is None:
            if self._started:
                raise InputError(f"a cycle: '{self.name}' is defined in terms of itself", self.at)
            self._started = True
            self._meaning = self._work_out()
        return self._meaning

    def expression(self) -> Expr:
        meaning = self.meaning()
        if not isinstance(meaning, Expr):
            raise InputError(f"'{self.name}' must be a single value", self.at)
        return meaning


@dataclass(frozen=True)
class Scope:
    """The names that are visible at one place in a file."""

    source: Source
    named_values: set[str] = field(default_factory=set)
    states: set[Variable] = field(default_factory=set)
    definitions: ChainMap[str, Definition] = field(default_factory=ChainMap)
    indices: Key = ()  # the values of the enclosing loops and action
    passes: int = 1  # that these loops make together
    members: Members | None = None  # of a family of actions that is grounded at once

    def at(self, item: Node | Token) -> Position:
        return position(self.source, item)

    def error(self, cause: str, item: Node | Token) -> InputError:
        return InputError(cause, self.at(item))

    def located(self, e: Expr, statement: Node) -> LocatedExpr:
        return LocatedExpr(e, self.at(statement))

    def inner(self) -> "Scope":
        return replace(self, definitions=self.definitions.new_child())

    def with_name(self, name: Token, meaning: Meaning) -> "Scope":
        definition = Definition.of(name_of(name), self.at(name), meaning)
        return replace(self, definitions=self.definitions.new_child({definition.name: definition}))

    def with_index(self, name: Token, value: Value) -> "Scope":
        return replace(self.with_name(name, Const(value)), indices=(*self.indices, value))

    def is_named_value(self, name: str) -> bool:
        """Whether the name is a named value, and no loop or block gives it another meaning."""
        *local, _ = self.definitions.maps
        return name in self.named_values and not any(name in names for names in local)

    def define(self, name: Token, work_out: Callable[[], Meaning]) -> Definition:
        if earlier := self.definitions.get(name_of(name)):
            cause = f"'{earlier.name}' is already defined, on line {earlier.at.line}"
            raise self.error(cause, name)
        definition = Definition(name_of(name), self.at(name), work_out)
        self.definitions[definition.name] = definition
        return definition

    def look_up(self, name: Token, also_near: Iterable[str] = ()) -> Meaning:
        text = name_of(name)
        if text in self.definitions:
            return self.definitions[text].meaning()
        if text in self.named_values:
            return Const(text)
        hint = suggestion(text, [*sorted(self.named_values), *self.definitions, *also_near])
        raise self.error(f"unknown name '{text}'{hint}", name)
