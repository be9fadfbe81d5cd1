"""Parse PPDDL files into nested lists, and pick the domain and the problem among them."""

import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from operator import attrgetter
from typing import NamedTuple

from planner.formats.tables import Grammar
from planner.formats.trees import Node, Token
from planner.runtime.errors import InputError, Position, Source, listing, suggestion

GRAMMAR = Grammar("ppddl", start=["start"], names="a name or a number", lexer="basic")
_word_of = attrgetter("word")


class Form:
    """A word in lower case or, if that is empty, a list in parentheses."""

    __slots__ = ("at", "head", "items", "word", "words")

    def __init__(self, word: str, items: Sequence["Form"], at: Position) -> None:
        self.word, self.items, self.at = word, items, at
        self.words = tuple(map(_word_of, items)) if items else (word,)  # a word is a list of one
        self.head = self.words[0]

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.at)

    def name(self, what: str) -> str:
        if not self.word:
            raise self.error(f"expected {what}, not a list")
        return self.word

    def members(self, what: str) -> Sequence["Form"]:
        if self.word:
            raise self.error(f"expected {what} in parentheses, not '{self.word}'")
        return self.items

    def operands(self, count: int) -> Sequence["Form"]:
        if len(found := self.items[1:]) != count:
            wanted = f"{count} argument{'s' * (count != 1)}"
            raise self.error(f"'{self.head}' takes {wanted}, not {len(found)}")
        return found


class Definition(NamedTuple):
    """A domain or a problem."""

    kind: str
    name: str
    sections: Sequence[Form]
    at: Position

    def entries(self, keyword: str) -> list[Form]:
        return [item for each in self.sections if each.head == keyword for item in each.items[1:]]

    def section(self, keyword: str) -> Form | None:
        found = [each for each in self.sections if each.head == keyword]
        if found[1:]:
            raise found[1].error(f"{keyword} is given twice")
        return found[0] if found else None


_SECTIONS = {
    "domain": ":requirements :types :constants :predicates :functions :action",
    "problem": ":domain :requirements :objects :init :goal :goal-reward :metric :horizon",
}
_UNSUPPORTED = (":derived", ":axiom", ":durative-action", ":constraints", ":process", ":event")


def typed_names(items: Sequence[Form]) -> Iterator[tuple[Form, Sequence[Form]]]:
    """Each name of a list such as `a b - t c - (either u v) d`, with its types."""
    names, rest = list[Form](), iter(items)
    for item in rest:
        if not item.name("a name").startswith("-"):
            if not re.match(r"\??\w", item.word) or "," in item.word:
                cause = "names are set apart by spaces, and a plain '-' comes before a type"
                raise item.error(f"'{item.word}' is no name; {cause}")
            names.append(item)
            continue
        kind = Form(item.word[1:], (), item.at) if item.word != "-" else next(rest, None)
        if kind is None or not (kind.word or (kind.head == "either" and kind.items[1:])):
            raise item.error("expected a type after this '-'")
        yield from ((name, kind.items[1:] or [kind]) for name in names)
        names = []
    yield from ((name, ()) for name in names)


def parse(sources: Sequence[Source], problem_name: str | None) -> tuple[Definition, Definition]:
    """The domain and the problem. Of domains with one name, the last counts."""
    found = [_definition(s, node) for s in sources for node in GRAMMAR.parse(s, "start").children]
    domains = {each.name: each for each in found if each.kind == "domain"}
    problems = {each.name: each for each in found if each.kind == "problem"}
    where = " and ".join(source.name for source in sources)
    if not problems:
        raise InputError(f"{where}: there is no problem; give its file after the domain's file")
    if not domains:
        raise InputError(f"{where}: there is no domain; give its file before the problem's file")
    if problem_name is None and len(problems) > 1:
        cause = f"there are several problems: {listing(problems)}; pick one with --set problem=NAME"
        raise InputError(cause, list(problems.values())[1].at)
    if not (problem := problems.get((problem_name or next(iter(problems))).lower())):
        raise InputError(
            f"{where}: the problem is one of {listing(problems)}, not '{problem_name}'"
        )
    named = problem.section(":domain")
    name = named.operands(1)[0].name("the domain's name") if named else list(domains)[-1]
    if named and name not in domains:
        raise named.error(f"this problem is for the domain {name}, not for {listing(domains)}")
    return domains[name], problem


def _form(source: Source, node: Node | Token) -> Form:
    at = source.at(node.start_pos)
    if isinstance(node, Token):
        return Form(node.lower(), (), at)
    return Form("", list(map(_form, repeat(source), node.children)), at)


def _definition(source: Source, node: Node) -> Definition:
    whole = _form(source, node)
    word, title, *sections = whole.items
    if word.word != "define" or title.head not in _SECTIONS:
        raise whole.error("expected (define (domain NAME) ...) or (define (problem NAME) ...)")
    for section in sections:
        if section.head in _UNSUPPORTED:
            raise section.error(f"{section.head} is not supported")
        if section.head not in (known := _SECTIONS[title.head].split()):
            hint = suggestion(section.head, known)
            raise section.error(f"a {title.head} has no section {section.head}{hint}")
    return Definition(title.head, title.operands(1)[0].name("a name"), sections, whole.at)
