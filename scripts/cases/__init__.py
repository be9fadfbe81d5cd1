"""The rows of scripts/benchmark.py. Each case writes its input, of a given size, into the working
folder, and gives the job: a baseline, and a command or a Python call that does the same."""

import csv
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

FRESH = "fresh"  # This folder is removed before each run.
seed = 0  # which --seed sets, and on which all random inputs depend


class Job(NamedTuple):
    baseline: Callable[[], object] | float  # or a peer's recorded seconds
    command: str | None = None
    call: Callable[[], object] | None = None


class Case(NamedTuple):
    group: str
    prepare: Callable[[int], Job]
    size: int  # of the small input; with 0, the case has two fixed inputs, 0 and 1
    unit: str
    baseline: str
    command: str  # the names of the rows, of which one may be empty
    call: str


CASES: list[Case] = []


def case(size, unit, baseline, command="", call=""):
    def register(prepare):
        group = prepare.__module__.rpartition(".")[2]
        names = command and f"planner {command}", call
        CASES.append(Case(group, prepare, size, unit, baseline, *names))
        return prepare

    return register


def generator(key):
    return np.random.default_rng([seed, key])


def chooser(key):
    return random.Random(f"{seed} {key}")


def written(name, text):
    Path(name).write_text(text)
    return name


def write_csv(name, header, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
    return name


def read_csv(name):
    """The rows under the header."""
    with Path(name).open(newline="") as file:
        return list(csv.reader(file))[1:]
