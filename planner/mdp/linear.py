"""Find the value of a fixed policy, by whichever way to solve its linear equations costs least."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner._kernel import LinearSystem
from planner.diagrams.manager import Budget
from planner.diagrams.table.dense import Reals


class Tuning(NamedTuple):
    """Work is counted in entries of the matrix."""

    trial_sweeps: int = 12  # after which the rate of convergence is judged
    slow: float = 100  # sweeps; where more are needed, a direct method is tried
    fill: float = 12  # the work that elimination may take, over that of a sweep
    import_work: float = 2e8  # that loading scipy is worth
    most_factoring: float = 2e9  # which cannot be interrupted
    # For a chain with no chance nodes:
    band: float = 50  # the work that elimination along a band may take, over that of a sweep
    quick_rate: float = 0.85  # of convergence; slower sweeps give way to a Krylov method
    krylov_steps: int = 100
    krylov_width: float = 1.5  # entries of a mean row; with fewer, elimination is quicker


TUNING = Tuning()

_WORK_OF_FILL = 10  # one step of elimination, over one entry of a sweep
_WORK_OF_A_SWEEP, _WORK_OF_A_FACTORED_ROW, _BYTES_OF_A_FACTORED_ROW = 3000, 600, 2000


class Chain(NamedTuple):
    """The equations x = rewards + P x, with P in compressed sparse rows and any discount in it.

    The first rows are states. Any others are chance nodes: they earn nothing, and read only the
    rows before them.
    """

    starts: NDArray[np.int64]
    columns: NDArray[np.uint32]
    weights: Reals
    rewards: Reals  # of the states
    may_end: bool  # whether it can reach a state with no row, whose value is then fixed


class ChainSolver:
    """Sweeps where they converge quickly, and else solves directly. It remembers what was needed,
    as the chains of one model are alike."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._swept = 0.0  # the work of all sweeps so far
        self._is_easy, self._may_factor = False, True
        self._failures = self._rest = 0  # of elimination, and the chains for which it is not tried

    def solve(self, chain: Chain, guess: Reals, span: float) -> Reals:
        """Values to which one more step adds amounts that lie within `span` of each other. That is
        not promised: sweeps that converge too slowly are given up, and the caller checks."""
        states = len(chain.rewards)
        system = LinearSystem(self._budget, states, chain.starts, chain.columns, chain.weights)
        work = len(chain.columns) + 2 * len(chain.starts) + _WORK_OF_A_SWEEP
        x = np.zeros(len(chain.starts) - 1)
        x[:states], self._rest = guess, self._rest - 1
        if (
            self._is_easy
            and (found := self._eliminated(system, chain, TUNING.fill * work)) is not None
        ):
            return found
        spans, due = list[float](), TUNING.trial_sweeps
        while not spans or spans[-1] > span:
            # Where no state ends, a constant error does no harm, but sweeps in place would bend it.
            low, high = system.sweep(chain.rewards, x, chain.may_end)
            spans.append(max(high, 0) - min(low, 0) if chain.may_end else high - low)
            self._swept += work
            if len(spans) < due or spans[-1] <= span:
                continue
            rate = math.log(spans[due // 2 - 1] / spans[-1]) / (due - due // 2)
            left = math.log(spans[-1] / span) / rate if rate > 0 else math.inf
            if left > TUNING.slow:
                found = self._eliminated(
                    system, chain, min(TUNING.fill, left / _WORK_OF_FILL) * work
                )
                if found is None and min(left, 8 * due) * work + self._swept > TUNING.import_work:
                    found = self._factored(chain, left * work)
                if found is not None:
                    return found
            if rate <= 0 and due > TUNING.slow:
                break
            due *= 2
        return x[:states]

    def _eliminated(self, system: LinearSystem, chain: Chain, most_work: float) -> Reals | None:
        """Gaussian elimination suits chains that are banded, or whose cycles are short. After each
        failure, it rests for twice as many chains."""
        if self._rest > 0:
            return None
        x = np.zeros(len(chain.starts) - 1)
        self._is_easy = system.eliminate(chain.rewards, x, most_work)
        self._failures += not self._is_easy
        self._rest = 0 if self._is_easy else 2 ** (self._failures - 1)
        return x[: len(chain.rewards)] if self._is_easy else None

    def _factored(self, chain: Chain, most_work: float) -> Reals | None:
        """A sparse LU decomposition, if the matrix's bandwidth foretells less work than this."""
        rows = len(chain.starts) - 1
        most_work = min(most_work, TUNING.most_factoring)
        is_small = _BYTES_OF_A_FACTORED_ROW * rows < self._budget.bytes_left
        if not (self._may_factor and is_small and _WORK_OF_A_FACTORED_ROW * rows < most_work):
            return None
        from scipy import sparse
        from scipy.sparse.csgraph import reverse_cuthill_mckee
        from scipy.sparse.linalg import splu

        parts = chain.weights, chain.columns.astype(np.int32), chain.starts.astype(np.int32)
        matrix = (sparse.identity(rows) - sparse.csr_matrix(parts, (rows, rows))).tocsr()
        places = np.argsort(reverse_cuthill_mckee(matrix))
        entries = matrix.tocoo()
        width = float(abs(places[entries.row] - places[entries.col]).mean())
        # Nested dissection cuts the graph at about this width, and the cut fills in.
        if (work := 20 * width**3) > most_work:
            self._may_factor = work <= TUNING.most_factoring
            return None
        rewards = np.zeros(rows)
        rewards[: len(chain.rewards)] = chain.rewards
        try:
            found: Reals = splu(matrix.tocsc()).solve(rewards)[: len(chain.rewards)]
        except RuntimeError:  # the matrix is singular
            return None
        return found


class FlatChainSolver(ChainSolver):
    """For chains whose rows are all states, in an order that may follow their structure. It tries
    the methods that need no graph search first."""

    def __init__(self, budget: Budget, threads: int) -> None:
        super().__init__(budget)
        self._threads = threads
        self.is_slow = False  # whether plain sweeps were found not to serve
        self._krylov_failures = 0

    def solve(self, chain: Chain, guess: Reals, span: float) -> Reals:
        x, rewards = guess.copy(), chain.rewards
        system = LinearSystem(self._budget, len(x), chain.starts, chain.columns, chain.weights)
        most_work = TUNING.band * (len(chain.columns) + len(x))
        if any(system.solve_banded(rewards, x, most_work, is_ring) for is_ring in (False, True)):
            self.is_slow = True
            return x
        spans, spare = list[float](), np.empty(len(x))
        while not self.is_slow:
            low, high = system.step(rewards, x, spare, self._threads)
            x, spare = spare, x
            spans.append(high - low)
            if spans[-1] <= span:
                return x
            self.is_slow = len(spans) > 4 and spans[-1] > spans[-4] * TUNING.quick_rate**3
        if len(chain.columns) >= TUNING.krylov_width * len(x) and self._krylov_failures < 2:
            if system.solve_by_krylov(rewards, found := x.copy(), span / 2, TUNING.krylov_steps):
                return found
            self._krylov_failures += 1
        return super().solve(chain, x, span)
