"""What a notebook passes by habit either works, or gets our own error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import planner
from planner import InputError

P, R = np.array([[[0, 1, 0], [0, 0, 1], [0, 0, 1]]]), np.array([1, 2, 4])


@pytest.fixture(scope="module")
def line():
    return planner.solve(planner.from_arrays(P, R, np.array(0.5), horizon=np.array(2)))


def test_numbers_of_numpy_serve_as_options_and_are_saved(line, tmp_path):
    options = {"horizon": np.int64(2), "discount": np.float32(0.25), "threads": np.int32(1)}
    planner.save_solution(planner.solve(line.model, memory_limit="64G", **options), tmp_path / "s")
    assert_allclose(planner.load_solution(tmp_path / "s").to_arrays()[0], [1.5, 3, 5])
    assert_allclose(line.to_arrays(np.float64(1))[0], R)


def test_the_value_of_the_only_variable_is_a_state(line):
    assert [planner.simulate(line, state=s, episodes=2).mean for s in range(3)] == [2, 4, 6]
    assert (line.chances(0), line.parameters(0)) == ({"0": 1}, {})
    average = planner.solve(planner.from_arrays(P, R), horizon="average")
    assert average.gain(0) == pytest.approx(4)
    pytest.importorskip("gymnasium")
    assert planner.to_gym(line.model).reset(options={"state": 2})[0] == 2


@pytest.mark.parametrize(
    "name", ["evaluate", "simulate", "markov_chain", "action_values", "alpha_vectors"]
)
def test_a_model_is_no_solution(line, name):
    with pytest.raises(InputError, match=r"expected a solution.* no Model"):
        getattr(planner, name)(line.model)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: planner.solve(s.model, time_limit="5s"), "time_limit must be a number"),
        (lambda s: planner.solve(s.model, initial=0), "path of a PSDD"),
        (lambda s: planner.evaluate(s, horizon=3), "keeps the solution's"),
        (lambda s: planner.evaluate(s, timelimit=3), "did you mean 'time_limit'"),
        (lambda s: planner.simulate(s, state=0, episodes=0), "whole number above 0"),
        (lambda s: planner.markov_chain(s, steps_to_go=0), "no policy to follow"),
        (lambda s: s.to_arrays(1.5), "0 to 2 steps to go, not 1.5"),
        (lambda _: planner.from_arrays([np.eye(2)], [1, 1], terminal=[0, 1]), "or be a mask"),
    ],
)
def test_a_wrong_argument_is_named(line, call, message):
    with pytest.raises(InputError, match=message):
        call(line)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"beta": 0.9}, "discount and beta give the same thing twice"),
        ({"P": P}, "P and P_data give the same thing twice"),
        ({"P_indices": [1.5, 2, 2]}, "must hold integers"),
        ({"P_shape": 3}, "numbers of rows and of columns"),
        ({"R": [R]}, "has state 2, but R"),
        ({"horizon": "average"}, "give --horizon average"),
    ],
)
def test_nothing_in_an_npz_file_is_dropped_or_rounded(run, more, message):
    parts = {"P_data": [1, 1, 1], "P_indices": [1, 2, 2], "P_indptr": [0, 1, 2, 3]}
    np.savez("bad.npz", **{"R": R, "discount": 0.5, **parts, **more})
    assert message in run.error("solve", "bad.npz")
