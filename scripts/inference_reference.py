"""Time the reference queries of each Bayesian network, beside pyAgrum, and print a Markdown table.

python scripts/inference_reference.py        (needs: pip install pyagrum)
"""

import json
import multiprocessing
import resource
import sys
import time

from measure import SHARED

import planner
from planner.runtime.memory import peak_memory_mb

FOLDER = SHARED / "inference"
MOST_BYTES = 8 * 2**30


def ours(network, query):
    for target, expected in query["posterior"].items():
        found = planner.infer(network, target, given=query["evidence"])["distribution"]
        assert all(abs(found[label] - p) < 1e-9 for label, p in expected.items())


def as_pyagrum(network):
    """From our tables, as its reader rejects some of the files."""
    import pyagrum

    net = pyagrum.BayesNet()
    for variable in network.variables:
        net.add(pyagrum.LabelizedVariable(variable.name, "", list(variable.domain.values)))
    for child, table in network.draws.items():
        for parent in table.scope[-2::-1]:
            net.addArc(parent.name, child.name)
        net.cpt(child.name).fillWith(table.values.ravel().tolist())
    return net


def theirs(net, query):
    import pyagrum

    for target, expected in query["posterior"].items():
        engine = pyagrum.LazyPropagation(net)
        engine.setEvidence(query["evidence"])
        engine.setTargets({target})
        assert abs(engine.posterior(target)[0] - next(iter(expected.values()))) < 1e-6


def measure(entry, is_ours):
    """The seconds of each query, the best of three unless it is slow, and then the memory."""
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    network, cells = planner.load_network(FOLDER / entry["file"]), []
    subject, answer = (network, ours) if is_ours else (as_pyagrum(network), theirs)
    for query in entry["queries"]:
        times = []
        try:
            while len(times) < 3 and sum(times) < 2:
                started = time.perf_counter()
                answer(subject, query)
                times.append(time.perf_counter() - started)
            cells.append(f"{1000 * min(times):,.1f}")
        except (MemoryError, RuntimeError):
            cells.append("over 8 GB")
    return f"{' / '.join(cells)} | {peak_memory_mb():,.0f}"


if __name__ == "__main__":
    print("| Network | planner, ms | MB | pyAgrum, ms | MB |\n|---|---|---|---|---|")
    networks = json.loads((FOLDER / "reference.json").read_text())["bayes_nets"]["nets"]
    for name, entry in networks.items():
        if name in (sys.argv[1:] or [name]):
            results = []
            for is_ours in (True, False):
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    results.append(pool.apply(measure, (entry, is_ours)))
            print(f"| {name} | {' | '.join(results)} |", flush=True)
