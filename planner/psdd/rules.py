"""A constraint as one file or one generator states it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from planner.model.expressions import Expr
from planner.psdd.circuit import Circuit
from planner.psdd.encoding import Encoding
from planner.runtime.errors import Position

Clause: TypeAlias = tuple[int, ...]
"""As in DIMACS: bit b is b + 1, and its negation is -(b + 1)."""


class Rule(NamedTuple):
    form: Clause | Expr | Circuit
    text: str
    at: Position | None = None

    def __str__(self) -> str:
        return f"'{self.text}' ({self.at.source.name}:{self.at.line})" if self.at else self.text


@dataclass(frozen=True, eq=False)
class Part:
    """The rules of one file or generator, over its own variables."""

    name: str
    encoding: Encoding
    rules: Sequence[Rule]

    @property
    def circuit(self) -> Circuit | None:
        """The part's circuit, if it needs no compiling."""
        return next((rule.form for rule in self.rules if isinstance(rule.form, Circuit)), None)
