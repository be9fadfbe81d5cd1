"""Whether a run may go on from an earlier one, and with which options."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from planner.mdp.options import Options
from planner.model.mdp import Model
from planner.runtime.errors import InputError, Source
from planner.solution.solution import Solution

_FREE = ("threads", "time_limit", "memory_limit")  # these change no result
_RENEWABLE = ("horizon", "tolerance")


def lasting_options(options: Options) -> dict[str, Any]:
    """Those that a resumed run inherits."""
    usual = asdict(Options())
    return {k: x for k, x in asdict(options).items() if x != usual[k] and k not in _FREE}


def inherited(earlier: Solution, options: Mapping[str, Any]) -> Options:
    """The earlier options, with the limits, the horizon and the tolerance that are given now."""
    if earlier.is_optimum:
        raise _cannot("it is the result of an optimisation")
    before, now = earlier.summary["options"], Options(**options)
    given = lasting_options(now)
    if given.get("backend") == earlier.summary["backend"]:
        del given["backend"]
    for name, value in given.items():
        old = earlier.summary["discount"] if name == "discount" else before.get(name)
        if name not in _RENEWABLE and value != old:
            flag = f"--{name.replace('_', '-')}"
            raise _cannot(f"it was run without {flag}" if old is None else f"it has {flag} {old}")
    return Options(**before | given | {name: getattr(now, name) for name in _FREE})


def check_same_model(earlier: Solution, model: Model, initial: Sequence[Source]) -> None:
    if _lines(model.source.text) != _lines(earlier.model_text):
        raise _cannot(f"{model.source.name} differs from the model that it holds")
    if dict(model.parameters) != (parameters := earlier.summary["parameters"]):
        settings = " ".join(f"--set {name}={value}" for name, value in parameters.items())
        raise _cannot(f"it has {settings or 'no --set'}")
    may_end = model.concurrency and model.terminal.expression.reads
    is_old = "reader_version" not in earlier.summary
    if is_old and may_end and "state-invariants" in earlier.model_text:
        raise _cannot("planner 0.1.0 made it, and did not test the state invariants")
    if bool(earlier.graph) != bool(model.observations):
        raise _cannot(f"it was run {'without' if earlier.graph else 'with'} --fully-observable")
    if [s.text for s in initial] != [s.text for s in earlier.initial_sources]:
        raise _cannot("it has another first state than --initial gives")


def _lines(text: str) -> list[str]:
    """Indentation counts in the language, but line ends and empty lines do not."""
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _cannot(cause: str) -> InputError:
    return InputError(
        f"cannot resume the earlier run, as {cause}; to start anew, choose another --out"
    )
