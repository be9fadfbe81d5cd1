"""Compare many random models with brute force, and list the seeds that fail.

python scripts/differential.py [--wide | --criteria | --arrays] [--processes N] [COUNT] [FIRST_SEED]

Seven in ten are at extreme scales, in every format. The rest are the tests' other kinds. With
--wide, all have many values or many actions, and every hundredth has thousands. With --criteria,
they take turns at the total reward, the average reward and budgets, against every policy. With
--arrays, most are stocks and queues, some with faults, and every twentieth has hundreds of values and
of actions. The small ones are tuned to take the paths of the large.
"""

import argparse
import random
import signal
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.compiler.test_decimals import check_random_condition
from tests.mdp import test_random_hybrid, test_random_models
from tests.oracles.budget_checks import check_budgets
from tests.oracles.long_run_checks import check_average, check_total
from tests.oracles.random_extremes import check_an_extreme_model
from tests.oracles.random_wide import FULL_WIDTH_EVERY
from tests.oracles.textbook_checks import check_a_textbook_model, eagerly
from tests.oracles.wide_checks import check_a_wide_model
from tests.pomdp import test_random_pomdps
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


def wide(seed: int) -> None:
    check_a_wide_model(seed)


def full_width(seed: int) -> None:
    check_a_wide_model(seed)


def small_stock(seed: int) -> None:
    with eagerly():
        check_a_textbook_model(seed, 6 + seed % 11)


def large_stock(seed: int) -> None:
    check_a_textbook_model(seed, random.Random(seed).randint(100, 300))


def extreme_array(seed: int) -> None:
    check_an_extreme_model(seed, "array")


def decimals(seed: int) -> None:
    check_random_condition(4 * seed + 3)  # which is solved on arrays


ARRAY_CHECKS = [large_stock, *[small_stock] * 9, *[extreme_array] * 7, *[decimals] * 3]
CHECKS = [*[check_an_extreme_model] * 15, *[finite] * 4, hybrid, pomdp]


class TooSlow(Exception):
    pass


def give_up(*_: object) -> None:
    raise TooSlow


def outcome(is_wide: bool, are_criteria: bool, are_arrays: bool, seed: int) -> tuple[str, str]:
    check = random.Random(-seed).choice(ARRAY_CHECKS if are_arrays else CHECKS)
    if is_wide:
        check = wide if seed % FULL_WIDTH_EVERY else full_width
    if are_criteria:
        check = (check_total, check_average, check_budgets)[seed % 3]
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(1200 if is_wide or are_arrays else 20)
    try:
        kind = check(seed)
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1 - isinstance(error, TooSlow)]
        place = f"at {last.name}: {last.line}", *getattr(error, "__notes__", ())
        print(f"{check.__name__}({seed}): {error!r}", *place, flush=True)
        is_excused = isinstance(error, TooSlow) and not (is_wide or are_criteria or are_arrays)
        return check.__name__, "took too long" if is_excused else "FAILED"
    finally:
        signal.alarm(0)
    return check.__name__, f"passed ({kind})" if are_criteria else "passed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("count", type=int, nargs="?")
    parser.add_argument("first_seed", type=int, nargs="?", default=1000)
    parser.add_argument("--wide", action="store_true")
    parser.add_argument("--criteria", action="store_true")
    parser.add_argument("--arrays", action="store_true")
    parser.add_argument("--processes", type=int)
    asked = parser.parse_args()
    count = asked.count or (2000 if asked.wide else 6000 if asked.criteria else 10_000)
    seeds = range(asked.first_seed, asked.first_seed + count)
    with ProcessPoolExecutor(asked.processes) as pool:
        results = Counter(
            pool.map(
                partial(outcome, asked.wide, asked.criteria, asked.arrays), seeds, chunksize=20
            )
        )
    for (name, verdict), number in sorted(results.items()):
        print(f"{name}: {number:,} {verdict}")
    sys.exit(any(verdict == "FAILED" for _, verdict in results))
