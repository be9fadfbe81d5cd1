"""A model's matrices, a policy's Markov chain, and functions as policies."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import planner
from planner import InputError
from planner.mdp.bellman import forecast
from tests.oracles.random_textbook import random_textbook_model
from tests.oracles.textbook_checks import eagerly
from tests.support import GENERATORS, read

WALK = """
    state x: 0..4 = 1
    action wait { cost 2 }
    action step { require x < 3; next x = x + 1; cost 1 }
    action jump { require x > 0; next x ~ categorical(1: 0.75, 3: 0.25); cost 0.5 }
    discount 0.5
"""


@pytest.mark.parametrize("seed", range(6))
def test_the_matrices_of_a_model_give_the_values_of_brute_force(seed):
    text, mdp = GENERATORS["language"](seed)
    model = read(text)
    P, R = model.to_arrays()
    values = np.zeros(len(R))
    for _ in range(3):
        values = (R + model.discount * np.array([m @ values for m in P]).T).max(1)
    values = values.reshape([len(v.domain) for v in model.states])
    for state, expected in mdp.optimal(3)[-1].items():
        place = tuple(v.domain.indices[mdp.named(state)[v.name]] for v in model.states)
        assert values[place] == pytest.approx(expected)
    again = planner.from_arrays(P, R, model.discount).to_arrays()
    assert_allclose(again[1], R)
    assert_allclose(sparse.vstack(again[0]).toarray(), sparse.vstack(P).toarray())


@pytest.mark.parametrize("seed", range(24))
def test_the_matrices_of_wide_integers_are_those_of_brute_force(seed, tune):
    tune(forecast, wide=2, fewest_pairs=0)
    text, mdp, is_faulty, _ = random_textbook_model(seed, 12)
    values = np.random.default_rng(seed).random(len(is_faulty))
    with eagerly() if seed % 2 else nullcontext():
        model = read(text)
        if is_faulty.any():
            with pytest.raises(InputError):
                model.to_arrays()
            return
        P, R = model.to_arrays()
        solution = planner.solve(model, horizon=math.inf, discount=0.5, tolerance=1e-9)
        chain, table = planner.markov_chain(solution), planner.action_values(solution)
    found = R + mdp.discount * np.array([m @ values for m in P]).T
    assert_allclose(found[~mdp.terminal], mdp.q(values)[~mdp.terminal], atol=1e-9)
    assert_allclose(chain.initial, mdp.initial, atol=1e-12)
    mdp.discount, is_solved = 0.5, mdp.reached() & ~mdp.terminal
    q = mdp.q(best := mdp.optimal_for_ever())[is_solved]
    assert_allclose(solution.shown(table.reshape(R.shape)[is_solved]), q, atol=1e-6)
    assert_allclose(
        (solution.shown(chain.rewards) + chain.transitions @ best / 2)[is_solved],
        q.max(1),
        atol=1e-6,
    )


def test_the_chain_earns_the_values_of_its_policy():
    solution = planner.solve(planner.load("sysadmin", n=3), tolerance=1e-9)
    chain, values = planner.markov_chain(solution), solution.to_arrays()[0].ravel()
    moves = chain.transitions.toarray()
    assert_allclose(chain.rewards + solution.summary["discount"] * moves @ values, values)
    assert_allclose(chain.stationary_distribution(), np.linalg.matrix_power(moves, 4096)[0])


def test_a_function_has_its_own_chain_over_the_solved_states():
    solution = planner.solve(planner.parse(WALK), backend="sparse")
    chain = planner.markov_chain(solution, lambda s: "step" if s["x"] < 3 else "jump")
    assert_allclose(chain.rewards, [np.nan, 1, 1, 0.5, np.nan])
    assert_allclose(chain.stationary_distribution(), [0, 0.3, 0.3, 0.4, 0])


def test_the_chain_of_a_policy_that_draws_keeps_its_budget():
    b = planner.Builder()
    is_on = b.state("on", bool, initial=False)
    b.next(is_on, False)
    b.action("rest")
    with b.action("work"):
        b.require(~is_on)
        b.next(is_on, True)
        b.reward(3)
    b.spend("hours", is_on)
    b.budget("hours", 0.2)
    chain = planner.markov_chain(planner.solve(b.build(horizon="average")))
    assert_allclose(chain.stationary_distribution(), [0.8, 0.2], atol=1e-6)
    assert_allclose(chain.rewards, [0.75, 0], atol=1e-5)


def chain_of(moves):
    model = planner.from_arrays([moves], np.zeros(moves.shape[0]), 0.5, initial=0)
    return planner.markov_chain(planner.solve(model))


def test_closed_sets_share_the_first_distribution_even_if_they_are_periodic():
    moves = np.array([[0.5, 0.1, 0, 0.4], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    assert_allclose(chain_of(moves).stationary_distribution(), [0, 0.1, 0.1, 0.8])
    assert_allclose(chain_of(moves).stationary_distribution(2), [0, 0.5, 0.5, 0])


@pytest.mark.parametrize("up", [0.2, 0.6])
def test_a_long_queue_has_a_geometric_distribution(up):
    moves = sparse.diags([1 - up, up], [-1, 1], shape=(3000, 3000)).tolil()
    moves[0, 0], moves[-1, -1] = 1 - up, up
    ratio, shares = min(up, 1 - up) / max(up, 1 - up), chain_of(moves).stationary_distribution()
    assert_allclose(
        shares[:: 1 if up < 0.5 else -1], (1 - ratio) * ratio ** np.arange(3000), atol=1e-12
    )


@pytest.mark.parametrize("options", [{}, {"horizon": 5}, {"horizon": 5, "backend": "sparse"}])
def test_a_function_earns_what_the_same_rule_does(options):
    def policy(state):
        return "step" if state["x"] < 3 else "jump"

    solution = planner.solve(planner.parse(WALK), **options)
    exact = planner.evaluate(solution, rule="if x < 3 then step else jump").summary["value"]
    assert planner.evaluate(solution, policy).summary["value"] == pytest.approx(exact, abs=2e-6)
    outcome = planner.simulate(solution, policy)
    assert abs(outcome.mean - exact) < 4 * outcome.stderr


def test_a_function_gives_real_parameters():
    solution = planner.solve(planner.load("inventory"), horizon=2)
    outcome = planner.simulate(solution, lambda s: ("order", {"amount[1]": 50 - s["stock[1]"]}))
    assert outcome.mean == pytest.approx(-5 + 0.9 * (50 - 2.5))
    with pytest.raises(InputError, match="a number for each of"):
        planner.simulate(solution, lambda s: "order")
    with pytest.raises(InputError, match="simulate estimates"):
        planner.evaluate(solution, lambda s: "order")


@pytest.mark.parametrize("use", [planner.evaluate, planner.simulate])
def test_a_wrong_action_is_refused_with_its_state(use):
    solution = planner.solve(planner.parse(WALK))
    with pytest.raises(InputError, match="step is not legal, when x=3"):
        use(solution, lambda state: "step")
    with pytest.raises(InputError, match="did you mean 'jump'"):
        use(solution, lambda state: "jmp")
