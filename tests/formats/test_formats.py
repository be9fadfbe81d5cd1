"""Files as other tools write them are read, and ours are written as other tools read them."""

import re
from pathlib import Path

import pytest

import planner
from tests.support import read, solve

DOOR = """(variables (door shut ajar open) (wind calm gale))
init [* (door (shut (1))) (wind (calm (0.5)) (gale (0.5)))]
action push door {} wind (SAMEwind) endaction
reward {}
horizon 3
"""
OPEN = "(door (shut (0)) (ajar (0)) (open (1)))"
WEIGHTS = "(door' (shut (1)) (open (wind (calm (1)) (gale (3)))))"


@pytest.mark.parametrize(
    ("transition", "reward", "value"),
    [
        ("(door' (open (1)))", OPEN, 2),
        ("(door' (open (1)))", "(door (open (wind (gale (4)))))", 4),
        ("(door (shut (door' (open (1)))) (open (SAMEdoor)))", OPEN, 2),  # ajar is never reached
        (f"[# door' {WEIGHTS}]", OPEN, 0.5 + 0.75),
        ("[# door' (1 1 2)]", OPEN, 1),
        ("[# door' (7)]", OPEN, 2 / 3),
        (f"[+ [* (0.5) [# door' {WEIGHTS}]] [* (0.5) (dooropen)]]", OPEN, 1 + 0.625),
        # Over the wind, the weights of shut become 1/2 and 1/2, as do those of ajar, and
        # those of open 1/4 and 3/4.
        (f"[# door' [# wind [+ (doorajar) {WEIGHTS}]]]", OPEN, 1 / 5 + 3 / 7),
        ("(dooropen)", "[# door (door (shut (1)) (ajar (3)) (open (4)))]", 1 / 8 + 1),
    ],
)
def test_spudd_trees_may_omit_branches_and_be_normalised(transition, reward, value, backend):
    solution = solve(DOOR.format(transition, reward), backend=backend, all_states=False)
    assert solution.summary["value"] == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (DOOR.format("(door' (open (1)))", "(door (open (1)))"), 4),
        (DOOR.format("(door' (open (2)))", OPEN) + "unnormalized", 3),
        (DOOR.format("[# door' (door' (open (2)))]", OPEN), 3),
    ],
)
def test_an_omitted_branch_that_no_sum_checks_is_noted(text, line):
    (note,) = read(text).notes
    assert note.startswith(f"test.txt:{line}:") and "count as 0" in note


@pytest.mark.parametrize("kind", ["txt", "spudd", "prism"])
def test_converting_does_not_hide_a_forgotten_branch(run, kind):
    Path("m").write_text(DOOR.format("(door (shut (dooropen)) (ajar (dooropen)))", OPEN))
    assert "no branch for open" in run.error("convert", "m", "-o", f"m.{kind}")


AWKWARD = """state wear: int[-1, 1] = 0
state up[1..2]: bool = true
state up_1: {"2 in", "2_in", v2_in, cost} = cost
state up_2true: bool = false
state SAMEwear: bool = false
state tree1: bool = false
observation noise: int[0, 1]
action "3 go" { next wear ~ categorical(-1: 0.00001, 1: 0.99999) }
observe noise = if wear' == 1 then 1 else 0
reward wear + 0.0000001 * up[1]
horizon 2
tolerance 0.000001
"""


def test_spudd_is_written_in_the_words_and_numbers_of_symbolic_perseus(run):
    Path("m.txt").write_text(AWKWARD)
    assert "up[1] is written as up_1_2" in run("convert", "m.txt", "-o", "m.spudd").stderr
    text = re.sub("//.*", "", Path("m.spudd").read_text())
    for token in re.findall(r"[^\s()\[\]]+", text):
        assert re.fullmatch(r"[*+]|-?\d+(\.\d+)?|[A-Za-z_][\w.'-]*", token)
    declared = {
        name: values.split()
        for name, values in re.findall(r"\((\S+) (.*)\)", text.partition("init")[0])
    }
    assert declared["wear"] == ["v-1", "v0", "v1"]
    assert declared["up_1"] == ["v2_in_2", "v2_in_3", "v2_in", "cost_"]
    predefined = [f"SAME{name}" for name in declared]
    predefined += [name + value for name, values in declared.items() for value in values]
    assert len(declared) == 8 and declared.keys().isdisjoint(predefined)
    assert planner.load("m.spudd").states[0].domain.values == (-1, 0, 1)
    assert run.json("solve", "m.spudd")["value"] == pytest.approx(0.99998 + 2e-7, abs=1e-9)


BIF = """network My net (1) {{ }}
variable {name} {{ type discrete [ 2 ] {{ {low}, /* or, */ {high} }}; property at = (1, 2) ; }}
variable b {{ type discrete [ 1 ] {{ the only one }}; }}
variable claim {{ type discrete [ 2 ] {{ no yes }}; }}
probability ( {name} ) {{ table 0.3, 0.7 ; }}
probability ( b ) {{ table 1 ; }}
probability ( claim | {name}, b ) {{
  ( {high}, the\u00a0only  one ) 0.2, 0.8; // (as is usual)
  ( {low}, the only one ) 0.9, 0.1 /* (rare) */;
}}
"""
NAMES = [
    ("risk", "very low", "very high"),
    ("risk of fire", "n/a", "it's high"),
    ("age (years)", "(0, 5]", "(5, 10]"),
    ("x[1]", "<5", ">=5"),
    ("table", "default", "1.5"),
    ("Claim", "größer", "高"),
    ("1", "a b", "a_b"),
    ("mood", ":(", "so so"),
]


@pytest.mark.parametrize(("name", "low", "high"), NAMES)
def test_bif_names_are_read_as_pgmpy_writes_them_and_written_as_plain_words(run, name, low, high):
    Path("n.bif").write_text(BIF.format(name=name, low=low, high=high), encoding="utf-8")
    said = run("convert", "n.bif", "-o", "plain.bif").stderr
    assert "is written as" in said and "only one value: b" in said
    marginals = run.json("infer", "n.bif")["marginals"]
    assert marginals[name] == pytest.approx({low: 0.3, high: 0.7})
    assert marginals["claim"]["yes"] == pytest.approx(0.59)
    plain = run.json("infer", "plain.bif")["marginals"]
    for before, after in zip(marginals.values(), plain.values(), strict=True):
        assert list(after.values()) == pytest.approx(list(before.values()))
    assert len(set(map(str.lower, plain))) == 3
    for word in [*plain, *[value for values in plain.values() for value in values]]:
        assert re.fullmatch(r"\d*[A-Za-z_][\w.-]*", word, re.ASCII)
        assert word not in ("table", "default")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("( very low,", "( very lo,", r"n.bif:9:5: risk is one of .* not very lo\n"),
        ("| risk, b", "| rsk, b", "unknown variable rsk; did you mean 'risk'"),
        ("yes };", "yes }; stray\n\nwords", "unexpected 'stray'; expected"),
        ("[ 1 ]", "[ 2 ]", "b should have 2 different values"),
        ("( b )", "( )", "expected the name of a variable"),
        ("( very low, the only one )", "( very low, a, b )", "one value for each of the 2"),
        ("( very high", "table 0.9 0.1 0.3 0.7; //", "if the child changed fastest"),
    ],
)
def test_a_slip_in_bif_is_named(run, old, new, cause):
    text = BIF.format(name="risk", low="very low", high="very high")
    Path("n.bif").write_text(text.replace(old, new))
    assert re.search(cause, run.error("infer", "n.bif"))


UAI = "BAYES\n3\n2 2 2\n3\n1 0\n1 1\n3 1 0 2\n2\n0.3 0.7\n2\n0.4 0.6\n8\n"


@pytest.mark.parametrize("command", ["infer", "check", "mmap --query 0", "convert -o n.txt"])
def test_uai_with_the_child_slowest_is_refused(run, command):
    Path("n.uai").write_text(UAI + "0.9 0.2 0.5 0.6 0.1 0.8 0.5 0.4")
    assert re.search(r"n.uai:12:.*sum to 1.*pgmpy.*MARKOV", run.error(*command.split(), "n.uai"))


@pytest.mark.parametrize(
    ("text", "total", "said"),
    [
        (UAI + "1 0 1 0 1 0 0 0", 1 - 0.42, "constraint is folded in"),
        (UAI + "0.333 0.666 " * 4, 0.999, "rounded"),
        (UAI + "0.333333 0.666666 " * 4, 0.999999, ""),
        (UAI.replace("BAYES", "MARKOV") + "1 1 1 1 0 0 0 0", 0.8, ""),
    ],
)
@pytest.mark.filterwarnings("ignore::planner.runtime.errors.ModelWarning")
def test_other_uai_tables_count_as_they_stand(run, text, total, said):
    Path("n.uai").write_text(text)
    message = run("check", "n.uai").stderr
    assert said in message and bool(said) == bool(message)
    tables = planner.load_network("n.uai")
    first, second, third = sorted(
        [*tables.draws.values(), *tables.factors], key=lambda table: table.scope[-1].name
    )
    assert second.values @ third.values.sum(axis=-1) @ first.values == pytest.approx(total)


def test_uai_is_written_without_exponents(run):
    Path("n.txt").write_text("var rain: bool ~ bernoulli(0.00001)")
    assert "rain is 0" in run("convert", "n.txt", "-o", "n.uai").stderr
    assert Path("n.uai").read_text().split()[-2:] == ["0.99999", "0.00001"]


# Each file has a comment at {0}, and on its last line a place that is none at {1}.
ENCODED = [
    ("check", '# {0}\naction a  horizon 1\nstate "x # {1}": bool = true'),
    ("check", "// {0}\nvariables (a) action go a (1) endaction\naction b{1} a (1) endaction"),
    ("check", "// {0}\n(variables (a x y))\naction b{1} a (SAMEa) endaction"),
    (
        "infer",
        'network n { property by "{0}"; } /* \n {0} */ probability (t) { table 1; }\n'
        'variable t { type discrete [1] { "a // {1}" }; }',
    ),
    ("infer", "MARKOV # {0}\n1 2 1 1 0\n2 1 1{1}"),
    ("ssat", "c {0}\np cnf 1 1\n1{1} 0"),
    ("psdd count", "c {0}\np cnf 1 1\n1{1} 0"),
    ("psdd learn -o m.psdd", "# {0}\ndrink,size\ntea{1},big\nmilk,small"),
    (
        "learn rusty_robot -o m.txt",
        "# {0}\nmetal,wet,rusty,rains,outside,by\nyes,no,no,no,no,Ren{1}",
    ),
    ("bench", '# {0}\nmodel = "machine"\ntitle = "a # {1}"'),
]


@pytest.mark.parametrize(("command", "text"), ENCODED)
def test_bytes_that_are_not_utf8_are_refused_except_in_comments(run, command, text):
    commented = text.replace("{0}", "café")
    Path("f").write_bytes(commented.replace("{1}", "").encode("cp1252"))
    run(*command.split(), "f")
    Path("f").write_bytes(commented.replace("{1}", "é").encode("cp1252"))
    assert re.match(r"error: f:3:\d+: this is not UTF-8", run.error(*command.split(), "f"))


def test_a_replacement_character_is_utf8_like_any_other(run):
    Path("m.txt").write_text('state "\ufffd": bool = true  action a  horizon 1', encoding="utf-8")
    run("check", "m.txt")


def test_a_model_with_other_bytes_in_a_comment_is_saved_reopened_and_resumed(run):
    Path("m.txt").write_bytes(b"# caf\xe9 \xe2\x82\nstate x: bool = true  action a  reward x")
    assert run.json("solve", "m.txt", "--horizon", 2)["value"] == 2
    assert run.json("simulate", "m.solution", "--episodes", 2)["mean"] == 2
    assert run.json("solve", "m.txt", "--horizon", 2, "--resume")["value"] == 2


def test_a_uai_file_in_the_order_of_pyagrum_is_refused(run):
    Path("n.uai").write_text(UAI.replace("0 2\n", "0 2   # c\n") + "0.5 " * 8)
    assert "save the network as BIF" in run.error("infer", "n.uai")


def test_a_syntax_error_in_a_classic_tree_names_the_bracket(run):
    Path("m.dat").write_text("variables (a)\naction go a 1 endaction")
    assert run.error("check", "m.dat").splitlines()[0].endswith("expected '('")
