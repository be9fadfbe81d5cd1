"""Compare many random models with brute force, and list the seeds that fail.

python scripts/differential.py [COUNT] [FIRST_SEED]

Seven in ten are at extreme scales, in every format. The rest are the tests' other kinds.
"""

import multiprocessing
import random
import sys
import traceback
from collections import Counter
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


def outcome(seed: int) -> tuple[str, bool]:
    check = random.Random(-seed).choice(CHECKS)
    try:
        check(seed)
    except Exception as error:
        line = traceback.extract_tb(error.__traceback__)[-1].line
        print(f"{check.__name__}({seed}): {error!r} at {line}", flush=True)
        return check.__name__, False
    return check.__name__, True


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["10000", "1000"][len(sys.argv) - 1 :]])
    with multiprocessing.Pool() as pool:
        results = Counter(pool.imap_unordered(outcome, range(first, first + count), 20))
    for (name, has_passed), number in sorted(results.items()):
        print(f"{name}: {number:,} {'passed' if has_passed else 'FAILED'}")
    sys.exit(not all(has_passed for _, has_passed in results))
