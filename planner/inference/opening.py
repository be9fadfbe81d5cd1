"""The network that a question is about: a static one, or a decision process unrolled far enough."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from planner.formats import reading, uai
from planner.inference.questions import PreparedQuestion, Question
from planner.model.mdp import Model
from planner.model.network import Network
from planner.runtime.errors import InputError, Source

if TYPE_CHECKING:
    from planner.formats.gm import Query
    from planner.solution.solution import Solution

_TIME = re.compile(r"@(\d+)(?![\w(),]*\))")
_MOST_STEPS = 10_000


def open_subject(
    name: str, instance: str | None, parameters: Mapping[str, str], query_file: Path | None = None
) -> Network | Model:
    if instance is not None or not reading.is_network(source := reading.find_source(name)):
        return reading.open_model(name, instance, parameters)
    indices = None
    if query_file and reading.is_gm(source):
        indices = _gm_query(query_file).indices
    return reading.read_network(source, parameters, indices)


def _gm_query(path: Path) -> "Query":
    from planner.formats.gm import read_gm_query  # which imports Lark

    return read_gm_query(Source.read(path))


def over_time(
    model: Model, policy: "Solution | None", actions: Sequence[str], texts: Sequence[str]
) -> Network:
    """Unroll a decision process as far as the names in the texts, such as `up@3`, need."""
    from planner.inference.unrolling import given_choices, policy_choices, unrolled

    times = [int(time) for text in texts for time in _TIME.findall(text)]
    if not times or max(times) > _MOST_STEPS:
        rule = f"in a decision process, a name ends in its time from 0 to {_MOST_STEPS:,}"
        raise InputError(f"{rule}, as in {model.states[0].name}@3")
    # These variables exist only within a step, so naming one at the last time adds a step.
    inner = (*model.intermediates, *model.all_action_parameters)
    names = "|".join(["action", *[re.escape(re.split(r"[\[(]", v.name)[0]) for v in inner]])
    within = re.compile(rf"(?<!\w)(?:{names})(?:[\[(][^@]*)?@{max(times)}\b")
    steps = max(times) + any(map(within.search, texts))
    if policy and actions:
        raise InputError("give either a solution folder or --do, not both")
    if policy:
        return unrolled(model, policy_choices(model, policy, steps))
    model = reading.with_settings(model, model.horizon or max(1, steps), model.discount)
    model = reading.for_horizon(model, steps)
    return unrolled(model, given_choices(model, actions, steps))


def inquiry(
    network: Network, question: Question, query_file: Path | None, evidence_file: Path | None
) -> PreparedQuestion:
    """Complete a question from the UAI competition's files, or from the query of a .gm file."""
    if evidence_file and network.is_hybrid:
        raise InputError("an evidence file numbers finite values; use --given")
    variables = network.variables
    known = uai.read_evidence(Source.read(evidence_file), variables) if evidence_file else {}
    if query_file and reading.is_gm(network.source):
        _, pairs, names = _gm_query(query_file)
        given = [*map("=".join, pairs), *question.given]
        question = replace(question, query=question.query or names, given=given)
    elif query_file:
        names = [variable.name for variable in uai.read_query(Source.read(query_file), variables)]
        question = replace(question, query=[*question.query, *names])
    return PreparedQuestion(network, question, known)
