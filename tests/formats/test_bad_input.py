"""Bad models get one message with the file, line, column, source line and cause."""

import re
from pathlib import Path

import pytest

HEAD = "state x: 0..2 = 0\nstate sky: {sunny, rainy} = sunny\nstate up[1..2]: bool = true\n"
CLASSIC = "variables (a b)\naction go\na (0.5)\n{}\nendaction\nreward (1)\ndiscount 0.9\n"
MODERN = "(variables (a on off) (b on off))\naction go\na (SAMEa)\n{}\nendaction\ndiscount 0.9\n"

# In each case, » marks the place that the message must point at.
LANGUAGE = [
    ("»rewrd x", "did you mean 'reward'"),
    ("reward x + »* 2", "expected an expression"),
    ("reward if x »= 1 then 1 else 0", "write '=='"),
    ("reward up[1] »&& up[2]", "write 'and'"),
    ("action a { reward 1»", "ends too early"),
    ("reward »upp[1]", "unknown name 'upp'; did you mean 'up'"),
    ("reward sky == »suny", "did you mean 'sunny'"),
    ("next up[1] ~ »bernouli(0.5)", "did you mean 'bernoulli'"),
    ("reward »up[3]", "there is no up[3]"),
    ("reward »up[x]", "the index is outside up[1], up[2], when x=0"),
    ("reward »up", "this is an array"),
    ("reward »sky", "expected a number, but this is a named value"),
    ("require »x", "expected a boolean"),
    ("reward sky == »1", "cannot compare"),
    ("next up[1] = »2", "of type bool, but this is an integer"),
    ("next x = »x / 2", "use floor"),
    ("next up[1] = »bernoulli(0.5)", "a draw follows '~'"),
    ("reward »match sky { sunny: 1 }", "no case for rainy"),
    ("next x = 0\nnext »x = 1", "already given, on line 4"),
    ("let »x = 1", "already defined, on line 1"),
    ("let »a = b\nlet b = a", "a cycle"),
    ("»next up[1] = up[2]'\nnext up[2] = up[1]'", "up[1]' reads up[2]' reads up[1]'"),
    ("next up[1] ~ »bernoulli(0.6 * x)", "is 1.2, outside [0, 1] under action wait, when x=2"),
    ("next sky ~ »categorical(sunny: 0.5, rainy: 0.4)", "sum to 0.9, not 1"),
    ("next sky ~ »weighted(sunny: x, rainy: 0)", "sum to 0"),
    (
        "action add { next x = »x + 1 }",
        "x' would be 3, outside int[0, 2] under action add, when x=2",
    ),
    ("let d ~ uniform(0..1)\nnext x = »x - d", "when x=0, d=1"),
    ("»require x < 2", "no action is legal, and the state is not terminal, when x=2"),
    ("»require x' > 0", "only the current state"),
    ("reward 1 »/ x", "division by zero, when x=0"),
    ("reward »log(x)", "log(0) is undefined"),
    ("»reward inf", "too large"),
    ("discount »1.5", "between 0 and 1"),
    ("horizon »2.5", "whole number"),
    ("»state y: bool", "y needs an initial value"),
    ("state y: »real[1, 0]", "this type has no values"),
    ("state y: 0..»x = 0", "must be a constant"),
    ("state y[»3]: bool = true", "such as 1..n"),
    ("»for i in 1..2:\nreward i", "nothing is indented"),
    ("action a { »state y: bool }", "cannot stand inside"),
    ("action a\naction »a", "already declared"),
    ("»initial x > 0", "no state can be the first"),
]
SPUDD = [
    (CLASSIC.format("b (a (»1.5) (0))"), "is 1.5, outside [0, 1] under action go, when a=true"),
    (CLASSIC.format("b (»c (1) (0))"), "unknown variable 'c'"),
    (CLASSIC.format("b (a (1)»)"), "expected '('"),
    (CLASSIC.format("b (»half)"), "expected a number"),
    (CLASSIC.format("b (1)\n»b (0)"), "two different trees"),
    (CLASSIC.format("").replace("go", "»go"), "no tree for b"),
    (CLASSIC.format("b (1)").replace("discount 0.9", "»discount -1"), "between 0 and 1"),
    (MODERN.format("b (»b' (on (0.5)) (off (0.4)))"), "sum to 0.9, not 1"),
    (MODERN.format("b (»0.5 0.25 0.25)"), "2 values, but here are 3"),
    (MODERN.format("b (»a (on (1 0)))"), "no branch for off"),
    (MODERN.format("b (»b' (on (0.5)))"), "sum to 0.5, not 1"),
    (MODERN.format("b [# »c' (1)]"), "unknown variable"),
    (
        MODERN.format("b [# »b' (a (on (1)) (off (0)))]"),
        "division by zero under action go, when a=off",
    ),
    (MODERN.format("b (a (on (1 0)) (»of (1 0)))"), "did you mean 'off'"),
    (MODERN.format("b (»SAMEc)"), "neither a number nor the name of a tree"),
    (MODERN.format("b (SAMEb)") + "init (»a (on (0.5)) (off (0.5)))", "sum to 2, not 1"),
    (MODERN.format("b (SAMEb)") + "dd t (»t) enddd reward (t)", "defined by itself"),
    (
        MODERN.format("b (a' (on (1 0)) (off (0 1)))").replace(
            "a (SAMEa)", "»a (b' (on (1 0)) (off (0 1)))"
        ),
        "a cycle",
    ),
]
CASES = [
    (HEAD + text + "\naction wait" * ("ends" not in cause), cause) for text, cause in LANGUAGE
] + SPUDD


@pytest.mark.parametrize(("marked", "cause"), CASES, ids=[cause for _, cause in CASES])
@pytest.mark.parametrize("command", [["check"], ["solve", "--horizon", 1]], ids=["check", "solve"])
def test_the_message_points_at_the_cause(run, command, marked, cause):
    before = marked[: marked.index("»")].split("\n")
    text = marked.replace("»", "")
    Path("bad.txt").write_text(text)
    first, line, caret = run.error(*command, "bad.txt", "--all-states").splitlines()
    assert first.startswith(f"error: bad.txt:{len(before)}:{len(before[-1]) + 1}: ")
    assert cause in first
    assert line.strip() == text.split("\n")[len(before) - 1]
    assert caret == " " * (2 + len(before[-1])) + "^"
    assert not Path("bad.solution").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sysadmn"], "did you mean 'sysadmin'"),
        (["."], "is a folder"),
        (["sysadmin", "--set", "m=3"], "no parameter 'm'"),
        (["sysadmin", "--set", "n"], "expected NAME=VALUE"),
        (["sysadmin", "--set", "topology=rnig"], "did you mean 'ring'"),
        (["sysadmin", "--set", "topology=3"], "must be in {ring, two_way_ring, star}"),
        (["sysadmin", "--discount", "1"], "give --horizon"),
        (["sysadmin", "--discount", "nan"], "between 0 and 1"),
        (["sysadmin", "--horizon", "-1"], "whole number"),
        (["sysadmin", "--horizon", "nan"], "whole number"),
        (["sysadmin", "--tolerance", "-1"], "at least 0"),
        (["sysadmin", "--approx", "5"], "a fraction"),
        (["sysadmin", "--approx", "0.1", "--max-nodes", "9"], "only one of"),
        (["sysadmin", "--max-nodes", "0"], "above 0"),
        (["sysadmin", "--memory-limit", "lots"], "such as 500M"),
    ],
)
def test_bad_options_are_refused(run, arguments, cause):
    assert cause in run.error("solve", *arguments)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("content", [b"", b"\xff\xfes\0t\0", b"\x89PNG\r\n", b"(" * 50_000])
def test_a_file_that_is_no_model_gets_a_message(run, content):
    Path("odd").write_bytes(content)
    assert re.match(r"error: odd:\d+:\d+: ", run.error("check", "odd"))


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "action wait\nreward 1\ndiscount 0.9\n",
        CLASSIC.format("b (1)"),
        MODERN.format("b (SAMEb)") + "reward (1)",
    ],
)
def test_a_file_as_windows_saves_it_reads_the_same(run, text):
    comment = "# caf" if text.startswith("state") else "// caf"
    body = text.replace("action", "ACTION").replace("\n", " \r\n\r\n").encode()
    Path("m.txt").write_bytes(b"\xef\xbb\xbf" + comment.encode() + b"\xe9\r\n" + body)
    assert run.json("solve", "m.txt", "--horizon", 2)["max"] == pytest.approx(1.9)


def test_a_draw_with_no_valid_branch_is_refused(run):
    Path("m.txt").write_text(
        "state w: bool  action a  let d ~ if w then uniform(3.5, 1) else 1 / 0"
    )
    assert "m.txt:1:" in run.error("check", "m.txt")
