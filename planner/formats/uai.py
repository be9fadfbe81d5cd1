"""The UAI competition's files: networks, evidence and query variables. All are lists of numbers."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from planner.formats.spelling import decimal
from planner.formats.words import Words
from planner.model.network import Network, Table
from planner.model.variables import MOST_LISTED, Finite, Variable, size_of
from planner.runtime.errors import InputError, ModelWarning, Source, listing

_EXACTLY_ONE = 1e-14
_NEARLY_ONE = 1e-5  # published files have six digits
_ROUNDED_ONE = 2e-3
_NAMED_SCOPE = re.compile(r"^\d+( \d+){3,} {3}# ", re.M)  # pyAgrum's, with two parents or more


def read_uai(source: Source) -> Network:
    """Read a network. A BAYES table counts as a CPT only if its rows sum to 1, because files of
    planning problems multiply their goals into the tables."""
    words = Words(source)
    is_bayes = words.take("BAYES or MARKOV")[0].upper() == "BAYES"
    count = words.whole("the number of variables", 1)
    sizes = [words.whole("a number of values", 1, MOST_LISTED) for _ in range(count)]
    domains = {size: Finite(tuple(range(size))) for size in set(sizes)}
    variables = tuple(Variable(str(number), domains[size]) for number, size in enumerate(sizes))
    scopes = [_scope(words, variables) for _ in range(words.whole("the number of tables"))]
    first_entry = words.used
    tables = [Table(scope, _values(words, scope), source.at(0)) for scope in scopes]
    words.finish()
    if is_bayes:
        _check_rows(tables, words, first_entry)
        if found := _NAMED_SCOPE.search(source.text):
            cause = "pyAgrum writes such comments, and orders this table against the format"
            fix = "save the network as BIF, or delete the comments if the file is not from pyAgrum"
            raise InputError(f"{cause}; {fix}", source.at(found.start()))
    cpts = {t.scope[-1]: t for t in tables if is_bayes and t.scope and _error(t) <= _EXACTLY_ONE}
    others = tuple(t for t in tables if not t.scope or cpts.get(t.scope[-1]) is not t)
    network = Network(source, variables, cpts, others)
    try:
        network.check_acyclic()
    except InputError:
        return replace(network, draws={}, factors=tuple(tables))
    return network


def _error(table: Table) -> float:
    """How far the sum of any row is from 1."""
    return float(abs(table.values.sum(axis=-1) - 1).max()) if table.scope else 0


def _check_rows(tables: Sequence[Table], words: Words, first_entry: int) -> None:
    """Report the BAYES tables whose rows do not sum to 1, with the likely cause."""
    errors = [_error(table) for table in tables]
    if max(errors, default=0) <= _NEARLY_ONE:
        return
    worst = int(np.argmax(errors))
    at = words.at(first_entry + sum(1 + table.values.size for table in tables[:worst]))
    sums = tables[worst].values.sum(axis=-1).ravel()
    found = f"{tables[worst].scope[-1].name} sums to {sums[abs(sums - 1).argmax()]:.6g}"
    fault = f"the rows of a BAYES table should sum to 1, but one of variable {found}"
    transposed = (t.values.reshape(t.values.shape[-1], -1) for t in tables if t.scope)
    if errors[worst] <= _ROUNDED_ONE:
        cause = "the numbers are probably rounded"
    elif all(abs(columns.sum(axis=0) - 1).max() <= _ROUNDED_ONE for columns in transposed):
        cause = "All would if the child changed slowest, as pgmpy writes it, against the format"
        advice = "Save the network as BIF, or start the file with MARKOV to take the numbers"
        raise InputError(f"{fault}. {cause}. {advice} as they stand", at)
    else:
        cause = "either evidence or a constraint is folded in, or a number is wrong or out of order"
    count = sum(error > _NEARLY_ONE for error in errors)
    treatment = f"Such tables ({count:,} of {len(tables):,}) count as factors, and are not scaled"
    warnings.warn(f"{at}: {fault}; {cause}. {treatment}", ModelWarning, stacklevel=1)


def _scope(words: Words, variables: Sequence[Variable]) -> tuple[Variable, ...]:
    size = words.whole("the size of a scope", 0, 32)
    scope = tuple(variables[words.whole("a variable", 0, len(variables) - 1)] for _ in range(size))
    if len(set(scope)) < size:
        raise InputError("this scope repeats a variable", words.at())
    return scope


def _values(words: Words, scope: Sequence[Variable]) -> NDArray[np.float64]:
    if (count := words.whole("the size of a table")) != size_of(scope):
        cause = f"this table should have {size_of(scope)} entries, not {count}"
        raise InputError(cause, words.at())
    entries = words.take(f"{count} entries", count)
    values = np.array(list(map(_number, entries)))
    for place in np.flatnonzero(~((values >= 0) & (values < np.inf)))[:1]:
        cause = f"expected a number of at least 0, not '{entries[place]}'"
        raise InputError(cause, words.at(words.used - count + int(place)))
    return values.reshape([len(variable.domain) for variable in scope])


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan


def read_evidence(source: Source, variables: Sequence[Variable]) -> dict[Variable, int]:
    """Read evidence. The older form starts with a count of cases, so it has an even word count."""
    words, evidence = Words(source), dict[Variable, int]()
    if words.all and len(words.all) % 2 == 0:
        words.whole("the number of cases", 1, 1)
    for _ in range(words.whole("the number of observed variables") if words.all else 0):
        variable = variables[words.whole("a variable", 0, len(variables) - 1)]
        value = words.whole(f"a value of variable {variable.name}", 0, len(variable.domain) - 1)
        if evidence.setdefault(variable, value) != value:
            raise InputError(f"variable {variable.name} is given two values", words.at())
    words.finish()
    return evidence


def read_query(source: Source, variables: Sequence[Variable]) -> list[Variable]:
    words = Words(source)
    count = words.whole("the number of query variables")
    query = [variables[words.whole("a variable", 0, len(variables) - 1)] for _ in range(count)]
    words.finish()
    return list(dict.fromkeys(query))


def write_uai(network: Network, tables: Sequence[Table]) -> str:
    """The text of a UAI file, with a warning that tells which number each name became."""
    if numbers := [f"{v.name} is {i}" for v, i in network.places.items() if v.name != str(i)]:
        rule = "variables and values count from 0 in declared order, and false is 0"
        warnings.warn(f"UAI has no names, so {rule}: {listing(numbers, 6)}", ModelWarning, 1)
    return uai_text(network, tables)


def uai_text(network: Network, tables: Sequence[Table]) -> str:
    is_bayes = not network.factors and len(network.draws) == len(network.variables)
    sizes = [str(len(variable.domain)) for variable in network.variables]
    lines = ["BAYES" if is_bayes else "MARKOV", str(len(sizes)), " ".join(sizes), str(len(tables))]
    lines += [" ".join(map(str, [len(t.scope), *map(network.places.get, t.scope)])) for t in tables]
    for table in tables:
        lines += ["", str(table.values.size), " ".join(map(decimal, table.values.ravel().tolist()))]
    return "\n".join([*lines, ""])
