"""Read a suite, and spell out its runs. docs/bench.md has the format."""

import hashlib
import itertools
import json
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import fields
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from planner.bench.peers import PEERS
from planner.formats.bundled import bundled_models
from planner.formats.language.columns import with_columns
from planner.formats.rddl.repository import repository_files
from planner.formats.reading import READER_OPTIONS
from planner.mdp.options import SOLVERS, Options
from planner.model.settings import AVERAGE, checked_discount, checked_horizon, parsed_size
from planner.model.variables import show
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

PLANNER = "planner"
OPTIONS = [field.name for field in fields(Options)]

_NUMBER = (int, float)
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(OPTIONS, _NUMBER),
    **dict.fromkeys(
        ["model", "solver", "backend", "approx_method", "memory_limit", "symmetry"], (str,)
    ),
    **dict.fromkeys(["all_states", "keep_order", "give_up", "race"], (bool,)),
    **dict.fromkeys(["max_nodes", "threads", "repeats"], (int,)),
    "instance": (int, str),
    "horizon": (str, *_NUMBER),
}
_WORDS = {int: "a whole number", float: "a number", str: "text in quotes", bool: "true or false"}
_DECIMAL = r"\d{1,15}(?:\.\d{1,15})?"
_RANGE = re.compile(rf"\s*(-?{_DECIMAL})\s*\.\.\s*(-?{_DECIMAL})(?:\s+by\s+({_DECIMAL}))?\s*")
MOST_RUNS = 100_000


class Run(NamedTuple):
    """One model under one setting. It holds the text of the model, so that any machine can do
    it."""

    settings: dict[str, Any]  # the suite's keys, each with one value
    files: list[tuple[str, str]]  # name and text
    repeat: int
    sweep: str | None  # the parameter, or `instance`, that makes the problem larger

    @property
    def problem(self) -> str:
        """A digest that is equal for runs that must find the same value."""
        asked = [self.settings.get(key) for key in ("set", "horizon", "discount")]
        return _digest([[text for _, text in self.files], asked])

    @property
    def key(self) -> str:
        return _digest([self.problem, self.settings, self.repeat])

    @property
    def size(self) -> Any:
        return {**self.settings["set"], "instance": self.settings.get("instance")}.get(self.sweep)

    @property
    def series(self) -> str:
        """A digest that is equal for runs that differ only in size."""
        others = {name: x for name, x in self.settings["set"].items() if name != self.sweep}
        rest = {key: x for key, x in self.settings.items() if key != self.sweep}
        return _digest(rest | {"set": others})


class Suite(NamedTuple):
    """A suite file, with its ranges and lists spelled out as single runs."""

    name: str
    title: str
    runs: list[Run]


def bundled_suites() -> dict[str, Source]:
    entries = sorted((files("planner") / "domains" / "suites").iterdir(), key=lambda e: e.name)
    return {Path(e.name).stem: Source(e.name, e.read_text(encoding="utf-8")) for e in entries}


def read_suite(name: str) -> Suite:
    bundled = bundled_suites()
    if not Path(name).is_file() and name not in bundled:
        hint = suggestion(name, bundled) or f"; the bundled ones are {listing(bundled)}"
        raise InputError(f"there is no file or bundled suite '{name}'{hint}")
    if Path(name).is_file():
        return _Reader(Source.read(Path(name)), Path(name).parent).suite()
    return _Reader(bundled[name], None).suite()


class _Reader:
    def __init__(self, source: Source, folder: Path | None) -> None:
        self._source, self._folder = source, folder
        self._start = 0  # of the table that is being read
        self._files: dict[tuple[str, Any], list[tuple[str, str]]] = {}

    def suite(self) -> Suite:
        self._source.require_utf8("#.*")
        try:
            document = _lowered(tomllib.loads(self._source.text))
        except tomllib.TOMLDecodeError as error:
            raise self._syntax_error(str(error)) from None
        name = Path(self._source.name).stem
        title, tables = str(document.pop("title", name)), document.pop("runs", [{}])
        if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
            raise InputError("each group of runs starts with [[runs]]", self._at("runs"))
        starts = [
            found.start() for found in re.finditer(r"(?im)^\s*\[\[\s*runs", self._source.text)
        ]
        runs: dict[str, Run] = {}
        for number, table in enumerate(map(_lowered, tables)):
            self._start = starts[number] if number < len(starts) else 0
            runs |= {run.key: run for run in self._runs(document, table)}
        return Suite(name, title, list(runs.values()))

    def _runs(self, defaults: Mapping[str, Any], own: Mapping[str, Any]) -> Iterator[Run]:
        sets = [each.get("set", {}) for each in (defaults, own)]
        if not all(isinstance(each, dict) for each in sets):
            raise InputError('set is a table, such as { n = "4..30" }', self._at("set"))
        table = {key: x for key, x in {**defaults, **own}.items() if key != "set"}
        given = sets[0] | sets[1] | {key: table.pop(key) for key in READER_OPTIONS if key in table}
        parameters = {name: self._sweep(name, x) for name, x in given.items()}
        choices = {key: self._checked(key, x) for key, x in table.items()}
        if "model" not in choices:
            raise InputError("these runs need a model", self._source.at(self._start))
        repeats = choices.pop("repeats", [1])[0]
        sizes = {**parameters, "instance": choices.get("instance", [])}
        numeric = [k for k, x in sizes.items() if len(x) > 1 and all(type(v) in _NUMBER for v in x)]
        sweep = max(numeric, key=lambda key: len(sizes[key]), default=None)
        combinations = itertools.product(grid(choices), grid(parameters), range(repeats))
        for count, (settings, chosen, repeat) in enumerate(combinations):
            if count == MOST_RUNS:
                raise InputError(f"these are over {MOST_RUNS:,} runs", self._source.at(self._start))
            yield Run(self._valid(settings | {"set": chosen}), self._texts(settings), repeat, sweep)

    def _checked(self, key: str, written: Any) -> list[Any]:
        if key not in _TYPES:
            hint = suggestion(key, [*_TYPES, "set"]) or "; a model's parameters go in set = { ... }"
            raise InputError(f"unknown key '{key}'{hint}", self._at(key))
        values = self._sweep(key, written)
        values = [float(x) if (key, x) == ("horizon", "inf") else x for x in values]
        for value in values:
            if type(value) not in _TYPES[key] or (key == "repeats" and value < 1):
                wanted = _WORDS[_TYPES[key][-1]] + " above 0" * (key == "repeats")
                raise InputError(f"{key} must be {wanted}, not {show(value)!r}", self._at(key))
            if key == "solver" and value not in (PLANNER, *SOLVERS, *PEERS):
                raise InputError(
                    f"the solver is one of {listing([PLANNER, *SOLVERS, *PEERS])}", self._at(key)
                )
        return values

    def _sweep(self, key: str, written: Any) -> list[Any]:
        values: list[Any] = []
        for item in written if isinstance(written, list) else [written]:
            if isinstance(item, str) and (found := values_of_range(item)) is not None:
                values += found
            elif isinstance(item, bool | int | float | str):
                values.append(item)
            else:
                raise InputError(f"{key} takes a value, a list of values or a range", self._at(key))
        if not values:
            raise InputError(f"{key} has no value here, so nothing would run", self._at(key))
        return values

    def _valid(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Options are checked as they add up, so that an error points at the first that is wrong."""
        so_far = {}
        for key in filter(OPTIONS.__contains__, settings):
            so_far[key] = settings[key]
            try:
                options = options_of(so_far)
                checked_horizon(0 if options.horizon == AVERAGE else float(options.horizon or 0))
                checked_discount(options.discount or 0)
            except InputError as error:
                raise InputError(error.cause, self._at(key)) from None
        return settings

    def _texts(self, settings: Mapping[str, Any]) -> list[tuple[str, str]]:
        wanted = settings["model"], settings.get("instance")
        if wanted not in self._files:
            try:
                self._files[wanted] = [(Path(s.name).name, s.text) for s in self._sources(*wanted)]
            except InputError as error:
                raise InputError(error.cause, self._at("model")) from None
        return self._files[wanted]

    def _sources(self, model: str, instance: Any) -> list[Source]:
        """The files of a model. Their paths start from the suite's folder."""
        if self._folder and (self._folder / model).is_file():
            names = [model] if instance is None else [model, str(instance)]
            paths = [self._folder / name for name in names]
            return [with_columns(Source.read(path), path.parent) for path in paths]
        if instance is not None:
            return list(map(Source.read, repository_files(model, str(instance))))
        if model not in (bundled := bundled_models()):
            hint = suggestion(model, bundled)
            raise InputError(
                f"there is no bundled model '{model}', and no such file beside the suite{hint}"
            )
        return [bundled[model]]

    def _at(self, key: str) -> Position:
        """Where a key stands: at the start of a line, or else in an inline table."""
        name, text = re.escape(key).replace("_", "[-_]"), self._source.text
        patterns = [re.compile(rf"(?im){before}[ \t]*({name})\s*=") for before in ("^", "[{,]")]
        found = (pattern.search(text, start) for start in (self._start, 0) for pattern in patterns)
        return self._source.at(next((each.start(1) for each in found if each), self._start))

    def _syntax_error(self, message: str) -> InputError:
        cause, _, place = message.partition(" (at ")
        line, column = map(int, re.findall(r"\d+", place) or [0, 0])
        lines = self._source.text.split("\n")
        offset = sum(len(text) + 1 for text in lines[: line - 1]) + column - 1
        hint = '; a range needs quotes, as in "4..30"' * bool(
            re.search(r"= *\d+\.\.", lines[line - 1])
        )
        at = self._source.at(offset if line else len(self._source.text.rstrip()))
        return InputError(f"{cause[0].lower()}{cause[1:]}{hint}", at)


def values_of_range(text: str) -> list[int | float] | None:
    """The values of `4..20`, `4..20 by 2` or `0.1..0.5 by 0.1`, or None if the text is no range.
    Decimals with no step are split into ten."""
    if not (found := _RANGE.fullmatch(text)):
        return None
    low, high, is_whole = Decimal(found[1]), Decimal(found[2]), "." not in "".join(found.groups(""))
    step = Decimal(found[3] or (1 if is_whole else (high - low) / 10))
    if step <= 0:
        return None
    count = min(MOST_RUNS, math.floor((high - low) / step)) + 1
    return [(int if is_whole else float)(low + n * step) for n in range(count)]


def options_of(settings: Mapping[str, Any]) -> Options:
    given = {key: value for key, value in settings.items() if key in OPTIONS}
    if given.get("solver") not in SOLVERS:  # the planner itself, or a peer
        given.pop("solver", None)
    if "memory_limit" in given:
        given["memory_limit"] = parsed_size(given["memory_limit"])
    return Options(**given)


def _lowered(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in table.items()}


def grid(choices: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    grid = itertools.islice(itertools.product(*choices.values()), MOST_RUNS + 1)
    return (dict(zip(choices, values, strict=True)) for values in grid)


def _digest(item: Any) -> str:
    return hashlib.sha256(json.dumps(item, sort_keys=True).encode()).hexdigest()[:16]
