"""Maximum-likelihood parameters: by counting, and by EM where values are missing."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from planner.psdd.circuit import Circuit, Floats, Ints, Layer
from planner.psdd.distribution import Psdd
from planner.psdd.encoding import Rows, distinct
from planner.psdd.traces import Trace, traces

_LEAST_GAIN = 1e-6  # of the objective, for each row, for EM to go on
_MOST_KEPT_STEPS = 2**24  # the traces beyond are made again in every round
_POOLING_ROUNDS = 20


class Tuning(NamedTuple):
    most_rounds: int = 500  # of EM


TUNING = Tuning()


class Smoothing(NamedTuple):
    """A node of n elements gets n times `amount` pseudocounts. They are shared out evenly or, if
    `is_pooled`, as the other nodes of its layer choose among the same primes."""

    amount: float
    is_pooled: bool = False


def priors_of(
    smoothings: Sequence[Smoothing], circuit: Circuit, counts: Sequence[Floats]
) -> list[list[Floats]]:
    """For each smoothing, the pseudocounts by layer."""
    shapes = {False: list(map(np.ones_like, counts))}
    if any(each.is_pooled for each in smoothings):
        shapes[True] = list(map(_pooled, circuit.layers, counts))
    return [[each.amount * shape for shape in shapes[each.is_pooled]] for each in smoothings]


def _pooled(layer: Layer, counts: Floats) -> Floats:
    """Luce's model of choice: each prime has one strength, in whichever node it stands."""
    wins, rows = np.bincount(layer.primes, counts) + 1, np.bincount(layer.owners, counts)
    strength = wins
    for _ in range(_POOLING_ROUNDS if 1 < len(layer) < len(counts) else 0):
        pressure = rows / np.bincount(layer.owners, strength[layer.primes])
        strength = wins / (np.bincount(layer.primes, pressure[layer.owners]) + 1 / strength.sum())
    own = strength[layer.primes]
    shape: Floats = own * (layer.widths / np.bincount(layer.owners, own))[layer.owners]
    return shape


def counts_of(circuit: Circuit, rows: Rows) -> list[Floats]:
    """How many of these complete rows pass through each element."""
    different, places = distinct(rows)
    masses, counts = np.bincount(places), [np.zeros(len(each.primes)) for each in circuit.layers]
    for part, trace in traces(circuit, different):
        for v, steps in trace.steps.items():
            counts[v] += np.bincount(steps.elements, masses[part][steps.rows], len(counts[v]))
    return counts


def estimated(circuit: Circuit, counts: Sequence[Floats], priors: Sequence[Floats]) -> list[Floats]:
    """The logarithm of each element's share of its node. With nothing to go by, shares are even."""
    weights = []
    for layer, count, prior in zip(circuit.layers, counts, priors, strict=True):
        smoothed = count + prior
        smoothed += (np.bincount(layer.owners, smoothed) == 0)[layer.owners]
        with np.errstate(divide="ignore"):
            weights.append(np.log(smoothed / np.bincount(layer.owners, smoothed)[layer.owners]))
    return weights


def em_rounds(start: Psdd, rows: Rows, priors: Sequence[Floats]) -> Iterator[Psdd]:
    """Yield the PSDD after each round of EM, up to a local maximum of the smoothed likelihood."""
    circuit = start.circuit
    different, places = distinct(rows)
    masses = np.bincount(places).astype(float)
    kept, room, others = [], _MOST_KEPT_STEPS, np.ones(len(different), bool)
    for part, trace in traces(circuit, different):
        if (room := room - trace.size) < 0:
            break
        kept.append((part, trace))
        others[part] = False
    rest, psdd, objective = np.flatnonzero(others), start, -np.inf
    for _ in range(TUNING.most_rounds):
        again = ((rest[part], trace) for part, trace in traces(circuit, different[rest]))
        earlier = objective
        counts, objective = _expected(psdd, chain(kept, again), masses)
        pairs = zip(priors, psdd.weights, strict=True)
        objective += sum(float(p[p > 0] @ w[p > 0]) for p, w in pairs)
        yield (psdd := Psdd(psdd.encoding, circuit, estimated(circuit, counts, priors)))
        if objective - earlier < _LEAST_GAIN * len(rows):
            break


def _expected(
    psdd: Psdd, parts: Iterable[tuple[Ints, Trace]], masses: Floats
) -> tuple[list[Floats], float]:
    """How many rows each element can expect, and the log-likelihood."""
    counts, likelihood = [np.zeros(len(each)) for each in psdd.weights], 0.0
    for part, trace in parts:
        logs, shares = trace.up(psdd.weights)
        likelihood += float(logs @ masses[part])
        for v, flow in trace.flows(shares, masses[part]):
            counts[v] += np.bincount(trace.steps[v].elements, flow, len(counts[v]))
    return counts, likelihood
