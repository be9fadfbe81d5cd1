"""What names stand for. A definition is worked out on first use, so order does not matter."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from planner.formats.language.families import Members
from planner.formats.language.syntax import name_of
from planner.formats.trees import Node, Token
from planner.model.expressions import Const, Expr
from planner.model.mdp import LocatedExpr
from planner.model.variables import Domain, Value, Variable, show
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

Key: TypeAlias = tuple[Value, ...]

_new = tuple.__new__  # which makes a named tuple in half the time


def indexed(name: str, key: Key) -> str:
    return f"{name}[{','.join(map(show, key))}]" if key else name


@dataclass
class Array:
    """A family of definitions, such as x[1] to x[n], by their indices."""

    elements: Mapping[Key, "Definition"]
    _listed: dict[str, str] = field(default_factory=dict, compare=False)
    _groups: dict[tuple[int, ...], dict[Key, list[Key]]] = field(
        default_factory=dict, compare=False
    )

    def listed(self, name: str) -> str:
        """The names of a few elements, for a message."""
        if name not in self._listed:
            self._listed[name] = listing((indexed(name, key) for key in self.elements), most=4)
        return self._listed[name] or "none"

    def keys_with(self, given: Mapping[int, Value]) -> list[Key]:
        """The keys that have these integers at these places; none unless all keys are integers."""
        if (places := tuple(given)) not in self._groups:
            groups = self._groups[places] = {}
            if places and all(type(x) is int for key in self.elements for x in key):
                for key in self.elements:
                    groups.setdefault(tuple(key[i] for i in places if i < len(key)), []).append(key)
        return self._groups[places].get(tuple(given.values()), [])


Meaning: TypeAlias = Expr | Array | Domain


class Definition:
    """A name whose meaning is worked out on first use, which also detects cycles."""

    __slots__ = ("_meaning", "_work_out", "at", "name")

    def __init__(self, name: str, at: Position, work_out: Callable[[], Meaning]) -> None:
        self.name = name
        self.at = at
        self._work_out: Callable[[], Meaning] | None = work_out  # until it is called
        self._meaning: Meaning | None = None

    @classmethod
    def of(cls, name: str, at: Position, meaning: Meaning) -> "Definition":
        definition = object.__new__(cls)
        definition.name, definition.at, definition._meaning = name, at, meaning
        return definition

    def meaning(self) -> Meaning:
        if self._meaning is None:
            work_out, self._work_out = self._work_out, None
            if work_out is None:
                raise InputError(f"a cycle: '{self.name}' is defined in terms of itself", self.at)
            self._meaning = work_out()
        return self._meaning

    def expression(self) -> Expr:
        meaning = self.meaning() if self._meaning is None else self._meaning
        if not isinstance(meaning, Expr):
            raise InputError(f"'{self.name}' must be a single value", self.at)
        return meaning


@dataclass(slots=True)
class Scope:
    """The names that are visible at one place in a file."""

    source: Source
    named_values: set[str] = field(default_factory=set)
    states: set[Variable] = field(default_factory=set)
    top: dict[str, Definition] = field(default_factory=dict)  # the names of the whole file
    local: dict[str, Definition] | None = None  # those of the enclosing blocks and loops, if any
    indices: Key = ()  # the values of the enclosing loops and action
    passes: int = 1  # that these loops make together
    members: Members | None = None  # of a family of actions that is grounded at once
    # What expressions in loops have meant, by their nodes and the indices that they read.
    memo: dict[object, Any] = field(default_factory=dict)

    @property
    def definitions(self) -> MutableMapping[str, Definition]:
        return self.top if self.local is None else ChainMap(self.local, self.top)

    def find(self, name: str) -> Definition | None:
        return (self.local and self.local.get(name)) or self.top.get(name)

    def at(self, item: Node | Token) -> Position:
        return _new(Position, (self.source, item.start_pos))

    def error(self, cause: str, item: Node | Token) -> InputError:
        return InputError(cause, self.at(item))

    def located(self, e: Expr, statement: Node) -> LocatedExpr:
        return LocatedExpr(e, self.at(statement))

    def inner(self, passes: int | None = None) -> "Scope":
        local, passes = dict(self.local or ()), self.passes if passes is None else passes
        shared = self.source, self.named_values, self.states, self.top
        return Scope(*shared, local, self.indices, passes, self.members, self.memo)

    def with_name(self, name: Token, meaning: Meaning) -> "Scope":
        inner, definition = self.inner(), Definition.of(name_of(name), self.at(name), meaning)
        assert inner.local is not None
        inner.local[definition.name] = definition
        return inner

    def with_index(self, name: Token, value: Value) -> "Scope":
        inner = self.with_name(name, Const(value))
        inner.indices = (*self.indices, value)
        return inner

    def is_named_value(self, name: str) -> bool:
        """Whether the name is a named value, and no loop or block gives it another meaning."""
        return name in self.named_values and name not in (self.local or ())

    def define(self, name: Token, work_out: Callable[[], Meaning]) -> Definition:
        if earlier := self.find(text := name_of(name)):
            cause = f"'{earlier.name}' is already defined, on line {earlier.at.line}"
            raise self.error(cause, name)
        definition = Definition(text, self.at(name), work_out)
        (self.top if self.local is None else self.local)[definition.name] = definition
        return definition

    def look_up(self, name: Token, also_near: Iterable[str] = ()) -> Meaning:
        text = name.strip('"')
        if found := (self.local and self.local.get(text)) or self.top.get(text):
            return found.meaning()
        if text in self.named_values:
            return Const(text)
        hint = suggestion(text, [*sorted(self.named_values), *self.definitions, *also_near])
        raise self.error(f"unknown name '{text}'{hint}", name)
