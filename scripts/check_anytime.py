"""Measure the anytime solver, and check its bounds against exact values.

python scripts/check_anytime.py unsolved SECONDS [PATTERN]   the 46 hardest competition instances
python scripts/check_anytime.py solved SECONDS [PATTERN]     the instances whose optima the manual has
python scripts/check_anytime.py families SECONDS [PATTERN]   many-valued models, against exact solving
python scripts/check_anytime.py gym SECONDS [PATTERN]        estimates, against pyRDDLGym's simulator
python scripts/check_anytime.py random MODELS                random models, against brute force
"""

import csv
import itertools
import math
import random
import re
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import planner
from planner.runtime.driver import Progress
from tests.oracles.random_local import random_local_model
from tests.support import GENERATORS

ROOT = Path(__file__).parent.parent


def gap(summary: dict) -> float:
    mean = summary["estimate"]["mean"]
    return (summary["upper"] - mean) / abs(mean)


def unsolved(seconds: float, pattern: str) -> None:
    """Prints the rows of the manual's table. The peers' rewards come from the folder `shared`."""
    with (ROOT.parent / "shared/scale/unsolved.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    gaps, wins = [], [0, 0, 0]
    for row in rows:
        if re.search(pattern, name := f"{row['domain'].split('_')[0]} {row['instance']}"):
            model = planner.load(row["domain"], row["instance"])
            summary = planner.solve(model, time_limit=seconds, memory_limit=8e9).summary
            summary.setdefault("estimate", {"mean": summary["value"], "stderr": 0})
            mean, stderr = summary["estimate"]["mean"], summary["estimate"]["stderr"]
            peers = [float(row[f"{peer}_mean"]) for peer in ("prost", "best_peer", "noop")]
            wins = [count + (mean > peer) for count, peer in zip(wins, peers, strict=True)]
            gaps.append(gap(summary))
            cells = f"{mean:.5g} ± {stderr:.2g}", f"{summary['upper']:.5g}", f"{gaps[-1]:.0%}"
            print("|", " | ".join([name, *cells, *map(str, peers[:2])]), "|", flush=True)
    print(f"Of {len(gaps)}, above PROST, the best peer and doing nothing: {wins}.")
    print(
        f"The median gap is {statistics.median(gaps):.0%}, and {sum(g <= 0.01 for g in gaps)} are within 1%."
    )


def optima() -> Iterator[tuple[str, str, float]]:
    for section in (ROOT / "docs/competitions.md").read_text().split("\n### ")[1:]:
        for instance, value in re.findall(r"^\| (\d+) \| (\S+) \|", section, re.MULTILINE):
            yield section.split()[0], instance, float(value)


def loss(name: str, model: planner.Model, optimum: float, seconds: float) -> float:
    """The share of the optimum that the policy misses. The bounds must hold."""
    summary = planner.solve(model, solver="anytime", time_limit=seconds).summary
    noise, scale = 1e-8 * max(1, abs(optimum)), max(1e-9, abs(optimum))
    assert summary["lower"] - noise <= optimum <= summary["upper"] + noise, (name, summary)
    lost, above = optimum - summary["estimate"]["mean"], summary["upper"] - optimum
    stderr = summary["estimate"]["stderr"] / scale
    print(
        f"{name}: loses {lost / scale:.2%} ± {stderr:.2%}, upper is {above / scale:.1%} above",
        flush=True,
    )
    return lost / scale


def solved(seconds: float, pattern: str) -> None:
    losses = [
        loss(f"{domain} {instance}", planner.load(domain, instance), optimum, seconds)
        for domain, instance, optimum in optima()
        if re.search(pattern, f"{domain} {instance}")
    ]
    print(f"All {len(losses)} brackets hold. The median loss is {statistics.median(losses):.2%}.")


def families(seconds: float, pattern: str) -> None:
    for path in sorted((ROOT / "scripts/families").glob("*.txt")):
        if re.search(pattern, path.stem):
            model = planner.load(path)
            loss(path.stem, model, planner.solve(model).summary["value"], seconds)


def gym(seconds: float, pattern: str, episodes: int = 60) -> None:
    import pyRDDLGym

    from planner.gym import Agent

    for domain in dict.fromkeys(domain for domain, *_ in optima()):
        if re.search(pattern, domain):
            solution = planner.solve(
                planner.load(domain, "6"), solver="anytime", time_limit=seconds
            )
            environment = pyRDDLGym.make(domain, "6", enforce_action_constraints=True)
            theirs = Agent(solution).evaluate(environment, episodes=episodes, seed=1)
            ours, stderr = solution.summary["estimate"], theirs["std"] / math.sqrt(episodes)
            print(
                f"{domain}: {ours['mean']:.5g} ± {ours['stderr']:.2g}, there {theirs['mean']:.5g} ± {stderr:.2g}",
                flush=True,
            )
            assert (
                abs(ours["mean"] - theirs["mean"]) <= 4 * math.hypot(ours["stderr"], stderr) + 1e-9
            )


def random_models(count: int) -> None:
    """Whole runs, stopped after some steps. Patterns are kept small, as they would be exact."""
    from planner.mdp.anytime import prices, rounds, schedule

    rounds.TUNING = rounds.TUNING._replace(first_round=2e6)
    prices.TUNING = prices.TUNING._replace(cooling=6, final=prices.Annealing(0.05, 8))
    for seed in range(count):
        rng = random.Random(seed)
        sizes = (2, 8, 2**20)[: rng.randint(1, 3)]
        schedule.TUNING = schedule.TUNING._replace(pattern_sizes=sizes, work_of_loading=0)
        text, horizon, optimum = _random_case(seed, rng)
        steps = rng.choice([10, 60, 150])

        def observer(progress: Progress, steps: int = steps) -> None:
            if progress.iteration >= steps:
                raise KeyboardInterrupt

        options = {"horizon": horizon, "solver": "anytime", "observer": observer}
        summary = planner.solve(planner.parse(text), **options).summary
        noise = 1e-9 * max(1, abs(optimum)) if optimum > -math.inf else 0
        assert summary["lower"] - noise <= optimum <= summary["upper"] + noise, seed
    print(f"The optimum lies between the bounds on all {count} models.")


def _random_case(seed: int, rng: random.Random) -> tuple[str, float, float]:
    seeds = itertools.count(10 * seed)
    if seed % 2:
        mdp = next(m for m in map(random_local_model, seeds) if m.initial is not None)
        horizon = rng.choice([1, 3, 7, math.inf if mdp.discount < 0.9 else 4])
        return mdp.text, horizon, mdp.initial @ mdp.values(horizon)[-1]
    generate = GENERATORS[rng.choice(["language", "infinite_rewards", "modern"])]
    text, mdp = next(each for each in map(generate, seeds) if each[1].initial)
    return text, (horizon := rng.randint(1, 5)), mdp.mean(mdp.optimal(horizon)[-1])


if __name__ == "__main__":
    name, number, *patterns = sys.argv[1:]
    if name == "random":
        random_models(int(number))
    else:
        checks = {check.__name__: check for check in (unsolved, solved, families, gym)}
        checks[name](float(number), "|".join(patterns))
