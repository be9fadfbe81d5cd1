"""Estimate the tables of a model or a network from data."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from planner.api.writing import written
from planner.formats.columns import CountOptions
from planner.formats.csv_files import csv_text
from planner.formats.reading import read_model, read_network
from planner.inference import learning
from planner.model.mdp import Model
from planner.model.network import Network
from planner.runtime.errors import InputError, Source

if TYPE_CHECKING:
    from pandas import DataFrame

Subject = TypeVar("Subject", bound=Model | Network)


def learn(
    subject: Subject,
    data: "str | Path | Mapping[str, Sequence[Any]] | DataFrame",
    /,
    *,
    smoothing: float = 1.0,
    counts: str | None = None,
    ignore: Sequence[str] = (),
    ignore_zeros: bool = False,
) -> Subject:
    """The subject with its tables counted from data, as by `planner learn`. The data are a CSV file,
    a pandas frame, or columns by their names, such as the `records` of `simulate`."""
    if not 0 <= smoothing < math.inf:
        raise InputError(f"the smoothing is a number from 0, not {smoothing:g}")
    options = learning.Options(smoothing, CountOptions(counts, ignore), not ignore_zeros)
    name, path = subject.source.name, Path("learned.txt")
    # The result is read from its own text, as that is what a solution folder keeps.
    if isinstance(subject, Network):
        network, _ = learning.learn_network(subject, source_of(data), options)
        return cast(Subject, read_network(Source(name, written(network, path)), {}))
    model, _ = learning.learn_model(subject, source_of(data), options)
    return cast(Subject, read_model(Source(name, written(model, path))))


def source_of(data: "str | Path | Mapping[str, Sequence[Any]] | DataFrame") -> Source:
    """A file, or a table as the CSV text that the readers of data take."""
    if isinstance(data, str | Path):
        return Source.read(Path(data))
    columns = [["" if x is None or x != x else x for x in column] for _, column in data.items()]
    return Source("the data", csv_text(list(map(str, data)), zip(*columns, strict=True)))
