"""The floor for dense tables: value iteration with one `einsum` for each variable and action.

python scripts/plain_numpy.py MODEL...
"""

import sys
import time

import numpy as np

import planner
from planner.compiler.problem import compile_problem

HORIZON = 40


def plain_numpy(model: planner.Model) -> tuple[float, float]:
    """The seconds that the backups take, and the largest value. Draws must be independent."""
    problem = compile_problem(model)
    manager, states = problem.manager, problem.manager.order
    count = len(states)

    def dense(terms, axes):
        return manager.dense_sum(terms, axes).reshape([len(axis.domain) for axis in axes])

    def chances(table, state):
        parents = [parent for parent in states if parent in manager.support(table)]
        rows = dense([table], parents)
        result = np.zeros((*rows.shape, len(state.domain)))
        for index in np.ndindex(rows.shape):
            for position, probability in manager.outcomes(rows[index]):
                result[(*index, position)] = probability
        return result, [*map(states.index, parents), count + states.index(state)]

    actions = [
        (
            dense([*problem.shared_reward, *action.reward], states),
            [chances(action.network.table(state.primed), state) for state in states],
        )
        for action in problem.actions
    ]
    started, value = time.perf_counter(), dense([], states)
    for _ in range(HORIZON):
        candidates = []
        for reward, tables in actions:
            future, axes = value, list(range(count, 2 * count))
            for table, labels in tables:
                kept = sorted({*axes, *labels} - {labels[-1]})
                future, axes = np.einsum(future, axes, table, labels, kept, optimize=True), kept
            candidates.append(reward + model.discount * future)
        value = np.max(candidates, axis=0)
    return time.perf_counter() - started, float(value.max())


if __name__ == "__main__":
    for name in sys.argv[1:]:
        loaded = planner.load(name)
        seconds, largest = min(plain_numpy(loaded) for _ in range(3))
        runs = [planner.solve(loaded, horizon=HORIZON).summary for _ in range(3)]
        ours = min(run["seconds"]["solve"] for run in runs)
        assert abs(runs[0]["max"] - largest) < 1e-8 * largest
        print(f"{name}: plain numpy {seconds:.3f} s, planner {ours:.3f} s, {seconds / ours:.1f}x")
