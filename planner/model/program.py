"""An optimisation problem."""

from collections.abc import Mapping
from dataclasses import dataclass

from planner.model.mdp import LocatedExpr
from planner.model.variables import Variable
from planner.runtime.errors import Source


@dataclass(frozen=True, eq=False)
class Program:
    """For each value of `free`, the best `objective` over the `choices` that meet `constraints`."""

    source: Source
    choices: tuple[Variable, ...]
    free: tuple[Variable, ...]
    objective: LocatedExpr
    maximises: bool
    constraints: tuple[LocatedExpr, ...]
    parameters: Mapping[str, str]  # as `--set` would write them
