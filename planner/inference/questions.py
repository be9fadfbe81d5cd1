"""Turn a user's question into a network with evidence, and its answer into plain data."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from planner._kernel import Budget
from planner.diagrams.xadd.piecewise import Piecewise
from planner.formats.closed_forms import closed_form
from planner.formats.language.network_reader import read_expression
from planner.formats.states import StateReader
from planner.inference import decisions
from planner.inference.elimination import Columns, TooWide
from planner.inference.engines import Engine
from planner.inference.estimation import Estimate, WeightedSamples
from planner.inference.exact import Impossible, Inference
from planner.inference.symbolic import Posterior, SymbolicInference
from planner.model import build
from planner.model.expressions import Certain, Read
from planner.model.mdp import LocatedExpr
from planner.model.network import Network, Table
from planner.model.variables import BOOL, Kind, Real, Variable, show, size_of
from planner.runtime.errors import InputError, Source
from planner.runtime.status import OutOfMemory

_ASSIGNMENT = re.compile(r"(.+?)\s*=(?!=)\s*(.+)", re.S)
_MOST_ESTIMATED_VALUES = 4096


@dataclass
class Question:
    """What a user asks. `given` holds NAME=VALUE, NAME=LOW..HIGH, or conditions in the language."""

    query: Sequence[str] = ()
    given: Sequence[str] = ()
    expect: Sequence[str] = ()
    explain: bool = False
    samples: int = 0
    estimate: int = 0
    seed: int = 0
    backend: str = "auto"
    threads: int | None = None


class PreparedQuestion:
    """A question that is resolved against a network, and can be answered.

    Each condition in the evidence becomes a hidden variable that is observed to be true.
    """

    def __init__(
        self, network: Network, question: Question, known: Mapping[Variable, int] | None = None
    ) -> None:
        self.own = network.variables
        self.evidence: dict[Variable, Any] = dict(known or {})
        self.posterior: Posterior | None = None
        self.drawn: Columns = {}
        self._question = question
        self._reader = StateReader(network.variables)
        self.network, draws = network, {}
        for text in question.given:
            if condition := self._observe(text):
                draw = Certain(condition.expression, condition.at)
                draws[Variable(text, BOOL)] = LocatedExpr(draw, condition.at)
        if draws:
            variables = (*self.own, *draws)
            self.network = replace(network, variables=variables, draws={**network.draws, **draws})
        self.evidence |= dict.fromkeys(draws, 1)
        self.query = list({v: None for name in question.query for v in self._reader.family(name)})
        self._unobserved = [variable for variable in self.own if variable not in self.evidence]
        self._expected = {
            text: read_expression(Source("--expect", text), self.own, Kind.REAL)
            for text in question.expect
        }

    def answer(self, budget: Budget) -> dict[str, Any]:
        question = self._question
        if any(decision not in self.evidence for decision in self.network.decisions):
            asks_more = question.expect or question.explain or question.samples or question.estimate
            if self.query or asks_more:
                raise InputError(
                    "fix every decision with --given, or ask nothing more to get the best ones"
                )
            return self._decisions(budget)
        self._check_memory_for_samples(budget)
        if question.estimate:
            return self._estimates()
        engine = Engine(self.network, question.backend, budget, question.threads)
        exact = engine.given(self.evidence)
        found = self._exact(engine, exact) | self._evidence(engine, exact)
        backend = {"backend": engine.algebra.name, "widest_bits": exact.widest_bits}
        return {"exact": True, **found, **backend}

    def _check_memory_for_samples(self, budget: Budget) -> None:
        """Refuse too many samples. Each holds its variables, and the weights of one of them."""
        question, draws = self._question, self.network.draws
        if question.estimate:
            option, count, held = "--estimate", question.estimate, self.network.variables
            weighed = [v for v in held if isinstance(draws.get(v), Table)]
        else:
            option, count, held = "--samples", question.samples, tuple(self.query or self.own)
            weighed = list(held)
        widest = max((len(v.domain.values) for v in weighed), default=0)
        if count and 8 * count * (len(held) + 3 * widest + 3) > budget.bytes_left:
            raise OutOfMemory(
                f"{count:,} samples do not fit in memory; "
                f"give a smaller {option}, or a larger --memory-limit"
            )

    def sampled_columns(self) -> dict[str, list[Any]]:
        return {
            v.name: (c if v.is_real else np.array(v.domain.values, object)[c]).tolist()
            for v, c in self.drawn.items()
        }

    def sampled_cases(self) -> list[dict[str, Any]]:
        columns = self.sampled_columns()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _exact(self, engine: Engine, exact: Inference[Any]) -> dict[str, Any]:
        question, query, found = self._question, self.query, dict[str, Any]()
        if question.explain:
            found |= self._explanation(exact)
        elif query and isinstance(exact, SymbolicInference) and any(v.is_real for v in query):
            self.posterior = exact.posterior(query)
            found |= _described(self.posterior)
        elif query:
            found["distribution"] = _named(query, exact.distribution(query))
        asks_more = question.expect or question.explain or question.samples
        if len(query) != 1 and not question.explain and (query or not asks_more):
            found["marginals"] = self._marginals(exact, query or self._unobserved)
        if expected := self._expected.items():
            found["expectations"] = {text: engine.expectation(exact, e) for text, e in expected}
        if utilities := self.network.utilities:
            found["expected_utility"] = sum(engine.expectation(exact, u) for u in utilities)
        if question.samples:
            variables, rng = query or self.own, np.random.default_rng(question.seed)
            columns = exact.samples(variables, question.samples, rng)
            self.drawn = {variable: columns[variable] for variable in variables}
        return found

    def _marginals(self, exact: Inference[Any], variables: Sequence[Variable]) -> dict[str, Any]:
        finite = exact.marginals([variable for variable in variables if not variable.is_real])
        found: dict[str, Any] = {}
        for variable in variables:
            if isinstance(exact, SymbolicInference) and variable.is_real:
                moments = exact.posterior([variable]).moments or ()
                found[variable.name] = dict(zip(("mean", "variance"), moments, strict=True))
            else:
                found[variable.name] = _named([variable], finite[variable])
        return found

    def _explanation(self, exact: Inference[Any]) -> dict[str, Any]:
        variables = self.query or self._unobserved
        if real := [variable.name for variable in variables if variable.is_real]:
            raise InputError(
                f"{real[0]} is real; name the finite variables to explain with --query"
            )
        positions, log_probability = exact.explanation(variables)
        return {
            "explanation": {v.name: v.domain.values[place] for v, place in positions.items()},
            "probability": min(1.0, math.exp(log_probability)),
            "log10_probability": log_probability / math.log(10),
        }

    def _evidence(self, engine: Engine, exact: Inference[Any]) -> dict[str, Any]:
        """The probability of the evidence, unless its normalising constant is too costly."""
        network, log_weight = engine.network, exact.log_weight()
        if log_weight == -math.inf:
            raise Impossible("the evidence is impossible")
        is_directed = len(network.draws) + len(network.decisions) == len(network.variables)
        is_scaled = is_directed and not network.factors
        log = 0.0 if not self.evidence else log_weight if is_scaled else None
        if log is None:
            with suppress(TooWide):
                decided = {decision: self.evidence[decision] for decision in network.decisions}
                log = log_weight - engine.given(decided).log_weight()
        return {
            "evidence_probability": None if log is None else math.exp(min(log, 700)),
            "log10_evidence_probability": None if log is None else log / math.log(10),
            "evidence_is_density": isinstance(exact, SymbolicInference) and exact.is_density,
        } | ({} if is_scaled else {"log10_weight": log_weight / math.log(10)})

    def _decisions(self, budget: Budget) -> dict[str, Any]:
        backend = self._question.backend
        utility, rules = decisions.best_decisions(self.network, self.evidence, backend, budget)
        cases = {rule.decision.name: _cases(rule) for rule in rules}
        return {"exact": True, "expected_utility": utility, "decisions": cases}

    def _estimates(self) -> dict[str, Any]:
        question, network = self._question, self.network
        if question.explain or question.samples:
            raise InputError("--explain and --samples are exact, so they do not go with --estimate")
        weighted = WeightedSamples(network, self.evidence, question.estimate, question.seed)

        def posterior(variables: Sequence[Variable]) -> dict[str, Estimate]:
            if any(v.is_real for v in variables):
                mean = weighted.mean(column := weighted.positions[variables[0]])
                return {"mean": mean, "variance": weighted.mean((column - mean.value) ** 2)}
            if size_of(variables) > _MOST_ESTIMATED_VALUES:
                raise InputError("these have too many joint values; ask for fewer at a time")
            shape = [len(v.domain) for v in variables]
            places = np.ravel_multi_index([weighted.positions[v] for v in variables], shape)
            return {label: weighted.mean(places == i) for i, label in enumerate(_labels(variables))}

        found: dict[str, Any] = {}
        if len(self.query) == 1 and self.query[0].is_real:
            found |= posterior(self.query)
        elif self.query and not any(variable.is_real for variable in self.query):
            found["distribution"] = posterior(self.query)
        if len(self.query) != 1 and (self.query or not self._expected):
            shown = [v for v in self.query or self.own if v not in self.evidence]
            found["marginals"] = {v.name: posterior([v]) for v in shown}
        if self._expected:
            found["expectations"] = {
                text: weighted.mean(weighted.of(e.expression)) for text, e in self._expected.items()
            }
        if not network.factors:
            found["evidence_probability"] = weighted.mean_weight()
        counts = {"samples": question.estimate, "effective_samples": weighted.effective_count}
        values, errors = _part(found, 0), _part(found, 1)
        return {"exact": False, "evidence_probability": None, **values, "stderr": errors, **counts}

    def _observe(self, text: str) -> LocatedExpr | None:
        """Add an observed value to the evidence, or return the condition that the text states."""
        source, found = Source("--given", text), _ASSIGNMENT.fullmatch(text.strip())
        if not found or found[1][-1] in "<>!=":
            return read_expression(source, self.own, Kind.BOOL)
        variables, at = self._reader.family(found[1]), source.at(0)
        low, dots, high = found[2].partition("..")
        if dots and variables[0].domain.kind in (Kind.INT, Kind.REAL):
            ends = [build.number(_number(found[1], end), at) for end in (low, high)]
            within = [build.between(ends[0], Read(v), ends[1], at) for v in variables]
            return LocatedExpr(build.call("and", within, at), at)
        for variable in variables:
            if variable.is_real:
                value: Any = _number(variable.name, found[2])
            else:
                value = self._reader.partial_state([(variable.name, found[2])])[variable]
            if isinstance(value, float) or self.evidence.setdefault(variable, value) != value:
                raise InputError(
                    f"{variable.name} is given two different values, or an infinite one"
                )
        return None


def _number(name: str, text: str) -> Fraction | float:
    try:
        return float(text) if abs(float(text.partition("/")[0])) == math.inf else Fraction(text)
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{name} is a number, so it cannot be '{text}'") from None


def _labels(variables: Sequence[Variable]) -> list[str]:
    settings = itertools.product(*[variable.domain.values for variable in variables])
    return [",".join(map(show, setting)) for setting in settings]


def _named(variables: Sequence[Variable], chances: np.ndarray) -> dict[str, float]:
    return dict(zip(_labels(variables), chances.ravel().tolist(), strict=True))


def _described(posterior: Posterior) -> dict[str, Any]:
    unbounded = [Variable(v.name, Real()) if v.is_real else v for v in posterior.variables]
    found: dict[str, Any] = {"density": closed_form(unbounded, posterior.density)}
    if posterior.moments:
        found |= {"mean": posterior.moments[0], "variance": posterior.moments[1]}
        found["point_masses"] = [{"at": x, "probability": mass} for x, mass in posterior.masses]
    return found


def _cases(rule: decisions.Rule) -> list[dict[str, Any]]:
    values = rule.decision.domain.values
    if isinstance(rule.choices, Piecewise):
        lines = (line.rpartition(": ") for line in closed_form(rule.reads, rule.choices))
        return [
            {"when": condition.removeprefix("if "), "choose": values[int(place)]}
            for condition, _, place in lines
        ]
    cases = []
    for setting, choice in decisions.situations(rule):
        tests = [f"{v.name} == {show(x)}" for v, x in zip(rule.reads, setting, strict=True)]
        cases.append({"when": " and ".join(tests) or "always", "choose": choice})
    return cases


def _part(item: Any, place: int) -> Any:
    """Replace each estimate in nested mappings by its value (0) or its standard error (1)."""
    if isinstance(item, Estimate):
        return item[place]
    return {key: _part(each, place) for key, each in item.items()}
