import gc
import json

import pytest
from click.testing import CliRunner

from planner.cli import main


def pytest_configure():
    """Search for reference cycles rarely, as the command does."""
    gc.set_threshold(50_000)


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """What outlives a module, such as tests and imports, mostly lives to the end. So later searches
    for cycles, and those that solvers ask for, need not visit it."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=["table", "add", "aadd"])
def backend(request):
    return request.param


@pytest.fixture
def tune(monkeypatch):
    """Changes some fields of a module's `TUNING` record, for the length of one test."""

    def change(module, **fields):
        monkeypatch.setattr(module, "TUNING", module.TUNING._replace(**fields))

    return change


class Command:
    """Runs `planner` in an empty folder."""

    def __call__(self, *arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, code=0):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        return json.loads(self(*arguments, "--json", code=code).stdout, parse_constant=refuse)

    def error(self, *arguments):
        result = self(*arguments, code=2)
        assert result.stdout == ""
        return result.stderr


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()
