"""Leaves whose action has an expression for an index, such as `order[max(0, 40 - stock)]`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from planner.formats.language import printing
from planner.formats.language.scope import Key
from planner.model.variables import Value
from planner.rules.names import Names, element
from planner.rules.trees import UNDEFINED, Columns, Flags, Leaf, Quantity, Reals, Rows, plus

_FEWEST_VALUES = 4  # of an index; among fewer, a formula would only hide a test
_MOST_VOTES = 20_000
_MOST_FORMS = 64  # for the one index of an action; several indices share this number
_MOST_ENTRIES = 10**6  # of the table from indices to actions


class _Index(NamedTuple):
    """(sign * quantity + offset) // divisor, kept between `low` and `high` where those are given."""

    quantity: Quantity
    sign: int
    offset: int
    divisor: int
    low: int | None
    high: int | None

    def of(self, columns: Columns, rows: Rows) -> Reals:
        found = (self.sign * self.quantity.of(columns, rows) + self.offset) // self.divisor
        found = found if self.low is None else np.maximum(found, self.low)
        return np.asarray(found if self.high is None else np.minimum(found, self.high))

    def less_clipped(self) -> Iterator["_Index"]:
        yield from (x for x in (self._replace(low=None), self._replace(high=None)) if x != self)

    def __str__(self) -> str:
        terms = [(q.text, self.sign * w) for q, w in self.quantity.terms or [(self.quantity, 1)]]
        added = " + ".join(text for text, weight in terms if weight > 0)
        taken = "".join(f" - {text}" for text, weight in terms if weight < 0)
        text = plus(added + taken, self.offset) if added else f"{self.offset}{taken}"
        if self.divisor > 1:
            text = f"({text}) // {self.divisor}" if " " in text else f"{text} // {self.divisor}"
        text = text if self.low is None else f"max({self.low}, {text})"
        return text if self.high is None else f"min({self.high}, {text})"


class Arguments:
    """Proposes leaves for one array of actions, by the indices that the best actions have."""

    def __init__(self, names: Names, name: str, is_plain: bool) -> None:
        """A plain index is not divided."""
        self._names, self._name, self._is_plain = names, name, is_plain
        self._actions = names.action_arrays[name]
        self._keys = list(self._actions)

    def leaves(
        self,
        quantities: Sequence[Quantity],
        columns: Columns,
        rows: Rows,
        weights: Reals,
        is_best: Flags,
    ) -> Iterator[Leaf]:
        """`is_best` has a row for each of the rows, and a column for each action."""
        if len(set(map(len, self._keys))) > 1:
            return
        places, members = np.nonzero(is_best[:, list(self._actions.values())])
        stride = 1 + len(places) // _MOST_VOTES
        places, members, count = places[::stride], members[::stride], len(self._keys[0])
        options: list[list[_Index | Value]] = []
        most = max(2, round(_MOST_FORMS ** (1 / count)))
        for values in zip(*self._keys, strict=True) if len(places) else ():
            votes = dict.fromkeys(values, 0.0)
            for member, weight in enumerate(np.bincount(members, weights[places]).tolist()):
                votes[values[member]] += weight
            usual = sorted(votes, key=votes.__getitem__, reverse=True)
            options.append([x for x in usual[: most * (count > 1)] if self._names.can_write((x,))])
            if all(type(x) is int for x in values) and len(votes) >= _FEWEST_VALUES:
                ballots = columns, rows[places], weights[places], np.array(values), members
                forms = [
                    x
                    for x in _indices(quantities, *ballots)
                    if x.divisor == 1 or not self._is_plain
                ]
                options[-1] += forms[:most]
                # An index often stops at a level that is far below the end of its range.
                caps = [int(x) for x in usual[:3] if x > min(values) + 1 and count == 1]
                options[-1] += [x._replace(high=cap) for x in forms[: most // 2] for cap in caps]
        for indices in itertools.islice(itertools.product(*options), 16 * _MOST_FORMS):
            if any(isinstance(index, _Index) for index in indices):
                yield from self._leaf(indices)

    def _leaf(self, indices: Sequence[_Index | Value]) -> Iterator[Leaf]:
        varying = {n: index for n, index in enumerate(indices) if isinstance(index, _Index)}
        keys = [
            k for k in self._keys if all(n in varying or x == k[n] for n, x in enumerate(indices))
        ]
        if len(keys) < 2:
            return
        cells = np.array([[key[n] for n in varying] for key in keys])
        if np.prod(np.ptp(cells, axis=0) + 1.0) <= _MOST_ENTRIES:
            yield self._looked_up(indices, keys, cells)

    def _looked_up(self, indices: Sequence[_Index | Value], keys: list[Key], cells: Rows) -> Leaf:
        """The table of actions has a border, on which every index that is out of range falls."""
        corner = cells.min(axis=0) - 1
        table = np.full(cells.max(axis=0) - corner + 2, UNDEFINED)
        table[tuple((cells - corner).T)] = [self._actions[key] for key in keys]

        def leaf(own: Sequence[_Index | Value]) -> Leaf:
            varying = [index for index in own if isinstance(index, _Index)]

            def of(columns: Columns, rows: Rows) -> Rows:
                found = np.array([index.of(columns, rows) for index in varying], np.int64).T
                return np.asarray(
                    table[tuple(np.clip(found - corner, 0, np.array(table.shape) - 1).T)]
                )

            def plainer() -> Iterator[Leaf]:
                for n, index in enumerate(own):
                    for other in index.less_clipped() if isinstance(index, _Index) else ():
                        yield leaf([*own[:n], other, *own[n + 1 :]])

            texts = [str(x) if isinstance(x, _Index) else printing.literal(x) for x in own]
            size = sum(index.quantity.size for index in varying)
            return Leaf(element(self._name, texts), of, size, plainer)

        return leaf(indices)


def _indices(
    quantities: Sequence[Quantity],
    columns: Columns,
    rows: Rows,
    weights: Reals,
    values: Rows,
    members: Rows,
) -> list[_Index]:
    """The expressions that most often give the best index, those first. Each row votes for the
    offset that suits it. A row whose index is at an end of the range suits too many to vote."""
    low, high, wanted = int(values.min()), int(values.max()), values[members]
    if (is_inside := (wanted > low) & (wanted < high)).any():
        rows, weights, wanted = rows[is_inside], weights[is_inside], wanted[is_inside]
    found: list[tuple[float, _Index]] = []
    for quantity in quantities:
        numbers = quantity.of(columns, rows).astype(np.int64)
        for sign, divisor in (
            itertools.product((1, -1), (1, 2)) if np.ptp(numbers) or len(rows) < 3 else ()
        ):
            each = [wanted * divisor + rest - sign * numbers for rest in range(divisor)]
            offsets, kinds = np.unique(np.concatenate(each), return_inverse=True)
            votes = np.bincount(kinds, np.tile(weights, divisor))
            for n in np.argsort(-votes, kind="stable")[:3]:
                index = _Index(quantity, sign, int(offsets[n]), divisor, low, high)
                found.append((votes[n] / divisor**0.5, index))
    return [index for _, index in sorted(found, key=lambda pair: -pair[0])]
