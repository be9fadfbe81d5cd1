"""Trees of boxes of real states, with a plane above and a plane below the value on each.

There is one tree for each finite state and each number of steps to go. A box is closed, so a state
on a cut lies in both halves, and the bounds of both hold there.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from planner.diagrams.table.dense import Reals

Numbers = NDArray[np.int32]

PARENT, CHILD, AXIS, ROOT, AXES, ACTION, OPTIMISTIC_ACTION = range(7)  # the columns of `links`
UPPER, LOWER = 0, 1  # the lower bound is stored as an upper one on the negated value
CENTRE, CAP, SLACK, GRADIENT = 0, 1, 2, slice(3, None)  # the columns of a plane
_SAVED = ("links", "boxes", "planes", "policies")
ROUNDING = 2.0**-46  # times the sizes of its terms, more than the error of a plane's value


@dataclass(eq=False)
class Cells:
    """The trees of cells of all layers. Each array has a row for each node, and perhaps spare rows.
    The roots come first, and a second child follows the first. kernel/grid/cells.hpp reads and
    writes the arrays."""

    count: int
    links: Numbers
    boxes: Reals  # the two ends of each real variable
    planes: Reals  # on each side, at most CAP and at most CENTRE + GRADIENT * (state - middle)
    policies: Reals  # for each parameter of ACTION, an offset and a gradient
    # The rest only guides the search:
    gaps: Reals  # between the bounds, on average
    optimistic_boxes: Reals  # the parameters that have the highest upper bound
    arrivals: Reals  # the box in which most of the initial states' weight last arrived
    blames: Reals  # how much of the gap the width along each axis causes
    tolerances: Reals  # of the last backup
    rounds: Numbers  # in which that was

    @classmethod
    def of_roots(cls, boxes: Reals, roots: Numbers, parameters: int) -> "Cells":
        """Cells of which nothing is known yet."""
        count, dimensions, _ = boxes.shape
        links, planes = np.full((count, 7), -1, np.int32), np.zeros((count, 2, 3 + dimensions))
        links[:, ROOT], links[:, AXES], planes[..., :SLACK] = roots, 0, np.inf
        return cls(
            *(count, links, boxes.copy(), planes, np.zeros((count, parameters, 1 + dimensions))),
            *(np.zeros(count), np.zeros((count, parameters, 2)), boxes.copy()),
            *(np.zeros((count, dimensions)), np.zeros(count), np.zeros(count, np.int32)),
        )

    @classmethod
    def of_saved(cls, saved: Mapping[str, NDArray[Any]]) -> "Cells":
        """Cells from the arrays that `saved` gives, which they then share."""
        cells = cls.of_roots(saved["boxes"], saved["links"][:, ROOT], saved["policies"].shape[1])
        return replace(cells, **saved)  # type: ignore[arg-type]

    def saved(self) -> dict[str, NDArray[Any]]:
        """The arrays that hold the bounds and the policy."""
        return {name: getattr(self, name)[: self.count] for name in _SAVED}

    def leaves(self) -> Numbers:
        return np.flatnonzero(self.links[: self.count, CHILD] < 0).astype(np.int32)

    def split(self, leaves: Numbers, axes: Numbers, cuts: Reals) -> Numbers:
        """Cut each leaf in two, which inherit its bounds and its policy. Gives the first halves."""
        start, end, each = self.count, self.count + 2 * len(leaves), np.arange(len(leaves))
        parents = np.repeat(leaves, 2)
        for name in (field.name for field in fields(self)[1:]):
            if len(array := getattr(self, name)) < end:
                spare = np.zeros((end * 3 // 2 - len(array), *array.shape[1:]), array.dtype)
                setattr(self, name, array := np.concatenate([array, spare]))
            array[start:end] = array[parents]
        firsts = (start + 2 * each).astype(np.int32)
        self.boxes[firsts, axes, 1] = self.boxes[firsts + 1, axes, 0] = cuts
        self.links[start:end, PARENT] = parents
        self.planes[start:end, :, CENTRE] = self._planes_at(
            parents, self.middles(slice(start, end))
        )
        self.count, self.links[leaves, AXIS] = end, axes
        self.links[leaves, CHILD] = firsts  # last, so that an interruption leaves whole trees
        return firsts

    def middles(self, nodes: Numbers | slice) -> Reals:
        return (self.boxes[nodes, :, 0] + self.boxes[nodes, :, 1]) / 2

    def widest_gaps(self, leaves: Numbers) -> Reals:
        """The most by which the bounds differ within each leaf."""
        own = self.planes[leaves]
        upper, lower, boxes = own[:, UPPER], own[:, LOWER], self.boxes[leaves]
        radii, sizes = (boxes[..., 1] - boxes[..., 0]) / 2, abs(boxes).max(axis=2, initial=0)
        with np.errstate(invalid="ignore"):
            tilt = (abs(upper[:, GRADIENT] + lower[:, GRADIENT]) * radii).sum(axis=1)
            gaps = np.minimum(upper[:, CENTRE] + lower[:, CENTRE] + tilt, own[..., CAP].sum(axis=1))
            size = abs(own[..., CENTRE]) + (abs(own[..., GRADIENT]) * sizes[:, None]).sum(axis=2)
            gaps = np.maximum(gaps, 0) + 2 * ROUNDING * size.sum(axis=1)
        return np.where(upper[:, CAP] == -np.inf, 0, gaps)

    def locate(self, roots: Numbers, points: Reals, excesses: Reals) -> tuple[Numbers, Numbers]:
        """Each pair of a state and a leaf that holds it, by their numbers. A state is its point plus
        less than a unit in the last place, with the sign of its excess."""

        def sides(rows: Numbers, axes: Numbers | slice, ends: Reals) -> Reals:
            at = points[rows, axes]
            return np.where(at == ends, excesses[rows, axes], at - ends)

        rows, ends = np.arange(len(roots), dtype=np.int32), self.boxes[roots]
        above, below = (sides(rows, slice(None), ends[..., end]) for end in (0, 1))
        rows = rows[((above >= 0) & (below <= 0)).all(axis=1)]
        nodes, found = roots[rows], []
        while True:
            children = self.links[nodes, CHILD]
            found.append((rows[children < 0], nodes[children < 0]))
            if not (is_inner := children >= 0).any():
                all_rows, leaves = map(np.concatenate, zip(*found, strict=True))
                return all_rows, leaves
            rows, axes, children = (
                rows[is_inner],
                self.links[nodes[is_inner], AXIS],
                children[is_inner],
            )
            side = sides(rows, axes, self.boxes[children, axes, 1])
            nodes = np.concatenate([children[side <= 0], children[side >= 0] + 1])
            rows = np.concatenate([rows[side <= 0], rows[side >= 0]])

    def caps_at(self, leaves: Numbers, points: Reals) -> Reals:
        """Bounds on the value and on its negation, at a point in each leaf."""
        return np.minimum(self._planes_at(leaves, points), self.planes[leaves, :, CAP])

    def _planes_at(self, nodes: Numbers, points: Reals) -> Reals:
        centres, gradients = self.planes[nodes, :, CENTRE], self.planes[nodes, :, GRADIENT]
        middles = self.middles(nodes)
        rise = (gradients * (points - middles)[:, None]).sum(axis=2)
        size = (abs(gradients) * (abs(points) + abs(middles))[:, None]).sum(axis=2)
        size += np.where(np.isfinite(centres) & (size > 0), abs(centres), 0)
        return cast(Reals, centres + rise + ROUNDING * size)
