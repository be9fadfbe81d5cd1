"""The kernel's AND/OR search, set up on the pseudo tree with mini-buckets as its heuristic."""

import math
from collections.abc import Sequence, Set
from typing import NamedTuple

from planner._kernel import AndOr, Method, Role
from planner.diagrams.manager import Budget
from planner.inference.mmap.minibuckets import MiniBuckets
from planner.inference.mmap.pseudo_tree import PseudoTree
from planner.inference.mmap.sums import Sums
from planner.inference.mmap.tables import Assignment, LogTable, conditioned
from planner.model.variables import Variable, size_of

Site = tuple[Role, int, list[int], list[int], list[int], list[int]]


class Tuning(NamedTuple):
    small_sum: int = 300_000  # entries that the kernel sums in the time that Python needs to start


TUNING = Tuning()


class AndOrGraph:
    """An AND/OR search graph (Marinescu, Dechter and Ihler 2018), which grows as it is searched."""

    def __init__(
        self,
        tables: Sequence[LogTable],
        maximised: Set[Variable],
        heuristic: MiniBuckets,
        sums: Sums,
        seed: int,
        budget: Budget,
    ) -> None:
        """The heuristic's order must eliminate the maximised variables last."""
        order = list(heuristic.parts)
        self._leaves = leaves = _Leaves(tables, order, sums)
        self._variables, tree = leaves.variables, leaves.tree
        numbers = {variable: number for number, variable in enumerate(self._variables)}
        listed = list(tables)
        estimates: dict[Variable, list[int]] = {variable: [] for variable in order}
        for source, parts in heuristic.parts.items():
            for part in parts:
                target = tree.lowest(part.message.scope)
                passed: Variable | None = source
                while passed and passed is not target:
                    estimates[passed].append(len(listed))
                    passed = tree.parents[passed]
                listed.append(part.message)

        roles: dict[Variable | None, Role] = {None: Role.CHOICE}
        tops = [numbers[variable] for variable in tree.children[None]]
        sites: list[Site] = [(Role.CHOICE, 1, tops, [], tree.tables[None], [])]
        for variable in reversed(order):
            above, context = roles[tree.parents[variable]], tree.contexts[variable]
            role: Role
            if above is not Role.CHOICE:
                role, context = above, [v for v in context if v not in maximised]
            else:
                role = Role.CHOICE if variable in maximised else leaves.role(variable, maximised)
            roles[variable] = role
            children = [] if role is Role.LARGE_SUM else tree.children[variable]
            below, read = ([numbers[v] for v in each] for each in (children, context))
            costs = tree.tables[variable]
            sites.append((role, len(variable.domain), below, read, costs, estimates[variable]))
        arrays = [([numbers[variable] for variable in scope], logs) for scope, logs in listed]
        self._kernel = AndOr(sites, arrays, leaves.sum, seed, budget)

    @property
    def is_sampled(self) -> bool:
        """Whether the bounds rest on samples."""
        return self._leaves.have_sampled

    def search(self, method: Method, work: int, to_beat: float = -math.inf) -> tuple[float, float]:
        return self._kernel.search(method, work, to_beat)

    def best(self) -> Assignment:
        """The assignment whose value is the lower bound."""
        named = [(self._variables[number], value) for number, value in self._kernel.best()]
        return {variable: value for variable, value in named if variable}


class _Leaves:
    """The sums below the maximised variables. The kernel calls back for the large ones."""

    def __init__(self, tables: Sequence[LogTable], order: Sequence[Variable], sums: Sums) -> None:
        self._tables, self._sums = tables, sums
        self.tree = PseudoTree([table.scope for table in tables], order)
        self.variables = [None, *reversed(order)]
        self.have_sampled = False

    def role(self, top: Variable, maximised: Set[Variable]) -> Role:
        cost = sum(
            size_of([member, *[v for v in self.tree.contexts[member] if v not in maximised]])
            for member in self.tree.subtree(top)
        )
        is_small = cost <= min(TUNING.small_sum, self._sums.most_cost)
        return Role.SMALL_SUM if is_small else Role.LARGE_SUM

    def sum(self, number: int, values: list[int], visits: int) -> tuple[float, float]:
        top, tree = self.variables[number], self.tree
        assert top
        own = [self._tables[place] for member in tree.subtree(top) for place in tree.tables[member]]
        fixed = dict(zip(tree.contexts[top], values, strict=True))
        found = self._sums.of(conditioned(own, fixed), 1 + visits)
        self.have_sampled |= not found.is_exact
        return found.lower, found.upper
