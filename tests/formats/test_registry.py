"""The table of formats, and the DIMACS reader that constraints and formulas share."""

import subprocess
import sys
from pathlib import Path

import pytest

from planner.formats.reading import is_model_file
from planner.formats.registry import FORMATS, Format
from planner.model.mdp import Model
from tests.support import read


def test_one_more_row_gives_every_command_the_format(run):
    def read_prize(source):
        return read(f"state x: bool = true  action a  reward {source.text.split()[1]}  horizon 2")

    def is_prize(text):
        return text.startswith("prize")

    FORMATS.append(Format("prize", Model, is_prize, read_prize, lambda _: "prize 3", ("prize",)))
    try:
        run("convert", "sysadmin", "-o", "m.prize")
        assert run.json("solve", "m.prize")["value"] == 6
        assert is_model_file(Path("m.prize"))
        assert "is a decision process; use 'planner solve'" in run.error("optimize", "m.prize")
        assert "prize file, which has no parameters" in run.error(
            "solve", "m.prize", "--set", "n=1"
        )
    finally:
        FORMATS.pop()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff/* a net */ network n {}", True),
        ("horizon 3; state x: bool", True),
        ("oops\nstate x bool", True),
        ("(variables (a true false))", True),
        ("# state by state\nif x: go\notherwise: stay\n", False),
    ],
)
def test_a_model_is_told_from_a_list_of_cases(tmp_path, text, expected):
    (tmp_path / "m.txt").write_text(text, "utf-8")
    assert is_model_file(tmp_path / "m.txt") is expected


def test_no_reader_is_imported_before_its_first_use():
    code = "import sys, planner.formats.reading; print('lark' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize(
    "text",
    [
        "p cnf 3 2\n1 2 0\n-1 3 0\n",
        "c title\n# note\nP CNF 3 2\r\n1\n2 0 -1 3 0",
        "p cnf 3 2\n 1 2 0\n -1 3 0\n%\n0\n",
        "p cnf 3 2\n1 2 0\n-1 3 0\n% the end\nof the file",
    ],
)
def test_constraints_and_formulas_read_dimacs_alike(run, text):
    Path("f.cnf").write_text(text)
    assert run.json("psdd", "count", "f.cnf")["models"] == 4
    assert run.json("ssat", "f.cnf", "--count")["models"] == 4


def test_a_constraint_has_no_quantifiers(run):
    Path("f.cnf").write_text("p cnf 1 1\ne 1 0\n1 0")
    assert "f.cnf:2:1: expected a literal" in run.error("psdd", "count", "f.cnf")
