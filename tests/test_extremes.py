"""Rewards from 1e-9 to 1e12, probabilities near 0 and 1, and discounts near 1."""

import pytest

from tests.random_extremes import check_an_extreme_model


@pytest.mark.parametrize("seed", range(60))
def test_every_bound_holds_in_exact_arithmetic(seed):
    check_an_extreme_model(seed)
