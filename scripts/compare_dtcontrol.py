"""Compare the size of `explain --loss 0` with dtControl's default tree for the same policy.

python scripts/compare_dtcontrol.py DTCONTROL SOLUTION...

DTCONTROL is that program's path. It gets every solved state that is not terminal, and with a finite
horizon also every number of steps to go. Its tests are the inner nodes of its tree.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import planner
from planner.diagrams.stored import StoredDiagram
from planner.model.limits import allow_deep_nesting


def policy_table(solution):
    arities = [len(variable.domain) for variable in solution.variables]
    every = np.indices(arities).reshape(len(arities), -1).T
    stages = [None] if solution.is_stationary else range(1, solution.summary["iterations"] + 1)
    for steps in stages:
        solved = solution.policy.solved_states(steps) or StoredDiagram.constant(1)
        states = every[solved.evaluate(every) != 0]
        actions = solution.policy.decide(states, steps).actions
        yield np.column_stack([states, np.full(len(states), steps or 0), actions + 1])[actions >= 0]


def their_size(program, solution):
    table = np.concatenate(list(policy_table(solution)))
    with tempfile.TemporaryDirectory() as folder:
        header = f"#NON-PERMISSIVE\n#BEGIN {table.shape[1] - 1} 1"
        np.savetxt(Path(folder, "policy.csv"), table, "%d", ",", header=header, comments="")
        subprocess.run(
            [program, "--input", "policy.csv"], cwd=folder, capture_output=True, check=True
        )
        results = json.loads(Path(folder, "benchmark.json").read_text())
    return results["policy"]["classifiers"]["default"]["stats"]["inner nodes"]


allow_deep_nesting()
ratios = []
for path in map(Path, sys.argv[2:]):
    solution, started = planner.load_solution(path), time.process_time()
    ours, seconds = planner.explain(solution, 0)["size"], time.process_time() - started
    theirs = their_size(sys.argv[1], solution)
    ratios.append(max(1, ours) / max(1, theirs))  # a rule with no test counts as having one
    print(f"{path.stem:24} {ours:6} {theirs:6} {ratios[-1]:6.2f} {seconds:6.1f} s", flush=True)
print(f"geometric mean of {len(ratios)} ratios: {statistics.geometric_mean(ratios):.3f}")
