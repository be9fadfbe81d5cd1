"""Read a constraint in DIMACS CNF."""

from planner.psdd.encoding import Encoding
from planner.psdd.formats.lines import lines
from planner.psdd.rules import Part, Rule
from planner.runtime.errors import InputError, Source


def read_dimacs(source: Source) -> Part:
    header, *body = lines(source)
    if len(header.words) != 4 or header.words[1].lower() != "cnf":
        raise InputError("expected: p cnf VARIABLES CLAUSES", header.at)
    width, promised = header.integers(header.words[2:])
    if width < 1:
        raise InputError("a constraint needs at least one variable", header.at)
    rules, clause, at = list[Rule](), list[int](), header.at
    for line in body:
        if line.kind == "%":  # ends the files of SATLIB
            break
        for literal in line.integers(line.words):
            at = at if clause else line.at
            if abs(literal) > width:
                raise InputError(
                    f"there is no variable {abs(literal)}; the header says {width}", line.at
                )
            if literal:
                clause.append(literal)
            else:
                rules.append(Rule(tuple(clause), " ".join(map(str, [*clause, 0])), at))
                clause = []
    if clause:
        raise InputError("the last clause does not end in 0", at)
    if len(rules) != promised:
        raise InputError(
            f"the header says {promised} clauses, and there are {len(rules)}", header.at
        )
    return Part(source.name, Encoding.numbered(width), rules)
