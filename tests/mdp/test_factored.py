"""`--approx-method factored`: every bound against enumeration, with tables so small that it errs."""

import math
import random

import numpy as np
import pytest

import planner
from planner.compiler import tables
from planner.compiler.problem import compile_problem
from planner.diagrams.factors import Factor, total_at
from planner.mdp.factored import efforts, elimination, iteration, maximum, probes
from planner.mdp.factored.backup import Backup
from planner.mdp.factored.basis import Basis, without_overlap
from planner.mdp.factored.elimination import Elimination
from planner.mdp.factored.fitting import Fitter
from planner.mdp.factored.local_model import LocalModel
from planner.runtime.errors import InputError
from tests.oracles.random_local import random_local_model
from tests.support import GENERATORS, assert_keeps_its_bounds, read, solve

NOISE = 1e-10


def local(seed):
    mdp = random_local_model(seed)
    problem = compile_problem(read(mdp.text))
    return mdp, LocalModel(problem, problem.manager.one)


def random_terms(rng, model, count, offset=0):
    variables = range(model.tables.count)
    scopes = [tuple(sorted(set(rng.choice(variables, 3).tolist()))) for _ in range(count)]
    return [Factor(s, offset + rng.normal(size=[model.arities[v] for v in s])) for s in scopes]


def shrink_the_tables(tune, rng):
    """Small models then take the paths of large ones."""
    factors = {"gain_factor": rng.choice([1, 4]), "elimination_factor": rng.choice([1, 8, 64])}
    tune(efforts, largest_size=rng.choice([2, 4, 8]), attempts=[(1, rng.choice([1, 3]))], **factors)
    tune(maximum, summed_entries=rng.choice([1, 1000]), wide_share=rng.choice([0.1, 0.6, 2]))
    tune(probes, most_listed=rng.choice([0, 1000]))
    tune(iteration, work_worth_saving=rng.choice([0, 2e7]), steps_of_growth=rng.choice([2, 12]))


@pytest.mark.parametrize("seed", range(8))
def test_a_backup_gives_each_action_its_value(seed):
    mdp, model = local(seed)
    value = random_terms(np.random.default_rng(seed), model, 4)
    q = Backup(model, mdp.discount).of(value)
    found = total_at(q.shared, mdp.states) + q.advantages(mdp.states)
    assert found == pytest.approx(mdp.action_values(total_at(value, mdp.states)))


@pytest.mark.parametrize("seed", range(8))
def test_moving_interactions_changes_no_sum(seed):
    (mdp, model), rng = local(seed), np.random.default_rng(seed)
    terms, expected = (terms := random_terms(rng, model, 6)), total_at(terms, mdp.states)
    assert total_at(without_overlap(terms, model.arities), mdp.states) == pytest.approx(expected)
    basis = Basis([term.scope[:2] for term in terms], model.arities)
    kept, rest = basis.split(terms, rounds=2)
    assert total_at([*kept, *rest], mdp.states) == pytest.approx(expected)
    # Without midranges, the rest is orthogonal to every function of the basis.
    rest = total_at(basis.split(terms)[1], mdp.states)
    assert all(abs(rest @ term.at(mdp.states)) < NOISE for term in kept)


@pytest.mark.parametrize("seed", range(20))
def test_elimination_bounds_a_sum_plus_a_maximum(tune, seed):
    (mdp, model), rng = local(seed), np.random.default_rng(seed)
    terms, gains = random_terms(rng, model, 4), random_terms(rng, model, seed % 4, 1)
    best = np.max([np.zeros(len(mdp.states)), *[gain.at(mdp.states) for gain in gains]], axis=0)
    f = total_at(terms, mdp.states) + best
    for size in (4, 32, 10**6):
        for dynamics, truth in [(None, f), (model.dynamics, mdp.chances @ f)]:
            low, high = (Elimination(model, terms, gains, e, size, dynamics) for e in (False, True))
            assert low.bound - NOISE <= truth.min() <= truth.max() <= high.bound + NOISE
    assert f.min() - 1 < low.bound < high.bound < f.max() + 1
    tune(elimination, levels=400)
    for is_upper, end in enumerate([f.min(), f.max()]):
        tight = Elimination(model, terms, gains, bool(is_upper), 10**6)
        witness = f[np.ravel_multi_index(tight.witnesses()[0], model.arities[: model.tables.count])]
        assert (tight.bound, witness) == pytest.approx((end, end), abs=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_a_fit_is_within_its_error(tune, seed):
    shrink_the_tables(tune, random.Random(seed))
    mdp, model = local(seed)
    q = Backup(model, 1).of(random_terms(np.random.default_rng(seed), model, 5))
    effort = efforts.efforts(model.arities[: model.tables.count])[0]
    for dynamics in (None, model.dynamics):
        fit = Fitter(model, effort).fit(q, 0, dynamics)
        residual = q.values(mdp.states) - total_at(fit.terms, mdp.states)
        assert np.abs(mdp.chances @ residual if dynamics else residual).max() <= fit.error + NOISE


@pytest.mark.parametrize("seed", range(20))
def test_models_with_local_structure_keep_every_bound(tune, seed):
    rng, mdp = random.Random(seed), random_local_model(seed)
    if is_shrunk := seed % 4:
        shrink_the_tables(tune, rng)
    horizon = rng.choice([1, 2, 5, 14, math.inf if mdp.discount < 1 else 3])
    share = rng.choice([0, 0.01, 0.1, 0.5])
    solution = solve(mdp.text, horizon=horizon, approx=share, approx_method="factored")
    summary, optimal = solution.summary, mdp.values(horizon)

    def policy(steps):
        return solution.policy.decide(mdp.states, None if horizon == math.inf else steps).actions

    values = np.array(solution.value_function.at(mdp.states))
    assert np.abs(values - optimal[-1]).max() <= summary["error_bound"] + NOISE
    stationary = policy(None)
    earned = mdp.values(horizon, policy if horizon < math.inf else lambda _: stationary)[-1]
    assert (optimal[-1] - earned).max() <= summary["policy_loss_bound"] + NOISE
    for steps, stage in enumerate(solution.policy.stages.items if horizon < math.inf else [], 1):
        error = np.abs(solution.value_function.at(mdp.states, steps) - optimal[steps]).max()
        assert error <= stage.error_bound + NOISE
    if mdp.initial is not None:
        assert summary["lower"] - NOISE <= mdp.initial @ optimal[-1] <= summary["upper"] + NOISE
    if summary["status"] == "solved":
        assert summary["error_bound"] <= max(share * np.abs(optimal[-1]).max(), 1e-6)
    else:
        assert (bool(is_shrunk), summary["status"]) == (True, "accuracy_limit")


@pytest.mark.parametrize("seed", range(16))
def test_models_of_every_format_keep_every_bound(tune, seed):
    rng = random.Random(seed)
    text, mdp = list(GENERATORS.values())[seed % len(GENERATORS)](seed)
    if rng.random() < 0.7:
        shrink_the_tables(tune, rng)
        tune(probes, most_listed=10**6)
    horizon = rng.choice([1, 3, 6, math.inf if mdp.discount < 1 else 4])
    options = {
        "horizon": horizon,
        "approx": rng.choice([0, 0.05, 0.3]),
        "approx_method": "factored",
    }
    if -math.inf in mdp.optimal(1)[-1].values():
        with pytest.raises(InputError, match="every action has a reward of -inf"):
            solve(text, **options)
    else:
        assert_keeps_its_bounds(solve(text, **options), mdp, horizon)


def factored(name, horizon=10, approx=0.05, **parameters):
    model = planner.load(name, **parameters)
    return planner.solve(model, horizon=horizon, approx=approx, approx_method="factored")


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("sysadmin", {"n": 17}),
        ("sysadmin", {"n": 17, "topology": "star"}),
        ("traffic", {"length": 8}),
        ("river", {"n": 17}),
    ],
)
def test_models_beyond_one_table_agree_with_exact_solving(name, parameters):
    solution = factored(name, 6, 0.1, **parameters)
    exact = planner.solve(planner.load(name, **parameters), horizon=6, all_states=True)
    states = np.random.default_rng(0).integers(2, size=(2000, len(exact.variables)))
    states[0], states[1] = 0, 1
    errors = np.subtract(solution.value_function.at(states), exact.value_function.at(states))
    summary = solution.summary
    assert 1e-3 < np.abs(errors).max() <= summary["error_bound"] <= 0.1 * exact.summary["max"]
    assert summary["lower"] <= exact.summary["value"] <= summary["upper"]


def test_a_promise_that_cannot_be_proven_saves_the_best_attempt(run, tune):
    tune(efforts, attempts=[(1, 1)])
    arguments = "sysadmin", "--set", "n=18", "--horizon", 5, "--approx-method", "factored"
    summary = run.json("solve", *arguments, "--approx", 1e-4, "-o", "s", code=3)
    assert summary["status"] == "accuracy_limit"
    assert 1e-4 * summary["max"] < summary["error_bound"] < 0.1 * summary["max"]
    assert run.json("query", "s", "up=true")["value"] == summary["value"]


def test_a_long_horizon_shares_its_last_terms_and_is_saved_whole(tmp_path):
    text = (
        "state x[1..3]: bool = true\nnext x[i in 1..3] ~ bernoulli(0.5)\naction a\nreward count(x)"
    )
    planner.save_solution(
        solve(text, horizon=10**4, approx=0.01, approx_method="factored"), tmp_path / "s"
    )
    solution = planner.load_solution(tmp_path / "s")
    assert (tmp_path / "s" / "terms.npz").stat().st_size < 5000
    for steps in (1, 77, 10**4):
        (value,) = solution.value_function.at([(1, 1, 0)], steps)
        assert value == pytest.approx(2 + 1.5 * (steps - 1), rel=0.01)


def test_an_interrupted_run_has_bounds_for_the_whole_horizon():
    def interrupt(progress):
        if progress.iteration == 3:
            raise KeyboardInterrupt

    mdp = random_local_model(5)
    solution = solve(mdp.text, horizon=9, approx=0.01, approx_method="factored", observer=interrupt)
    error = np.abs(solution.value_function.at(mdp.states) - mdp.values(9)[-1]).max()
    assert (solution.summary["status"], solution.summary["iterations"]) == ("interrupted", 3)
    assert error <= solution.summary["error_bound"] < math.inf
    for steps, stage in enumerate(solution.policy.stages.items, 1):
        found = solution.value_function.at(mdp.states, steps)
        assert np.abs(found - mdp.values(steps)[-1]).max() <= stage.error_bound
    assert solution.stage_count == 9


def test_with_a_clock_a_query_gives_the_policy_that_was_proven():
    text = planner.load("sysadmin", n=5).source.text + "\nclock day"
    solution = solve(text, horizon=4, approx=0.5, approx_method="factored")
    exact = solve(text, horizon=4)
    for steps in range(1, 5):
        values, actions = solution.to_arrays(steps)
        states = [(*state, 4 - steps) for state in np.ndindex(actions.shape)]
        followed = solution.policy.controller(1).act(None, states, steps).actions
        assert actions.ravel().tolist() == followed.tolist()
        assert np.abs(values - exact.to_arrays(steps)[0]).max() <= solution.summary["error_bound"]


def test_faults_count_only_where_they_can_be_reached():
    text = "state n: int[0, 3] = 0\naction a { next n = if n == 3 then 4 else 1 - min(n, 1) }\nreward n"
    options = {"horizon": 4, "approx": 0.1, "approx_method": "factored"}
    solution = solve(text, all_states=False, **options)
    assert (solution.summary["value"], solution.summary["solved_state_count"]) == (2, 2)
    with pytest.raises(InputError, match="would be 4"):
        solve(text, **options)


def test_a_range_that_holds_only_up_to_the_horizon_is_refused_with_advice():
    text = """domain d {
      pvariables { k : { state-fluent, int, default = 0 }; go : { action-fluent, bool, default = false }; };
      cpfs { k' = k + go; }; reward = k; }
    instance i { domain = d; max-nondef-actions = 1; horizon = 4; discount = 1.0; }"""
    with pytest.raises(InputError, match="beyond the horizon, so leave out --approx-method"):
        solve(text, approx=0.1, approx_method="factored", all_states=False)


WIDE = "state x[1..6]: bool = true\naction a\nreward count(x)\n"


def test_a_reward_that_reads_too_much_joins_the_error(tune):
    tune(tables, most_entries=32)
    tune(efforts, largest_size=16)
    summary = solve(
        WIDE + "reward all(x) / 10", horizon=2, approx=0.1, approx_method="factored"
    ).summary
    assert (summary["value"], summary["error_bound"]) == pytest.approx((12.1, 0.1))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("next x[1] = all(x)", r"the distribution of x\[1\]' reads x\[1\], x\[2\]"),
        ("terminal all(x)", "the terminal condition reads"),
        ("action b { require any(x) }", "the precondition of b reads"),
        ("state y: real[0, 1] = 0", "has real variables"),
    ],
)
def test_what_is_not_local_is_refused(tune, more, message):
    tune(tables, most_entries=32)
    with pytest.raises(InputError, match=message):
        solve(WIDE + more, horizon=3, approx=0.1, approx_method="factored")


@pytest.mark.parametrize("options", [{}, {"max_nodes": 9}, {"approx": 0.1, "backend": "add"}])
def test_the_method_needs_a_share_and_no_backend(options):
    with pytest.raises(InputError, match="needs --approx F"):
        solve(WIDE, horizon=3, approx_method="factored", **options)
