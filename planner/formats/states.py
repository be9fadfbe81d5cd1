"""Turn the names and values that users write, as NAME=VALUE or in a table, into states."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.xadd.piecewise import Point
from planner.formats.columns import DecimalMarks, folded_name, own_names
from planner.formats.csv_files import Offsets, other_columns, table_with_header
from planner.model.variables import BOOL, KINDS, Kind, Real, Value, Variable, show
from planner.runtime.errors import InputError, Source, listing, suggestion

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

_TYPES: Mapping[Kind, Sequence[type]] = {
    Kind.BOOL: (bool, np.bool_),
    Kind.INT: (int, np.int64),
    Kind.REAL: (float,),
    Kind.NAMED: (str,),
}

State: TypeAlias = Mapping[str, Value] | Value
"""Values by their variables' names. If there is one variable, its value alone will do."""


def pairs_of(state: State, variables: Sequence[Variable]) -> list[tuple[str, Value]]:
    if hasattr(state, "items"):  # which a row of a pandas frame has too
        return list(state.items())
    if len(variables) != 1:
        names = listing(variable.name for variable in variables)
        raise InputError(f"a state is a dictionary with a value for each of {names}")
    return [(variables[0].name, state)]


class StateTable(NamedTuple):
    """The states in a CSV file, one for each row."""

    states: NDArray[Any]  # of integers or, if a variable is real, of objects
    offsets: Sequence[int]  # where each row starts
    others: dict[str, list[str]]  # the cells of each column that is no variable, by its header


class StateReader:
    """Finds variables by name. Letter case and spaces matter only where they tell names apart."""

    def __init__(self, variables: Sequence[Variable], own: Variable | None = None) -> None:
        """`own` is a column that we add, such as `action`, and comes last in each state. If a
        variable has its name, its header is the one that `own_names` gives."""
        self._headers = {variable: variable.name for variable in variables}
        self._exact = {variable.name: variable for variable in variables}
        if own:
            (self._headers[own],) = own_names([own.name], self._exact)
            self._exact = {own.name: own, self._headers[own]: own} | self._exact
        self._variables = list(self._headers)
        self._atoms = {a: (v, n) for v in variables for n, a in enumerate(v.atoms) if a}

    @cached_property
    def _similar(self) -> dict[str, list[Variable]]:
        similar = defaultdict(list)
        for variable, name in self._headers.items():
            similar[folded_name(name)].append(variable)
        return similar

    @cached_property
    def _arrays(self) -> dict[str, list[Variable]]:
        arrays = defaultdict(list)
        for variable in self._variables:
            if not variable.atoms:
                arrays[variable.name.partition("[")[0].partition("(")[0]].append(variable)
        return arrays

    def variable(self, name: str) -> Variable:
        if variable := self.find(name):
            return variable
        raise InputError(f"unknown variable '{name}'{suggestion(name, self._exact)}")

    def _with_atoms(self, pairs: Iterable[tuple[str, Value]]) -> list[tuple[str, Value]]:
        """Restate pairs that name atoms of a planning problem. As in its file, an atom that is
        left out is false."""
        given: list[tuple[str, Value]] = []
        for name, value in pairs:
            words = name.strip()[1:-1].split() if name.strip().startswith("(") else []
            atom = f"{words[0]}({','.join(words[1:])})" if words else name
            if self.find(name):
                given.append((name, value))
            elif not (found := self._atoms.get(folded_name(atom).removesuffix("()"))):
                hint = suggestion(atom, self._atoms)
                raise InputError(f"'{name}' is no atom that an action can change{hint}")
            elif position_of(Variable(name, BOOL), value):
                given.append((found[0].name, found[0].domain.values[found[1]]))
        named = {self.find(name) for name, _ in given}
        empty = [v for v in self._variables if v.atoms[:1] == ("",) and v not in named]
        return given + [(variable.name, variable.domain.values[0]) for variable in empty]

    def family(self, name: str) -> list[Variable]:
        """The variable, or all elements of the array. In an unrolled process, `up@3` is one too."""
        if variable := self.find(name):
            return [variable]
        base, _, time = name.rpartition("@")
        at_that_time = (v for v in self._arrays.get(base, []) if v.name.endswith(f"@{time}"))
        elements = self._arrays.get(name) or list(at_that_time)
        return elements or [self.variable(name)]

    def partial_state(self, pairs: Iterable[tuple[str, Value]]) -> dict[Variable, int | Fraction]:
        """Read NAME=VALUE pairs. An array's name sets those of its elements that are not named."""
        single: dict[Variable, int | Fraction] = {}
        whole: dict[Variable, int | Fraction] = {}
        for name, value in pairs:
            variable = self.find(name) if name in self._arrays else self.variable(name)
            chosen = single if variable else whole
            for each in [variable] if variable else self._arrays[name]:
                if chosen.setdefault(each, position := position_of(each, value)) != position:
                    raise InputError(f"{name} is given two different values")
        return whole | single

    def state(self, pairs: Iterable[tuple[str, Value]]) -> Point:
        given = self.partial_state(self._with_atoms(pairs) if self._atoms else pairs)
        if missing := [variable.name for variable in self._variables if variable not in given]:
            raise InputError(f"the state needs a value for {listing(missing)}")
        return [given[variable] for variable in self._variables]

    def plain_state(self, given: Any) -> list[int] | None:
        """The state in a dictionary that has just the exact name of each variable, with a listed
        value of its own type. Anything else gives None, and is left to `state`."""
        if type(given) is not dict or len(given) != len(self._variables):
            return None
        point = []
        for name, types, indices in self._plain:
            if type(value := given.get(name)) not in types or value not in indices:
                return None
            point.append(indices[value])
        return point

    @cached_property
    def _plain(self) -> list[tuple[str, Sequence[type], Mapping[Any, int]]]:
        return [(v.name, _TYPES[v.domain.kind], v.domain.indices) for v in self._variables]

    def table(self, source: Source) -> StateTable:
        """Read a CSV file of states. Its header is the first row that names every variable."""
        is_numbered = all(variable.name.isdecimal() for variable in self._variables)
        header, body = table_with_header(source, self.places, len(self._variables), is_numbered)
        found = self.places(header)
        if missing := [name for v, name in self._headers.items() if v not in found]:
            raise InputError(f"{source.name} has no column for {listing(missing)}")
        if repeated := [variable.name for variable in self._variables if found[variable][1:]]:
            raise InputError(f"{source.name} has two columns for {listing(repeated)}")
        places = {variable: found[variable][0] for variable in self._variables}
        table, offsets = body.coded(), Offsets(body)
        used = {variable: table.used(place) for variable, place in places.items()}
        numeric = (codes for v, codes in used.items() if v.domain.kind is not Kind.NAMED)
        marks = DecimalMarks(table.texts[code] for codes in numeric for code in codes)
        kind = object if any(variable.is_real for variable in places) else np.int64
        states, faults = np.empty((len(places), len(table.codes)), kind), list[tuple[int, str]]()
        for (variable, place), column in zip(places.items(), states, strict=True):
            known, causes = np.zeros(len(table.texts), kind), dict[int, str]()
            for code in used[variable]:
                try:
                    known[code] = position_in_file(marks, variable, table.texts[code])
                except InputError as error:
                    causes[code] = error.cause
            column[:] = known[codes := table.codes[:, place]]
            if causes:
                row = int(np.isin(codes, list(causes)).argmax())
                faults.append((row, causes[codes[row]]))
        if faults:
            row, cause = min(faults, key=lambda fault: fault[0])
            raise InputError(cause, source.at(offsets[row]))
        return StateTable(states.T, offsets, other_columns(header, table, places.values()))

    def places(self, header: Sequence[str]) -> dict[Variable, list[int]]:
        """The columns that name each variable. Its exact name wins over a similar one."""
        found: dict[Variable, list[int]] = {}
        for place, name in enumerate(header):
            if variable := self.find(name):
                found.setdefault(variable, []).append(place)
        return {v: [p for p in own if header[p] == v.name] or own for v, own in found.items()}

    def find(self, name: str) -> Variable | None:
        if name in self._exact:
            return self._exact[name]
        similar = self._similar.get(folded_name(name), [])
        return similar[0] if len(similar) == 1 else None


def _real(variable: Variable, domain: Real, text: str) -> Fraction:
    """Read a real number exactly, so that 0.1 + 0.2 lies exactly on a boundary at 0.3."""
    try:
        if "/" not in text and (not math.isfinite(float(text)) or Decimal(text).adjusted() < -400):
            raise ValueError
        value = Fraction(text)
    except (ValueError, ArithmeticError):
        hint = "; write the decimal mark as a point" * ("," in text)
        cause = f"{variable.name} is a real number, so it cannot be '{text}'{hint}"
        raise InputError(cause) from None
    if not domain.low <= value <= domain.high:
        cause = f"{variable.name}={text} lies outside {domain}, which is what was solved"
        raise InputError(f"{cause}; widen that range in the model, and solve it again")
    return value


def position_in_file(marks: DecimalMarks, variable: Variable, cell: str) -> int | Fraction:
    is_named = variable.domain.kind is Kind.NAMED
    return position_of(variable, cell if is_named else marks.with_point(cell))


def position_of(variable: Variable, given: Value) -> int | Fraction:
    """The position of a value in a finite variable's domain, or the value of a real variable."""
    domain = variable.domain
    if KINDS.get(type(given)) is domain.kind is not Kind.REAL and given in domain.indices:
        return domain.indices[given]
    text = show(given)
    if isinstance(domain, Real):
        return _real(variable, domain, text)
    value: Value | None = None
    if domain.kind is Kind.BOOL:
        value = BOOLEANS.get(folded_name(text).removesuffix(".0"))
    elif domain.kind is Kind.NAMED:
        similar = [name for name in domain.values if folded_name(str(name)) == folded_name(text)]
        value = similar[0] if len(similar) == 1 else text
    else:
        with suppress(ValueError):
            value = float(text)
    if value is None or value not in domain.indices:
        raise InputError(f"{variable.name} is of type {domain}, so it cannot be '{text}'")
    return domain.indices[value]
