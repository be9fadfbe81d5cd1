"""Questions whose answer is the document that their command prints with `--json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from planner.model.mdp import Model
from planner.model.network import Network
from planner.model.variables import Value, show
from planner.runtime.errors import Source
from planner.runtime.limits import limited


def infer(
    network: Network,
    /,
    *query: str,
    given: Mapping[str, Value] | Sequence[str] = (),
    time_limit: float | None = None,
    memory_limit: float | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The document of `planner infer --json`. The options are that command's, such as `explain=True`."""
    from planner.inference.questions import PreparedQuestion, Question

    with limited(time_limit, memory_limit) as budget:
        inquiry = PreparedQuestion(network, Question(query, _conditions(given), **options))
        return inquiry.answer(budget) | (
            {"samples": inquiry.sampled_cases()} if inquiry.drawn else {}
        )


def plan(
    model: Model, /, *, start: Mapping[str, Value] | None = None, **options: Any
) -> dict[str, Any]:
    """The best fixed sequence of actions. `start` changes the initial state."""
    from planner.api import searching

    return searching.plan(model, start=(start or {}).items(), **options).document


def mmap(
    network: Network,
    /,
    *query: str,
    given: Mapping[str, Value] | Sequence[str] = (),
    **options: Any,
) -> dict[str, Any]:
    """The most likely values of the query variables, with all others summed out."""
    from planner.api import searching
    from planner.inference.questions import PreparedQuestion, Question

    inquiry = PreparedQuestion(network, Question(query, _conditions(given)))
    return searching.marginal_map(inquiry, **options).document


def ssat(path: str | Path, /, **options: Any) -> dict[str, Any]:
    """The probability of an `.sdimacs` formula."""
    from planner.api import searching
    from planner.formats.sdimacs import read_sdimacs

    return searching.stochastic_sat(read_sdimacs(Source.read(Path(path))), **options).document


def _conditions(given: Mapping[str, Value] | Sequence[str]) -> Sequence[str]:
    if isinstance(given, Mapping):
        return [f"{name}={show(x)}" for name, x in given.items()]
    return given
