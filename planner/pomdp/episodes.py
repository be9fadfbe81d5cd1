"""Simulate the solution of a POMDP."""

from collections.abc import Mapping
from typing import NamedTuple, cast

from planner.formats.beliefs import Mixture
from planner.pomdp.agent import Agent
from planner.pomdp.plans import BeliefNode
from planner.pomdp.policy_graphs import exported_graph
from planner.runtime.errors import InputError
from planner.simulation import rollout
from planner.simulation.outcomes import Outcome
from planner.solution.graph import Automaton, FiniteStateController, PolicyGraph, Seen
from planner.solution.solution import Solution


class Settings(NamedTuple):
    """The options of `simulate` that apply to a POMDP."""

    episodes: int
    seed: int
    records: bool
    replans: bool
    traces_beliefs: bool


class BeliefAutomaton:
    """A policy whose nodes are the beliefs that the episodes have met. It plans anew in each."""

    def __init__(self, firsts: Mapping[tuple[int, ...], Agent]) -> None:
        """`firsts` has an agent for each thing that can be seen at the start."""
        self._agents = list(firsts.values())
        self.observations = self._agents[0].engine.model.observations
        self._firsts = {seen: number for number, seen in enumerate(firsts)}
        self._numbers: dict[BeliefNode, int] = {}
        self._following: dict[tuple[int, Seen], int] = {}

    def first(self, seen: tuple[int, ...]) -> int:
        return self._firsts.get(seen, 0)

    def action(self, number: int) -> int:
        return self._agents[number].choice

    def after(self, number: int, seen: Seen) -> int:
        if (number, seen) not in self._following:
            agent = self._agents[number].updated(self.action(number), seen)
            if not agent.steps_to_go:
                return -1
            if agent.belief_node not in self._numbers:
                self._numbers[agent.belief_node] = len(self._agents)
                self._agents.append(agent)
            self._following[number, seen] = self._numbers[agent.belief_node]
        return self._following[number, seen]


def simulate(solution: Solution, belief: Mixture | None, settings: Settings) -> Outcome:
    agents: Mapping[tuple[int, ...], Agent] = {}
    if belief or settings.replans or settings.traces_beliefs:
        agent = Agent(solution, belief)
        agents = {(): agent} if belief else agent.at_starts()
    earned = [agent.earned for agent in agents.values()]
    if (min(earned) if agents else solution.in_rewards["value"]) == float("-inf"):
        raise InputError(
            "this policy risks an illegal action or a reward of -inf, so it earns -inf"
        )
    automaton: Automaton = cast(PolicyGraph, solution.policy)
    if settings.replans:
        automaton = BeliefAutomaton(agents)
    elif belief and agent.steps_to_go:
        automaton, _ = exported_graph(agent.engine, [agent.plan()], is_whole=False)
    controller = FiniteStateController(automaton, settings.episodes)
    outcome = rollout.simulate(
        solution, controller, settings.episodes, settings.seed, belief, records=settings.records
    )
    if settings.traces_beliefs:
        agent = agents[() if belief else controller.first_seen]
        for number, (action, seen) in enumerate(controller.history):
            outcome.trace[number] = outcome.trace[number]._replace(belief=agent.belief)
            agent = agent.updated(action, seen)
    return outcome
