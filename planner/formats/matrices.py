"""Check transition matrices and rewards in the usual layouts, and copy them into `Matrices`."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planner._kernel import Budget, copy_rows
from planner.model.matrices import Indices, Matrices, Reals
from planner.runtime.errors import InputError, ModelWarning

ACTION_FIRST, STATE_FIRST = "action-first", "state-first"

_SUM_TOLERANCE, _SUM_TOLERANCE_OF_SINGLES = 1e-9, 1e-5
_LARGEST_REWARD = 1e200
_DENSE_SHARE = 0.25  # of entries above 0, from which dense rows stay dense
_ROWS_SAMPLED = 16  # of each matrix, to judge that


def read_matrices(
    P: Any,
    R: Any,
    initial: Any = None,
    terminal: Any = None,
    layout: str | None = None,
    pairs: tuple[Any, Any] | None = None,
) -> Matrices:
    """The arguments are those of `planner.from_arrays`. `pairs` are the states and the actions."""
    if pairs:
        blocks = [_matrix(P, "P")]
        size = blocks[0].shape[1]
        states, actions, rows, rewards = _listed_pairs(blocks[0], R, *pairs)
        count = int(actions.max(initial=0)) + 1
    else:
        blocks = _by_action(P, "P", layout)
        size, count = blocks[0].shape[1], len(blocks)
        table = _reward_table(blocks, R, layout)
        states = np.repeat(np.arange(size, dtype=np.int32), count)
        actions, rewards = np.tile(np.arange(count, dtype=np.int32), size), table.flatten()
    is_terminal = _terminal(terminal, size)
    is_legal = rewards != -np.inf
    if is_terminal.any():
        is_legal &= ~is_terminal[states]
    if not is_legal.all():
        states, actions, rewards = states[is_legal], actions[is_legal], rewards[is_legal]
        rows = rows[is_legal] if pairs else states
    elif not pairs:
        rows = states
    is_full = len(states) == size * count
    counts = np.full(size, count) if is_full else np.bincount(states, minlength=size)
    firsts = np.append(0, np.cumsum(counts))
    for state in np.flatnonzero((counts == 0) & ~is_terminal)[:1]:
        raise InputError(f"state {state} has no legal action; give it one, or list it as terminal")
    numbers = np.zeros(len(rows), np.int32) if pairs else actions
    starts, columns, chances, bad = _copied(blocks, numbers, rows)
    if bad >= 0:
        cause = _fault_in_row(blocks[numbers[bad]], int(rows[bad]))
        raise InputError(f"in state {states[bad]} under action {actions[bad]}, {cause}")
    if not -_LARGEST_REWARD <= rewards.min(initial=0) <= rewards.max(initial=0) <= _LARGEST_REWARD:
        bad = int(np.argmin(abs(rewards) <= _LARGEST_REWARD))
        raise InputError(
            f"in state {states[bad]} under action {actions[bad]}, the reward is {_shown(rewards[bad])}; "
            "it must be at most 1e200 in size, or -inf to forbid the action"
        )
    return Matrices(
        count, firsts, actions, rewards, starts, columns, chances, first_distribution(initial, size)
    )


def _is_sparse(given: Any) -> bool:
    return hasattr(given, "tocsr")


def _numbers(given: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(given.toarray() if _is_sparse(given) else given)
        if np.ma.is_masked(given) or array.dtype.kind not in "biufO":
            raise TypeError
        return array.astype(float) if array.dtype == object else array
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be an array of real numbers, with rows of one length"
        ) from None


def _matrix(given: Any, name: str) -> Any:
    """A dense matrix, or one in compressed sparse rows. It may be the caller's own."""
    matrix: Any = given if _is_sparse(given) else _numbers(given, name)
    if matrix.ndim != 2 or not min(matrix.shape) or matrix.dtype.kind == "c":
        raise InputError(
            f"{name} must be a matrix of real numbers, but has the shape {matrix.shape}"
        )
    return matrix.tocsr() if _is_sparse(given) else matrix


def _by_action(given: Any, name: str, layout: str | None) -> list[Any]:
    """A square matrix for each action."""
    if layout not in (None, ACTION_FIRST, STATE_FIRST):
        raise InputError(f"the layout is '{ACTION_FIRST}' or '{STATE_FIRST}', not '{layout}'")
    is_list = isinstance(given, Sequence) or getattr(given, "dtype", None) == np.dtype(object)
    if layout == STATE_FIRST or not is_list:
        if (_is_sparse(given) and given.ndim != 3) or (given := _numbers(given, name)).ndim != 3:
            raise InputError(
                f"{name} needs a matrix for each action, but has the shape {given.shape}; "
                "if its rows are pairs, give s_indices and a_indices"
            )
        first, second, third = given.shape
        if layout is None and first == third != second:
            raise InputError(
                f"{name}[a] must be a square matrix, but {name} has the shape {given.shape}; "
                f"for {name}[s, a, s'], as in QuantEcon, give layout='{STATE_FIRST}'"
            )
        if layout is None and name == "P" and first == second == third > 1:
            warnings.warn(
                f"P has as many actions as states, and is read as P[a, s, s']; give layout="
                f"'{ACTION_FIRST}' to confirm that, or '{STATE_FIRST}' for P[s, a, s']",
                ModelWarning,
                stacklevel=4,
            )
        given = given.swapaxes(0, 1) if layout == STATE_FIRST else given
    if not (blocks := [_matrix(each, f"{name}[{a}]") for a, each in enumerate(given)]):
        raise InputError(f"{name} needs a matrix for at least one action")
    for action, block in enumerate(blocks):
        if block.shape != (shape := (blocks[0].shape[1],) * 2):
            raise InputError(
                f"{name} has the shape {block.shape} under action {action}, not {shape}"
            )
    return blocks


def _reward_table(blocks: Sequence[Any], R: Any, layout: str | None) -> NDArray[Any]:
    """The expected reward of each state and action."""
    size, count = blocks[0].shape[0], len(blocks)
    is_list = isinstance(R, Sequence) or getattr(R, "dtype", None) == np.dtype(object)
    has_sparse = is_list and any(map(_is_sparse, R))
    if has_sparse or (R := _numbers(R, "R")).ndim == 3:
        each = _by_action(R, "R", layout)
        if len(each) != count or each[0].shape[0] != size:
            raise InputError("a reward that depends on the next state needs the shape of P")
        return np.column_stack(list(map(_expected, blocks, each)))
    if R.shape not in [(size,), (size, count)]:
        raise InputError(
            f"with {size} states and {count} actions, R has the shape {(size, count)}, "
            f"{(size,)} or that of P, not {R.shape}"
        )
    return np.broadcast_to(np.asarray(R, float).reshape(size, -1), (size, count))


def _expected(chances: Any, rewards: Any) -> Reals:
    """The mean reward of each row. An outcome of probability 0 counts for nothing, but a row that
    has only -inf forbids its action, whatever its probabilities are."""
    entries = chances.tocoo() if _is_sparse(chances) else None
    rows, columns = (entries.row, entries.col) if entries is not None else np.nonzero(chances)
    weights = np.asarray(entries.data if entries is not None else chances[rows, columns], float)
    paid = np.asarray(rewards[rows, columns], float).ravel() if len(rows) else weights
    count = chances.shape[0]
    with np.errstate(invalid="ignore", over="ignore"):
        totals = np.bincount(rows, np.where(weights > 0, weights * paid, 0), count)
        means = totals / np.maximum(np.bincount(rows, weights, count), 0.5)
    return means if _is_sparse(rewards) else np.where(rewards.max(1) == -np.inf, -np.inf, means)


def _listed_pairs(matrix: Any, R: Any, states: Any, actions: Any) -> tuple[Any, Any, Any, Reals]:
    """The pairs in order: their states, their actions, their rows and their rewards."""
    length, size = matrix.shape
    states, actions = _numbers(states, "s_indices"), _numbers(actions, "a_indices")
    for name, indices, end in [("s_indices", states, size), ("a_indices", actions, 2**31 - 1)]:
        if indices.shape != (length,) or indices.dtype.kind not in "iu":
            raise InputError(f"{name} needs an integer for each of the {length} rows of P")
        if not 0 <= indices.min() <= indices.max() < end:
            bad = np.argmax((indices < 0) | (indices >= end))
            raise InputError(f"{name}[{bad}] is {indices[bad]}, outside 0 to {end - 1}")
    R = R.tocsr() if _is_sparse(R) else _numbers(R, "R")
    if R.shape not in [(length,), matrix.shape]:
        raise InputError(f"R has the shape {(length,)} or {matrix.shape}, not {R.shape}")
    rewards = np.array(R, float) if R.ndim == 1 else _expected(matrix, R)
    states, actions = states.astype(np.int32), actions.astype(np.int32)
    keys = (states.astype(np.int64) << 32) + actions
    if (keys[1:] > keys[:-1]).all():
        return states, actions, np.arange(length, dtype=np.int32), rewards
    order = np.argsort(keys, kind="stable").astype(np.int32)
    for twice in order[1:][np.diff(keys[order]) == 0][:1]:
        raise InputError(f"state {states[twice]} is listed twice with action {actions[twice]}")
    return states[order], actions[order], order, rewards[order]


def _copied(
    blocks: Sequence[Any], numbers: NDArray[np.int32], rows: NDArray[np.int32]
) -> tuple[Indices, NDArray[np.uint32], Reals, int]:
    """The rows as one matrix, and the first that is no distribution, or -1."""
    size, is_single = blocks[0].shape[1], any(b.dtype in (np.float32, np.float16) for b in blocks)
    dense, sparse, stays_dense = [], [], False
    if any(map(_is_sparse, blocks)):
        from scipy.sparse import csr_array

        for m in (block if _is_sparse(block) else csr_array(block) for block in blocks):
            parts = (m.indptr, np.int64), (m.indices, np.int32), (m.data, float)
            sparse.append(tuple(np.ascontiguousarray(*part) for part in parts))
        room = sum(len(data) for *_, data in sparse)
    else:
        dense = [
            b
            if b.dtype == float and b.strides[0] >= 0 and b.strides[1] == 8
            else b.astype(float, "C")
            for b in blocks
        ]
        samples = [block[:: 1 + len(block) // _ROWS_SAMPLED] for block in dense]
        filled = sum(map(np.count_nonzero, samples)) / sum(sample.size for sample in samples)
        room, stays_dense = len(rows) * size, filled >= _DENSE_SHARE and len(rows) > 0
    starts = np.empty(0 if stays_dense else len(rows) + 1, np.int64)
    columns, chances = np.empty(0 if stays_dense else room, np.uint32), np.empty(room)
    tolerance = _SUM_TOLERANCE_OF_SINGLES if is_single else _SUM_TOLERANCE
    arrays = starts, columns, chances
    bad = copy_rows(
        Budget(), dense, sparse, numbers, rows, size, tolerance, *arrays, os.cpu_count() or 1
    )
    if bad < 0 and not stays_dense:
        columns.resize(starts[-1], refcheck=False)
        chances.resize(starts[-1], refcheck=False)
    return starts, columns, chances, bad


def _fault_in_row(matrix: Any, row: int) -> str:
    if _is_sparse(matrix):
        own = slice(*matrix.indptr[row : row + 2])
        return _fault(matrix.data[own], matrix.indices[own])
    return _fault(matrix[row], np.arange(matrix.shape[1]))


def _fault(chances: NDArray[Any], states: NDArray[Any]) -> str:
    for place in np.flatnonzero(~(chances >= 0))[:1]:
        return f"the probability of state {states[place]} is {_shown(chances[place])}"
    return f"the probabilities sum to {_shown(chances.sum(dtype=float))}, not 1"


def _shown(number: float) -> str:
    return f"{number:.12g}".replace("nan", "NaN")


def _terminal(given: Any, size: int) -> NDArray[np.bool_]:
    listed = [] if given is None else list(given) if isinstance(given, set) else given
    states = _numbers(listed, "terminal").ravel()
    if states.dtype == bool and len(states) == size:
        return np.asarray(states)
    is_listed = states.dtype.kind in "iu" and ((states >= 0) & (states < size)).all()
    if len(states) and not is_listed:
        raise InputError(
            f"terminal lists states from 0 to {size - 1}, or has a truth value for each"
        )
    if len(states) == size > 1 and states.max() <= 1:
        raise InputError("terminal could list the states 0 and 1, or be a mask; give it as bool")
    flags = np.zeros(size, bool)
    flags[states.astype(int)] = True
    return flags


def first_distribution(given: Any, size: int) -> Reals:
    """The distribution of the initial state, from one state or from probabilities."""
    if given is None:
        return np.zeros(0)
    chances = _numbers(given, "initial")
    if not chances.ndim and chances.dtype.kind in "iu" and 0 <= chances < size:
        return np.where(np.arange(size) == chances, 1.0, 0.0)
    if chances.shape != (size,):
        raise InputError(f"initial is a state from 0 to {size - 1}, or has a probability for each")
    tolerance = _SUM_TOLERANCE_OF_SINGLES if chances.dtype == np.float32 else _SUM_TOLERANCE
    if not (chances.min() >= 0 and abs((total := chances.sum(dtype=float)) - 1) <= tolerance):
        raise InputError(f"in initial, {_fault(chances, np.arange(size))}")
    return np.asarray(chances.astype(float) / total)
