"""Every decision on whether a run can go on from an earlier one, and with which options."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from planner.diagrams.algebra import as_diagram
from planner.diagrams.stored import StoredDiagram
from planner.mdp.backups import SolvedStates
from planner.mdp.criteria import Average, Criterion, Total
from planner.mdp.options import POLICY_SEARCH, Options
from planner.model.mdp import Model
from planner.runtime.errors import InputError, Source
from planner.runtime.status import Status
from planner.solution.factored import GreedyPolicy
from planner.solution.solution import Optimum, Solution

_FREE = ("threads", "gives_way", "time_limit", "memory_limit")  # these change no finished result
_RENEWABLE = ("horizon", "tolerance", "solver", "gap")


def lasting_options(options: Options) -> dict[str, Any]:
    """The options that a solution stores, so that a resumed run inherits them."""
    usual = vars(Options())
    return {k: x for k, x in vars(options).items() if x != usual[k] and k not in _FREE}


def inherited_options(earlier: Solution, options: Mapping[str, Any]) -> Options:
    """The earlier options, with the limits, the horizon and the tolerance that are given now."""
    if isinstance(earlier, Optimum):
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
    now, before = getattr(model.source, "matrices", None), earlier.source.matrices
    if _lines(model.source.text) != _lines(earlier.source.text) or (now and not now.equals(before)):
        raise _cannot(f"{model.source.name} differs from the model that it holds")
    if dict(model.parameters) != (parameters := earlier.summary["parameters"]):
        settings = " ".join(f"--set {name}={value}" for name, value in parameters.items())
        raise _cannot(f"it has {settings or 'no --set'}")
    may_end = model.concurrency and model.terminal.expression.reads
    is_old = "reader_version" not in earlier.summary
    if is_old and may_end and "state-invariants" in earlier.source.text:
        raise _cannot("planner 0.1.0 made it, and did not test the state invariants")
    if bool(hidden := earlier.policy.observations) != bool(model.observations):
        raise _cannot(f"it was run {'without' if hidden else 'with'} --fully-observable")
    if [s.text for s in initial] != [s.text for s in earlier.source.initial]:
        raise _cannot("it has another initial state than --initial gives")


def is_the_answer(earlier: Solution, criterion: Criterion, options: Options) -> bool:
    """Whether the earlier run finished just what is asked now."""
    same = earlier.summary["options"] | {"horizon": earlier.summary["horizon"]}
    asked = lasting_options(options) | {"horizon": criterion.horizon}
    is_alike = earlier.is_average == isinstance(criterion, Average)
    return earlier.summary["status"] == Status.SOLVED and is_alike and same == asked


def is_factored(earlier: Solution) -> bool:
    """Such a solution keeps only its action values, and no run can go on from those."""
    return isinstance(earlier.policy, GreedyPolicy)


def is_learned(earlier: Solution) -> bool:
    """Whether the anytime solver made this solution. Only that can go on from its policy and
    bounds."""
    return earlier.summary["backend"] == "learned"


def is_searched(earlier: Solution) -> bool:
    """Whether policy search made this solution. Only that can go on from it."""
    return earlier.summary.get("solver") == POLICY_SEARCH


def is_grid(earlier: Solution) -> bool:
    """Whether the grid method made this solution. Only that can go on from its cells."""
    return earlier.summary["backend"] == "grid"


def check_checkpoint(earlier: Solution, name: str) -> None:
    """Refuse a checkpoint from which no run can go on, as one that starts anew would lose it."""
    if is_factored(earlier) and earlier.summary["status"] == Status.CHECKPOINT:
        raise InputError(
            f"the factored method cannot go on from {name}, though the other commands read it "
            "like a solution; rename or delete it to start anew"
        )


def if_horizon_agrees(earlier: Solution, model: Model, criterion: Criterion) -> Solution | None:
    """The earlier run if its values serve for this horizon, and None if the run must start anew."""
    if is_factored(earlier):
        check_checkpoint(earlier, "the checkpoint")
        return None
    is_search = earlier.summary["backend"] == "search"
    if isinstance(criterion, Total) or earlier.is_average or model.budgets or is_search:
        # these keep nothing to go on from
        is_same = earlier.summary.get("criterion") == criterion.name
        return None if is_same else _unless_lost(earlier, False)
    before, horizon, state = earlier.summary["horizon"], criterion.horizon, earlier.resume_state
    domains = [[v.domain for v in each] for each in (earlier.variables, model.states)]
    is_alike = domains[0] == domains[1]
    is_alike = is_alike and (is_searched(earlier) or [*earlier.actions] == model.action_names)
    reaches = bool(state and state.steps < horizon)
    is_whole = earlier.policy.observations or is_learned(earlier) or is_grid(earlier)
    if is_whole or math.inf in (before, horizon):
        reaches = before == horizon
    return _unless_lost(earlier, is_alike and reaches and not earlier.policy.is_empty)


def as_first_guess(
    other: Solution, model: Model, criterion: Criterion, options: Options
) -> Solution | None:
    """The solution of a similar model as a run to go on from, or None if it cannot serve.

    Discounted value iteration converges from any finite function, and its bounds need only the last
    backup. So all that is known of the earlier steps is dropped.
    """
    state, summary = other.resume_state, other.in_rewards
    is_discounted = other.is_stationary and max(summary["discount"], criterion.discount) < 1
    is_exact = not (summary["approximation"] or options.approximates)
    is_finite = not other.has_xadds and not options.uses_xadds(model)
    if not (
        state and is_discounted and is_exact and is_finite and summary["status"] == Status.SOLVED
    ):
        return None
    if (
        summary["min"] == -math.inf
        or model.observations
        or model.budgets
        or not if_horizon_agrees(other, model, criterion)
    ):
        return None
    guess, unknown = as_diagram(state.lower), (-math.inf, math.inf)
    state = state._replace(
        lower=guess, upper=guess, slack=0.0, steps=0, first_step=unknown, stall=(math.inf, 0)
    )
    return replace(other, resume_state=state)


def if_states_agree(
    earlier: Solution | None, criterion: Criterion, states: SolvedStates
) -> Solution | None:
    """The earlier run if it solved the states that must be solved now, and otherwise None."""
    if not (earlier and (state := earlier.resume_state)):
        return None
    s = earlier.summary
    has_moved = states.depend_on_horizon and s["horizon"] != criterion.horizon
    is_same = states.coverage == (s["solved_states"], s["solved_state_count"])
    if state.steps == 0 and isinstance(state.lower, StoredDiagram):  # a guess from another model
        is_same &= states.can_read(state.lower)
    # planner 0.1.0 solved only one reading of a test on irrational numbers.
    lacks_a_reading = states.have_two_readings and not getattr(state.lower, "readings", None)
    return _unless_lost(earlier, is_same and not has_moved and not lacks_a_reading)


def _unless_lost(earlier: Solution, serves: bool) -> Solution | None:
    """A run that starts anew would lose a checkpoint, so there it is refused."""
    if not serves and earlier.summary["status"] == Status.CHECKPOINT:
        raise InputError(
            "the checkpoint does not serve for this horizon; resume it with its own, or delete it"
        )
    return earlier if serves else None


def _lines(text: str) -> list[str]:
    """Indentation counts in the language, but line ends and empty lines do not."""
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def _cannot(cause: str) -> InputError:
    return InputError(
        f"cannot resume the earlier run, as {cause}; to start anew, choose another --out"
    )
