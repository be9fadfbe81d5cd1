"""Make a compiled problem smaller, without changing any value in the states that are solved."""

from dataclasses import replace
from functools import cache

from planner.diagrams.space import Add, Step
from planner.factors.problem import ActionFactors, Problem


def reduced(problem: Problem, solved: Add) -> Problem:
    """Drop the tests that cannot differ among the solved states, and then the variables that can
    affect no reward. In a group of which one boolean is true, this leaves few tests of the group."""
    space = problem.space

    @cache
    def simpler(f: Add) -> Add:
        return f if solved.equals(1) else min(f, f.restrict(solved), key=Add.size)

    support = cache(lambda f: space.support(simpler(f)))
    masks = [
        problem.terminal,
        *problem.shared_reward,
        *[f for a in problem.actions for f in (a.legal, *a.reward)],
    ]
    relevant = set().union(*map(support, masks))
    tables = {pair for action in problem.actions for stage in action.step for pair in stage.items()}
    while more := set().union(*[support(table) for v, table in tables if v in relevant]) - relevant:
        relevant |= more

    def step(stages: Step) -> Step:
        return [
            {v: simpler(table) for v, table in stage.items() if v in relevant} for stage in stages
        ]

    def action(a: ActionFactors) -> ActionFactors:
        return replace(
            a, legal=simpler(a.legal), reward=list(map(simpler, a.reward)), step=step(a.step)
        )

    return replace(
        problem,
        states=[state for state in problem.states if state in relevant] or problem.states[:1],
        actions=list(map(action, problem.actions)),
        shared_reward=list(map(simpler, problem.shared_reward)),
        terminal=simpler(problem.terminal),
    )
