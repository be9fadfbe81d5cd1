"""Reading, checking and converting models."""

import ast
import io
import re
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
from scipy import sparse

import planner
from cases import Job, case, chooser, workshop, written

HEAD = "state up[0..199]: bool = true  state stock: int[0, 99] = 0  action wait  horizon 2\n"


def tree(rng, depth):
    if not depth:
        return (f"bernoulli({rng.random():.4f})",) * 2
    test, (a, x), (b, y) = f"up[{rng.randrange(200)}]", tree(rng, depth - 1), tree(rng, depth - 1)
    return f"if {test} then ({a}) else ({b})", f"({x}) if {test} else ({y})"


def action(rng, i):
    target, (ours, python) = f"up[{rng.randrange(200)}]", tree(rng, 4)
    return (
        f"action a{i} {{\n  next {target} ~ {ours}\n}}\n",
        f"def a{i}():\n  {target} = {python}\n",
    )


def reward(rng, i):
    test, amount = f"up[{rng.randrange(200)}] and stock > {i % 99}", f"{rng.random():.4f}"
    return f"reward if {test} then {amount} else 0\n", f"reward += {amount} if {test} else 0\n"


def term(rng, i):
    line = f"level{i} = max(stock - {i % 50}, 0) * {rng.random():.3f} + min(stock, {i % 20})\n"
    return f"let {line}", line


def numbers(rng, i):
    line = f"row{i} = [{', '.join(f'{rng.random():.5f}' for _ in range(100))}]\n"
    return f"param {line}", line


def texts(statement, size):
    """A model of about this many bytes, and the same statements in Python's syntax."""
    rng = chooser(size)
    count = size // len(statement(rng, 0)[0])
    ours, python = map("".join, zip(*[statement(rng, i) for i in range(count)], strict=True))
    return HEAD + ours, python


def parsing(statement):
    def prepare(size):
        ours, python = texts(statement, size)
        return Job(lambda: compile(python, "model", "exec"), call=lambda: planner.parse(ours))

    return prepare


for title, statement in {
    "trees": action,
    "rewards": reward,
    "lets": term,
    "lists": numbers,
}.items():
    case(30_000, "bytes", "Python's `compile`", call=f"parse, {title}")(parsing(statement))


@case(20_000, "bytes", "`ast.parse` and `unparse`", "convert -o .txt", "load, convert")
def convert(size):
    ours, python = texts(action, size)
    model, program = written("trees.txt", ours), Path(written("trees.py", python))
    return Job(
        lambda: written("unparsed.txt", ast.unparse(ast.parse(program.read_text()))),
        f"convert {model} -o copy.txt",
        lambda: planner.convert(planner.load(model), "copy.txt"),
    )


def nested_lists(path):
    stack = [[]]
    for word in re.findall(r"[()]|[^\s()]+", Path(path).read_text()):
        if word == "(":
            stack.append([])
        elif word == ")":
            stack[-2].append(stack.pop())
        else:
            stack[-1].append(float(word) if word[0].isdigit() else word)
    return stack[0]


def spudd(actions):
    rng = chooser(actions)

    def cpt(name, parents):
        if not parents:
            p = rng.randrange(1, 1000)
            return f"({name}' (true ({p / 1000})) (false ({(1000 - p) / 1000})))"
        return f"({parents[0]} (true {cpt(name, parents[1:])})\n  (false {cpt(name, parents[1:])}))"

    names = [f"x{i}" for i in range(12)]
    lines = [f"(variables {' '.join(f'({name} true false)' for name in names)})"]
    for number in range(actions):
        tables = [f"{name} {cpt(name, rng.sample(names, 3))}" for name in names]
        lines += [f"action a{number}", *tables, "endaction"]
    lines += ["reward (x0 (true (1.0)) (false (0.0)))", "discount 0.9", "tolerance 0.01"]
    return written("random.spudd", "\n".join(lines))


def shared_trees(path):
    """The items of a SPUDD file. Its trees are checked, and equal subtrees are one object."""
    (_, *declared), *items = nested_lists(path)
    values, known = {name: set(own) for name, *own in declared}, {}

    def tree(item):
        name, *branches = item
        if not branches:
            return name
        children = {value: tree(child) for value, child in branches}
        assert children.keys() == values[name.rstrip("'")]
        assert name[-1] != "'" or abs(sum(children.values()) - 1) < 1e-6
        key = name, *[x if isinstance(x, float) else id(x) for x in children.values()]
        return known.setdefault(key, (name, children))

    return [tree(item) if isinstance(item, list) else item for item in items]


@case(6, "actions", "`re` into checked, shared trees", call="load, SPUDD")
def load_spudd(size):
    path = spudd(size)
    return Job(lambda: shared_trees(path), call=lambda: planner.load(path))


@case(3, "actions", "the same, and back", "convert -o .spudd")
def convert_spudd(size):
    def text(item):
        if not isinstance(item, tuple):
            return f"({item})"
        return f"({item[0]} {' '.join(f'({x} {text(child)})' for x, child in item[1].items())})"

    path = spudd(size)
    return Job(
        lambda: written("copy", " ".join(map(text, shared_trees(path)))),
        f"convert {path} -o copy.spudd",
    )


@case(100, "towns", "Fast Downward's translator", call="load, PPDDL")
def load_ppddl(size):
    """The peer also grounds the reachable actions and groups the facts. It knows no chance, so its
    files have one outcome of each action, and it leaves out its later steps."""
    from fast_downward.translate import main, normalize, options, pddl_parser

    rng, towns = chooser(size), [f"t{i}" for i in range(size)]
    roads = [(a, b) for i, a in enumerate(towns) for b in (towns[i - 1], rng.choice(towns))]
    text = f"""(define (domain trip) (:types town)
      (:predicates (at ?t - town) (road ?a ?b - town) (flat))
      (:action drive :parameters (?a ?b - town) :precondition (and (road ?a ?b) (at ?a) (not (flat)))
        :effect (and (not (at ?a)) (at ?b) (probabilistic 0.25 (flat))))
      (:action mend :precondition (flat) :effect (probabilistic 0.5 (not (flat)))))
    (define (problem random) (:domain trip) (:objects {" ".join(towns)} - town)
      (:init (at t0) {" ".join(f"(road {a} {b})" for a, b in roads if a != b)}) (:goal (at t1)))"""
    path = written("trip.pddl", text)

    certain = re.sub(r"\(probabilistic \S+", "(and", text)
    domain, start, problem = certain.partition("(define (problem")
    paths = written("domain.pddl", domain), written("problem.pddl", start + problem)
    skipped = "--keep-unreachable-facts --keep-unimportant-variables --skip-variable-reordering"
    options.set_options([*paths, *skipped.split()])

    def baseline():
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            normalize.normalize(task := pddl_parser.open(*paths))
            assert len(main.pddl_to_sas(task).operators) > size

    return Job(baseline, call=lambda: planner.load(path))


@case(300, "states", "`split` into scipy matrices", call="load, .pomdp")
def load_pomdp(size):
    rng = chooser(size)
    lines = ["discount: 0.9", "values: reward", f"states: {size}", "actions: 4", "observations: 5"]
    for a, s in np.ndindex(4, size):
        pairs = zip(rng.sample(range(size), 4), (0.4, 0.3, 0.2, 0.1), strict=True)
        lines += [f"T: {a} : {s} : {after} {p}" for after, p in pairs]
        lines += [f"O: {a} : {s} : {seen} 0.5" for seen in rng.sample(range(5), 2)]
        lines += [f"R: {a} : {s} : * : * {rng.random():.3f}"]
    path = written("random.pomdp", "\n".join(lines))

    def baseline():
        entries = {"T": [], "O": [], "R": []}
        for line in Path(path).read_text().splitlines()[5:]:
            kind, a, s, other, *_, number = line.replace(":", " ").split()
            entries[kind].append(
                (float(number), int(a) * size + int(s), int(other.strip("*") or 0))
            )
        for numbers, *places in (zip(*each, strict=True) for each in entries.values()):
            sparse.csr_array((numbers, places))

    return Job(baseline, call=lambda: planner.load(path))


@case(20, "machines", "pyRDDLGym", call="load, RDDL")
def load_rddl(size):
    import pyRDDLGym
    from rddlrepository import RDDLRepoManager

    domain = RDDLRepoManager().get_problem("SysAdmin_MDP_ippc2011").get_domain()
    rng, names = chooser(size), [f"c{i}" for i in range(size)]
    links = " ".join(f"CONNECTED({a},{b});" for a in names for b in rng.sample(names, 2))
    objects = f"objects {{ computer : {{{','.join(names)}}}; }};"
    text = f"""non-fluents links {{ domain = sysadmin_mdp; {objects} non-fluents {{ {links} }}; }}
    instance random {{ domain = sysadmin_mdp; non-fluents = links; init-state {{ running(c0); }};
    max-nondef-actions = 1; horizon = 40; discount = 1.0; }}"""
    path = written("instance.rddl", text)
    return Job(lambda: pyRDDLGym.make(domain, path), call=lambda: planner.load(domain, path))


@case(300, "commands", "Storm's parser", call="load, PRISM")
def load_prism(size):
    import stormpy

    rng, lines = chooser(size), ["mdp", "module m", f"s : [0..{size}]; t : [0..9];"]
    for s in range(size):
        moves = f"0.25:(s'={rng.randrange(size)}) + 0.75:(s'={s + 1})&(t'=min(t+1,9))"
        lines.append(f"[a{s % 5}] s={s} & t<{rng.randrange(5, 11)} -> {moves};")
    path = written("random.prism", "\n".join([*lines, "endmodule"]))
    return Job(
        lambda: stormpy.parse_prism_program(path),
        call=lambda: planner.load(path, property=f"Pmax=? [F s={size}]"),
    )


@case(10_000, "states", "scipy: build, search", "check", "check")
def check(size):
    from scipy.sparse.csgraph import breadth_first_order

    side, path = workshop.side_of(size), workshop.file()

    def baseline():
        matrix, _ = workshop.arrays(side)
        assert np.allclose(matrix.sum(axis=1), 1)
        breadth_first_order(sum(matrix[a * side**2 : (a + 1) * side**2] for a in range(3)), 0)

    return Job(
        baseline,
        f"check {path} --set most={side - 1}",
        lambda: planner.check(planner.load(path, most=side - 1)),
    )
