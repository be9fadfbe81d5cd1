"""Set up exact inference on a backend, and look for the network's faults."""

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np

from planner._kernel import Budget
from planner.compiler.faults import report
from planner.inference.compiling import Compilation
from planner.inference.decomposition import decomposed
from planner.inference.diagrams import AddFactors, AffineFactors
from planner.inference.elimination import Evidence, Factors
from planner.inference.exact import Inference
from planner.inference.symbolic import SymbolicInference
from planner.inference.symbolic_factors import SymbolicFactors
from planner.inference.tables import TableFactors
from planner.model import build
from planner.model.mdp import LocatedExpr
from planner.model.network import Network
from planner.runtime.errors import InputError

BACKENDS = ("auto", "table", "add", "aadd", "xadd")


class Engine:
    """A network that is ready for exact inference under any evidence."""

    def __init__(
        self, network: Network, backend: str, budget: Budget, threads: int | None = None
    ) -> None:
        if backend not in BACKENDS:
            raise InputError(f"the backend is one of {', '.join(BACKENDS)}, not '{backend}'")
        if network.is_hybrid and backend not in ("auto", "xadd"):
            raise InputError(
                f"{network.source.name} has real variables, which {backend} cannot hold; use xadd"
            )
        self.network, self.budget = decomposed(network), budget
        self.compilation = Compilation(self.network, budget, orders_well=backend in ("add", "aadd"))
        self._tables = TableFactors(self.compilation, threads or os.cpu_count() or 1)
        self.algebra: Factors[Any] = self._tables
        if backend == "xadd" or network.is_hybrid:
            self.algebra = SymbolicFactors(self.network, budget)
        elif backend in ("add", "aadd"):
            self.algebra = (AddFactors if backend == "add" else AffineFactors)(self.compilation)
        self._refuse_faults()

    def given(self, evidence: Evidence) -> Inference[Any]:
        if isinstance(self.algebra, SymbolicFactors):
            return SymbolicInference(self.network, evidence, self.algebra, self.budget)
        return Inference(self.network, evidence, self.algebra, self.budget)

    def expectation(self, exact: Inference[Any], located: LocatedExpr) -> float:
        if isinstance(exact, SymbolicInference):
            return exact.expectation(located)
        total = 0.0
        for factor, term in build.terms(located.expression):
            own = LocatedExpr(term, located.at)
            scope, (diagram, faults) = self.network.scope(own), self.compilation.number(own)
            chances = exact.distribution(scope)
            for fault in faults:
                if chances[self.compilation.tabulated(fault.region, scope, own).values != 0].any():
                    raise report(fault, self.compilation.manager)
            values = self.compilation.tabulated(diagram, scope, own).values
            total += factor * float(np.sum(values[chances > 0] * chances[chances > 0]))
        return total

    def _refuse_faults(self) -> None:
        """Refuse each fault of positive probability. For one in a factor, only the draws count."""
        network, directed = self.network, replace(self.network, factors=())
        if isinstance(self.algebra, SymbolicFactors):
            for doubt, is_factor in self.algebra.faults:
                judge = directed if is_factor else network
                SymbolicInference(judge, {}, self.algebra, self.budget).refuse_likely([doubt])
            return
        for drawn, potential in [*network.draws.items(), *[(None, f) for f in network.factors]]:
            if not isinstance(potential, LocatedExpr):
                continue
            for fault in self.compilation.faults(potential, drawn):
                exact = Inference(network if drawn else directed, {}, self._tables, self.budget)
                table = self.compilation.region(fault, potential)
                region = self._tables.lift(table, None, exact.evidence)
                if exact.remainder([], [region]).log_scale > -math.inf:
                    raise report(fault, self.compilation.manager)
