"""Inference and learning in Bayesian networks."""

import itertools

import numpy as np

import planner
from cases import Job, case, chooser, generator, read_csv, write_csv, written

VALUES = np.array(["low", "mid", "high"], object)


def network(size):
    """A BIF file in which each variable has up to two of the six before it as parents. It comes
    with those parents and the tables."""
    rng, choices = generator(size), chooser(size)
    parents = [choices.sample(range(max(0, i - 6), i), min(i, 2)) for i in range(size)]
    tables = [(1 + rng.multinomial(61, [1 / 3] * 3, [3] * len(p))) / 64 for p in parents]
    lines = ["network random {\n}"]
    lines += [
        f"variable x{i} {{\n  type discrete [ 3 ] {{ low, mid, high }};\n}}" for i in range(size)
    ]
    for i, (own, table) in enumerate(zip(parents, tables, strict=True)):
        lines.append(f"probability ( x{i}{' | ' * bool(own)}{', '.join(f'x{p}' for p in own)} ) {{")
        for setting in np.ndindex(table.shape[:-1]):
            head = f"({', '.join(VALUES[list(setting)])})" if own else "table"
            lines.append(f"  {head} {', '.join(map(str, table[setting]))};")
        lines.append("}")
    return written(f"random-{size}.bif", "\n".join(lines) + "\n"), parents, tables


def peer(path):
    import pyagrum

    pyagrum.setNumberOfThreads(1)
    return pyagrum.loadBN(path)


def propagation(net, given):
    import pyagrum

    engine = pyagrum.LazyPropagation(net)
    engine.setEvidence(given)
    return engine


@case(200, "variables", "pyAgrum", "check, BIF", "load_network")
def check(size):
    path, _, _ = network(size)
    return Job(lambda: peer(path), f"check {path}", lambda: planner.load_network(path))


@case(200, "variables", "pyAgrum", "convert -o .bif")
def convert(size):
    path, _, _ = network(size)
    return Job(lambda: peer(path).saveBIF("out.bif"), f"convert {path} -o out.bif")


@case(100, "variables", "pyAgrum", "infer, all marginals")
def marginals(size):
    path, _, _ = network(size)

    def baseline():
        engine = propagation(peer(path), {f"x{size - 1}": "low"})
        written("out.txt", "\n".join(str(engine.posterior(i).tolist()) for i in range(size)))

    return Job(baseline, f"infer {path} --given x{size - 1}=low")


@case(30, "variables", "pyAgrum", call="infer, 10 posteriors")
def posteriors(size):
    path, _, _ = network(size)
    ours, theirs, rng = planner.load_network(path), peer(path), chooser(0)
    questions = [[f"x{i}" for i in rng.sample(range(size), 4)] for _ in range(10)]

    def baseline():
        for target, *seen in questions:
            engine = propagation(theirs, dict.fromkeys(seen, "low"))
            engine.setTargets({target})
            engine.posterior(target)

    def call():
        for target, *seen in questions:
            planner.infer(ours, target, given=dict.fromkeys(seen, "low"))

    return Job(baseline, call=call)


def samples(parents, tables, count, path):
    rng, columns = generator(0), []
    for own, table in zip(parents, tables, strict=True):
        sums = table.cumsum(axis=-1)[tuple(columns[p] for p in own)]
        columns.append((rng.random((count, 1)) > sums).sum(axis=-1))
    header = [f"x{i}" for i in range(len(columns))]
    return write_csv(path, header, VALUES[np.array(columns).T].tolist())


@case(5000, "rows of 20", "numpy and `csv`", "infer --samples")
def sampling(size):
    path, parents, tables = network(20)
    command = f"infer {path} --samples {size} -o out.csv"
    return Job(lambda: samples(parents, tables, size, "out.csv"), command)


@case(5000, "rows of 20", "`csv` and numpy", "learn", "learn")
def learn(size):
    path, parents, tables = network(20)
    data = samples(parents, tables, size, "cases.csv")

    def baseline():
        places = {name: place for place, name in enumerate(VALUES)}
        cells = map(places.__getitem__, itertools.chain.from_iterable(read_csv(data)))
        columns, found = np.fromiter(cells, int).reshape(size, -1).T, []
        for i, (own, table) in enumerate(zip(parents, tables, strict=True)):
            entries = np.ravel_multi_index(columns[[*own, i]], table.shape)
            counts = 1 + np.bincount(entries, minlength=table.size).reshape(-1, 3)
            found.append((counts / counts.sum(axis=1, keepdims=True)).tolist())
        written("out.txt", str(found))

    return Job(
        baseline,
        f"learn {path} {data} -o learned.bif",
        lambda: planner.learn(planner.load_network(path), data),
    )


@case(200, "variables", "pyAgrum", "graph", "graph")
def graph(size):
    path, _, _ = network(size)
    last = f"x{size - 1}"
    return Job(
        lambda: peer(path).isIndependent("x0", last, ["x7"]),
        f"graph {path} --separated x0 {last} --given x7",
        lambda: planner.graph(planner.load_network(path), separated=("x0", last), given=["x7"]),
    )


@case(30, "variables", "pyAgrum's joint posterior", "mmap", "mmap")
def mmap(size):
    path, _, _ = network(size)
    asked, given = [f"x{size * i // 5}" for i in range(5)], {f"x{size - 1}": "low"}

    def baseline():
        engine = propagation(peer(path), given)
        engine.addJointTarget(set(asked))
        return engine.jointPosterior(set(asked)).argmax()

    return Job(
        baseline,
        f"mmap {path} --given x{size - 1}=low --query {' --query '.join(asked)}",
        lambda: planner.mmap(planner.load_network(path), *asked, given=given),
    )
