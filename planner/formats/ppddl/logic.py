"""Conditions on ground atoms, with negation only in front of atoms."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, TypeAlias

Atom: TypeAlias = tuple[str, ...]
"""A predicate, and then its arguments."""


class Literal(NamedTuple):
    atom: Atom
    holds: bool


class Junction(NamedTuple):
    is_and: bool
    parts: tuple["Condition", ...]


Condition: TypeAlias = Literal | Junction

ALWAYS, NEVER = Junction(True, ()), Junction(False, ())


def shown(atom: Atom) -> str:
    """The name of an atom or of a ground action, such as `on(b1,b2)`."""
    return f"{atom[0]}({','.join(atom[1:])})" if atom[1:] else atom[0]


def junction(is_and: bool, parts: Iterable[Condition]) -> Condition:
    """The conjunction or disjunction, flat and with constants folded."""
    kept: dict[Condition, None] = {}
    for part in parts:
        if isinstance(part, Literal):
            kept[part] = None
        elif part.is_and == is_and:
            for inner in part.parts:
                kept[inner] = None
        elif part.parts:
            kept[part] = None
        else:
            return part
    return next(iter(kept)) if len(kept) == 1 else Junction(is_and, tuple(kept))


def negated(condition: Condition) -> Condition:
    if isinstance(condition, Literal):
        return Literal(condition.atom, not condition.holds)
    return Junction(not condition.is_and, tuple(map(negated, condition.parts)))


def conjuncts(condition: Condition) -> Sequence[Condition]:
    return condition.parts if isinstance(condition, Junction) and condition.is_and else [condition]


def required(condition: Condition) -> dict[Atom, bool]:
    """The atoms whose truth the condition plainly fixes."""
    return dict([part for part in conjuncts(condition) if isinstance(part, Literal)])


def literals(condition: Condition) -> Iterator[Literal]:
    if isinstance(condition, Literal):
        yield condition
    else:
        for part in condition.parts:
            yield from literals(part)


def simplified(condition: Condition, truth: Callable[[Atom], bool | None]) -> Condition:
    """The condition without the atoms whose truth is known."""
    if isinstance(condition, Junction):
        return junction(condition.is_and, map(simplified, condition.parts, repeat(truth)))
    if (known := truth(condition.atom)) is None:
        return condition
    return ALWAYS if known == condition.holds else NEVER
