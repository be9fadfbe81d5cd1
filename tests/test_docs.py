"""The manual's commands and examples run, and its links lead somewhere."""

import ast
import json
import pkgutil
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import click
import pytest

from planner.cli import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:`(?P<file>\S+)`:\n\n)?^```(?P<kind>\w*)\n(?P<text>.*?)^```", re.M | re.S)
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
# `.ci/run` takes these steps of the README before it gets here.
INSTALLING = re.compile(r"^python3 -m venv .* && \.venv/bin/(pytest$)?", re.M)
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


class Shell:
    """Runs the lines of one page. Its cluster is on this machine, and ends with the page."""

    def __init__(self, run, servers):
        self._run, self._servers = run, servers
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self._port = unused.getsockname()[1]

    def __call__(self, line, shown):
        line = line.replace("SCHEDULER:8786", f"127.0.0.1:{self._port}")
        if words := shlex.split(line, comments=True):
            getattr(self, words[0])(words[1:], shown)

    def cat(self, words, shown):
        assert_shows(shown, Path(*words).read_text())

    def planner(self, words, shown):
        if words[:2] == ["bench", "ippc"]:  # all 120 instances would take hours
            words, shown = [*words, "--only", "SysAdmin.* 1 "], "342.68"
        code = next((code for start, code in EXIT_CODES.items() if shown.startswith(start)), 0)
        assert_shows(shown, self._run(*words, code=code).output)

    def python(self, words, shown):
        output = subprocess.check_output([sys.executable, ROOT / words[0], *words[1:]], text=True)
        assert_shows(shown, output)

    def dask(self, words, _):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        local += ["--port", str(self._port)] if words == ["scheduler"] else ["--no-nanny"]
        server = subprocess.Popen([sys.executable, "-m", "dask", *words, *local])
        self._servers.enter_context(server)
        self._servers.callback(server.kill)

    def pip(self, words, _):
        """The tests run after `pip install ".[test]"`, which installs whatever these lines do."""
        included = re.findall(r"\w+", EXTRAS["test"][-1])
        assert words in [["install", f".[{extra}]"] for extra in included]


@pytest.fixture
def shell(run):
    with ExitStack() as servers:
        yield Shell(run, servers)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is absent")
@each_page
def test_the_examples_run(run, shell, page):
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
                shell(line, shown)
        elif kind == "sh":
            for line in INSTALLING.sub("", text).splitlines():
                shell(line, line.partition("  # ")[2])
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


@each_page
def test_the_scripts_that_are_mentioned_exist(page):
    assert [
        x for x in re.findall(r"scripts/[\w./]*\w", page.read_text()) if not (ROOT / x).exists()
    ] == []


def test_the_scripts_import_only_what_the_package_has():
    for path in ROOT.glob("scripts/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "planner":
                for name in node.names:
                    assert pkgutil.resolve_name(f"{node.module}.{name.name}") is not None, path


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
