"""Simulate the solution of a POMDP."""

from dataclasses import replace
from typing import NamedTuple

from planner.formats.beliefs import Mixture
from planner.model.mdp import Model
from planner.pomdp.agent import Agent
from planner.pomdp.plans import Point
from planner.pomdp.policy_graphs import exported_graph
from planner.runtime.errors import InputError
from planner.simulation.rollout import Outcome, simulate_hidden
from planner.solution.controllers import ENDED, GraphPilot, Pilot
from planner.solution.graph import Seen
from planner.solution.solution import Solution


class Settings(NamedTuple):
    episodes: int
    seed: int
    records: bool
    replans: bool
    traces_beliefs: bool


class BeliefPilot(Pilot):
    """Its situations are beliefs."""

    def __init__(self, first: Agent, count: int) -> None:
        super().__init__(first.engine.model.observations, count)
        self._agents = [first]
        self._numbers: dict[Point, int] = {}
        self._following: dict[tuple[int, Seen], int] = {}

    def action(self, situation: int) -> int:
        return self._agents[situation].choice

    def after(self, situation: int, seen: Seen) -> int:
        if (situation, seen) not in self._following:
            agent = self._agents[situation].updated(self.action(situation), seen)
            if not agent.steps_to_go:
                return ENDED
            if agent.point not in self._numbers:
                self._numbers[agent.point] = len(self._agents)
                self._agents.append(agent)
            self._following[situation, seen] = self._numbers[agent.point]
        return self._following[situation, seen]


def simulate(
    model: Model, solution: Solution, belief: Mixture | None, settings: Settings
) -> Outcome:
    graph, agent = solution.graph, None
    assert graph
    if belief or settings.replans or settings.traces_beliefs:
        agent = Agent(model, solution, belief)
    if (agent.value if agent else solution.summary["value"]) == float("-inf"):
        raise InputError(
            "this policy risks an illegal action or a reward of -inf, so it earns -inf"
        )
    pilot: Pilot
    if agent and settings.replans:
        pilot = BeliefPilot(agent, settings.episodes)
    else:
        if agent and belief and agent.steps_to_go:
            graph = exported_graph(agent.engine, agent.plan(), is_whole=False)
        pilot = GraphPilot(replace(graph, observations=model.observations), settings.episodes)
    outcome = simulate_hidden(model, solution, pilot, settings.seed, belief, settings.records)
    if agent and settings.traces_beliefs:
        for number, (action, seen) in enumerate(pilot.history):
            outcome.trace[number] = outcome.trace[number]._replace(belief=agent.belief)
            agent = agent.updated(action, seen)
    return outcome
