"""Write a Bayesian network in the BIF that both pyAgrum and pgmpy read."""

import itertools
import re
import unicodedata
import warnings
from collections.abc import Sequence

from planner.formats.spelling import distinct_words, report_renaming
from planner.model.network import Network, Table
from planner.model.variables import show
from planner.runtime.errors import InputError, ModelWarning, listing

_KEYWORD = re.compile("network|variable|probability|property|type|discrete|table|default")
_WORD_START = re.compile(r"[A-Za-z_]|[0-9]+[A-DF-Za-df-z_]")  # 1e would start a number
_SIGNS = str.maketrans({"<": "lt_", ">": "gt_", "=": "eq_", "+": "_plus", "ß": "ss"})


def write_bif(network: Network, tables: Sequence[Table]) -> str:
    """The text of a BIF file. `tables` has the CPT of each variable."""
    variables = network.variables
    if network.factors or len(tables) < len(variables):
        cause = "BIF holds only networks in which every variable is drawn"
        raise InputError(f"{cause}; write .txt or .uai")
    if constants := [variable.name for variable in variables if len(variable.domain) == 1]:
        cause = f"pyAgrum reads no variable that has only one value: {listing(constants)}"
        warnings.warn(cause, ModelWarning, stacklevel=1)
    # pgmpy takes two variables for one if they differ only in letter case.
    spelled = distinct_words([variable.name for variable in variables], _word, key=str.lower)
    words = dict(zip(variables, spelled, strict=True))
    labels = {v: distinct_words(list(map(show, v.domain.values)), _label) for v in variables}
    renaming = {variable.name: word for variable, word in words.items()} | {
        f"{variable.name}={show(value)}": f"{words[variable]}={label}"
        for variable in variables
        for value, label in zip(variable.domain.values, labels[variable], strict=True)
        if label != show(value)
    }
    lines = ["network converted {", "}"]
    lines += report_renaming(renaming, "other tools take only plain words as names in BIF")
    for variable, word in words.items():
        kind = f"type discrete [ {len(variable.domain)} ] {{ {', '.join(labels[variable])} }};"
        lines += [f"variable {word} {{", f"  {kind}", "}"]
    for table in tables:
        *parents, child = table.scope
        given = f" | {', '.join(words[parent] for parent in parents)}" * bool(parents)
        lines.append(f"probability ( {words[child]}{given} ) {{")
        settings = itertools.product(*[labels[parent] for parent in parents])
        for setting, row in zip(settings, table.values.reshape(-1, len(child.domain)), strict=True):
            head = f"({', '.join(setting)})" if parents else "table"
            lines.append(f"  {head} {', '.join(map(repr, row.tolist()))};")
        lines.append("}")
    return "\n".join([*lines, ""])


def _label(value: str) -> str:
    return value if re.fullmatch(r"[-+]?[0-9]+", value) else _word(value)


def _word(name: str) -> str:
    """The name as an ASCII word: accents go, and letters of other scripts become code points."""
    plain = "".join(
        f"u{ord(c):04x}" if c.isalnum() and not c.isascii() else c
        for c in unicodedata.normalize("NFKD", name.translate(_SIGNS))
        if not unicodedata.combining(c)
    )
    word = "_".join(re.findall(r"[\w.-]+", plain))
    return (word if _WORD_START.match(word) else f"_{word}") + "_" * bool(_KEYWORD.fullmatch(word))
