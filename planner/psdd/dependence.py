"""Which variables depend on which, and the vtrees that this suggests."""

from collections.abc import Sequence

import numpy as np

from planner.psdd.circuit import Floats
from planner.psdd.encoding import Encoding, Rows
from planner.psdd.vtree import Shape, Vtree, linear, rooted


def x_log_x(counts: Floats) -> Floats:
    result: Floats = counts * np.log(np.maximum(counts, 1e-300))
    return result


def mutual_information(rows: Rows) -> Floats:
    """The mutual information between each two bits of complete rows."""
    ones = rows.astype(np.float32)
    both = (ones.T @ ones).astype(float) / len(rows)
    share = both.diagonal()
    only_first = share[:, None] - both
    cells = both, only_first, only_first.T, 1 - both - only_first - only_first.T
    single = x_log_x(share) + x_log_x(1 - share)
    joint = sum(x_log_x(np.maximum(cell, 0)) for cell in cells)
    result: Floats = np.round(joint - single[:, None] - single, 12)
    np.fill_diagonal(result, 0)
    return result


def suggested_vtrees(encoding: Encoding, information: Floats) -> dict[str, Vtree]:
    """Suggest a tree, which suits sparse dependence, and a chain, which suits dense."""
    firsts = [bits[0] for bits in encoding.bits.values()]
    between = np.maximum.reduceat(np.maximum.reduceat(information, firsts), firsts, axis=1)
    np.fill_diagonal(between, 0)
    blocks = encoding.blocks()
    return {
        "tree": Vtree(_tree(between, blocks)),
        "chain": Vtree(linear([blocks[variable] for variable in _chain(between)])),
    }


def _chain(between: Floats) -> list[int]:
    """Order the variables so that each depends most on those just before it."""
    order = [int(between.sum(axis=1).argmax())]
    pull = np.zeros(len(between))
    while len(order) < len(between):
        pull = 0.7 * pull + between[order[-1]]
        pull[order] = -np.inf
        order.append(int(pull.argmax()))
    return order


def _tree(between: Floats, blocks: Sequence[Shape]) -> Shape:
    """The tree of Chow and Liu, by Prim's algorithm."""
    order = [int(between.sum(axis=1).argmax())]
    parents: dict[int, int] = {}
    nearest, best = np.zeros(len(blocks), int), np.full(len(blocks), -1.0)
    while len(order) < len(blocks):
        nearest = np.where(between[order[-1]] > best, order[-1], nearest)
        best = np.maximum(best, between[order[-1]])
        best[order] = -np.inf
        order.append(int(best.argmax()))
        parents[order[-1]] = int(nearest[order[-1]])
    return rooted(blocks, order, parents)
