"""An XML file as a tree of elements that know where they stand. Letter case does not matter."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from planner.runtime.errors import InputError, Position, Source, listing, suggestion

_REMARK = r"<!--[\s\S]*?-->|<Description>[\s\S]*?</Description>"


@dataclass(eq=False, slots=True)
class Element:
    """An XML element. `tag` is spelt as in the file, and the names of the attributes are in lower
    case."""

    tag: str
    attributes: dict[str, str]
    source: Source
    byte: int  # at which it starts, in UTF-8
    text: str = ""
    children: list["Element"] = field(default_factory=list)

    @property
    def at(self) -> Position:
        return position(self.source, self.byte)

    @property
    def words(self) -> list[str]:
        """The words of the element's text. It must have no child elements."""
        if self.children:
            cause = f"<{self.tag}> holds only text, and no <{self.children[0].tag}>"
            raise InputError(cause, self.children[0].at)
        return self.text.split()

    @property
    def only_word(self) -> str:
        return " ".join(self.words)

    def descendants(self) -> Iterator["Element"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def at_word(self, number: int) -> Position:
        """The position of one word of its text."""
        text, start = self.source.text, self.at.offset
        words = re.compile(r"<!--[\s\S]*?-->|<[^>]*>|([^\s<]+)").finditer(text, start)
        offsets = (found.start() for found in words if found[1])
        return self.source.at(next((x for n, x in enumerate(offsets) if n == number), start))

    def is_a(self, tag: str) -> bool:
        return self.tag.lower() == tag.lower()

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.is_a(tag)]

    def one(self, *tags: str) -> "Element":
        """The only child that has one of these tags."""
        found = [child for tag in tags for child in self.all(tag)]
        if len(found) != 1:
            wanted = " or ".join(f"<{tag}>" for tag in tags)
            cause = f"<{self.tag}> needs one {wanted}, but has {len(found) or 'none'}"
            raise InputError(cause, (found[1] if found else self).at)
        return found[0]

    def allow_only(self, *tags: str) -> None:
        known = {tag.lower() for tag in tags}
        for child in self.children:
            if child.tag.lower() not in known:
                cause = f"<{self.tag}> holds {listing(f'<{tag}>' for tag in tags)}"
                raise InputError(f"{cause}, and no <{child.tag}>", child.at)

    def allow_attributes(self, *names: str) -> None:
        for name in sorted(self.attributes.keys() - map(str.lower, names)):
            cause = f"<{self.tag}> has no attribute '{name}'{suggestion(name, names)}"
            raise InputError(cause, self.at)

    def attribute(self, name: str) -> str:
        if not (value := self.attributes.get(name.lower(), "").strip()):
            raise InputError(f"<{self.tag}> needs the attribute {name}", self.at)
        return value


def position(source: Source, byte: int) -> Position:
    return source.at(len(source.text.encode()[:byte].decode(errors="ignore")))


def root_element(source: Source) -> Element:
    source.require_utf8(_REMARK)
    text = source.text.lstrip().encode()  # XML allows no space before its declaration
    skipped = len(source.text.encode()) - len(text)
    parser, path = expat.ParserCreate("utf-8"), [Element("", {}, source, 0)]
    parser.buffer_text = True

    def start(tag: str, attributes: dict[str, str]) -> None:
        lowered = {name.lower(): value for name, value in attributes.items()}
        path.append(Element(tag, lowered, source, skipped + parser.CurrentByteIndex))
        path[-2].children.append(path[-1])

    def add_text(part: str) -> None:
        if not path[-1].children:
            path[-1].text += part

    def refuse_entity(*_: object) -> None:
        at = position(source, skipped + parser.CurrentByteIndex)
        raise InputError("entities of the file's own are not supported", at)

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: path.pop()
    parser.CharacterDataHandler, parser.EntityDeclHandler = add_text, refuse_entity
    parser.SkippedEntityHandler = refuse_entity  # one that a file beside this would define
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        inside = f", inside the <{path[-1].tag}> of line {path[-1].at.line}" * (len(path) > 1)
        at = position(source, skipped + max(0, parser.ErrorByteIndex))
        cause = f"this is not XML: {expat.ErrorString(error.code)}{inside}{_advice(at)}"
        raise InputError(cause, at) from None
    return path[0].children[0]


def _advice(at: Position) -> str:
    """For the slips that more lenient readers let pass."""
    before = at.source.text[: at.offset]
    if before.endswith("--"):
        return "; a comment cannot hold '--'"
    return "; in a text, write & as &amp; and < as &lt;" * before.endswith(("&", "<"))
