"""Make the quotient of a model: a smaller model with one variable for each class of objects.

Each value of such a count stands for one state of the objects, its representative. An expression of
the quotient is that of the model, read at the representative. An action that names objects becomes
one action for each way in which those can be: their local states are then fixed in the
representative, and the action is legal only where the count has such objects.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from planner.compiler.ordering import variable_order
from planner.compiler.problem import compile_start
from planner.compiler.symmetry.chances import Chances
from planner.compiler.symmetry.objects import ActionOrbit, Named, ObjectClass, action_orbits
from planner.diagrams.algebra import ROUNDING
from planner.diagrams.counts import joint_value, rank_of
from planner.diagrams.manager import AddManager, Budget, OutOfWork, finite_range
from planner.model import build
from planner.model.expressions import (
    FALSE,
    ONE,
    TRUE,
    Categorical,
    Certain,
    Const,
    Expr,
    Read,
    Switch,
    is_random,
)
from planner.model.mdp import Action, Initial, LocatedExpr, Model, parents_first
from planner.model.quotient import Indices, Quotient, multisets
from planner.model.variables import Finite, Variable

_MOST_ACTIONS = 2000


class Counted(NamedTuple):
    model: Model
    quotient: Quotient
    chance_error: float  # a bound on the relative error of any chance of one step, or of the start
    largest_reward: float  # a bound on the size of any finite reward


class _Representative(build.Substitution):
    """Reads variables from counts. Each has its count, and its position for each value of that."""

    def __init__(
        self, places: Mapping[Variable, tuple[Variable, Indices]], others: "_Representative | None"
    ) -> None:
        super().__init__(dict.fromkeys(places, 0), others)
        self._places: dict[Variable, tuple[Variable, Indices]] = {
            **(others._places if others else {}),
            **places,
        }
        self._reads: dict[Variable, Expr] = {}

    def _rebuilt(self, e: Expr) -> Expr:
        match e:
            case Read(variable):
                if variable not in self._reads:
                    values = [Const(value) for value in variable.domain.values]
                    self._reads[variable] = self._branching(variable, values)
                return self._reads[variable]
            case Switch(variable) if variable in self._places:
                return self._branching(variable, list(map(self.of, e.branches())))
        return super()._rebuilt(e)

    def _branching(self, variable: Variable, branches: Sequence[Expr]) -> Expr:
        count, positions = self._places[variable]
        return build.switch(count, [branches[position] for position in positions.tolist()])


def counted(
    model: Model, classes: Sequence[ObjectClass], firsts: Indices, budget: Budget, entries: float
) -> Counted:
    """`OutOfWork` is raised if the quotient's tables would have more than so many entries."""
    return _Builder(model, classes, budget, entries).counted(firsts)


class _Builder:
    def __init__(
        self, model: Model, classes: Sequence[ObjectClass], budget: Budget, entries: float
    ) -> None:
        self._model, self._classes, self._at = model, classes, model.reward.at
        self._counts = [
            Variable(f"count of {each.objects[0][0].name}", Finite(range(each.size)))
            for each in classes
        ]
        self._count_of = {
            variable: count
            for count, each in zip(self._counts, classes, strict=True)
            for variables in each.objects
            for variable in variables
        }
        self._states = tuple(dict.fromkeys(self._count_of.get(v, v) for v in model.states))
        order = [self._count_of.get(v, v) for v in variable_order(model)]
        own = [variable for each in classes for x in each.objects for variable in x]
        variables = list(dict.fromkeys([*order, *model.dynamics, *own]))
        self._chances = Chances(AddManager(variables, budget=budget), self._at, entries)
        self._private, self._shared = self._split_draws()
        places = {v: x for g in range(len(classes)) for v, x in self._arranged(g, {})[0].items()}
        self._usual = _Representative(places, None)

    def counted(self, firsts: Indices) -> Counted:
        model, actions = self._model, list[Action]()
        starts, named, images = dict[int, int](), dict[int, tuple[Named, ...]](), list[int]()
        for orbit in action_orbits(self._classes, firsts):
            if len(actions) + orbit.cases.max() >= _MOST_ACTIONS:
                raise OutOfWork
            starts |= dict.fromkeys(orbit.members, len(images))
            named |= orbit.members
            images += (orbit.cases + len(actions)).tolist()
            actions += self._cases(orbit)
        places = {state: place for place, state in enumerate(model.states)}
        numbered = [[[places[v] for v in x] for x in each.objects] for each in self._classes]
        groups = dict(zip(self._counts, numbered, strict=True))
        quotient = Quotient(
            [len(state.domain) for state in model.states],
            [groups.get(state) or [[places[state]]] for state in self._states],
            [[numbered[group][n] for group, n in named[first]] for first in firsts.tolist()],
            [starts[first] for first in firsts.tolist()],
            images,
        )
        smaller = self._smaller(actions)
        objects = sum(len(each.objects) for each in self._classes)
        # Scaling a row to the sum 1 doubles its error. A joint initial state multiplies all draws.
        roundings = 2 * objects * self._chances.roundings + 8 * len(model.states)
        return Counted(smaller, quotient, roundings * ROUNDING, self._largest_reward(actions))

    def _split_draws(self) -> tuple[list[set[Variable]], set[Variable]]:
        """For each class, the draws that bear on one of its objects alone; and the others that
        bear on the next state."""
        model = self._model

        def draws(states: Sequence[Variable]) -> set[Variable]:
            return model.ancestors_of({state.primed for state in states}) & model.dynamics.keys()

        own = [[draws(variables) for variables in each.objects] for each in self._classes]
        uses = Counter(variable for each in own for drawn in each for variable in drawn)
        shared = draws([state for state in model.states if state not in self._count_of])
        shared |= {variable for variable, count in uses.items() if count > 1}
        return [set().union(*each) - shared for each in own], shared

    def _arranged(
        self, group: int, fixed: Mapping[int, int]
    ) -> tuple[dict[Variable, tuple[Variable, Indices]], Expr]:
        """The representatives in which some objects of a class have fixed local states, and the
        condition that the count has such objects."""
        each, count = self._classes[group], self._counts[group]
        size, kinds = len(each.objects), each.local_states
        left = multisets(size, kinds).counts - np.bincount([*fixed.values()], minlength=kinds)
        is_possible = (left >= 0).all(axis=1)
        left[~is_possible] = left[is_possible][0]
        local = np.empty((len(left), size), np.int64)
        rest = np.repeat(np.tile(np.arange(kinds), len(left)), left.ravel())
        local[:, [n for n in range(size) if n not in fixed]] = rest.reshape(len(left), -1)
        local[:, list(fixed)] = list(fixed.values())
        shape = [len(variable.domain) for variable in each.objects[0]]
        places = {
            variable: (count, positions)
            for variables, column in zip(each.objects, local.T, strict=True)
            for variable, positions in zip(variables, np.unravel_index(column, shape), strict=True)
        }
        return places, build.switch(count, [TRUE if x else FALSE for x in np.ravel(is_possible)])

    def _cases(self, orbit: ActionOrbit) -> list[Action]:
        number, named = next(iter(orbit.members.items()))
        shape = [self._classes[group].local_states for group, _ in named]
        _, firsts = np.unique(orbit.cases, return_index=True)
        return [
            self._case(number, dict(zip(named, map(int, np.unravel_index(n, shape)), strict=True)))
            for n in firsts
        ]

    def _case(self, number: int, fixed: Mapping[Named, int]) -> Action:
        """The model's action where the objects that it names have these local states."""
        self._chances.manager.budget.poll()
        action, conditions = self._model.actions[number], []
        places: dict[Variable, tuple[Variable, Indices]] = {}
        for group in dict.fromkeys(each.group for each in fixed):
            own, condition = self._arranged(
                group, {n: x for (g, n), x in fixed.items() if g == group}
            )
            places |= own
            conditions.append(condition)
        read = (_Representative(places, self._usual) if places else self._usual).of
        draws = {v: LocatedExpr(read(e), at) for v, (e, at) in action.dynamics.items()}
        # The reward keeps the objects' own draws. Its mean needs no link from these to the counts.
        needed = self._shared | self._model.ancestors_of(self._model.reward.expression.reads)
        dynamics = {variable: draw for variable, draw in draws.items() if variable in needed}
        # A shared value that is certain links no objects, and need not be a parent of a count.
        certain = {v for v in self._shared if not is_random(draws[v].expression)}
        for each, count, private in zip(self._classes, self._counts, self._private, strict=True):
            objects = [tuple(variable.primed for variable in x) for x in each.objects]
            averaged = {v: x for v, x in draws.items() if v in private or v in certain}
            draw = self._chances.of_count(objects, averaged)
            dynamics[count.primed] = LocatedExpr(draw, self._at)
        legal = build.call("and", [*conditions, read(action.legal.expression)], self._at)
        return replace(
            action,
            name=f"{action.name} {list(fixed.values())}" if fixed else action.name,
            legal=action.legal._replace(expression=legal),
            dynamics=dynamics,
            reward=action.reward._replace(expression=read(action.reward.expression)),
        )

    def _smaller(self, actions: Sequence[Action]) -> Model:
        model = self._model
        choice = Variable("action", Finite(tuple(action.name for action in actions)))

        def joined(each: Sequence[LocatedExpr]) -> LocatedExpr:
            return LocatedExpr(build.switch(choice, [e for e, _ in each]), each[0].at)

        return Model(
            model.source,
            self._states,
            (choice,),
            {v: joined([action.dynamics[v] for action in actions]) for v in actions[0].dynamics},
            joined([action.legal for action in actions]),
            joined([action.reward for action in actions]),
            model.terminal._replace(expression=self._usual.of(model.terminal.expression)),
            model.initial and self._initial(model.initial),
            clock=model.clock,
            has_counts=True,
            minimizes=model.minimizes,
            ranges_hold_for_ever=model.ranges_hold_for_ever,
            discount=model.discount,
            horizon=model.horizon,
        )

    def _initial(self, initial: Initial) -> Initial:
        """The initial state need not be symmetric. Objects that start independently are counted as
        in a step."""
        owners = {variable: x for each in self._classes for x in each.objects for variable in x}
        if initial.weight or any(
            owners[parent] is not owners.get(variable)
            for variable, (e, _) in initial.draws.items()
            for parent in e.reads & owners.keys()
        ):
            return Initial({}, LocatedExpr(self._joint_start(), self._at))
        draws = {v: draw for v, draw in initial.draws.items() if v not in owners}
        for each, count in zip(self._classes, self._counts, strict=True):
            own = {v: initial.draws.get(v) or self._uniform(v) for x in each.objects for v in x}
            draw = self._chances.of_count(each.objects, parents_first(own))
            draws[count] = LocatedExpr(draw, self._at)
        return Initial(draws)

    def _uniform(self, variable: Variable) -> LocatedExpr:
        outcomes = tuple(Certain(Const(value), self._at) for value in variable.domain.values)
        return LocatedExpr(Categorical(outcomes, (ONE,) * len(outcomes), True, self._at), self._at)

    def _joint_start(self) -> Expr:
        """The weight of each initial state of the quotient, as the sum over the states it stands for."""
        manager = self._chances.manager
        start = compile_start(self._model, manager, self._chances.compiler)
        joint = start.weight
        for variable in start.network.cpds:
            table = start.network.table(variable)
            joint *= manager.relation(variable, table, list(map(manager.outcomes, table.leaves())))
        for each, count in zip(self._classes, self._counts, strict=True):
            arities = [len(variable.domain) for variable in each.objects[0]]
            local = [joint_value(list(map(manager.index, x)), arities) for x in each.objects]
            gap = rank_of(local, each.local_states) - manager.index(count)
            joint *= gap.relabel((gap.leaves() == 0).astype(float))
            joint = joint.sum_out([manager.numbers[v] for x in each.objects for v in x])
        return self._chances.expression(joint, list(map(Const, joint.leaves().tolist())))

    def _largest_reward(self, actions: Sequence[Action]) -> float:
        def size(term: Expr) -> float:
            return max(map(abs, finite_range(self._chances.compiler.compile(term).diagram)))

        each = [build.terms(action.reward.expression) for action in actions]
        return max(math.fsum(abs(factor) * size(term) for factor, term in terms) for terms in each)
