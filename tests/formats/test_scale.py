"""Long and deep models are solved, and those past a stated limit are refused at once."""

import shutil
from pathlib import Path

import pytest

N = 3000
HEAD = "state x: 0..9 = 5  action a  horizon 1  "
BOOLS = "state x[1..5000]: bool  action a { next x[1] = true }  horizon 2  "


def joined(separator, form, count=N):
    return separator.join(form.format(i=i, next=i + 1) for i in range(count))


LARGE = {
    "else if": (
        f"state x: 0..{N} action a horizon 1 reward {joined(' ', 'if x == {i} then {next} else')} 0",
        N,
    ),
    "real else if": (
        f"state x: real[0, 700] action a horizon 1 reward {joined(' ', 'if x < {i} then {i} else')} 0",
        701,
    ),
    "sum": (HEAD + "reward " + joined(" + ", "x", 10_000), 50_000),
    "product": (HEAD + "reward 7 * " + joined(" * ", "(x > 1)"), 7),
    "nesting": (HEAD + "reward " + "abs(" * 5000 + "x" + " + 1)" * 5000, 5005),
    "lets": (
        HEAD + "let a0 = x " + joined(" ", "let a{next} = max(a{i}, 1) + 1") + f" reward a{N}",
        N + 5,
    ),
    "shared sums": (
        HEAD + "let a0 = x " + joined(" ", "let a{next} = a{i} + a{i}", 40) + " reward a40",
        5 * 2**40,
    ),
    "variables": (BOOLS + "reward all(x)", 2),
    "independent variables": (BOOLS + "reward count(x)", 10_000),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_model_is_solved(run, name):
    text, largest = LARGE[name]
    Path("m.txt").write_text(text)
    assert run.json("solve", "m.txt")["max"] == pytest.approx(largest)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("state x[1..100000]: bool", "m.txt:1:1: this makes more than the limit of 20,000"),
        (HEAD + "action b[i in 1..1000, j in 1..1000]", "limit of 1,000,000 actions"),
        (
            HEAD + "reward sum(sum(sum(1 for i in 1..900) for j in 1..900) for k in 1..900)",
            "10,000,000 passes",
        ),
        (HEAD + "reward " + "-" * 60_000 + "x", "nest too deeply"),
        ("state x: bool action a horizon 1e15", "needs a --time-limit"),
    ],
    ids=["variables", "actions", "loops", "nesting", "horizon"],
)
def test_past_a_limit_comes_a_refusal(run, text, cause):
    Path("m.txt").write_text(text)
    assert cause in run.error("solve", "m.txt")


def test_a_file_past_the_limit_is_refused(run):
    with Path("m.txt").open("w") as file:
        file.write(HEAD)
        file.truncate(10**8 + 1)  # The rest is a hole, which takes no space on the disk.
    assert "longer than the limit of 100 MB" in run.error("solve", "m.txt")


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is absent")
def test_a_label_with_thousands_of_values_is_drawn(run):
    Path("m.txt").write_text(
        "state x: 0..20000  action a  action b { reward x * x % 11 - 4 }  horizon 1"
    )
    run("solve", "m.txt")
    run("export", "m.solution", "-o", "m.svg")
    assert "characters)" in Path("m.svg").read_text()


def test_a_match_may_leave_out_what_cannot_happen(run):
    text = "state x: {a, b, c}  action go { RULE reward match x { a: 1, b: 2 } }  action stay  horizon 1"
    Path("m.txt").write_text(text.replace("RULE", "require x != c"))
    run("convert", "m.txt", "-o", "copy.txt")
    assert run.json("solve", "copy.txt")["max"] == 2
    Path("m.txt").write_text(text.replace("RULE", ""))
    assert "no case for c" in run.error("solve", "m.txt")
