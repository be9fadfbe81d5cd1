"""The network that a question is about: a static one, or a decision process unrolled far enough."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from planner.formats import gm, reading, uai
from planner.inference.questions import Inquiry, Question
from planner.inference.unrolling import given_choices, policy_choices, unrolled
from planner.model.mdp import Model
from planner.model.network import Network
from planner.runtime.errors import InputError, Source
from planner.solution.solution import Solution

_TIME = re.compile(r"@(\d+)(?![\w(),]*\))")
_MOST_STEPS = 10_000


def open_subject(
    name: str, instance: str | None, parameters: Mapping[str, str], query_file: Path | None = None
) -> Network | Model:
    if instance is not None or not reading.is_network(source := reading.find_source(name)):
        return reading.open_model(name, instance, parameters)
    indices = (
        gm.read_gm_query(Source.read(query_file)).indices
        if query_file and reading.is_gm(source)
        else None
    )
    return reading.read_network(source, parameters, indices)


def over_time(
    model: Model, policy: Solution | None, actions: Sequence[str], texts: Sequence[str]
) -> Network:
    """As many steps as the texts' names need."""
    times = [int(time) for text in texts for time in _TIME.findall(text)]
    if not times or max(times) > _MOST_STEPS:
        example = f"{model.states[0].name}@3"
        raise InputError(
            f"in a decision process, a name ends in its time from 0 to {_MOST_STEPS:,}, as in {example}"
        )
    names = [
        "action",
        *[
            re.split(r"[\[(]", variable.name)[0]
            for variable in (*model.intermediates, *model.all_action_parameters)
        ],
    ]
    within = re.compile(
        rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?:[\[(][^@]*)?@{max(times)}\b"
    )
    steps = max(times) + any(map(within.search, texts))
    if policy and actions:
        raise InputError("give either a solution folder or --do, not both")
    model = model if policy else reading.for_horizon(model, steps)
    return unrolled(
        model,
        policy_choices(model, policy, steps) if policy else given_choices(model, actions, steps),
    )


def inquiry(
    network: Network, question: Question, query_file: Path | None, evidence_file: Path | None
) -> Inquiry:
    """The files are those of the UAI competition, or the query of a .gm file."""
    known = (
        uai.read_evidence(Source.read(evidence_file), network.variables)
        if evidence_file and not network.is_hybrid
        else {}
    )
    if evidence_file and network.is_hybrid:
        raise InputError("an evidence file numbers finite values; use --given")
    if query_file and reading.is_gm(network.source):
        _, given, names = gm.read_gm_query(Source.read(query_file))
        question = replace(
            question, query=question.query or names, given=[*map("=".join, given), *question.given]
        )
    elif query_file:
        names = [
            variable.name for variable in uai.read_query(Source.read(query_file), network.variables)
        ]
        question = replace(question, query=[*question.query, *names])
    return Inquiry(network, question, known)
