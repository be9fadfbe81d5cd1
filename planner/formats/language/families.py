"""Ground a family of actions, such as `order[q in 0..800]`, once for all its members.

Each index becomes an expression that looks up its value by the action. Fixing the action then gives
what grounding that member alone would give. Where a member needs its index as a constant, grounding
the family fails, and the reader takes the members one by one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from planner.model import build
from planner.model.expressions import Const, Expr, MemberDraw, Read
from planner.model.mdp import LocatedExpr
from planner.model.variables import Value, Variable

E = TypeVar("E", bound=Expr)


class Tuning(NamedTuple):
    fewest_members: int = 4
    fewest_with_draws: int = 24  # of their own, each of which is a variable that the family reads


TUNING = Tuning()


class NotAlike(Exception):
    """The members of a family must be grounded one by one."""


@dataclass
class Members:
    """The actions of a family, which are the values of `choice` from `first` on."""

    choice: Variable
    first: int
    keys: Sequence[tuple[Value, ...]]
    depth: int  # the number of indices of the loops around the family
    # For each `let` that draws, the variable and the distribution of each member.
    draws: list[list[tuple[Variable, LocatedExpr]]] = field(default_factory=list)

    def index(self, place: int) -> Expr:
        """The value of one of the family's indices."""
        return self._by_member([Const(key[place]) for key in self.keys])

    def each(self, ground: Callable[[build.Substitution], Expr]) -> Expr:
        """An expression that is grounded for each member, given the means to fix the action."""
        numbers = range(self.first, self.first + len(self.keys))
        return self._by_member([ground(build.Substitution({self.choice: n})) for n in numbers])

    def own(self, draw: E) -> E:
        """Mark a draw as one that each member states for itself, so that learning pools no rows."""
        draw.reads |= {self.choice}
        return draw

    def drawn(
        self,
        shared: Variable,
        distribution: LocatedExpr,
        variable: Callable[[tuple[Value, ...], Expr], Variable],
    ) -> Expr:
        """What a `let` that draws stands for. `variable` makes that of a member, from its draw."""
        if len(self.keys) < TUNING.fewest_with_draws:
            raise NotAlike
        own = []
        for number, key in enumerate(self.keys, self.first):
            draw = build.given(distribution.expression, {self.choice: number})
            own.append((variable(key, draw), LocatedExpr(draw, distribution.at)))
        self.draws.append(own)
        reads: dict[int, Expr] = {n: Read(v) for n, (v, _) in enumerate(own, self.first)}
        return MemberDraw(self.choice, reads, reads[self.first], shared, distribution.expression)

    def _by_member(self, cases: Sequence[Expr]) -> Expr:
        return build.override(self.choice, dict(enumerate(cases, self.first)), cases[0])
