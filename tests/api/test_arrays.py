"""Models from arrays agree with plain policy iteration in numpy, in every layout."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import planner
from planner import InputError
from planner.mdp import linear
from planner.mdp.bellman import matrix


def random_arrays(seed, size=None, count=None):
    """Some rows have one outcome and some have all. Some rewards tie, and some forbid."""
    rng = np.random.default_rng(seed)
    size, count = size or int(rng.integers(5, 40)), count or int(rng.integers(1, 5))
    P = rng.random((count, size, size)) * (
        rng.random((count, size, size)) < rng.choice([0, 0.1, 1])
    )
    P += np.eye(size)[rng.integers(size, size=(count, size))]
    R = rng.normal(size=(size, count)) * 10.0 ** rng.integers(-3, 4)
    R = np.sign(R) if seed % 3 == 0 else R
    R[:, 1:][rng.random((size, count - 1)) < 0.2] = -np.inf
    return P / P.sum(-1, keepdims=True), R


def earned(P, R, discount, policy):
    states = np.arange(len(R))
    return np.linalg.solve(np.eye(len(R)) - discount * P[policy, states], R[states, policy])


def optimal(P, R, discount):
    values = earned(P, R, discount, R.argmax(1))
    while True:
        better = earned(P, R, discount, (R + discount * (P @ values).T).argmax(1))
        if (better <= values + 1e-12 * abs(values).max()).all():
            return values
        values = better


def values_of(model, **options):
    return planner.solve(model, **options).to_arrays()[0]


@pytest.mark.parametrize("seed", range(40))
def test_the_bounds_hold(seed):
    (P, R), discount = random_arrays(seed), [0.9, 0.99, 0.999, 0.5, 0][seed % 5]
    first, expected = np.full(len(R), 1 / len(R)), optimal(P, R, discount)
    model = planner.from_arrays([*map(sparse.csr_array, P)] if seed % 2 else P, R, discount, first)
    noise = 1e-12 * abs(expected).max()
    for options in [
        {"time_limit": 600},
        {"tolerance": 0.5, "solver": "value-iteration"},
        {"approx": 0.05},
    ]:
        solution = planner.solve(model, **options)
        (values, actions), s = solution.to_arrays(), solution.summary
        assert (s["status"], s["backend"]) == ("solved", "matrix")
        assert abs(values - expected).max() <= s["error_bound"] + noise
        assert (expected - earned(P, R, discount, actions)).max() <= s["policy_loss_bound"] + noise
        assert s["lower"] - noise <= expected.mean() <= s["upper"] + noise
        assert "time_limit" not in options or s["error_bound"] <= 1e-6 + 1e3 * noise


@pytest.mark.parametrize("seed", range(12))
def test_each_step_of_a_finite_horizon_takes_the_first_best_action(seed):
    P, R = random_arrays(seed)
    P, R = np.concatenate([P, P[::-1]]), np.hstack([R, R[:, ::-1]])
    solution, values = planner.solve(planner.from_arrays(list(P), R), horizon=12), np.zeros(len(R))
    for steps in range(1, 13):
        values = (q := R + (P @ values).T).max(1)
        found, actions = solution.to_arrays(steps)
        assert_allclose(found, values, atol=1e-12)
        assert_allclose(planner.action_values(solution, steps_to_go=steps), q, atol=1e-11)
        assert_array_equal(actions, (q >= values[:, None] - 1e-12 * abs(values).max()).argmax(1))


SHAPES = {
    "band": lambda s, rng: np.clip(s + np.arange(-2, 3), 0, 399),
    "ring": lambda s, rng: (s + np.arange(-1, 3)) % 400,
    "grid": lambda s, rng: np.clip(s + rng.permutation([-20, -1, 0, 1, 20])[:3], 0, 399),
    "cycles": lambda s, rng: rng.permutation(s),
    "random": lambda s, rng: rng.integers(400, size=(400, 4)),
}


@pytest.mark.parametrize("krylov_steps", [100, 1])
@pytest.mark.parametrize("ends", [[], [0, 250]])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_way_to_evaluate_a_policy_leads_to_the_optimum(tune, shape, ends, krylov_steps):
    tune(linear, krylov_steps=krylov_steps)
    rng, states, P = np.random.default_rng(1), np.arange(400)[:, None], np.zeros((3, 400, 400))
    for moves in P:
        targets = SHAPES[shape](states, rng)
        np.add.at(moves, (states, targets), rng.dirichlet(np.ones(targets.shape[1]), 400))
    R = rng.random((400, 3))
    solution = planner.solve(planner.from_arrays(P, R, 0.99, terminal=ends))
    P[:, ends], R[ends] = 0, 0
    assert_allclose(solution.to_arrays()[0], optimal(P, R, 0.99), atol=1e-6)
    assert solution.summary["iterations"] < 25


def test_a_slow_dense_chain_is_solved_directly_or_by_sweeps(tune):
    P = 0.999 * np.array([np.roll(np.eye(30), k, 1) for k in (1, -1)]) + 0.001 / 30
    R = np.random.default_rng(0).random((30, 2))
    for most in (100, 0):
        tune(matrix, most_dense_states=most)
        assert_allclose(values_of(planner.from_arrays(P, R, 0.95)), optimal(P, R, 0.95), atol=1e-6)


@pytest.mark.parametrize("is_dense", [False, True])
def test_threads_do_not_change_the_result(is_dense):
    rng, size = np.random.default_rng(0), 600 if is_dense else 30_000
    parts = np.full(5 * size, 0.2), rng.integers(size, size=5 * size), np.arange(size + 1) * 5
    P = [rng.dirichlet(np.ones(size), size) if is_dense else sparse.csr_array(parts, (size, size))]
    P, R = [P[0], P[0][rng.permutation(size)]], rng.random((size, 2))
    one, two = (values_of(planner.from_arrays(P, R, 0.9), threads=n) for n in (1, 2))
    assert_array_equal(one, two)
    assert_allclose((R + 0.9 * np.array([m @ one for m in P]).T).max(1), one, atol=2e-6)


def contents(given):
    if sparse.issparse(given):
        return given.toarray().tolist()
    return list(map(contents, given)) if np.iterable(given) else given


def test_all_layouts_give_one_model_and_leave_the_arrays_alone():
    P, R = random_arrays(4, 6, 3)
    states, actions = (x[::-1] for x in np.nonzero(-np.inf < R))
    pairs = {"s_indices": states, "a_indices": actions}
    bonus = np.arange(6.0)
    by_next = R.T[:, :, None] + bonus - (P @ bonus)[:, :, None]
    boxed = np.empty(3, object)
    boxed[:] = [sparse.coo_matrix(P[0]), sparse.csc_array(P[1]), sparse.lil_matrix(P[2])]
    for transitions, rewards, options in [
        (P.tolist(), R.tolist(), {}),
        (np.asfortranarray(P), np.asfortranarray(R), {}),
        (P.astype(np.float32), R, {}),
        (boxed, by_next, {}),
        ([P[0], sparse.csr_matrix(P[1]), P[2]], list(map(sparse.csr_matrix, by_next)), {}),
        (P.swapaxes(0, 1).copy(), R, {"layout": "state-first"}),
        (P.swapaxes(0, 1), by_next.swapaxes(0, 1), {"layout": "state-first"}),
        (P[actions, states], R[states, actions], pairs),
        (sparse.csr_matrix(P[actions, states]), by_next[actions, states], pairs),
    ]:
        before = contents([transitions, rewards])
        model = planner.from_arrays(transitions, rewards, 0.9, **options)
        assert_allclose(values_of(model), optimal(P, R, 0.9), rtol=1e-5, atol=2e-6)
        assert contents([transitions, rewards]) == before
    model, expected = planner.from_arrays(P, R[:, 0], 0.9), optimal(P, R[:, [0, 0, 0]], 0.9)
    P[:], R[:] = 0, 0
    assert_allclose(values_of(model), expected, atol=1e-6)


@pytest.mark.parametrize("wrap", [np.array, lambda P: list(map(sparse.csr_array, P))])
@pytest.mark.parametrize(
    ("row", "reward", "words"),
    [
        ([0.5, 0.4, 0], 0, "in state 2 under action 1, the probabilities sum to 0.9, not 1"),
        ([0, 0, 0], 0, "in state 2 under action 1, the probabilities sum to 0, not 1"),
        ([0.5, math.nan, 0.5], 0, "in state 2 under action 1, the probability of state 1 is NaN"),
        ([1.5, 0, -0.5], 0, "in state 2 under action 1, the probability of state 2 is -0.5"),
        ([1, 0, 0], math.nan, "in state 2 under action 1, the reward is NaN"),
        ([1, 0, 0], math.inf, "in state 2 under action 1, the reward is inf"),
        ([1, 0, 0], -math.inf, "state 2 has no legal action"),
    ],
)
def test_a_fault_names_its_state_and_action(wrap, row, reward, words):
    P, R = np.full((2, 3, 3), 1 / 3), np.zeros((3, 2))
    P[:, 2], R[2] = [[math.nan] * 3, row], [-math.inf, reward]
    with pytest.raises(InputError, match=words):
        planner.from_arrays(wrap(P), R)


def test_shapes_are_never_guessed():
    P, R = random_arrays(1, 4, 2)
    for arguments, options, words in [
        ((P.swapaxes(0, 1), R), {}, "layout='state-first'"),
        ((P, R.T), {}, r"R has the shape \(4, 2\)"),
        ((P.reshape(8, 4), R), {}, "s_indices"),
        (([P[0], P[1, :3, :3]], R), {}, "under action 1"),
        ((P[0], R[:, 0]), {"s_indices": [0, 1, 1, 3], "a_indices": [0] * 4}, "1 is listed twice"),
        ((P[0], R[:, 0]), {"s_indices": [0, 1, 2, 4], "a_indices": [0] * 4}, "outside 0 to 3"),
        ((P, R), {"initial": 4}, "from 0 to 3"),
        ((P, R), {"initial": [1, 1, 0, 0]}, "sum to 2"),
        ((P, R), {"terminal": [0, 1, 0, 0]}, "mask"),
        ((P, R, 1.5), {}, "discount"),
        (("P", R), {}, "real numbers"),
    ]:
        with pytest.raises(InputError, match=words):
            planner.from_arrays(*arguments, **options)
    with pytest.warns(planner.ModelWarning, match="as many actions as states"):
        planner.from_arrays(*random_arrays(1, 3, 3))


@pytest.mark.parametrize(
    "ragged", [[[1, 0], [1]], [[[1, 0], [1]]], [0, [1]], [np.ones(2), np.ones(1)], [np.eye(2), [1]]]
)
@pytest.mark.parametrize("name", ["P", "R", "initial", "terminal", "s_indices", "a_indices"])
def test_ragged_lists_are_refused_by_name(name, ragged):
    pairs = {"P": np.eye(2), "R": [0, 1], "s_indices": [0, 1], "a_indices": [0, 0]}
    for given in [pairs] if "indices" in name else [pairs, {"P": [np.eye(2)], "R": [0, 1]}]:
        for form in ragged, np.array([None, *ragged], object)[1:]:
            with pytest.raises(InputError, match=name):
                planner.from_arrays(**given | {name: form})


def test_the_total_and_the_average_reward():
    walk = (np.eye(11, k=1) + np.eye(11, k=-1)) / 2  # from k, it takes k (10 - k) steps to an end
    model = planner.from_arrays([walk], -np.ones(11), initial=5, terminal=[0, 10])
    assert_allclose(values_of(model), [-k * (10 - k) for k in range(11)], atol=1e-6)
    assert_allclose(
        values_of(planner.from_arrays([[[0.5, 0.5], [0, 1]]], [1, 0])), [2, 0], atol=1e-6
    )
    P, R = random_arrays(4, 4, 2)
    P = 0.9 * P + 0.1 / 4
    gains = [
        np.linalg.matrix_power(P[policy, range(4)], 1024)[0] @ R[range(4), policy]
        for policy in itertools.product(range(2), repeat=4)
    ]
    solution = planner.solve(planner.from_arrays(P, R, initial=0), horizon="average")
    assert solution.summary["value"] == pytest.approx(max(gains), abs=1e-6)
    assert_allclose(planner.action_values(solution).max(1), solution.to_arrays()[0], atol=1e-5)


@pytest.mark.parametrize("name", ["add", "table", "sparse", "array"])
def test_other_backends_read_the_same_model(name):
    P, R = random_arrays(7, 9, 3)
    model = planner.from_arrays(P, R, 0.9, np.arange(9) / 36)
    solution = planner.solve(model, backend=name)
    assert solution.summary["value"] == pytest.approx(
        optimal(P, R, 0.9) @ np.arange(9) / 36, abs=1e-5
    )


def test_policies_are_evaluated_and_simulated():
    P, R = random_arrays(4, 8, 3)
    R[:, 1] = 1
    solution = planner.solve(planner.from_arrays(P, R, 0.8, initial=3))
    best, alternating = solution.to_arrays()[1], np.arange(8) % 2
    for policy, table in [
        (None, best),
        (lambda s: s["state"] % 2, alternating),
        (alternating, alternating),
    ]:
        expected = earned(P, R, 0.8, table)
        assert_allclose(planner.evaluate(solution, policy).to_arrays()[0], expected, atol=1e-6)
        outcome = planner.simulate(solution, policy, episodes=400)
        assert abs(outcome.mean - expected[3]) <= 4 * outcome.stderr + 1e-6
    shares = (-np.inf < R) / (-np.inf < R).sum(1, keepdims=True)
    mixed = np.einsum("sa,ast->st", shares, P)[None], (shares * np.maximum(R, -1e9)).sum(1)[:, None]
    assert_allclose(
        planner.evaluate(solution, "random").to_arrays()[0], optimal(*mixed, 0.8), atol=1e-6
    )


def test_the_commands_read_an_npz_file(run):
    P, R = random_arrays(5, 7, 2)
    stacked, expected = sparse.csr_array(P.reshape(14, 7)), optimal(P, R, 0.9)
    parts = {f"P_{name}": getattr(stacked, name) for name in ("data", "indices", "indptr")}
    np.savez("dense.npz", P=P, R=R, discount=0.9, initial=2)
    np.savez("quantecon.npz", Q=P.swapaxes(0, 1), R=R, beta=0.9, initial=2)
    np.savez_compressed("sparse.npz", R=R, discount=0.9, initial=2, **parts)
    run("convert", "dense.npz", "-o", "text.txt")
    for name in ("dense.npz", "quantecon.npz", "sparse.npz", "text.txt"):
        assert run.json("solve", name)["value"] == pytest.approx(expected[2], abs=1e-6)
    assert run.json("check", "sparse.npz")["states"] == 7
    answer = run.json("query", "sparse.solution", "state=4", "--all-actions")
    assert max(answer["action_values"].values()) == pytest.approx(expected[4], abs=1e-5)
    assert run.json("evaluate", "sparse.solution", "--loss")["loss"] == pytest.approx(0, abs=1e-5)
    assert run.json("explain", "sparse.solution", "--loss", 0)["value"] == pytest.approx(
        expected[2], abs=1e-5
    )
    run("export", "sparse.solution", "-o", "policy.csv")
    run("solve", "dense.npz", "--horizon", 2, "-o", "short")
    assert (
        run.json("solve", "dense.npz", "--horizon", 4, "-o", "short", "--resume")["resumed_from"]
        == 2
    )
    np.savez("dense.npz", P=P, R=R + 1, discount=0.9, initial=2)
    assert "differs" in run.error("solve", "dense.npz", "--horizon", 6, "-o", "short", "--resume")
    np.savez("bad.npz", P=P / 2, R=R)
    assert "bad.npz: in state 0 under action 0" in run.error("solve", "bad.npz")
    np.savez("bad.npz", P=P, R=R, gamma=0.9)
    assert "gamma has no meaning" in run.error("solve", "bad.npz")


def test_an_interrupt_returns_what_was_reached():
    def interrupt(progress):
        if progress.iteration == 3:
            raise KeyboardInterrupt

    P, R = random_arrays(2)
    model, options = planner.from_arrays(P, R, 0.99), {"solver": "value-iteration"}
    stopped = planner.solve(model, observer=interrupt, **options)
    assert stopped.summary["status"] == "interrupted"
    assert_allclose(values_of(model, resume=stopped), optimal(P, R, 0.99), atol=1e-6)


@pytest.mark.parametrize("discount", [0.95, 1])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi", "CliffWalking"])
def test_tables_of_gymnasium_agree_with_plain_value_iteration(name, discount):
    gymnasium = pytest.importorskip("gymnasium")
    env = gymnasium.make(next(key for key in gymnasium.registry if key.startswith(name)))
    table = env.unwrapped.P
    rows = [(s, a, *o) for s in table for a in table[s] for o in table[s][a]]
    s, a, chance, after, reward, has_ended = map(np.array, zip(*rows, strict=True))
    values = np.zeros(len(table))
    for _ in range(1500):
        terms = chance * (reward + discount * ~has_ended * values[after])
        values = np.bincount(s * len(table[0]) + a, terms).reshape(len(table), -1).max(1)
    solution = planner.solve(planner.from_gym(env, discount))
    assert_allclose(solution.to_arrays()[0], values, atol=2e-6)
    assert solution.summary["value"] == pytest.approx(
        env.unwrapped.initial_state_distrib @ values, abs=2e-6
    )
