"""Finite networks against enumeration, closed forms and published answers."""

import itertools
import json
import math
import random
from collections import Counter
from pathlib import Path

import pytest

import planner
from planner.api.writing import written
from planner.formats.reading import read_network
from planner.inference.separation import Graph
from planner.model.variables import show
from planner.runtime.errors import Source
from tests.oracles.random_networks import conditioned, random_network
from tests.support import GENERATORS, SHARED, needs_shared

INFERENCE = SHARED / "inference"
NETS = (
    json.loads((INFERENCE / "reference.json").read_text())["bayes_nets"]["nets"]
    if INFERENCE.is_dir()
    else {}
)
each_backend = pytest.mark.parametrize("name", ["table", "add", "aadd", "xadd"])


def network(text):
    return read_network(Source("test.txt", text), {})


def question(seed):
    text, scope, weights = random_network(seed, has_factors=seed % 2)
    rng = random.Random(seed)
    (case,) = rng.choices(list(weights), list(weights.values()))
    evidence = {name: value for name, value in zip(scope, case, strict=True) if rng.random() < 0.3}
    return text, scope, evidence, *conditioned(scope, weights, evidence)


def marginal(cases, names):
    found = Counter()
    for case, p in cases:
        found[",".join(show(case[name]) for name in names)] += p
    return found


def assert_close(found, expected, tolerance=1e-9):
    assert all(abs(p - expected[label]) <= tolerance for label, p in found.items())
    assert sum(found.values()) == pytest.approx(1)


@each_backend
@pytest.mark.parametrize("seed", range(30))
def test_posteriors_and_explanations_agree_with_enumeration(name, seed):
    text, scope, evidence, cases, probability = question(seed)

    def ask(*query, **options):
        return planner.infer(network(text), *query, given=evidence, backend=name, **options)

    answer = ask("v1", "v0")
    assert answer["backend"] == name
    assert answer["evidence_probability"] == pytest.approx(probability)
    assert_close(answer["distribution"], marginal(cases, ["v1", "v0"]))
    marginals = ask()["marginals"]
    assert marginals.keys() == scope.keys() - evidence.keys()
    for variable, found in marginals.items():
        assert_close(found, marginal(cases, [variable]))
    for query in ([], ["v0", "v1"]):
        best = ask(*query, explain=True)
        chances = marginal(cases, best["explanation"])
        assert best["probability"] == pytest.approx(max(chances.values()))
        assert chances[",".join(map(show, best["explanation"].values()))] == pytest.approx(
            best["probability"]
        )
    text_of = f"3 * (v0 == {show(scope['v0'][0])}) * (v1 != {show(scope['v1'][0])}) - 1"
    expected = sum(
        p * (3 * (c["v0"] == scope["v0"][0]) * (c["v1"] != scope["v1"][0]) - 1) for c, p in cases
    )
    assert ask(expect=[text_of])["expectations"][text_of] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(30, 50))
def test_samples_and_estimates_follow_the_posterior(seed):
    text, scope, evidence, cases, _ = question(seed)
    name = ["table", "add", "aadd", "xadd"][seed // 2 % 4]
    drawn = planner.infer(network(text), given=evidence, samples=3000, backend=name)["samples"]
    shares, truth = marginal([(case, 1 / 3000) for case in drawn], scope), marginal(cases, scope)
    assert all(truth[label] > 0 for label in shares)
    assert all(
        abs(shares[label] - p) <= 5 * math.sqrt(p / 3000) + 1e-3 for label, p in truth.items()
    )

    guess = planner.infer(network(text), "v1", given=evidence, estimate=20_000)
    assert guess["exact"] is False
    for label, p in guess["distribution"].items():
        assert (
            abs(p - marginal(cases, ["v1"])[label])
            <= 5 * guess["stderr"]["distribution"][label] + 1e-3
        )


@pytest.mark.parametrize("seed", range(50, 70))
@pytest.mark.parametrize("kind", ["txt", "uai", "bif"])
def test_converting_keeps_the_joint_distribution(seed, kind):
    text, _, _ = random_network(seed, has_factors=kind != "bif", size=4)
    first = network(text)
    second = network(written(first, Path(f"n.{kind}")))
    before, after = (
        planner.infer(n, *[v.name for v in n.variables])["distribution"] for n in (first, second)
    )
    assert list(after.values()) == pytest.approx(list(before.values()))


@pytest.mark.parametrize("seed", range(70, 110))
def test_separated_variables_are_independent_and_a_path_is_a_real_one(seed):
    text, scope, weights = random_network(seed, has_factors=seed % 2)
    net = network(text)
    graph, rng = Graph(net), random.Random(seed)
    a, b, *others = rng.sample(net.variables, len(net.variables))
    for given in ({v for v in others if rng.random() < 0.4}, set(graph.blanket(a))):
        if path := graph.open_path([a], {b}, given):
            assert given != set(graph.blanket(a)) or b in given
            for (_, here), (arrow, there) in itertools.pairwise(path):
                is_tied = any({here, there} <= set(net.scope(f)) for f in net.factors)
                assert {
                    "->": here in net.parents[there],
                    "<-": there in net.parents[here],
                    "--": is_tied,
                }[arrow]
            continue
        for case in (case for case, weight in weights.items() if weight):
            evidence = {v.name: case[list(scope).index(v.name)] for v in given}
            cases, _ = conditioned(scope, weights, evidence)
            left, right = marginal(cases, [a.name]), marginal(cases, [b.name])
            for label, p in marginal(cases, [a.name, b.name]).items():
                assert p == pytest.approx(left[label.split(",")[0]] * right[label.split(",")[1]])


def test_the_rusty_robot(run):
    answer = run.json("infer", "rusty_robot", "--query", "rains", "--given", "rusty=true")
    wet = 0.14 * 0.9 + 0.86 * 0.1
    assert answer["evidence_probability"] == pytest.approx(0.9 * (wet * 0.8 + (1 - wet) * 0.1))
    assert answer["distribution"]["true"] == pytest.approx(0.7946859903381642)
    assert "impossible" in run.error(
        "infer", "rusty_robot", "--given", "rusty=true", "--given", "metal=false"
    )
    assert "did you mean 'rains'" in run.error("infer", "rusty_robot", "--query", "rain")
    assert "planner infer" in run.error("solve", "rusty_robot")
    assert run.json("graph", "rusty_robot", "--separated", "rains", "metal") == {
        "separated": True,
        "path": None,
    }
    facts = run.json(
        "graph",
        "rusty_robot",
        "--separated",
        "rains",
        "outside",
        "--given",
        "rusty",
        "--blanket",
        "metal",
        "-o",
        "g.dot",
    )
    assert (facts["path"], facts["blanket"]) == ("rains -> wet <- outside", ["wet", "rusty"])
    assert Path("g.dot").read_text().count("penwidth") == 2


def test_nothing_underflows():
    text = """
        var c: bool ~ bernoulli(0.5)
        var pro[1..400]: bool ~ bernoulli(if c then 0.9 else 0.001)
        var d: bool = c
        var con[1..400]: bool ~ bernoulli(if d then 0.001 else 0.9)
        var last: bool ~ bernoulli(if c then 0.3 else 0.1)
    """
    for query in ("c", "d"):
        answer = planner.infer(network(text), query, given={"pro": True, "con": True, "last": True})
        assert answer["distribution"]["true"] == pytest.approx(0.75)
        assert answer["log10_evidence_probability"] == pytest.approx(
            400 * math.log10(0.0009) + math.log10(0.2)
        )


@pytest.mark.parametrize("name", ["auto", "aadd"])
def test_a_noisy_or_and_a_count_of_forty_parents(name):
    net = network("""
        var cause[i in 1..40]: bool ~ bernoulli(i / 400)
        var effect: bool ~ bernoulli(1 - 0.99 * product(if cause[i] then 1 / (i + 1) else 1 for i in 1..40))
        var none: bool = count(cause) < 1
    """)
    quiet = [1 - i / 400 + i / 400 / (i + 1) for i in range(1, 41)]
    absent = 0.99 * math.prod(quiet)
    answer = planner.infer(net, "cause[40]", given={"effect": True}, backend=name)
    assert answer["evidence_probability"] == pytest.approx(1 - absent)
    assert answer["distribution"]["true"] == pytest.approx(
        0.1 * (1 - absent / quiet[-1] / 41) / (1 - absent)
    )
    assert planner.infer(net, "none", backend=name)["distribution"]["true"] == pytest.approx(
        math.prod(1 - i / 400 for i in range(1, 41))
    )


def test_too_wide_a_network_is_refused_at_once_and_can_be_estimated(run):
    Path("n.txt").write_text(
        "var s[1..45]: bool\nfor i in 1..45, j in 1..45 if i < j: factor if s[i] == s[j] then 1.01 else 1"
    )
    assert "2^44 entries" in (refusal := run("infer", "n.txt", "--query", "s[1]", code=3).stderr)
    assert "--estimate" in refusal
    assert "Estimates" in run("infer", "n.txt", "--query", "s[1]", "--estimate", 2000).stdout


@pytest.mark.parametrize("name", ["table", "xadd"])
def test_a_fault_counts_only_if_it_can_happen(name):
    text = "var n: 0..2 ~ categorical(0: P, 1: 1 - P)\nvar x: bool ~ bernoulli(0.5 / n)"
    assert (
        planner.infer(network(text.replace("P", "0")), "x", backend=name)["distribution"]["true"]
        == 0.5
    )
    with pytest.raises(planner.InputError, match=r"test.txt:2:.*division by zero.*n=0"):
        planner.infer(network(text.replace("P", "0.1")), "n", backend=name)
    with pytest.raises(planner.InputError, match="a factor is -1"):
        planner.infer(network("var n: 0..2  factor n - 1"), backend=name)


@each_backend
def test_the_oil_wildcatter(name):
    answer = planner.infer(planner.load_network("oil_well"), backend=name)
    assert answer["expected_utility"] == pytest.approx(22.5)
    assert answer["decisions"]["test"] == [{"when": "always", "choose": True}]
    assert [case["choose"] for case in answer["decisions"]["drill"]] == [True, False, True, True]


@pytest.mark.parametrize("seed", range(110, 135))
def test_decisions_agree_with_trying_every_strategy(seed):
    rng = random.Random(seed)
    p, q, r, u, w = ([round(rng.uniform(0.05, 0.95), 2) for _ in range(4)] for _ in range(5))
    text = f"""
        let q = {q}  let r = {r}  let u = {u}  let w = {w}
        var hidden: bool ~ bernoulli({p[0]})
        var hint: bool ~ bernoulli(q[1 + hidden])
        decision first: bool sees hint
        var echo: bool ~ bernoulli(r[1 + hidden + 2 * first])
        decision second: bool sees echo
        utility 10 * u[1 + hidden + 2 * second] - 7
        utility -w[1 + first + 2 * echo]
    """

    def worth(first, second):
        total = 0
        for hidden, hint, echo in itertools.product([0, 1], repeat=3):
            chances = p[0], q[hidden], r[hidden + 2 * first[hint]]
            chance = math.prod(
                c if x else 1 - c for c, x in zip(chances, (hidden, hint, echo), strict=True)
            )
            total += chance * (
                10 * u[hidden + 2 * second[2 * hint + echo]] - 7 - w[first[hint] + 2 * echo]
            )
        return total

    strategies = itertools.product(
        itertools.product([0, 1], repeat=2), itertools.product([0, 1], repeat=4)
    )
    assert planner.infer(network(text))["expected_utility"] == pytest.approx(
        max(itertools.starmap(worth, strategies))
    )


def test_a_decision_cannot_follow_from_its_own_effect():
    net = network("decision d: bool  var x: bool ~ bernoulli(0.2 + d / 2)  utility x")
    with pytest.raises(planner.InputError, match="x depends on d"):
        planner.infer(net, given={"x": True})
    assert planner.infer(net, "x", given={"d": False})["expected_utility"] == pytest.approx(0.2)


@pytest.mark.parametrize("kind", ["language", "modern"])
@pytest.mark.parametrize("seed", range(1200, 1215))
def test_filtering_under_a_saved_policy(run, kind, seed):
    text, mdp = GENERATORS[kind](seed)
    Path("m.txt").write_text(text)
    run("solve", "m.txt", "--horizon", 3)
    solution, first, last = planner.load_solution("m.solution"), mdp.names[0], mdp.names[-1]
    paths = Counter(
        {
            (s,): p
            for s, p in (mdp.initial or dict.fromkeys(mdp.states, 1 / len(mdp.states))).items()
            if p
        }
    )
    for steps in (3, 2):
        longer = Counter()
        for path, p in paths.items():
            action = solution.action(mdp.named(path[-1]), steps)
            for q, _, after in mdp.moves[path[-1]][action] if action else [(1, 0, path[-1])]:
                longer[*path, after] += p * q
        paths = +longer
    seen = paths.most_common(1)[0][0][2][0]
    fitting = [({"x": path[1][-1]}, p) for path, p in paths.items() if path[2][0] == seen]
    answer = run.json(
        "infer", "m.solution", "--query", f"{last}@1", "--given", f"{first}@2={show(seen)}"
    )
    total = sum(p for _, p in fitting)
    assert answer["evidence_probability"] == pytest.approx(total)
    assert_close(
        answer["distribution"], marginal([(case, p / total) for case, p in fitting], ["x"])
    )


def test_prediction_under_given_actions(run):
    asked = "infer", "machine", "--query", "wear@3", "--do", "repair", "--do", "run"
    assert run.json(*asked)["distribution"] == pytest.approx(
        {"0": 0.49, "1": 0.42, "2": 0.09, "3": 0}
    )
    assert "--do" in run.error(*asked[:4])
    assert "ends in its time" in run.error("infer", "machine", "--query", "wear", "--do", "run")
    assert "may not be legal after 1 steps" in run.error(
        "infer", "traffic", "--query", "light@2", "--do", "switch"
    )


@needs_shared
@pytest.mark.parametrize(
    ("net", "name"),
    [
        (net, b)
        for net in NETS
        for b in ("table", "add", "aadd")
        if b == "table" or NETS[net]["vars"] < 60
    ],
)
def test_published_networks(net, name):
    loaded = planner.load_network(INFERENCE / NETS[net]["file"])
    for query in NETS[net]["queries"][: 2 if net == "water" and name != "table" else 3]:
        for variable, expected in query["posterior"].items():
            answer = planner.infer(loaded, variable, given=query["evidence"], backend=name)
            assert answer["distribution"] == pytest.approx(expected, abs=1e-9)
            assert answer["evidence_probability"] == pytest.approx(query["p_evidence"], rel=1e-8)


BIF = "network n { }\nvariable a { type discrete [2] { x, y }; }\nvariable b { type discrete [2] { 1, 2_G }; }\nprobability (a) { table 0.2, 0.8; }\n"


@pytest.mark.parametrize(
    "table",
    [
        "probability (b | a) { (y) 0.5, 0.5; (x) 0.1, 0.9; }",
        'probability ("b" "a") { table 0.1 0.5 // first\n 0.9 .5 ; };',
        'PROBABILITY (b | a) { property note = "a; b"; /* c */ default 0.5 0.5; (x) 1e-1, 9e-1; }',
    ],
)
def test_the_variants_of_bif(table):
    assert planner.infer(network(BIF + table), "b")["distribution"] == pytest.approx(
        {"1": 0.42, "2_G": 0.58}
    )


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        (BIF, 3, "b has no probability table"),
        (BIF + "probability (b | a) { (x) 0.1, 0.9; }", 5, "no row for (y)"),
        (BIF + "probability (b | a) { (z) 0.1, 0.9; }", 5, "not z"),
        (BIF + "probability (b) { table 0.1, 0.8; }", 5, "sum to 0.9"),
        (BIF + "probability (b) { table 1; }", 5, "expected 2 probabilities"),
        (BIF + "probability (b | a) { property function max; }", 5, "list every row"),
        ("MARKOV\n1\n2\n1\n1 1\n2 1 1", 5, "a variable from 0 to 0"),
        ("MARKOV\n1\n2\n1\n1 0\n2 1 -1", 6, "at least 0"),
        ("BAYES\n1\n2\n1\n1 0\n2 1", 6, "ends too early"),
        ("var a: bool = b\nvar b: bool = a", 1, "a cycle"),
    ],
)
def test_a_bad_network_gets_a_message_with_its_line(run, text, place, cause):
    Path("n").write_text(text)
    first = run.error("infer", "n").splitlines()[0]
    assert first.startswith(f"error: n:{place}:") and cause in first


@pytest.mark.parametrize("evidence", ["1 1 2", "1\n1 1 2\n"])
def test_uai_tables_are_never_scaled_and_the_last_variable_changes_fastest(run, evidence):
    Path("n.uai").write_text("BAYES 2 2 3 2  1 0  2 1 0  2 0.5 0.5  6 1 2 3 4 5 15")
    Path("e").write_text(evidence)
    answer = run.json("infer", "n.uai", "--query", 0, "--evidence-file", "e")
    assert answer["distribution"] == pytest.approx({"0": 0.25, "1": 0.75})
    assert (answer["evidence_probability"], answer["log10_weight"]) == pytest.approx((2 / 3, 1))


@pytest.mark.parametrize(
    ("text", "expectation", "cause"),
    [
        ("var y: real = 6 / n", "n", "division by zero, when n=0"),
        ("", "1 / (n - 3)", "division by zero, when n=3"),
        ("", "1 / (0.1 * n - 0.3)", "division by zero, when n=3"),
        ("var x: real ~ uniform(-1, 1)", "sqrt(x)", "is undefined"),
        ("var b: bool ~ bernoulli(n / 4)", "n", "is 1.25, outside"),
        ("var b: bool ~ categorical(true: 0.5, false: 0.1 * n)", "n", "not 1"),
        ("var b: bool ~ weighted(true: 1, false: n - 1)", "n", "a weight of b is -1"),
        ("factor log(n + 1) / (5 - n)", "n", "division by zero, when n=5"),
    ],
)
def test_an_estimate_refuses_the_faults_that_its_samples_meet(text, expectation, cause):
    subject = network(f"var n: int[0, 5] ~ uniform(0..5) {text}")
    with pytest.raises(planner.InputError, match=cause):
        planner.infer(subject, expect=[expectation], estimate=300)


def test_an_estimate_ignores_faults_in_branches_that_are_not_taken():
    subject = network("var n: int[0, 2] ~ uniform(0..2) var b: bool = n > 0 and 2 / n > 1")
    guarded = "if n == 0 then 0 else 2 / n"
    found = planner.infer(subject, expect=[guarded], estimate=4000)["expectations"]
    assert found[guarded] == pytest.approx(1, abs=0.06)
    found = planner.infer(subject, expect=["2 / n"], given={"b": True}, estimate=100)
    assert found["expectations"]["2 / n"] == pytest.approx(2)


def test_decisions_and_factors_survive_being_written_in_the_language(run):
    run("convert", "oil_well", "-o", "well.txt")
    assert run.json("infer", "well.txt")["expected_utility"] == pytest.approx(22.5)
    Path("tied.txt").write_text(
        "var a: bool ~ bernoulli(0.25)\nvar b: bool\nfactor if a == b then 3 else 1"
    )
    run("convert", "tied.txt", "-o", "copy.txt")
    found = run.json("infer", "copy.txt", "--query", "b")
    assert found["distribution"]["true"] == pytest.approx(0.25 * 0.75 + 0.75 * 0.25)


def test_a_condition_and_an_expectation_may_read_arrays(run):
    Path("pair.txt").write_text("var up[1..2]: bool ~ bernoulli(0.25)")
    found = run.json("infer", "pair.txt", "--given", "up[1] or up[2]", "--expect", "count(up)")
    assert found["expectations"]["count(up)"] == pytest.approx(0.5 / (1 - 0.75**2))
