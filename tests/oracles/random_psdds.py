"""Random constraints with their models, and the table of a .psdd file. None of it uses the engine."""

import itertools
import math
import random
from pathlib import Path

TYPES = {"bool": [False, True], "{red, green, blue}": ["red", "green", "blue"], "1..3": [1, 2, 3]}


def random_cnf(rng):
    """Its text, its width and its models."""
    width = rng.randint(1, 7)
    clauses = [
        [rng.choice((-1, 1)) * x for x in rng.sample(range(1, width + 1), min(width, size))]
        for size in rng.choices((1, 2, 3), (1, 4, 8), k=rng.randint(0, width + 1))
    ]
    lines = [f"p cnf {width} {len(clauses)}", *[" ".join(map(str, [*c, 0])) for c in clauses]]
    models = [
        bits
        for bits in itertools.product((0, 1), repeat=width)
        if all(any(bits[abs(x) - 1] == (x > 0) for x in clause) for clause in clauses)
    ]
    return "\n".join(lines), width, models


def random_rules(rng):
    """A constraint in the language, the values of each variable, and its models."""
    types = {name: rng.choice(list(TYPES)) for name in "abcd"[: rng.randint(1, 4)]}
    numbers = [name for name, kind in types.items() if "red" not in kind]

    def formula(depth):
        """In the language, and in Python."""
        if depth and rng.random() < 0.8:
            (f, p), (g, q), (h, r) = (formula(depth - 1) for _ in range(3))
            return rng.choice(
                [
                    (f"({f} and {g})", f"({p} and {q})"),
                    (f"({f} or {g})", f"({p} or {q})"),
                    (f"(not {f})", f"(not {p})"),
                    (f"({f} == {g})", f"({p} == {q})"),
                    (f"(if {f} then {g} else {h})", f"({q} if {p} else {r})"),
                ]
            )
        if numbers and rng.random() < 0.3:
            return (f"({' + '.join(rng.choices(numbers, k=3))} <= {rng.randint(1, 7)})",) * 2
        name = rng.choice(list(types))
        value = rng.choice(TYPES[types[name]])
        return f"({name} != {str(value).lower()})", f"({name} != {value!r})"

    rules = [formula(2) for _ in range(rng.randint(0, 2))]
    lines = [f"var {name}: {kind}" for name, kind in types.items()]
    domains = {name: TYPES[kind] for name, kind in types.items()}
    cases = [dict(zip(domains, x, strict=True)) for x in itertools.product(*domains.values())]
    models = [case for case in cases if all(eval(python, {}, case) for _, python in rules)]
    return "\n".join([*lines, *[f"require {text}" for text, _ in rules]]), domains, models


def random_vtree(rng, width):
    lines, trees = [f"vtree {2 * width - 1}"], list(range(width))
    lines += [f"L {leaf} {leaf + 1}" for leaf in trees]
    for node in range(width, 2 * width - 1):
        rng.shuffle(trees)
        lines.append(f"I {node} {trees.pop()} {trees.pop()}")
        trees.append(node)
    return "\n".join(lines)


def random_rows(rng, models, count=120):
    """Very uneven, so that there is structure to learn."""
    return rng.choices(models, [rng.random() ** 6 for _ in models], k=count)


def node_tables(path):
    """For each node, the probability of each of its models, which is a set of literals."""
    tables = {}
    for kind, *words in map(str.split, Path(path).read_text().splitlines()):
        if kind == "L":
            tables[int(words[0])] = {frozenset([int(words[2])]): 1.0}
        elif kind == "T":
            x, p = int(words[2]), math.exp(float(words[3]))
            tables[int(words[0])] = {frozenset([x]): p, frozenset([-x]): 1 - p}
        elif kind == "D":
            table = tables[int(words[0])] = {}
            for prime, sub, log in zip(words[3::3], words[4::3], words[5::3], strict=True):
                for left, p in tables[int(prime)].items():
                    for right, q in tables[int(sub)].items():
                        assert left | right not in table
                        table[left | right] = math.exp(float(log)) * p * q
    return tables


def table_of(path):
    """The probability of each row of 0 and 1 that the file allows."""
    *_, root = node_tables(path).values()
    return {tuple(int(x > 0) for x in sorted(model, key=abs)): p for model, p in root.items()}


def write_rows(path, rows, header=()):
    lines = [",".join("?" if x is None else str(x) for x in row) for row in [header, *rows] if row]
    Path(path).write_text("\n".join(lines) + "\n")


def learned_from_cnf(run, seed):
    """Writes m.psdd, under a random vtree for odd seeds. Gives the width and the models."""
    rng, models = random.Random(seed), []
    while not models:
        text, width, models = random_cnf(rng)
    Path("c.cnf").write_text(text)
    Path("given.vtree").write_text(random_vtree(rng, width))
    rows = random_rows(rng, models)
    if seed % 3 == 2:
        rows = [[None if rng.random() < 0.2 else x for x in row] for row in rows]
    write_rows("rows.data", rows)
    options = ["--vtree", "given.vtree"] * (seed % 2) + ["--smoothing", 0] * (seed % 5 == 4)
    run("psdd", "learn", "rows.data", "--constraint", "c.cnf", "-o", "m.psdd", *options)
    return width, models
