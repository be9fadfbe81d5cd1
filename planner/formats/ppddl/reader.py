"""Read a PPDDL domain and problem into the one model. docs/ppddl.md tells what is solved."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

from planner.formats.ppddl.declarations import Declarations
from planner.formats.ppddl.encoding import Encoding
from planner.formats.ppddl.grounding import GroundAction, GroundProblem, ground
from planner.formats.ppddl.instances import Change, Effect, Instantiator, Payment
from planner.formats.ppddl.logic import ALWAYS, NEVER, Literal, junction, negated, shown, simplified
from planner.formats.ppddl.objectives import (
    OBJECTIVE,
    PROBABILITY,
    PROBLEM,
    REWARD,
    STEPS,
    Aim,
    aim_of,
    check_parameters,
)
from planner.formats.ppddl.relaxing import most_outcomes, relaxed, reward_range
from planner.formats.ppddl.syntax import parse
from planner.model import build
from planner.model.expressions import FALSE, ZERO, Expr
from planner.model.mdp import Initial, LocatedExpr, Model, Objective
from planner.model.relaxation import Relaxation
from planner.model.settings import checked_horizon
from planner.model.variables import Finite, Variable
from planner.runtime.errors import Position, Source

# No name in a file can hold a parenthesis.
_WAIT, _GIVE_UP, _GIVEN_UP = ("(wait)",), ("(give-up)",), ("(given-up)",)
_KINDS: dict[str, Any] = {PROBABILITY: "probability", STEPS: "arrival", REWARD: "total"}


def read_ppddl(sources: Sequence[Source], parameters: Mapping[str, str]) -> Model:
    check_parameters(parameters)
    domain, problem = parse(sources, parameters.get(PROBLEM))
    declared = Declarations(domain, problem)
    instances = Instantiator(declared, problem.entries(":init"))
    goal, paid, horizon = map(problem.section, (":goal", ":goal-reward", ":horizon"))
    found = ground(declared, instances, instances.condition(goal.items[1], {}) if goal else NEVER)
    goal_reward = instances.number(paid.items[1], {}) if paid else Fraction(0)
    aim = aim_of(problem, found, goal_reward, parameters)
    notes = [*declared.notes, *aim.notes]
    if goal and found.goal == NEVER:
        notes.append(f"{goal.at}: no sequence of actions can make this goal true")
    whole = Source(sources[-1].name, "\n".join(source.text for source in sources))
    steps = float(instances.number(horizon.items[1], {})) if horizon else math.inf if goal else None
    return replace(
        _model(whole, _restated(found, aim, problem.at), aim, (goal or problem).at),
        horizon=None if steps is None else checked_horizon(steps, horizon.at if horizon else None),
        parameters={**parameters, OBJECTIVE: aim.objective},
        notes=tuple(notes),
    )


def _restated(problem: GroundProblem, aim: Aim, at: Position) -> GroundProblem:
    """The problem with the objective's payments, and with an action for dead ends if those do not
    end the run. A model needs a variable and an action, even if the problem has none."""
    actions, atoms = list(problem.actions), problem.atoms or [_GIVEN_UP]
    if aim.penalty is not None:
        atoms, leaves = [*problem.atoms, _GIVEN_UP], [Change(ALWAYS, (), _GIVEN_UP, True)]
    elif aim.objective == STEPS or not actions:
        is_stuck = negated(junction(False, [action.precondition for action in actions]))
        may_wait = is_stuck if aim.objective == STEPS else NEVER
        actions += [GroundAction(_WAIT, may_wait, Effect(), at)]
    if aim.objective != REWARD:
        payments = [Payment(ALWAYS, (), Fraction(-1))] * (aim.objective == STEPS)
        actions = [
            GroundAction(name, test, Effect(e.draws, e.changes, payments), place)
            for name, test, e, place in actions
        ]
    if aim.penalty is not None:
        effect = Effect([], leaves, [Payment(ALWAYS, (), -aim.penalty)])
        actions.append(GroundAction(_GIVE_UP, Literal(_GIVEN_UP, False), effect, at))
    return problem._replace(atoms=atoms, actions=actions)


def _model(source: Source, problem: GroundProblem, aim: Aim, at: Position) -> Model:
    encoding = Encoding(problem, at)
    states, goal = encoding.states, encoding.test(problem.goal)
    action = Variable("action", Finite(tuple(shown(each.name) for each in problem.actions)))
    reached = build.Renamed({state: state.primed for state in states}).of(goal)
    arrival = build.cases([(reached, encoding.number(aim.goal_reward))], ZERO)
    draws, rewards = defaultdict[Variable, dict[int, Expr]](dict), []
    for number, each in enumerate(problem.actions):
        drawn, reward = encoding.step(each)
        for variable, distribution in drawn.items():
            draws[variable][number] = distribution
        may_arrive = aim.goal_reward and not reached.reads.isdisjoint(drawn)
        rewards.append(build.call("+", [reward, arrival], each.at) if may_arrive else reward)
    usual: dict[Variable, Expr] = {state.primed: encoding.kept(state) for state in states}
    usual = {v: encoding.certain(v, 0) for v in draws if v not in usual} | usual
    legal = [encoding.test(each.precondition) for each in problem.actions]
    ends = [goal]
    if aim.penalty is not None:
        ends.append(encoding.test(Literal(_GIVEN_UP, True)))
    elif aim.objective != STEPS:
        ends.append(build.call("not", [build.call("or", list(dict.fromkeys(legal)), at)], at))
    return Model(
        source,
        tuple(states),
        (action,),
        {v: LocatedExpr(build.override(action, draws[v], x), at) for v, x in usual.items()},
        LocatedExpr(build.override(action, dict(enumerate(legal)), FALSE), at),
        LocatedExpr(build.switch(action, rewards), at),
        LocatedExpr(build.call("or", ends, at), at),
        Initial(encoding.first_draws(problem.initial)),
        minimizes=aim.minimizes,
        objective=Objective(_KINDS[aim.objective], LocatedExpr(goal, at)),
        relaxation=_relaxation(problem, aim, encoding),
    )


def _relaxation(problem: GroundProblem, aim: Aim, encoding: Encoding) -> Relaxation:
    actions, goal = problem.actions, problem.goal
    other_end = None if aim.objective == STEPS else 0.0
    if aim.penalty is not None:
        actions, other_end = actions[:-1], -float(aim.penalty)
        goal = junction(False, [goal, Literal(_GIVEN_UP, True)])
    certain = {c.atom for c in problem.initial.changes if not c.outcomes}
    drawn = {c.atom for c in problem.initial.changes} - certain
    at_first = simplified(problem.goal, lambda atom: None if atom in drawn else atom in certain)
    return Relaxation(
        partial(relaxed, actions, goal, encoding),
        reward_range([action.effect for action in actions]),
        float(aim.goal_reward),
        other_end,
        max(most_outcomes(action.effect) for action in problem.actions),
        at_first != NEVER,
    )
