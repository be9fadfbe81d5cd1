"""The Python calls that have no command."""

from pathlib import Path

import numpy as np

import planner
from cases import Job, case, chooser, generator, workshop
from cases.workshop import ACTIONS, solved


@case(10_000, "states", "scipy value iteration", call="from_arrays, solve")
def from_arrays(size):
    matrix, rewards = workshop.arrays(workshop.side_of(size))
    each = [matrix[rows] for rows in np.arange(rewards.size).reshape(3, -1)]
    return Job(
        lambda: workshop.value_iteration(matrix, rewards),
        call=lambda: planner.solve(planner.from_arrays(each, rewards.T, 0.9)).to_arrays(),
    )


@case(10_000, "states", "numpy and scipy", call="Model.to_arrays")
def model_arrays(size):
    each = solved(size)
    return Job(lambda: workshop.arrays(each.side), call=each.solution.model.to_arrays)


def lake(size):
    from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

    return FrozenLakeEnv(
        desc=generate_random_map(workshop.side_of(size), 0.9, seed=chooser(0).randrange(10**6))
    )


@case(1000, "states", "a loop into scipy", call="from_gym")
def from_gym(size):
    from scipy import sparse

    env = lake(size)

    def baseline():
        moves = [(4 * s + a, *x) for s, row in env.P.items() for a in row for x in row[a]]
        rows, chances, after, rewards, _ = map(np.array, zip(*moves, strict=True))
        return sparse.csr_array((chances, (rows, after))), np.bincount(rows, chances * rewards)

    return Job(baseline, call=lambda: planner.from_gym(env, 0.9))


def play(env, steps):
    env.reset(seed=0)
    for step in range(steps):
        if env.step(step % 3)[2]:
            env.reset()


@case(500, "steps", "Gymnasium's FrozenLake", call="to_gym, step")
def to_gym(size):
    ours, theirs = planner.to_gym(solved(10_000).solution.model), lake(10_000)
    return Job(lambda: play(theirs, size), call=lambda: play(ours, size))


@case(50, "variables", "the same text by `parse`", call="Builder")
def builder(size):
    def call():
        b = planner.Builder("line")
        up = b.state("up", bool, shape=size, initial=True)
        for i in range(size):
            b.next(up[i], b.bernoulli(b.where(up[i] & up[i - 1], 0.9, 0.1 + i / 1000)))
            b.reward(up[i] * (1 + i % 7))
            with b.action("mend", i):
                b.next(up[i], True)
        return b.build(discount=0.9)

    text = call().source.text
    return Job(lambda: planner.parse(text), call=call)


@case(100_000, "states", "numpy indexing", call="query, integers")
def query(size):
    each = solved(100_000)
    orders, parts = generator(0).integers(each.side, size=(2, size))
    return Job(
        lambda: (each.values[orders, parts], each.policy[orders, parts]),
        call=lambda: planner.query(each.solution, {"orders": orders, "parts": parts}),
    )


@case(30_000, "states", "numpy indexing", call="query, truth values")
def query_ring(size):
    from cases.solutions import ring

    _, solution, values, policy = ring()
    rows = generator(0).random((size, 10)) < 0.5

    def baseline():
        places = rows @ (1 << np.arange(10))
        return values[places], policy[places]

    return Job(baseline, call=lambda: planner.query(solution, rows))


@case(200, "states", "numpy, with checks", call="Solution.value, .action, .bounds, .parameters")
def one_by_one(size):
    each = solved(10_000)
    pairs = generator(0).integers(each.side, size=(size, 2)).tolist()
    states, own = [{"orders": a, "parts": b} for a, b in pairs], each.solution

    def place(state):
        return np.ravel_multi_index([state["orders"], state["parts"]], each.values.shape)

    def baseline():
        for state in states:
            for table in each.values, each.policy, each.values, each.policy:
                table.item(place(state))

    calls = own.value, own.action, own.bounds, own.parameters
    return Job(baseline, call=lambda: [call(state) for state in states for call in calls])


@case(200, "states", "numpy, with checks", call="Solution.chances, .gain")
def long_run(size):
    own = planner.solve(
        planner.load(workshop.file()), horizon="average", discount=1, all_states=True
    )
    states = [
        {"orders": a, "parts": b} for a, b in generator(0).integers(10, size=(size, 2)).tolist()
    ]
    tables = own.to_arrays()

    def baseline():
        for state in states:
            for table in tables:
                table.item(np.ravel_multi_index([state["orders"], state["parts"]], table.shape))

    return Job(baseline, call=lambda: [(own.chances(x), own.gain(x)) for x in states])


@case(100_000, "states", "`np.load`", call="Solution.to_arrays")
def to_arrays(size):
    each = solved(size)
    return Job(each.load, call=each.solution.to_arrays)


@case(100_000, "states", "pandas", call="Solution.to_frame")
def to_frame(size):
    import pandas

    each = solved(size)

    def baseline():
        (values, policy), (orders, parts) = (
            each.load(),
            np.indices(each.values.shape).reshape(2, -1),
        )
        actions = pandas.Categorical.from_codes(policy.ravel(), ACTIONS)
        return pandas.DataFrame({"o": orders, "p": parts, "v": values.ravel(), "a": actions})

    return Job(baseline, call=each.solution.to_frame)


@case(10_000, "states", "scipy", call="action_values")
def action_values(size):
    each = solved(size)
    return Job(
        lambda: workshop.action_values(*workshop.arrays(each.side), each.values.ravel()),
        call=lambda: planner.action_values(each.solution),
    )


@case(10_000, "states", "scipy", call="markov_chain")
def markov_chain(size):
    each = solved(size)
    return Job(
        lambda: workshop.chain(each.side, each.policy),
        call=lambda: planner.markov_chain(each.solution),
    )


@case(10_000, "states", "scipy iteration", call="stationary_distribution")
def stationary(size):
    chain = planner.markov_chain(solved(size).solution)

    def baseline():
        shares, change = chain.initial, 1.0
        while np.abs(change).sum() > 1e-14:
            shares = shares + (change := shares @ chain.transitions - shares)

    return Job(baseline, call=chain.stationary_distribution)


@case(10_000, "states", "a loop, and scipy", call="evaluate, a function")
def evaluate_function(size):
    each = solved(size)

    def policy(state):
        return 1 if state["parts"] < 2 else 2 * (state["orders"] > 0)

    def baseline():
        actions = [policy({"orders": a, "parts": b}) for a, b in np.ndindex(each.values.shape)]
        return workshop.evaluate(each.side, np.array(actions))

    return Job(baseline, call=lambda: planner.evaluate(each.solution, policy))


@case(100, "steps", "a numpy lookahead on beliefs", call="alpha_vectors, agent")
def agent(size):
    tiger = planner.solve(planner.load("tiger"))
    heard = generator(0).integers(2, size=size).tolist()
    vectors, discount = planner.alpha_vectors(tiger)[0], tiger.summary["discount"]
    rewards = np.array([[-1, -1], [-100, 10], [10, -100]])
    moves = np.full((3, 2, 2, 2), 0.25)  # by action, observation, next state and state
    moves[0] = np.diag([0.85, 0.15]), np.diag([0.15, 0.85])

    def baseline():
        belief = np.full(2, 0.5)
        for side in heard:
            after = moves @ belief
            values = rewards @ belief + discount * (after @ vectors.T).max(axis=2).sum(axis=1)
            belief = after[values.argmax(), side]
            belief /= belief.sum()

    def call():
        planner.alpha_vectors(tiger)
        player = planner.agent(tiger)
        for side in heard:
            seen = {"growl": ("left", "right")[side]} if player.action == "listen" else {}
            player = player.after(player.action, seen)

    return Job(baseline, call=call)


def reduced(table):
    """The nodes and the leaves of a table's diagram, with no two alike."""
    leaves, children = np.unique(table, return_inverse=True)
    levels = []
    for width in table.shape[::-1]:
        rows = np.ascontiguousarray(children).reshape(-1, width)
        nodes, children = np.unique(rows.view(f"V{rows.strides[0]}"), return_inverse=True)
        levels.append(nodes)
    return levels, leaves


DIAGRAMS = "numpy, with diagrams of the inputs and the result"


def two_diagrams(first, second):
    x, y = planner.Diagram.variables(x=range(len(first)), y=range(len(first)))
    return x, y, *[planner.Diagram.from_array(table, x, y) for table in (first, second)]


@case(10_000, "entries, all different", DIAGRAMS, call="Diagram")
def diagram(size, is_reduced=True):
    side = workshop.side_of(size)
    first, second = generator(0).random((2, side, side))

    def baseline():
        result = np.maximum(first * second + first, second).sum(axis=0)
        return list(map(reduced, (first, second, result))) if is_reduced else result

    def call():
        x, _, f, g = two_diagrams(first, second)
        return (f * g + f).maximum(g).sum(x).to_array()

    return Job(baseline, call=call)


@case(10_000, "entries, all different", "numpy", call="Diagram, where arrays would do")
def diagram_beside_arrays(size):
    return diagram(size, is_reduced=False)


@case(
    10_000,
    "entries from 0 to 99",
    DIAGRAMS,
    call="Diagram.where, .minimum, .substitute, .restrict, .min, .max, .argmax, .equals",
)
def diagram_methods(size):
    side = workshop.side_of(size)
    first, second = generator(0).integers(100, size=(2, side, side)).astype(float)

    def baseline():
        h = np.where(first > 50, np.minimum(first, second), second[::-1])
        results = h[3], h.min(axis=0), h.max(axis=1), h.argmax(axis=1)
        return np.array_equal(h, first), list(map(reduced, (first, second, h, *results)))

    def call():
        x, y, f, g = two_diagrams(first, second)
        h = (f > 50).where(f.minimum(g), g.substitute(x=side - 1 - x))
        return h.equals(f), h.restrict(x=3), h.min(x), h.max(y), h.argmax(y)

    return Job(baseline, call=call)


@case(10_000, "states", DIAGRAMS, call="Diagram.of, .approximate")
def diagram_of(size):
    each = solved(size)
    return Job(
        lambda: (reduced(each.values), reduced(each.values.round())),
        call=lambda: planner.Diagram.of(each.solution).approximate(0.5),
    )


@case(3, "pieces", "SymPy", call="Diagram.integrate")
def integral(size):
    import sympy

    slopes = generator(0).integers(1, 20, size).tolist()

    def baseline():
        sympy.core.cache.clear_cache()
        x = sympy.Symbol("x", real=True)
        pieces = [(slope * x * x, x < end + 1) for end, slope in enumerate(slopes)]
        return sympy.integrate(sympy.Piecewise(*pieces, (0, True)), (x, 0, size))

    def call():
        (x,), f = planner.Diagram.variables(x=planner.Real(0, size)), 0
        for end, slope in reversed(list(enumerate(slopes))):
            f = (x < end + 1).where(slope * x * x, f)
        return float(f.integrate(x))

    return Job(baseline, call=call)


@case(0, "the bundled models", "reading each file", call="domains")
def domains(_):
    folder = Path(planner.__file__).with_name("domains")
    return Job(
        lambda: {path.stem: path.read_text().partition("\n")[0] for path in folder.glob("*.txt")},
        call=lambda: list(planner.domains()),
    )
