"""The types, objects and fluents of an RDDL problem, with the values that its instance gives."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from lark import Token

from planner.formats.parsing import Node
from planner.formats.rddl.syntax import Block, Blocks
from planner.model.limits import MOST_ELEMENTS, MOST_VARIABLES, check_count
from planner.model.variables import Kind, Value
from planner.runtime.errors import InputError, Position, listing, suggestion

Key: TypeAlias = tuple[str, ...]

STATE, ACTION, CONSTANT, OBSERVED = "state-fluent", "action-fluent", "non-fluent", "observ-fluent"
_ROLES = (STATE, ACTION, CONSTANT, "interm-fluent", "derived-fluent", OBSERVED)
_KINDS = {"bool": Kind.BOOL, "int": Kind.INT, "real": Kind.REAL}


@dataclass
class Fluent:
    """A declared fluent, which has one ground fluent for each combination of objects."""

    name: str
    types: list[str]  # of its parameters
    role: str
    range: str
    at: Position
    default: Value | None = None
    values: dict[Key, Value] = field(default_factory=dict)  # where the instance gives one

    @property
    def kind(self) -> Kind:
        return _KINDS.get(self.range, Kind.NAMED)

    def value(self, key: Key) -> Value:
        if (value := self.values.get(key, self.default)) is None:
            cause = f"{self.ground_name(key)} has no value, and {self.name} no default"
            raise InputError(cause, self.at)
        return value

    def ground_name(self, key: Key) -> str:
        return f"{self.name}({','.join(key)})" if key else self.name


class Fluents:
    """The members of each type, and the declared fluents with their values."""

    def __init__(self, blocks: Blocks, overrides: Mapping[str, str]) -> None:
        self.members: dict[str, list[str]] = {}
        self.by_name: dict[str, Fluent] = {}
        self._read_types(blocks)
        # For each type, the position of each of its members.
        self.places = {t: {x: i for i, x in enumerate(own)} for t, own in self.members.items()}
        self._objects = {name for members in self.members.values() for name in members}
        for node in blocks.domain.entries("pvariables"):
            self._declare(node, blocks.domain)
        self._check_sizes()
        for block in blocks.facts:
            for section, role in [("constants", CONSTANT), ("init_state", STATE)]:
                for fact in block.entries(section):
                    self._read_fact(fact, role, block)
        for name, text in overrides.items():
            self._override(name, text)

    def keys(self, fluent: Fluent) -> Iterator[Key]:
        return itertools.product(*[self.members[name] for name in fluent.types])

    def of_type(self, name: Token, block: Block) -> list[str]:
        if name not in self.members:
            raise block.error(f"unknown type '{name}'{suggestion(name, self.members)}", name)
        return self.members[name]

    def object(self, text: str, type_name: str | None = None) -> str | None:
        """An object or a value of an enumeration, which may be written k, $k or @k."""
        known, bare = self.places[type_name] if type_name else self._objects, text.lstrip("$@")
        return next((name for name in (str(text), bare, f"@{bare}") if name in known), None)

    def _check_sizes(self) -> None:
        limits = {STATE: MOST_VARIABLES, OBSERVED: MOST_VARIABLES, ACTION: MOST_ELEMENTS}
        counts = dict.fromkeys(limits, 0)
        for fluent in self.by_name.values():
            if (role := fluent.role) in limits:
                counts[role] += math.prod(len(self.members[name]) for name in fluent.types)
                check_count(counts[role], limits[role], f"ground {role}s", fluent.at)

    def _read_types(self, blocks: Blocks) -> None:
        parents: dict[str, str] = {}
        for node in blocks.domain.entries("types"):
            name, *rest = map(str, node.children)
            if name in self.members:
                raise blocks.domain.error(f"type {name} is declared twice", node)
            if node.data == "enum_range":
                if not all(end[1:].isdigit() for end in rest):
                    raise blocks.domain.error("a range of values runs between two numbers", node)
                rest = [f"@{i}" for i in range(int(rest[0][1:]), int(rest[1][1:]) + 1)]
            if node.data == "enum_type":
                rest = [f"@{value.removeprefix('@')}" for value in rest]
            if node.data == "object_type":
                if rest[0] not in ("object", *self.members):
                    raise blocks.domain.error(f"unknown type '{rest[0]}'", node)
                parents[name] = rest.pop()
            self.members[name] = rest
        for block in (blocks.domain, *blocks.facts):
            for node in block.entries("objects"):
                owner, *names = node.children
                self.of_type(owner, block)
                while owner in parents:
                    self.members[owner] += [name.lstrip("$@") for name in names]
                    if len(set(self.members[owner])) < len(self.members[owner]):
                        raise block.error(f"an object of type {owner} is listed twice", node)
                    owner = parents[owner]

    def _declare(self, node: Node, domain: Block) -> None:
        name, parameters, role, value_type, *settings = node.children
        if name in self.by_name:
            raise domain.error(f"{name} is declared twice", name)
        if role not in _ROLES:
            raise domain.error(f"unknown kind of fluent '{role}'{suggestion(role, _ROLES)}", role)
        types = parameters.children if parameters else []
        for each in [*types, *[value_type] * (value_type not in _KINDS)]:
            self.of_type(each, domain)
        at = domain.at(name)
        fluent = Fluent(str(name), list(map(str, types)), str(role), str(value_type), at)
        for word, value in (setting.children for setting in settings):
            if word not in ("default", "level"):
                raise domain.error(f"expected default or level, not '{word}'", word)
            if word == "default":
                fluent.default = self._literal(fluent, value, domain.at(value))
        self.by_name[fluent.name] = fluent

    def _read_fact(self, fact: Node, role: str, block: Block) -> None:
        negation, name, arguments, given = fact.children
        if (fluent := self.by_name.get(name)) is None or fluent.role != role:
            known = [each.name for each in self.by_name.values() if each.role == role]
            raise block.error(f"there is no {role} '{name}'{suggestion(name, known)}", name)
        tokens = arguments.children if arguments else []
        if len(tokens) != len(fluent.types):
            raise block.error(f"{name} takes {len(fluent.types)} objects, not {len(tokens)}", name)
        for token, type_name in zip(tokens, fluent.types, strict=True):
            if self.object(token, type_name) is None:
                raise block.error(f"{token} is not an object of type {type_name}", token)
        key = tuple(self.object(*pair) or "" for pair in zip(tokens, fluent.types, strict=True))
        if negation and given:
            raise block.error("give either ~ or a value", fact)
        text = given or ("false" if negation else "true")
        value = self._literal(fluent, text, block.at(given or name))
        if fluent.values.setdefault(key, value) != value:
            raise block.error(f"{fluent.ground_name(key)} is given two different values", name)

    def _override(self, name: str, text: str) -> None:
        """Set one ground non-fluent, or all that have this name."""
        constants = [fluent for fluent in self.by_name.values() if fluent.role == CONSTANT]
        wanted = [fluent for fluent in constants if fluent.name == name.partition("(")[0]]
        ground = [(f, key) for f in wanted for key in self.keys(f)]
        found = [(f, key) for f, key in ground if name in (f.name, f.ground_name(key))]
        if not found:
            hint = suggestion(name, [fluent.name for fluent in constants])
            raise InputError(f"--set: there is no non-fluent '{name}'{hint}")
        for fluent, key in found:
            fluent.values[key] = self._literal(fluent, text, None)

    def _literal(self, fluent: Fluent, text: str, at: Position | None) -> Value:
        if fluent.kind is not Kind.NAMED and text in ("true", "false"):
            truth = str(text) == "true"
            return {Kind.BOOL: truth, Kind.INT: int(truth), Kind.REAL: float(truth)}[fluent.kind]
        if fluent.kind is Kind.NAMED and (name := self.object(text, fluent.range)):
            return name
        spelled = "".join(text.split()).replace("pos-inf", "inf").replace("neg-inf", "-inf")
        try:
            number = float(spelled)
        except ValueError:
            number = math.nan
        if fluent.kind is Kind.REAL and not math.isnan(number):
            return number
        if fluent.kind is Kind.INT and number.is_integer():
            return int(number)
        options = f" ({listing(self.members[fluent.range])})" if fluent.kind is Kind.NAMED else ""
        cause = f"{fluent.name} is of type {fluent.range}{options}, so it cannot be {text}"
        raise InputError(cause, at)
