"""Models with thousands of values or of actions."""

import pytest

from tests.support import solve


def test_a_table_backs_up_classes_of_states_when_no_draw_reads_the_state():
    text = """
        state x: 0..16383 = 0
        let d ~ uniform(0..2)
        action go[k in 0..63] { next x = 100 * k + d }
        reward x
        horizon 2
    """
    solution = solve(text, backend="table")
    assert solution.value({"x": 16383}) == pytest.approx(16383 + 6301)
    assert solution.action({"x": 16383}) == "go[63]"
