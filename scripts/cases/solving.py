"""The commands that solve, and those that run many solves."""

import json
from pathlib import Path

import numpy as np
from measure import SHARED, process_seconds

import planner
from cases import FRESH, Job, case, chooser, generator, workshop, written


@case(10_000, "states", "scipy value iteration", "solve", "solve")
def solve(size):
    side, path = workshop.side_of(size), workshop.file()

    def call():
        model = planner.load(path, most=side - 1)
        planner.save_solution(planner.solve(model, all_states=True), "out")

    return Job(
        lambda: np.savez("out.npz", *workshop.value_iteration(*workshop.arrays(side))),
        f"solve {path} --set most={side - 1} --all-states -o out",
        call,
    )


@case(2, "points", "scipy value iteration", "sweep", "sweep")
def sweep(size):
    path, prices = workshop.file(), range(5, 5 + size)

    def baseline():
        values = policy = None
        for price in prices:
            before = policy
            values, policy = workshop.value_iteration(*workshop.arrays(100, price), values)
            np.count_nonzero(policy != before)

    return Job(
        baseline,
        f"sweep {path} --set most=99 --over price=5..{prices[-1]}",
        lambda: planner.sweep(path, {"price": prices}, parameters={"most": 99}),
    )


@case(100_000, "plans", "numpy over all plans", "plan", "plan")
def plan(size):
    rng, horizon = generator(1), round(np.log10(size))
    moves, rewards = rng.dirichlet(np.full(6, 0.3), (10, 6)), rng.random((10, 6))
    text = f"""param p = {moves.tolist()}\nparam r = {rewards.tolist()}\nstate s: int[1, 6] = 1
    action a[k in 1..10] {{ next s ~ categorical(t: p[k][s][t] for t in 1..6)  reward r[k][s] }}"""
    path = written("blind.txt", text)

    def baseline():
        beliefs, totals = np.eye(6)[:1], np.zeros(1)
        for _ in range(horizon - 1):
            totals, beliefs = (
                (totals + rewards @ beliefs.T).ravel(),
                (beliefs @ moves).reshape(-1, 6),
            )
        return (totals + rewards @ beliefs.T).argmax()

    return Job(
        baseline,
        f"plan {path} --horizon {horizon}",
        lambda: planner.plan(planner.load(path), horizon=horizon),
    )


def linear_program(size):
    """Its file, its gains, and the caps on its pairs of neighbours."""
    rng = chooser(size)
    gains, caps = ([rng.randrange(3, 15) for _ in range(size)] for _ in range(2))
    text = f"""param gain = {gains}\nparam cap = {caps}\nvar x[1..{size}]: real[0, 10]
    for i in 2..{size}: require x[i - 1] + 2 * x[i] <= cap[i]
    maximize sum(gain[i] * x[i] for i in 1..{size})"""
    return written("chain.txt", text), gains, caps


@case(20, "variables", "Z3, in exact fractions", "optimize", "load_problem, optimize")
def optimize(size):
    import z3

    path, gains, caps = linear_program(size)
    lines = [f"(declare-const x{i} Real) (assert (<= 0 x{i} 10))" for i in range(size)]
    lines += [f"(assert (<= (+ x{i - 1} (* 2 x{i})) {caps[i]}))" for i in range(1, size)]
    lines.append(f"(maximize (+ {' '.join(f'(* {g} x{i})' for i, g in enumerate(gains))}))")
    theirs = written("chain.smt2", "\n".join(lines))

    def baseline():
        peer = z3.Optimize()
        peer.from_file(theirs)
        assert peer.check() == z3.sat
        best = peer.model()
        return {name.name(): best[name].as_fraction() for name in best}

    return Job(
        baseline,
        f"optimize {path} -o out",
        lambda: planner.optimize(planner.load_problem(path)),
    )


@case(20, "variables", "scipy's `linprog`, in doubles", call="optimize, where doubles would do")
def optimize_in_doubles(size):
    from scipy.optimize import linprog

    path, gains, caps = linear_program(size)
    rows = (np.eye(size) + 2 * np.eye(size, k=1))[:-1]
    return Job(
        lambda: linprog(-np.array(gains), rows, caps[1:], bounds=(0, 10)),
        call=lambda: planner.optimize(planner.load_problem(path)),
    )


if (FORMULAS := SHARED / "inference" / "data" / "ssat").exists():

    @case(0, "`sandcastle_15`", "SharpSSAT, recorded", "ssat", "ssat")
    def ssat(size):
        name, recorded = ("sandcastle_15", 0.86) if size else ("sandcastle_10", 0.03)
        path = FORMULAS / f"{name}.sdimacs"
        return Job(recorded, f"ssat {path}", lambda: planner.ssat(path))


def suite(runs):
    return written(
        "suite.toml", f'[[runs]]\nmodel = "sysadmin"\nhorizon = {[*range(1, runs + 1)]}\n'
    )


@case(1, "runs", "as many `solve` commands", "bench", "run_suite")
def run_suite(size):
    words = "-m", "planner", "solve", "sysadmin", "-o", "out", "--horizon"
    return Job(
        lambda: [process_seconds(*words, h + 1) for h in range(size)],
        f"bench {suite(size)} -o {FRESH}",
        lambda: planner.run_suite(suite(size), FRESH),
    )


@case(500, "rows", "`json`", "compare", "compare")
def compare(size):
    planner.run_suite(suite(1), "one.results")
    document = json.loads(Path("one.results/results.json").read_text())
    (row,) = document["rows"]
    document["rows"] = [row | {"problem": f"problem {number}"} for number in range(size)]
    Path("many.results").mkdir(exist_ok=True)
    path = Path(written("many.results/results.json", json.dumps(document)))

    def baseline():
        old, new = ({r["problem"]: r for r in json.loads(path.read_text())["rows"]} for _ in "ab")
        lines = [f"{key} {row['seconds']} {new[key]['seconds']}" for key, row in old.items()]
        written("out.txt", "\n".join(lines))

    return Job(
        baseline,
        "compare many.results many.results",
        lambda: planner.compare("many.results", "many.results"),
    )
