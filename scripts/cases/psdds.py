"""The commands of `planner psdd`."""

import math
from functools import cache, reduce
from itertools import combinations, product
from pathlib import Path

import numpy as np

from cases import Job, case, chooser, generator, read_csv, write_csv, written
from planner import Psdd

WIDTH = 16
NAMES = [f"x{i + 1}" for i in range(WIDTH)]


def data(count):
    """Rows of bits, of which each mostly copies one of the bits before it."""
    rng, columns = generator(count), []
    for i in range(WIDTH):
        copied = columns[i // 2] & columns[i - 1] if i else 0
        columns.append(np.where(rng.random(count) < 0.6, copied, rng.integers(2, size=count)))
    return write_csv(f"bits-{count}.csv", NAMES, np.array(columns).T.tolist())


def bits(path):
    return np.array(read_csv(path)) == "1"


@cache
def learned(count=20_000):
    (psdd := Psdd.learn(data(count))).save(f"bits-{count}.psdd")
    return f"bits-{count}.psdd", psdd


def nodes(path):
    """The words of each node in a .psdd file, where children come first."""
    return [
        words for line in Path(path).read_text().splitlines() if (words := line.split())[0] in "LTD"
    ]


def chances_of(path, rows):
    """The probability of each row under each node."""
    found = {}
    for kind, node, _, first, *rest in nodes(path):
        if kind == "L":
            found[node] = rows[:, abs(int(first)) - 1] == (int(first) > 0)
        elif kind == "T":
            chance = np.exp(float(rest[-1]))
            found[node] = np.where(rows[:, int(first) - 1], chance, 1 - chance)
        else:
            elements = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
            found[node] = sum(np.exp(float(w)) * found[p] * found[s] for p, s, w in elements)
    return found[node]


@case(
    10_000,
    "rows of 16",
    "`csv` and numpy counts",
    "psdd learn --parameters-only",
    "Psdd.learn, .save",
)
def learn_parameters(size):
    path = data(size)
    command = f"psdd learn {path} --parameters-only --smoothing 1 -o out.psdd"
    return Job(
        lambda: written("out.txt", str(bits(path).mean(axis=0))),
        command,
        lambda: Psdd.learn(path, parameters_only=True, smoothing=1).save("out.psdd"),
    )


@case(4000, "rows of 16", "pyAgrum's hill climbing, 5 folds", "psdd learn")
def learn(size):
    import pyagrum

    path = data(size)

    def baseline():
        rows = read_csv(path)
        for fold in range(6):  # The last leaves no row out.
            kept = write_csv("fold.csv", NAMES, [x for i, x in enumerate(rows) if i % 5 != fold])
            learner = pyagrum.BNLearner(kept)
            learner.setNumberOfThreads(1)
            learner.useGreedyHillClimbing()
            learner.learnBN()

    return Job(baseline, f"psdd learn {path} -o out.psdd")


@case(10_000, "rows of 16", "`csv` and numpy", "psdd query --data")
def score(size):
    (psdd, _), path = learned(), data(size)
    command = f"psdd query {psdd} --data {path}"
    return Job(lambda: np.log(chances_of(psdd, bits(path))).mean(), command)


@case(5, "queries", "numpy on the file's nodes", call="Psdd.load, .query")
def query(size):
    path, _ = learned()
    rows = generator(0).random((size, WIDTH)) < 0.5

    def call():
        psdd = Psdd.load(path)
        return [psdd.query(dict(zip(NAMES, row, strict=True))) for row in rows.tolist()]

    return Job(lambda: [chances_of(path, row[None]) for row in rows], call=call)


@case(10_000, "rows of 16", "numpy and `csv`", "psdd sample", "Psdd.sample")
def sample(size):
    path, psdd = learned()

    def baseline():
        rng, rows, lines = generator(0), np.zeros((size, WIDTH), int), nodes(path)
        reaching = {lines[-1][1]: [np.arange(size)]}
        for kind, node, _, first, *rest in reversed(lines):
            own = np.concatenate(reaching.pop(node))
            if kind == "D":
                picks = (
                    np.exp(np.array(rest[2::3], float)).cumsum().searchsorted(rng.random(len(own)))
                )
                for number in range(int(first)):
                    for child in rest[3 * number : 3 * number + 2]:
                        reaching.setdefault(child, []).append(own[picks == number])
            else:
                chance = np.exp(float(rest[-1])) if kind == "T" else int(first) > 0
                rows[own, abs(int(first)) - 1] = rng.random(len(own)) < chance
        write_csv("out.csv", NAMES, np.array(["false", "true"], object)[rows].tolist())

    return Job(baseline, f"psdd sample {path} -n {size} -o out.csv", lambda: psdd.sample(size))


def clauses(size, name, is_reversed=False):
    """A formula whose clauses each join three variables that lie close together."""
    rng = chooser(size)
    near = [rng.sample(range(i + 1, i + 9), 3) for i in range(size - 7) for _ in range(2)]
    lines = [" ".join(str(rng.choice([v, -v])) for v in each) + " 0" for each in near]
    head = f"p cnf {size} {len(lines)}"
    return written(name, "\n".join([head, *lines[:: -1 if is_reversed else 1], ""]))


def compiled(size, *paths):
    from pysdd.sdd import SddManager, Vtree

    manager, found = SddManager.from_vtree(Vtree(size, vtree_type="right")), []
    for path in paths:
        lines = Path(path).read_text().splitlines()[1:]
        each = sorted(([*map(int, x.split()[:-1])] for x in lines), key=lambda x: -abs(x[0]))
        disjunctions = (reduce(manager.disjoin, map(manager.literal, x)) for x in each)
        found.append(reduce(manager.conjoin, disjunctions))
    return found


@case(40, "variables", "PySDD", "psdd count", "Psdd.count")
def count(size):
    path = clauses(size, "near.cnf")
    return Job(
        lambda: compiled(size, path)[0].wmc(log_mode=True).propagate(),
        f"psdd count {path}",
        lambda: Psdd.count(path),
    )


@case(40, "variables", "PySDD", "psdd equivalent", "Psdd.equivalent")
def equivalent(size):
    paths = clauses(size, "near.cnf"), clauses(size, "reversed.cnf", True)
    command = f"psdd equivalent {' '.join(paths)}"
    return Job(lambda: compiled(size, *paths), command, lambda: Psdd.equivalent(*paths))


def exactly_one(size):
    """A PSDD with a few nodes for each of this many variables."""
    rng = chooser(size)
    ones = [rng.randrange(size) for _ in range(2)]
    rows = {f"x{i + 1}": [i == one for one in ones] for i in range(size)}
    Psdd.learn(rows, f"exactly-one:{size}", parameters_only=True).save("one.psdd")


def checked_nodes():
    """The elements of each node, as (prime, sub, probability), and the values that each leaf
    allows. The nodes must fit the vtree, and be distributions over elements that exclude each
    other."""
    lines = map(str.split, Path("one.vtree").read_text().splitlines())
    below = {words[1]: words[2:] for words in lines if words[0] in "LI"}
    places, elements, leaves = {}, {}, {}

    @cache
    def meet(a, b):
        if a in leaves:
            return bool(leaves[a] & leaves[b])
        pairs = product(elements[a], elements[b])
        return any(meet(p, q) and meet(s, t) for (p, s, _), (q, t, _) in pairs)

    for kind, node, place, first, *rest in nodes("one.psdd"):
        places[node] = place
        if kind != "D":
            assert below[place] == [first.lstrip("-")]
            leaves[node] = {first, f"-{first}"} if kind == "T" else {first}
            continue
        chances = [math.exp(float(log)) for log in rest[2::3]]
        own = elements[node] = list(zip(rest[::3], rest[1::3], chances, strict=True))
        assert abs(sum(chances) - 1) < 1e-4
        assert all(below[place] == [places[p], places[s]] for p, s, _ in own)
        assert not any(meet(a[0], b[0]) and meet(a[1], b[1]) for a, b in combinations(own, 2))
    return elements, leaves, node


@case(100, "variables", "plain Python: read, check, draw", "psdd draw --depth", "Psdd.to_dot")
def draw(size):
    def baseline():
        (elements, _, root), lines = checked_nodes(), []
        layer = {root}
        for _ in range(4):
            own = [(node, *each) for node in layer for each in elements.get(node, ())]
            lines += [f'n{n} -> {{ n{p} n{s} }} [label="{x:.3g}"]' for n, p, s, x in own]
            layer = {child for _, *children, _ in own for child in children}
        written("out.dot", "\n".join(lines))

    exactly_one(size)
    command = "psdd draw one.psdd --depth 4 -o out.dot"
    return Job(baseline, command, lambda: Psdd.load("one.psdd").to_dot(4))


@case(100, "variables", "plain Python: read, check, count, spell", "psdd explain", "Psdd.explain")
def explain(size):
    def baseline():
        elements, leaves, root = checked_nodes()
        counts = {node: len(values) for node, values in leaves.items()}
        texts = {node: " or ".join(values) for node, values in leaves.items()}
        for node, own in elements.items():
            counts[node] = sum(counts[p] * counts[s] for p, s, _ in own)
            text = " or ".join(f"({texts[p]} and {texts[s]})" for p, s, _ in own)
            texts[node] = text if len(text) <= 200 else f"node {node}"
        written("out.txt", f"{counts[root]} {texts[root]} {elements[root]}")

    exactly_one(size)
    return Job(baseline, "psdd explain one.psdd", lambda: Psdd.load("one.psdd").explain())
