"""Names and numbers as other tools can read them."""

import warnings
from collections.abc import Callable, Container, Mapping, Sequence
from decimal import Decimal

from planner.runtime.errors import ModelWarning, listing


def decimal(number: float) -> str:
    """The number without an exponent, which Symbolic Perseus and pgmpy's UAI reader do not know."""
    text = repr(number)
    return format(Decimal(text), "f") if "e" in text else text


def distinct_words(
    names: Sequence[str],
    spell: Callable[[str], str],
    reserved: Container[str] = (),
    key: Callable[[str], str] = str,
) -> list[str]:
    """A word for each name, no two with the same `key`. A name that `spell` leaves as it is has
    the first claim to its word."""
    words, taken = list(map(spell, names)), set[str]()
    for place in sorted(range(len(names)), key=lambda place: words[place] != names[place]):
        stem, number = words[place], 1
        while key(words[place]) in taken or words[place] in reserved:
            words[place] = f"{stem}_{(number := number + 1)}"
        taken.add(key(words[place]))
    return words


def report_renaming(words: Mapping[str, str], reason: str) -> list[str]:
    """Warn of the names that differ from their words, and give a comment line for each."""
    changes = [f"{name} is written as {word}" for name, word in words.items() if name != word]
    if changes:
        rest = "; the file's comments list them all" * (len(changes) > 6)
        warnings.warn(f"{reason}, so {listing(changes, 6)}{rest}", ModelWarning, stacklevel=1)
    return [f"// {change}" for change in changes]
