"""Make a compiled problem smaller, without changing any value in the states that are solved."""

from dataclasses import replace
from functools import cache

from planner.compiler.problem import ActionFactors, Problem
from planner.diagrams.manager import Add, Step
from planner.model.variables import BOOL, Variable

_FEWEST_MEMBERS = 4
_GROUPS_TRIED = 6


def one_hot_groups(problem: Problem, solved: Add) -> list[list[Variable]]:
    """Booleans, or numbers from 0 to 1, of which at most one is true in any solved state."""
    manager = problem.manager
    groups: list[tuple[list[Variable], Add]] = []  # each with the states in which a member is true
    for state in problem.states if not solved.equals(1) else ():
        if state.domain.values != BOOL.values or (holds := solved * manager.index(state)).equals(0):
            continue
        recent = range(len(groups) - 1, max(-1, len(groups) - 1 - _GROUPS_TRIED), -1)
        place = next((i for i in recent if (groups[i][1] * manager.index(state)).equals(0)), None)
        members, taken = ([], manager.zero) if place is None else groups.pop(place)
        groups.append(([*members, state], taken.maximum(holds)))
    return [members for members, _ in groups if len(members) >= _FEWEST_MEMBERS]


def reduced(problem: Problem, solved: Add) -> Problem:
    """Drop the tests that cannot differ among the solved states, and then the variables that can
    affect no reward. In a group of which one boolean is true, this leaves few tests of the group."""
    manager, is_whole = problem.manager, solved.equals(1)

    @cache
    def simpler(f: Add) -> Add:
        return f if is_whole else min(f, f.restrict(solved), key=Add.size)

    support = cache(lambda f: manager.support(simpler(f)))
    own = [f for a in problem.actions for f in (a.legal, *a.reward)]
    relevant = set().union(*map(support, [problem.terminal, *problem.shared_reward, *own]))
    cpts = set().union(*[stage.items() for action in problem.actions for stage in action.step])
    while more := set().union(*[support(cpt) for v, cpt in cpts if v in relevant]) - relevant:
        relevant |= more
    if is_whole and relevant.issuperset(problem.states) and all(v in relevant for v, _ in cpts):
        return problem

    def step(stages: Step) -> Step:
        return [{v: simpler(cpt) for v, cpt in each.items() if v in relevant} for each in stages]

    def action(a: ActionFactors) -> ActionFactors:
        legal, reward = simpler(a.legal), list(map(simpler, a.reward))
        return replace(a, legal=legal, reward=reward, step=step(a.step))

    return replace(
        problem,
        states=[state for state in problem.states if state in relevant] or problem.states[:1],
        actions=list(map(action, problem.actions)),
        shared_reward=list(map(simpler, problem.shared_reward)),
        terminal=simpler(problem.terminal),
    )
