"""Rewards from 1e-9 to 1e12, probabilities near 0 and 1, and discounts near 1."""

import pytest

from tests.oracles.random_extremes import check_an_extreme_model
from tests.support import solve


@pytest.mark.parametrize("seed", [*range(60), 14705])
def test_every_bound_holds_in_exact_arithmetic(seed):
    check_an_extreme_model(seed)


@pytest.mark.parametrize("backend", ["sparse", "table", "add", "aadd"])
def test_a_huge_penalty_out_of_reach_does_not_widen_the_bound(backend):
    text = (
        "state x: 0..2 = 0  action a { next x = min(x + 1, 1) }  reward if x == 2 then -1e12 else x"
    )
    summary = solve(text, horizon=3, backend=backend, all_states=False).summary
    assert (summary["value"], summary["error_bound"]) == pytest.approx((2, 0), abs=1e-9)
