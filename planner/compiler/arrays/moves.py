"""Where actions lead: to a next state at once, or to a post-decision state with its draws."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from planner.compiler.arrays.chains import Chains, Layout
from planner.compiler.arrays.grid import work_of
from planner.compiler.arrays.stages import Plan, Planner, Remainder, Stage, in_order
from planner.compiler.arrays.terms import Term, Terms, size_of


@dataclass(eq=False)
class Move:
    """The move of one family. Once the chains are built, `node` tells where it leads."""

    inputs: dict[Term, Term]  # the axes of the first array, with their values
    node: Term = field(init=False)


@dataclass
class _Chain:
    moves: list[Move]
    axes: list[Term]
    plan: Plan


class Moves:
    """Plans the moves of all families. Those that go on alike after the decision share one chain."""

    def __init__(self, terms: Terms, states: Sequence[Term]) -> None:
        self._terms, self._states, self._planner = terms, states, Planner(terms, states)
        self._waiting: dict[Remainder, list[Move]] = defaultdict(list)
        self._chains: list[_Chain] = []
        self.work = 0.0  # of building

    def add(self, axes: Sequence[Term], rest: Remainder) -> Move:
        terms = self._terms
        if not rest.draws:
            move = Move(dict(zip(self._states, rest.results, strict=True)))
            move.node = Layout.of(self._states).node(terms, move.inputs)
        else:
            values, rest = self._planner.cut(rest)
            move = Move(in_order(rest.axes, values, axes))
            names = dict(zip(move.inputs, self._unbounded(len(move.inputs)), strict=True))
            names |= {a: terms.axis(("draw", i), 0, a.high) for i, (a, _) in enumerate(rest.draws)}
            self._waiting[rest.mapped(terms.substitution(names))].append(move)
        self.work += work_of(move.inputs.values())
        return move

    def plan(self) -> list[Stage]:
        """Plans the chains, and gives all their stages."""
        for rest, moves in self._waiting.items():
            is_shared = size_of(self._hull(moves)) <= sum(size_of(move.inputs) for move in moves)
            for group in [moves] if is_shared else [[move] for move in moves]:
                axes = self._hull(group)
                bounded = dict(zip(self._unbounded(len(axes)), axes, strict=True))
                plan = self._planner.plan(axes, rest.mapped(self._terms.substitution(bounded)))
                self._chains.append(_Chain(group, axes, plan))
        stages = [stage for chain in self._chains for stage in chain.plan.all_stages]
        self.work += sum(stage.work for stage in stages)
        return stages

    @property
    def operations(self) -> int:
        """An expectation errs by at most this many roundings of the largest value."""
        widths = [[s.outcome.size for s in path] for c in self._chains for path in c.plan.paths()]
        return 2 + max((sum(2 * n + 2 for n in each if n > 1) for each in widths), default=0)

    def build(self, chains: Chains) -> None:
        terms = self._terms
        for chain in self._chains:
            layout = chains.add_plan(chain.plan, self._states)
            for move in chain.moves:
                own = [terms.within(x, a.low, a.high) for a, x in move.inputs.items()]
                move.node = layout.node(terms, dict(zip(chain.axes, own, strict=True)))

    def _unbounded(self, count: int) -> list[Term]:
        return [self._terms.axis(("input", i), -float("inf"), float("inf")) for i in range(count)]

    def _hull(self, moves: Sequence[Move]) -> list[Term]:
        return [
            self._terms.axis(("input", i), min(a.low for a in own), max(a.high for a in own))
            for i, own in enumerate(zip(*[move.inputs for move in moves], strict=True))
        ]
