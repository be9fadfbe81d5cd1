"""The commands that use a solution."""

import hashlib
import json
from colorsys import hls_to_rgb
from functools import cache
from pathlib import Path

import numpy as np

import planner
from cases import Job, case, generator, read_csv, workshop, write_csv, written
from cases.workshop import ACTIONS, DISCOUNT, solved

STEPS = 197  # at which `simulate` cuts an episode with this discount
RULE = "if parts < 2 then make else if orders > 0 then assemble else rest"


def by_rule(orders, parts):
    return np.where(parts < 2, 1, np.where(orders > 0, 2, 0))


@cache
def ring():
    """The folder, the values and the policy of a ring of ten machines."""
    solution = planner.solve(planner.load("sysadmin", n=10))
    planner.save_solution(solution, "ring.solution")
    return "ring.solution", solution, *[array.ravel() for array in solution.to_arrays()]


@case(100_000, "states", "`np.load` and SHA-256", "query, one state", "load_solution")
def opening(size):
    each = solved(size)

    def baseline():
        hashlib.sha256(Path(f"{each.folder}.npz").read_bytes())
        return [array[3, 4] for array in each.load()]

    return Job(
        baseline,
        f"query {each.folder} orders=3 parts=4",
        lambda: planner.load_solution(each.folder).value({"orders": 3, "parts": 4}),
    )


@case(100_000, "states", "`np.savez` and SHA-256", call="save_solution")
def saving(size):
    each = solved(size)

    def baseline():
        np.savez("out.npz", each.values, each.policy)
        hashlib.sha256(Path("out.npz").read_bytes())

    return Job(baseline, call=lambda: planner.save_solution(each.solution, "out"))


@case(30_000, "rows", "`csv` and numpy", "query --states, ring")
def query_ring(size):
    folder, solution, values, policy = ring()
    cells = np.where(generator(0).random((size, 10)) < 0.5, "true", "false")
    path = write_csv("states.csv", [f"up[{i + 1}]" for i in range(10)], cells.tolist())

    def baseline():
        places = (np.array(read_csv(path)) == "true") @ (1 << np.arange(10))
        pairs = zip(values[places].tolist(), policy[places].tolist(), strict=True)
        names = solution.actions
        written("out.txt", "\n".join(f"value {v:.10g}  action {names[a]}" for v, a in pairs))

    return Job(baseline, f"query {folder} --states {path}")


@case(10_000, "rows", "`csv`, numpy and `json`", "query --states --json")
def query_json(size):
    each = solved(100_000)
    rows = generator(0).integers(each.side, size=(size, 2))
    path = write_csv("states.csv", ["orders", "parts"], rows.tolist())

    def baseline():
        (values, policy), places = each.load(), tuple(np.array(read_csv(path), int).T)
        pairs = zip(values[places].tolist(), ACTIONS[policy[places]], strict=True)
        written("out.json", json.dumps([{"value": v, "action": a} for v, a in pairs]))

    return Job(baseline, f"query {each.folder} --states {path} --json")


@case(10_000, "episodes", "a numpy loop", "simulate, ring")
def simulate_ring(size):
    folder, _, _, policy = ring()

    def baseline():
        rng, up, totals = generator(0), np.ones((size, 10), bool), np.zeros(size)
        for step in range(STEPS):
            totals += DISCOUNT**step * up.sum(axis=1)
            actions = policy[up @ (1 << np.arange(10))]
            chances = np.where(up, np.where(np.roll(up, 1, axis=1), 0.95, 0.475), 0.05)
            up = rng.random(up.shape) < chances
            up[np.arange(size), actions - 1] |= actions > 0

    return Job(baseline, f"simulate {folder} --episodes {size}")


def episodes(each, count, policy):
    """The columns of each step."""
    rng, orders, parts = generator(0), np.zeros(count, int), np.zeros(count, int)
    totals = np.zeros(count)
    for step in range(STEPS):
        actions, arrived = policy(orders, parts), np.searchsorted([0.5, 0.8], rng.random(count))
        *after, rewards = workshop.step(orders, parts, actions, arrived, each.side - 1)
        totals += DISCOUNT**step * rewards
        yield (
            np.arange(count),
            np.full(count, step),
            orders,
            parts,
            actions,
            arrived,
            *after,
            rewards,
        )
        orders, parts = after


def run(each, count, policy):
    for _ in episodes(each, count, policy):
        pass


@case(2000, "episodes", "a numpy loop", "simulate", "simulate")
def simulate(size):
    each = solved(10_000)
    return Job(
        lambda: run(each, size, lambda *state: each.policy[state]),
        f"simulate {each.folder} --episodes {size}",
        lambda: planner.simulate(each.solution, episodes=size),
    )


@case(2000, "episodes", "a numpy loop", "simulate --rule")
def simulate_rule(size):
    each = solved(10_000)
    command = f"simulate {each.folder} --episodes {size} --rule '{RULE}'"
    return Job(lambda: run(each, size, by_rule), command)


@case(50, "episodes", "a numpy loop and `csv`", "simulate -o .csv")
def simulate_to_file(size):
    each = solved(10_000)

    def baseline():
        steps = zip(*episodes(each, size, lambda *state: each.policy[state]), strict=True)
        columns = [np.stack(column, axis=1).ravel() for column in steps]
        columns[4] = ACTIONS[columns[4]]
        write_csv("out.csv", range(9), zip(*[column.tolist() for column in columns], strict=True))

    return Job(baseline, f"simulate {each.folder} --episodes {size} -o trace.csv")


@case(10_000, "states", "scipy iteration", "evaluate", "evaluate")
def evaluate(size):
    each = solved(size)
    return Job(
        lambda: workshop.evaluate(each.side, each.load()[1]),
        f"evaluate {each.folder}",
        lambda: planner.evaluate(each.solution),
    )


@case(10_000, "states", "scipy iteration", "evaluate --rule")
def evaluate_rule(size):
    each = solved(size)
    return Job(
        lambda: workshop.evaluate(each.side, by_rule(*np.indices(each.values.shape))),
        f"evaluate {each.folder} --rule '{RULE}'",
    )


def decision_trees(each, loss):
    """Grow trees on the states that the policy visits, until one loses little enough."""
    from sklearn.tree import DecisionTreeClassifier

    values, policy = each.load()
    states, moves = (
        np.indices(values.shape).reshape(2, -1).T,
        workshop.chain(each.side, policy)[0].T,
    )
    first = np.eye(1, values.size)[0]
    visits = workshop.iterate(lambda v: first + DISCOUNT * (moves @ v), first).clip(1e-12)
    for leaves in range(2, 30):
        tree = DecisionTreeClassifier(max_leaf_nodes=leaves).fit(states, policy.ravel(), visits)
        earned = workshop.evaluate(each.side, tree.predict(states))[0]
        if values[0, 0] - earned <= loss * abs(values[0, 0]):
            return


@case(1000, "states", "scikit-learn's trees, scipy", "explain --loss", "explain")
def explain(size):
    each = solved(size)
    return Job(
        lambda: decision_trees(each, 0.01),
        f"explain {each.folder} --loss 0.01",
        lambda: planner.explain(each.solution, 0.01),
    )


@case(1000, "states", "the same, and Plotly", "report --loss", "report")
def report(size):
    from plotly import graph_objects

    each = solved(size)

    def baseline():
        decision_trees(each, 0.01)
        graph_objects.Figure([graph_objects.Heatmap(z=z) for z in each.load()]).write_html(
            "out.html"
        )

    return Job(
        baseline,
        f"report {each.folder} --loss 0.01 -o out.html",
        lambda: planner.report(each.solution, "out.html", loss=0.01),
    )


@case(10_000, "states", "`csv`", "export -o .csv", "export")
def export_table(size):
    each = solved(size)

    def baseline():
        values, _ = each.load()
        columns = *np.indices(values.shape).reshape(2, -1).tolist(), values.ravel().tolist()
        write_csv("out.csv", ["orders", "parts", "value"], zip(*columns, strict=True))

    return Job(
        baseline,
        f"export {each.folder} --what value -o out.csv",
        lambda: planner.export(each.solution, "out.csv", what="value"),
    )


@case(10_000, "states", "f-strings", "export -o .txt")
def export_cases(size):
    each = solved(size)

    def baseline():
        values, _ = each.load()
        cases = zip(np.ndindex(values.shape), values.ravel().tolist(), strict=True)
        lines = [f"if orders = {a} and parts = {b}: {value:.12g}\n" for (a, b), value in cases]
        written("out.txt", "".join(lines))

    return Job(baseline, f"export {each.folder} --what value -o cases.txt")


@case(
    1000,
    "states",
    "f-strings, with the same labels and colours",
    "export -o .dot",
    "Diagram.to_dot",
)
def export_drawing(size):
    each = solved(size)

    def baseline():
        values, _ = each.load()
        leaves, targets = np.unique(values, return_inverse=True)
        numbers, lines = leaves.tolist(), []
        digits = next(
            n for n in range(4, 18) if len({f"{x:.{n}g}" for x in numbers}) == len(leaves)
        )
        for n, share in enumerate(((leaves - leaves[0]) / np.ptp(leaves)).tolist()):
            colour = bytes(round(255 * c) for c in hls_to_rgb(0.58, 0.97 - 0.3 * share, 0.65)).hex()
            lines.append(
                f'n{n} [label="{numbers[n]:.{digits}g}", shape=box, fillcolor="#{colour}"]'
            )
        for a, row in enumerate(targets.reshape(values.shape).tolist()):
            lines += [f'o{a} -> n{n} [label="{b}"]' for b, n in enumerate(row)]
        written("out.dot", "\n".join(lines))

    return Job(
        baseline,
        f"export {each.folder} --what value --depth 2 -o out.dot",
        lambda: written("out.dot", planner.Diagram.of(each.solution).to_dot(2)),
    )


@case(20, "steps of 16 states", "scipy and `csv`", "export --what chain")
def export_chain(size):
    solution = planner.solve(planner.load("sysadmin", n=4), horizon=size)
    planner.save_solution(solution, "steps.solution")
    chains = [planner.markov_chain(solution, steps_to_go=k + 1).transitions for k in range(size)]
    names = np.where(np.indices([2] * 4).reshape(4, -1).T, "true", "false").tolist()

    def baseline():
        moves = [zip(*map(list, x.nonzero()), x.data.tolist(), strict=True) for x in chains]
        rows = [
            [*names[s], k, "wait", 1.0, p, *names[t]] for k, x in enumerate(moves) for s, t, p in x
        ]
        write_csv("out.csv", range(12), rows)

    return Job(baseline, "export steps.solution --what chain -o out.csv")


@case(10_000, "states", "matplotlib", "plot", "plot")
def plot(size):
    from matplotlib.figure import Figure

    each = solved(size)

    def baseline():
        figure = Figure((11, 4.5), 150, layout="constrained")
        for axes, array in zip(figure.subplots(1, 2), each.load(), strict=True):
            figure.colorbar(axes.pcolormesh(array))
        figure.savefig("out.png")

    return Job(
        baseline,
        f"plot {each.folder} -o out.png",
        lambda: np.ravel(planner.plot(each.solution))[0].figure.savefig("out.png"),
    )


@case(10_000, "states", "matplotlib", call="Diagram.plot")
def plot_diagram(size):
    from matplotlib.figure import Figure

    each = solved(size)
    diagram = planner.Diagram.of(each.solution)

    def drawn(draw):
        draw(axes := Figure().subplots())
        axes.figure.savefig("out.png")

    return Job(
        lambda: drawn(lambda axes: axes.figure.colorbar(axes.pcolormesh(each.values))),
        call=lambda: drawn(lambda axes: diagram.plot(ax=axes)),
    )
