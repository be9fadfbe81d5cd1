"""A PSDD (Kisa, Van den Broeck, Choi and Darwiche 2014), and its exact queries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from planner.psdd.circuit import Circuit, Floats, Ints
from planner.psdd.encoding import MISSING, Encoding, Rows, distinct
from planner.psdd.traces import traces


@dataclass(frozen=True, eq=False)
class Psdd:
    """A PSDD. Each query takes a table, and answers for each row given that row's values."""

    encoding: Encoding
    circuit: Circuit
    weights: Sequence[Floats]  # by layer, the logarithm of each element's probability

    @classmethod
    def uniform(cls, encoding: Encoding, circuit: Circuit) -> "Psdd":
        """The PSDD in which every node picks among its elements evenly."""
        weights = [-np.log(layer.widths[layer.owners]) for layer in circuit.layers]
        return cls(encoding, circuit, weights)

    def log_probabilities(self, rows: Rows) -> Floats:
        different, places = distinct(rows)
        result = np.empty(len(different))
        for part, trace in traces(self.circuit, different):
            result[part], _ = trace.up(self.weights)
        return result[places]

    def marginals(self, rows: Rows) -> Floats:
        """The probabilities that each bit is 0 and 1, on the last axis. NaN in an impossible row."""
        different, places = distinct(rows)
        vtree, result = self.circuit.vtree, np.empty((*different.shape, 2))
        for part, trace in traces(self.circuit, different):
            logs, shares = trace.up(self.weights)
            for v, flow in trace.flows(shares, np.ones(len(part))):
                if v not in vtree.children:
                    steps = trace.steps[v]
                    cells = 2 * steps.rows + self.circuit.layers[v].primes[steps.elements]
                    masses = np.bincount(cells, flow, 2 * len(part))
                    result[part, vtree.variable(v)] = masses.reshape(-1, 2)
            result[part[logs == -np.inf]] = np.nan
        scaled: Floats = result / result.sum(axis=2, keepdims=True)
        return scaled[places]

    def most_likely(self, rows: Rows) -> Rows:
        """The best completion of each row. An impossible row has none, and is all MISSING."""
        return self._completed(rows, None)

    def sample(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """A random completion of each row. An impossible row has none, and is all MISSING."""
        return self._completed(rows, rng)

    def _completed(self, rows: Rows, rng: np.random.Generator | None) -> Rows:
        different, places = distinct(rows)
        vtree, result = self.circuit.vtree, np.full(rows.shape, MISSING, np.int8)
        for part, trace in traces(self.circuit, different):
            logs, shares = trace.up(self.weights, maximise=rng is None)
            walkers: Ints = np.flatnonzero(np.isin(places, part[logs > -np.inf]))
            for v, elements in trace.walks(shares, np.searchsorted(part, places[walkers]), rng):
                if v not in vtree.children:
                    result[walkers, vtree.variable(v)] = self.circuit.layers[v].primes[elements]
        return result
