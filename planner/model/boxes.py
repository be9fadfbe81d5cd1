"""What a condition asks of single variables. That finds the enabled ones among many guards, and
tells when two guards exclude each other."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from planner.model.expressions import Call, Const, Expr, Read
from planner.model.variables import BOOL, MOST_LISTED, Kind, Variable

NARROW = 512
"""A test on a variable with more values than this also stays among the other conditions."""

_OUTCOMES = {"<": 0b001, "==": 0b010, ">": 0b100, "<=": 0b011, ">=": 0b110, "!=": 0b101}


class Box(NamedTuple):
    """A condition holds just where its narrow variables are within the masks, and the rest holds.

    A mask has a bit for each position of a variable. One whose key is a pair of expressions has a
    bit each for less, equal and greater, and one for a condition has a bit for false and for true.
    """

    masks: dict[Hashable, int]
    rest: tuple[tuple[Expr, bool], ...]  # conditions, each with the truth value that it must have

    def narrow(self) -> dict[Variable, int]:
        pairs = self.masks.items()
        return {v: m for v, m in pairs if isinstance(v, Variable) and len(v.domain) <= NARROW}


class Boxes:
    """Finds the box of each condition only once."""

    def __init__(self) -> None:
        self._done: dict[tuple[Expr, bool], Box] = {}

    def of(self, e: Expr, truth: bool = True) -> Box:
        if (box := self._done.get((e, truth))) is None:
            box = self._done[e, truth] = self._found(e, truth)
        return box

    def _found(self, e: Expr, truth: bool) -> Box:
        whole = ((e, truth),)
        if isinstance(e, Read) and e.variable.domain == BOOL:
            return Box({e.variable: 1 << truth}, ())
        if isinstance(e, Const):
            return Box({}, ()) if bool(e.value) == truth else Box({e: 0}, whole)
        if not isinstance(e, Call):
            return Box({e: 1 << truth}, whole)
        if e.operator == "not":
            return self.of(e.operands[0], not truth)
        if e.operator in _OUTCOMES:
            outcomes = _OUTCOMES[e.operator] ^ (0 if truth else 0b111)
            return _compared(e.operands[0], e.operands[1], outcomes, whole)
        if e.operator == ("and" if truth else "or"):
            return self._of_all(e.operands, truth)
        if e.operator not in ("and", "or"):
            return Box({e: 1 << truth}, whole)
        boxes = [self.of(operand, truth) for operand in e.operands]
        masks = hull(boxes)
        is_exact = len(masks) == 1 and all(len(b.masks) == 1 and not b.rest for b in boxes)
        return Box(masks, ()) if is_exact else Box(masks | {e: 1 << truth}, whole)

    def _of_all(self, operands: tuple[Expr, ...], truth: bool) -> Box:
        masks: dict[Hashable, int] = {}
        rest: tuple[tuple[Expr, bool], ...] = ()
        for number, operand in enumerate(operands):
            box = self.of(operand, truth)
            rest += box.rest
            for key, mask in box.masks.items():
                masks[key] = masks.get(key, -1) & mask
            if operand.may_fail:  # a later operand must not hide its fault
                return Box(masks, rest + tuple((x, truth) for x in operands[number + 1 :]))
        return Box(masks, rest)


def hull(boxes: Iterable[Box]) -> dict[Hashable, int]:
    """The masks that hold wherever one of the boxes does."""
    first, *others = boxes
    masks = first.masks
    for box in others:
        masks = {key: mask | box.masks[key] for key, mask in masks.items() if key in box.masks}
    return masks


def overlaps(boxes: Sequence[Box]) -> list[int]:
    """For each box, a bit for each other one that may hold at the same time."""
    having: dict[Hashable, dict[int, int]] = defaultdict(dict)
    for number, box in enumerate(boxes):
        for key, mask in box.masks.items():
            having[key][mask] = having[key].get(mask, 0) | 1 << number

    everyone = {key: sum(own.values()) for key, own in having.items()}
    wide = {key: [mask for mask in own if mask.bit_count() > 1] for key, own in having.items()}

    @cache
    def excluded(key: Hashable, mask: int) -> int:
        """A mask of one bit meets no other such mask, so those need not be compared."""
        rivals = having[key] if mask.bit_count() > 1 else [mask, *wide[key]]
        return everyone[key] - sum(having[key][other] for other in rivals if other & mask)

    found = []
    for number, box in enumerate(boxes):
        others = (1 << len(boxes)) - 1 ^ 1 << number
        for pair in box.masks.items():
            others &= ~excluded(*pair)
        found.append(others)
    return found


def _compared(left: Expr, right: Expr, outcomes: int, whole: tuple[tuple[Expr, bool], ...]) -> Box:
    if isinstance(left, Const) or (not isinstance(right, Const) and id(left) > id(right)):
        left, right = right, left
        outcomes = outcomes & 0b010 | outcomes >> 2 | (outcomes & 1) << 2
    if isinstance(left, Read) and isinstance(right, Const) and right.kind is not Kind.REAL:
        domain = left.variable.domain
        if 0 < (count := len(domain.values)) <= MOST_LISTED:
            every, rest = (1 << count) - 1, () if count <= NARROW else whole
            if isinstance(right.value, str):
                place = domain.indices.get(right.value)
                equal = 0 if place is None else 1 << place
                return Box({left.variable: equal if outcomes & 0b010 else every ^ equal}, rest)
            if domain.is_range or domain == BOOL:
                place = int(right.value) - int(domain.values[0])
                less, most = ((1 << min(max(n, 0), count)) - 1 for n in (place, place + 1))
                parts = less, most ^ less, every ^ most
                mask = sum(part for bit, part in enumerate(parts) if outcomes >> bit & 1)
                return Box({left.variable: mask}, rest)
    return Box({(left, right): outcomes}, whole)
