"""Find the scopes of further tables, which explain the errors that the present ones leave.

This is matching pursuit on the Bellman errors, as in batch iFDD (Geramifard et al. 2013). It finds
what the arcs of the model do not show, such as which two variables together mean a collision.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.factors import Scope, Table
from planner.mdp.anytime.simulator import Simulator, States
from planner.solution.neural import Singles


class Tuning(NamedTuple):
    scopes: tuple[int, int] = (4, 32)  # the fewest and the most that are sought at once
    scopes_for_a_variable: float = 0.2
    most_tests: int = 300  # of all variables together; a sample is taken if there are more
    tests_of_a_variable: int = 6  # at most
    largest_pair: int = 1024  # entries
    damping: float = 20  # samples with an error of 0, which each entry is taken to have
    least_gain: float = 0.1  # of a further variable, as a share of what the scope explains


TUNING = Tuning()


class Discovery:
    """A test tells whether a variable is above some value. A scope starts with the pair of tests
    that explains most of the squared errors, and takes further variables in the same way."""

    def __init__(
        self, simulator: Simulator, states: States, errors: Table, rng: np.random.Generator
    ) -> None:
        self._simulator, self._states = simulator, states
        self._errors = (errors / (np.abs(errors).max() or 1)).astype(np.float32)
        self._variables, self._tests = _tests(states, rng)
        simulator.spend(10 * states.size)

    def scopes(self, size: int, known: Sequence[Sequence[int]]) -> list[Scope]:
        """Scopes that no known one holds. They grow to at most `size` entries."""
        found, arities = list[Scope](), self._simulator.arities
        count = int(np.clip(TUNING.scopes_for_a_variable * len(arities), *TUNING.scopes))
        for pair in self._pairs()[: 4 * count]:
            if len(found) < count and not _is_held(pair, found):
                scope = self._grown(list(pair), size)
                found += [scope] * (not _is_held(scope, known))
        return found

    def _pairs(self) -> list[Scope]:
        """Pairs of variables, the best first."""
        explained = self._explained_with(self._tests) + self._explained_with(1 - self._tests)
        order = np.argsort(-explained, axis=None, kind="stable")
        pairs = np.sort(self._variables[np.transpose(np.divmod(order, len(explained)))])
        arities = np.array(self._simulator.arities)
        is_usable = (pairs[:, 0] < pairs[:, 1]) & (arities[pairs].prod(1) <= TUNING.largest_pair)
        return list(dict.fromkeys(map(tuple, pairs[is_usable].tolist())))

    def _explained_with(self, members: Singles) -> Singles:
        """For each set of samples and each test, the squared error that the means of its two parts
        explain. `members` has a column for each set."""
        weighted = members * self._errors[:, None]
        sums, counts = weighted.sum(axis=0)[:, None], members.sum(axis=0)[:, None]
        passed, passes = weighted.T @ self._tests, members.T @ self._tests
        self._simulator.spend(
            (members.size + self._tests.size) * 3 + members.size * passed.shape[1] / 20
        )
        return np.asarray(_explained(passed, passes) + _explained(sums - passed, counts - passes))

    def _grown(self, scope: list[int], size: int) -> Scope:
        """The scope with the variables that help most. What it explains leaves the errors."""
        arities = np.array(self._simulator.arities)
        while True:
            places = np.ravel_multi_index(tuple(self._states[:, scope].T), tuple(arities[scope]))
            sums, counts = np.bincount(places, self._errors), np.bincount(places)
            fits = arities[self._variables] * arities[scope].prod() <= size
            if not (fits := fits & ~np.isin(self._variables, scope)).any():
                break
            members = (places[:, None] == np.flatnonzero(counts)).astype(np.float32)
            explained = self._explained_with(members).sum(axis=0) * fits
            if explained.max() <= (1 + TUNING.least_gain) * _explained(sums, counts).sum():
                break
            scope.append(int(self._variables[explained.argmax()]))
        self._errors -= (sums / (counts + TUNING.damping))[places]
        return tuple(sorted(scope))


def _is_held(scope: Scope, others: Sequence[Sequence[int]]) -> bool:
    return any(map(set(scope).issubset, others))


def _explained(sums: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """The squared error that the mean of some samples explains, given their sum and number."""
    found: NDArray[Any] = sums**2 / (counts + TUNING.damping)
    return found


def _tests(states: States, rng: np.random.Generator) -> tuple[NDArray[np.intp], Singles]:
    """The variable of each test, and a column with each one's outcome in these states."""
    shares = np.arange(TUNING.tests_of_a_variable) / TUNING.tests_of_a_variable
    cuts = np.quantile(states[:: 1 + len(states) // 500], shares, axis=0, method="lower").T
    cuts[:, 0], highest = states.min(axis=0), states.max(axis=0)
    tests = [(v, x) for v, row in enumerate(cuts.tolist()) for x in set(row) if x < highest[v]]
    variables, values = rng.permutation(np.array(tests, np.intp).reshape(-1, 2))[
        : TUNING.most_tests
    ].T
    return variables, (states[:, variables] > values).astype(np.float32)
