"""Learn a PSDD: choose a vtree, a threshold for growth and a smoothing on held-out rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, cycle, islice
from typing import NamedTuple

import numpy as np

from planner.psdd.circuit import Circuit, Floats, untied
from planner.psdd.constraints import Constraint
from planner.psdd.dependence import mutual_information, suggested_vtrees
from planner.psdd.distribution import Psdd
from planner.psdd.encoding import MISSING, Rows, distinct
from planner.psdd.formats.columns import Data
from planner.psdd.growing import StructureLearner
from planner.psdd.parameters import Smoothing, counts_of, em_rounds, estimated, priors_of
from planner.psdd.traces import traces
from planner.psdd.vtree import Vtree
from planner.runtime.driver import Observer, Progress, drive
from planner.runtime.limits import Limits
from planner.runtime.status import Status

_SMOOTHINGS = (Smoothing(1), Smoothing(0.25), *[Smoothing(k, True) for k in (1, 4, 16)])
_LAPLACE = _SMOOTHINGS[0]
_ENOUGH_HELD_OUT = 2000  # rows, after which the other folds are not needed
_FEWEST_ROWS = 10  # of which any can be held out
_GAINS_AHEAD = 4  # as large as its last one, that a vtree is trusted to make
_LEAST_LEAD = 2.0  # over all held-out rows, by which a setting must beat a simpler one
_TIE = 1e-9
_FILLING_THRESHOLD = 16.0  # a lower one would amplify chance patterns


class Tuning(NamedTuple):
    thresholds: tuple[float, ...] = (64.0, 16.0, 8.0, 4.0, 2.0, 1.0, 0.5)
    folds: int = 5
    filling_rounds: int = 4


TUNING = Tuning()


@dataclass(frozen=True)
class Options:
    smoothing: float | None = None  # by default it is chosen
    grows: bool = True  # or only the parameters are learned
    vtree: Vtree | None = None
    seed: int = 0
    limits: Limits = field(default_factory=Limits)
    observer: Observer | None = None


class Setting(NamedTuple):
    """The hyperparameters that one trial judges."""

    vtree: str  # the name of a base circuit
    threshold: float  # what a split or a clone must gain
    smoothing: Smoothing


@dataclass
class Learned:
    """The best PSDD so far, and how it was found."""

    psdd: Psdd
    setting: Setting
    status: Status = Status.SOLVED
    held_out: float | None = None  # the mean log-likelihood by which the setting was chosen
    em_rounds: int = 0
    trials: list[tuple[Setting, float]] = field(default_factory=list)


def learn(constraint: Constraint, data: Data, valid: Data | None, options: Options) -> Learned:
    """Learn a PSDD. A limit or Ctrl-C ends the search, and the result is then the best so far."""
    if options.observer:
        options.observer(Progress(0, lambda: "compiling the constraint"))
    with options.limits.enforced("before the constraint was compiled"):
        name, base = constraint.first_circuit(options.vtree)
        for table in (data, valid) if valid else (data,):
            constraint.check(base, table)
        learner = _Learner(constraint, {name: base}, data.rows, options)
    steps = chain(learner.search(valid.rows if valid else None), learner.finish())
    learner.result.status = drive(steps, options.limits, options.observer).status
    learner.settle()
    return learner.result


def _may_win(scores: Sequence[float], best: float, is_reliable: bool) -> bool:
    """Whether a vtree with these scores so far is worth a lower threshold, which costs more.
    Scores rise, ever more slowly, and then fall. On few rows, one fall may be chance."""
    if len(scores) < 2:
        return True
    if max(scores[-1 if is_reliable else -2 :]) < max(scores) - _TIE:
        return False
    gain = scores[-1] - scores[-2]
    return not (is_reliable and gain > _TIE and scores[-1] + _GAINS_AHEAD * gain < best)


class _Fold:
    """One fold of cross-validation: complete rows to learn from, and rows to judge by."""

    def __init__(self, bases: Mapping[str, Circuit], train: Rows, held_out: Rows) -> None:
        self.train = train
        self.held_out = held_out
        self._bases = bases
        self._learners: dict[str, StructureLearner] = {}

    @cached_property
    def _information(self) -> Floats:
        return mutual_information(self.train)

    def circuit(self, name: str, threshold: float) -> Circuit:
        if threshold == math.inf:
            return untied(self._bases[name])
        if name not in self._learners:
            self._learners[name] = StructureLearner(
                self._bases[name], self.train, self._information
            )
        return self._learners[name].grown(threshold)

    def scores(self, name: str, threshold: float, smoothings: Sequence[Smoothing]) -> Floats:
        circuit = self.circuit(name, threshold)
        counts = counts_of(circuit, self.train)
        weights = [
            estimated(circuit, counts, each) for each in priors_of(smoothings, circuit, counts)
        ]
        different, places = distinct(self.held_out)
        totals, masses = np.zeros(len(smoothings)), np.bincount(places)
        for part, trace in traces(circuit, different):
            totals += [trace.up(each)[0] @ masses[part] for each in weights]
        return totals


class _Learner:
    def __init__(
        self, constraint: Constraint, bases: dict[str, Circuit], rows: Rows, options: Options
    ) -> None:
        self._constraint, self._bases, self._options = constraint, bases, options
        self._rows = self._filled = rows
        self._is_partial = bool((rows == MISSING).any())
        self._rng = np.random.default_rng(options.seed)
        ((name, base),) = bases.items()
        uniform = Psdd.uniform(constraint.encoding, base)
        self.result = Learned(uniform, Setting(name, math.inf, _LAPLACE))
        self._best_circuit: Circuit | None = untied(base)  # until all rows have given parameters
        self._fill(self.result.psdd)

    def search(self, valid: Rows | None) -> Iterator[Progress | None]:
        """Try ever lower thresholds under each vtree, and note the best setting."""
        options, result = self._options, self.result
        yield from self._settle_filling()
        if options.grows and options.vtree is None:
            information = mutual_information(self._filled)
            vtrees = suggested_vtrees(self._constraint.encoding, information)
            (first,) = self._bases.values()
            for name, base in self._constraint.other_circuits(first, vtrees):
                self._bases[name] = base
                yield None
            yield from self._settle_filling()
        # Without smoothing, one unseen row would give every setting the same score.
        given = options.smoothing
        smoothings = _SMOOTHINGS if given is None else [Smoothing(given or 0.25)]
        folds = list(self._folds(valid))
        count = sum(len(fold.held_out) for fold in folds)
        racing: dict[str, list[float]] = {name: [] for name in self._bases if folds}
        for threshold in (math.inf, *TUNING.thresholds * options.grows):
            for name, own in racing.items():
                yield None
                scores = np.sum([f.scores(name, threshold, smoothings) for f in folds], 0) / count
                setting = Setting(name, threshold, smoothings[scores.argmax()])
                result.trials.append((setting, score := float(scores.max())))
                if result.held_out is None or score > result.held_out + _LEAST_LEAD / count:
                    self._best_circuit = folds[0].circuit(name, threshold)
                    result.setting, result.held_out = setting, score
                own += [score] * (threshold < math.inf)
                yield self._progress(
                    f"trial {len(result.trials)}, best {result.held_out:.6g} per row"
                )
            best, is_reliable = result.held_out or 0, count >= _ENOUGH_HELD_OUT
            racing = {name: own for name, own in racing.items() if _may_win(own, best, is_reliable)}

    def finish(self) -> Iterator[Progress]:
        """Learn from all rows, with the best setting."""
        result, everything = self.result, _Fold(self._bases, self._filled, self._rows[:0])
        priors = self._estimate(everything.circuit(result.setting.vtree, result.setting.threshold))
        for psdd in em_rounds(result.psdd, self._rows, priors) if self._is_partial else ():
            result.psdd, result.em_rounds = psdd, result.em_rounds + 1
            yield self._progress(f"round {result.em_rounds} of EM")

    def settle(self) -> None:
        """If the search was stopped, give its best circuit parameters from all rows."""
        if self._best_circuit:
            self._estimate(self._best_circuit)

    def _progress(self, text: str) -> Progress:
        return Progress(len(self.result.trials), lambda: text)

    def _estimate(self, circuit: Circuit) -> list[Floats]:
        """Make this circuit the result, with parameters from all rows, and give their priors."""
        result = self.result
        if self._options.smoothing is not None:
            result.setting = result.setting._replace(smoothing=Smoothing(self._options.smoothing))
        counts = counts_of(circuit, self._filled)
        (priors,) = priors_of([result.setting.smoothing], circuit, counts)
        # EM never leaves a probability of 0, so it must not start at one.
        first = [each + 0.5 for each in priors] if self._is_partial else priors
        result.psdd = Psdd(result.psdd.encoding, circuit, estimated(circuit, counts, first))
        self._best_circuit = None
        return priors

    def _fill(self, psdd: Psdd) -> None:
        if self._is_partial:
            self._filled = psdd.sample(self._rows, self._rng)

    def _settle_filling(self) -> Iterator[Progress]:
        """Structure is learned from complete rows, so the gaps are drawn from better and better
        models. This is stochastic EM. The vtrees take turns, or the independence that one of them
        states would be drawn into the rows, and then found there again."""
        threshold = _FILLING_THRESHOLD if self._options.grows else math.inf
        for name in islice(cycle(self._bases), TUNING.filling_rounds * self._is_partial):
            yield self._progress("filling in the missing values")
            fold = _Fold(self._bases, self._filled, self._rows[:0])
            circuit = fold.circuit(name, threshold)
            counts = counts_of(circuit, self._filled)
            weights = estimated(circuit, counts, *priors_of([_LAPLACE], circuit, counts))
            self._fill(replace(self.result.psdd, circuit=circuit, weights=weights))

    def _folds(self, valid: Rows | None) -> Iterator[_Fold]:
        if valid is not None:
            yield _Fold(self._bases, self._filled, valid)
        elif len(self._rows) >= _FEWEST_ROWS:
            count = TUNING.folds
            folds = self._rng.permutation(len(self._rows)) % count
            for fold in range(min(count, math.ceil(count * _ENOUGH_HELD_OUT / len(folds)))):
                yield _Fold(self._bases, self._filled[folds != fold], self._rows[folds == fold])
