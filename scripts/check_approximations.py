"""Check every claim of `--approx` against brute force on random models, with each method forced.

Merging, pruning and early stops are made to apply to small models, in turn and all together.

python scripts/check_approximations.py [MODELS]
"""

import sys
from collections import Counter
from functools import partial
from pathlib import Path
from types import ModuleType

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.mdp import test_factored
from tests.oracles.approximation_checks import WAYS, check_promise, check_pruning, force

FACTORED_CHECKS = [
    test_factored.test_models_with_local_structure_keep_every_bound,
    test_factored.test_models_of_every_format_keep_every_bound,
]


def change_tuning(patch: pytest.MonkeyPatch, module: ModuleType, **fields: object) -> None:
    patch.setattr(module, "TUNING", module.TUNING._replace(**fields))


if __name__ == "__main__":
    spent: Counter[str] = Counter()
    for seed in range(count := int(sys.argv[1]) if sys.argv[1:] else 1000):
        way = WAYS[seed // 4 % len(WAYS)]
        with pytest.MonkeyPatch.context() as patch:
            force(way, tune := partial(change_tuning, patch))
            for method in ("apricodd", "madcap"):
                spent[f"{method}, {way}"] += check_promise(seed, approx_method=method)
            force("pruning", tune)
            for backend in ("add", "aadd"):
                spent[f"{backend}, pruning at any price"] += check_pruning(seed, patch, backend)
        for check in FACTORED_CHECKS:
            with pytest.MonkeyPatch.context() as patch:
                check(partial(change_tuning, patch), seed)
    print(f"All bounds held on {count} models. Runs that spent error before the end:")
    for name, runs in sorted(spent.items()):
        print(f"  {name}: {runs}")
