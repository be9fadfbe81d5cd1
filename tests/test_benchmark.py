"""The benchmark in scripts/ leaves nothing out."""

import re
from pathlib import Path

import planner
from planner.cli import main

SCRIPTS = Path(__file__).parents[1] / "scripts"
TEXT = "".join(x.read_text() for x in [SCRIPTS / "benchmark.py", *SCRIPTS.glob("cases/*.py")])


def test_it_runs_every_command():
    commands = [*main.commands, *[f"psdd {name}" for name in main.commands["psdd"].commands]]
    assert [name for name in commands if not re.search(rf'"{name}[ "]', TEXT)] == []


def test_it_calls_every_public_function():
    functions = [name for name in dir(planner) if name.islower()]
    assert [name for name in functions if f"planner.{name}(" not in TEXT] == []
