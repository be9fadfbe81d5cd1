"""Compare many random models with brute force, and list the seeds that fail.

python scripts/differential.py [COUNT] [FIRST_SEED]

Seven in ten are at extreme scales, in every format. The rest are the tests' other kinds.
"""

import random
import signal
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests import test_random_hybrid, test_random_models, test_random_pomdps
from tests.random_extremes import check_an_extreme_model
from tests.support import GENERATORS


def finite(seed: int) -> None:
    rng, tests = random.Random(seed), test_random_models
    check = rng.choice(
        [
            tests.test_exact_values_and_policies_are_optimal_for_every_step_to_go,
            tests.test_an_infinite_horizon_stops_within_the_tolerance,
            tests.test_approx_step_reports_true_bounds,
        ]
    )
    check(rng.choice(list(GENERATORS)), seed, rng.choice(["table", "add", "aadd"]))


def hybrid(seed: int) -> None:
    """Its even seeds are linear. A quadratic model can outgrow the memory in two steps."""
    test_random_hybrid.test_discrete_actions_agree_exactly_with_expectimax(2 * seed)


def pomdp(seed: int) -> None:
    backend = random.Random(seed).choice(test_random_pomdps.BACKENDS)
    test_random_pomdps.test_the_bounds_bracket_the_belief_tree_and_meet_it(seed, backend)


CHECKS = [*[check_an_extreme_model] * 15, *[finite] * 4, hybrid, pomdp]


class TooSlow(Exception):
    pass


def give_up(*_: object) -> None:
    raise TooSlow


def outcome(seed: int) -> tuple[str, str]:
    check = random.Random(-seed).choice(CHECKS)
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(20)
    try:
        check(seed)
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1 - isinstance(error, TooSlow)]
        print(f"{check.__name__}({seed}): {error!r} at {last.name}: {last.line}", flush=True)
        return check.__name__, "took too long" if isinstance(error, TooSlow) else "FAILED"
    finally:
        signal.alarm(0)
    return check.__name__, "passed"


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["10000", "1000"][len(sys.argv) - 1 :]])
    with ProcessPoolExecutor() as pool:
        results = Counter(pool.map(outcome, range(first, first + count), chunksize=20))
    for (name, verdict), number in sorted(results.items()):
        print(f"{name}: {number:,} {verdict}")
    sys.exit(any(verdict == "FAILED" for _, verdict in results))
