"""Compare `--horizon 10 --approx 0.05` with exact solving on the bundled and published finite MDPs.

A time is the CPU time of solving and saving on one thread, the least of three alternating runs.

python scripts/approx_overhead.py
"""

import math
import tempfile
import time
import warnings
from pathlib import Path

import planner

ROOT = Path(__file__).parent.parent
PATTERNS = ["domains/*.txt", "../shared/spudd/[cim]*/*", "../shared/textbook/models/*"]
TIME_LIMIT = 10


def seconds(model: planner.Model, **options: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        solution = planner.solve(model, horizon=10, threads=1, time_limit=TIME_LIMIT, **options)
        if solution.summary["status"] != "solved":
            return math.inf
        planner.save_solution(solution, Path(folder, "solution"))
        return time.process_time() - started


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for path in [path for pattern in PATTERNS for path in sorted(ROOT.glob(pattern))]:
        try:
            model = planner.load(path)
            if model.observations or model.is_hybrid:
                continue
            pairs = [(seconds(model), seconds(model, approx=0.05))]
        except planner.InputError:
            continue
        pairs += [
            (seconds(model), seconds(model, approx=0.05)) for _ in range(2 * (pairs[0][0] < 5))
        ]
        exact, approximate = map(min, zip(*pairs, strict=True))
        verdict = "slower" * (approximate > 1.1 * exact + 0.05)
        print(f"{path.name:40} {exact:7.3f} {approximate:7.3f} {verdict}", flush=True)
