"""Compare many random models with brute force, and list the seeds that fail.

python scripts/differential.py [--KIND] [--processes N] [COUNT] [FIRST_SEED]

By default, seven in ten models are at extreme scales, in every format. The rest are the tests' other
kinds. `--help` describes each KIND.
"""

import argparse
import math
import random
import signal
import sys
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from planner.compiler.lumping import layout
from planner.diagrams import lumped, packed
from tests.compiler.test_decimals import check_random_condition
from tests.mdp import test_factored, test_lumped, test_random_hybrid, test_random_models
from tests.oracles.approximation_checks import WAYS, check_promise, check_pruning, force
from tests.oracles.budget_checks import check_budgets
from tests.oracles.long_run_checks import check_average, check_total
from tests.oracles.random_extremes import check_an_extreme_model
from tests.oracles.textbook_checks import check_a_textbook_model, eagerly
from tests.oracles.wide_checks import check_a_wide_model
from tests.pomdp import test_random_pomdps
from tests.rules.checks import check_random_model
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


def small_stock(seed: int) -> None:
    with eagerly():
        check_a_textbook_model(seed, 6 + seed % 11)


def large_stock(seed: int) -> None:
    check_a_textbook_model(seed, random.Random(seed).randint(100, 300))


def extreme_array(seed: int) -> None:
    check_an_extreme_model(seed, "array")


def decimals(seed: int) -> None:
    check_random_condition(4 * seed + 3)  # which is solved on arrays


@contextmanager
def tuning() -> Iterator[tuple[pytest.MonkeyPatch, Callable[..., None]]]:
    """Stands in for the tests' fixtures `monkeypatch` and `tune`."""

    def tune(module: ModuleType, **fields: object) -> None:
        patch.setattr(module, "TUNING", module.TUNING._replace(**fields))

    with pytest.MonkeyPatch.context() as patch:
        yield patch, tune


def merging(seed: int) -> str:
    way = WAYS[seed // 4 % len(WAYS)]
    with tuning() as (_, tune):
        force(way, tune)
        spent = [check_promise(seed, approx_method=method) for method in ("apricodd", "madcap")]
    return f"{way}, {'with' if any(spent) else 'without'} an error before the end"


def pruning(seed: int) -> str:
    with tuning() as (patch, tune):
        force("pruning", tune)
        spent = [check_pruning(seed, patch, backend) for backend in ("add", "aadd")]
    return f"{'with' if any(spent) else 'without'} an error"


def local_terms(seed: int) -> None:
    for check in (
        test_factored.test_models_with_local_structure_keep_every_bound,
        test_factored.test_models_of_every_format_keep_every_bound,
    ):
        with tuning() as (_, tune):
            check(tune, seed)


def lumping(seed: int) -> None:
    """Every other model is cut into blocks and stored as a table, as a large one is."""
    layout.TUNING = layout.Tuning(block_size=6) if seed % 2 else layout.Tuning()
    lumped.TUNING = lumped.Tuning(2, math.inf) if seed % 2 else lumped.Tuning()
    packed.TUNING = packed.Tuning((8, 2, 1), 1)
    test_lumped.check(seed, backend="lumped")


def rule(seed: int) -> None:
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        check_random_model(seed)


class Kind(NamedTuple):
    """Each seed is given to one of the checks. A check may return words that sum up its model."""

    text: str
    count: int
    checks: list[Callable[[int], object]]
    seconds: int = 1200  # for one model


KINDS = {
    None: Kind("", 10_000, [*[check_an_extreme_model] * 15, *[finite] * 4, hybrid, pomdp], 20),
    "wide": Kind("many values or actions, and sometimes thousands", 2000, [check_a_wide_model]),
    "criteria": Kind(
        "the total reward, the average reward and budgets, against every policy",
        6000,
        [check_total, check_average, check_budgets],
        20,
    ),
    "arrays": Kind(
        "the array backend, mostly on stocks and queues, of which some have faults",
        10_000,
        [large_stock, *[small_stock] * 9, *[extreme_array] * 7, *[decimals] * 3],
    ),
    "approx": Kind("each way to approximate, forced", 3000, [merging, pruning, local_terms]),
    "lumped": Kind("the lumped backend", 1000, [lumping]),
    "rules": Kind("the legality, value and loss of the rules that explain finds", 500, [rule]),
}


class TooSlow(Exception):
    pass


def give_up(*_: object) -> None:
    raise TooSlow


def outcome(kind: str | None, seed: int) -> tuple[str, str]:
    check = random.Random(-seed).choice(KINDS[kind].checks)
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(KINDS[kind].seconds)
    try:
        words = check(seed)
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1 - isinstance(error, TooSlow)]
        place = f"at {last.name}: {last.line}", *getattr(error, "__notes__", ())
        print(f"{check.__name__}({seed}): {error!r}", *place, flush=True)
        is_excused = isinstance(error, TooSlow) and kind is None
        return check.__name__, "took too long" if is_excused else "FAILED"
    finally:
        signal.alarm(0)
    return check.__name__, f"passed ({words})" if isinstance(words, str) else "passed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("count", type=int, nargs="?")
    parser.add_argument("first_seed", type=int, nargs="?", default=1000)
    for kind in filter(None, KINDS):
        text = KINDS[kind].text
        parser.add_argument(f"--{kind}", dest="kind", action="store_const", const=kind, help=text)
    parser.add_argument("--processes", type=int)
    asked = parser.parse_args()
    count = asked.count or KINDS[asked.kind].count
    seeds = range(asked.first_seed, asked.first_seed + count)
    with ProcessPoolExecutor(asked.processes) as pool:
        results = Counter(pool.map(partial(outcome, asked.kind), seeds, chunksize=20))
    for (name, verdict), number in sorted(results.items()):
        print(f"{name}: {number:,} {verdict}")
    sys.exit(any(verdict == "FAILED" for _, verdict in results))
