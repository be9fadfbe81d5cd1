"""The manual's commands and examples run, and its links lead somewhere."""

import ast
import json
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from planner.cli import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:`(?P<file>\S+)`:\n\n)?^```(?P<kind>\w*)\n(?P<text>.*?)^```", re.M | re.S)
TOO_LONG = ["bench", "ippc"]  # tests/bench runs smaller suites, also on a cluster
EXIT_CODES = {"error:": 2, "The time limit stopped": 3}  # by the start of the shown output
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands_of(group):
    for command in group.commands.values():
        yield command
        yield from commands_of(command) if isinstance(command, click.Group) else ()


def assert_shows(shown, output):
    """The output has the lines that are shown, in their order. `...` stands for any text."""
    pieces = [" ".join(each.split()) for line in shown.splitlines() for each in line.split("...")]
    pattern = ".*".join(re.escape(piece) for piece in pieces if piece)
    assert re.search(pattern, " ".join(output.split())), f"expected:\n{shown}\nfound:\n{output}"


def run_line(run, line, shown):
    program, *words = shlex.split(line, comments=True) or [""]
    if program == "cat":
        assert_shows(shown, Path(*words).read_text())
    elif program == "planner" and words[:2] != TOO_LONG:
        code = next((code for start, code in EXIT_CODES.items() if shown.startswith(start)), 0)
        assert_shows(shown, run(*words, code=code).output)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is absent")
@each_page
def test_the_examples_run(run, page):
    """A `console` block shows commands with their output. In an `sh` block, a comment is a part of
    its command's output. A block is saved if a file's name leads into it."""
    names = {}
    for block in BLOCK.finditer(page.read_text()):
        kind, text = block["kind"], block["text"]
        if block["file"]:
            Path(block["file"]).write_text(text)
        elif kind == "python":
            exec(text, names)
        elif kind == "console":
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                run_line(run, line, shown)
        elif kind == "sh":
            for line in text.replace(" && .venv/bin/", "\n").splitlines():
                run_line(run, line, line.partition("  # ")[2])
        elif kind != "text":
            Path("unnamed.txt").write_text(text)
            run("check", "unnamed.txt")


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_the_notebooks_run(path):
    """Each cell runs, and its last expression shows itself, as it would in Jupyter."""
    names = {}
    for cell in json.loads(path.read_text())["cells"]:
        if cell["cell_type"] == "code":
            tree = ast.parse("".join(cell["source"]))
            last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, path.name, "exec"), names)
            shown = last and eval(ast.unparse(last), names)
            for method in ("_repr_html_", "_repr_svg_", "__repr__"):
                getattr(shown, method, str)()


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text()
    assert [p.name for p in PAGES[1:] if f"]({p.relative_to(ROOT)})" not in readme] == []


@each_page
def test_the_commands_that_are_mentioned_exist_with_their_options(page):
    for line in re.findall(r"(?:`|^\$ |^)planner ([a-z][^`\n]*)", page.read_text(), re.M):
        command, words = main, line.split()
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        known = {name for option in command.params for name in option.opts}
        assert set(re.findall(r"--[a-z-]+", line)) <= known | {"--help"} or command is main, line


@pytest.mark.parametrize("command", list(commands_of(main)), ids=lambda command: command.name)
def test_a_command_has_an_example_and_the_manual_has_its_options(command):
    assert re.search(r"Examples?:\n.*planner ", command.help)
    manual = "".join(page.read_text() for page in PAGES)
    for option in [each for each in command.params if isinstance(each, click.Option)]:
        assert option.help, option.name
        assert any(re.search(f"[ `[]{name}\\b", manual) for name in option.opts), option.name


def test_the_shell_completes_models(run, monkeypatch):
    assert "_PLANNER_COMPLETE=bash_complete" in run("completion", "bash").stdout
    Path("mine.txt").touch()
    completer = click.shell_completion.ShellComplete(main, {}, "planner", "")
    assert [c.value for c in completer.get_completions(["solve"], "m")] == ["mine.txt", "machine"]
