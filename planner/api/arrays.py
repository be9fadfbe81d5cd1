"""Models from transition matrices."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from planner.formats.matrices import read_matrices
from planner.model.matrices import MatrixSource
from planner.model.mdp import Model
from planner.model.settings import checked_discount, checked_horizon
from planner.runtime.errors import InputError


def from_arrays(
    P: Any,
    R: Any,
    discount: float = 1.0,
    initial: int | ArrayLike | None = None,
    *,
    horizon: float | None = None,
    terminal: ArrayLike | None = None,
    layout: str | None = None,
    s_indices: ArrayLike | None = None,
    a_indices: ArrayLike | None = None,
) -> Model:
    """A model with the variable `state`, whose states and actions are numbered from 0.

    `P[a]` is an S by S matrix, dense or sparse. `R` is S by A, and `-inf` forbids an action. It may
    also have one entry for each state, or the shape of `P` if it depends on the next state.

    With `layout="state-first"`, the order is `P[s, a, s']`, as in QuantEcon. With `s_indices` and
    `a_indices`, `P` and `R` have a row for each legal pair. `initial` is a state or a distribution.
    `terminal` lists the states that are worth 0, or is their mask. The arrays are copied.
    """
    settings = _settings(discount, horizon)
    pairs = None if s_indices is None and a_indices is None else (s_indices, a_indices)
    matrices = read_matrices(P, R, initial, terminal, layout, pairs)
    return MatrixSource.of("arrays", matrices, *settings).model()


def from_gym(env: Any, discount: float = 1.0, *, horizon: float | None = None) -> Model:
    """A model from an environment whose table `P[s][a]` lists the outcomes as (probability, next
    state, reward, terminated), such as FrozenLake. Wrappers and their time limit play no part."""
    from scipy.sparse import csr_array

    inner = getattr(env, "unwrapped", env)
    if not (table := getattr(inner, "P", None)):
        raise InputError(f"{type(inner).__name__} has no table P of its transitions")
    size, pairs, entries = len(table), list[tuple[int, int]](), list[tuple[float, ...]]()
    try:
        for s in range(size):
            for a, outcomes in (
                table[s].items() if hasattr(table[s], "items") else enumerate(table[s])
            ):
                for chance, after, reward, has_ended in outcomes:
                    if not (0 <= after < size and chance >= 0):
                        cause = f"state {after} of {size} has the probability {chance}"
                        raise InputError(f"in state {s} under action {a}, {cause}")
                    paid = chance and chance * reward
                    entries.append((len(pairs), size if has_ended else after, chance, paid))
                pairs.append((s, a))
        rows, columns, chances, rewards = np.array(entries, float).T
    except (LookupError, TypeError, ValueError):
        raise InputError(
            "P[s][a] must list (probability, next state, reward, terminated), for states from 0"
        ) from None
    has_end = bool(columns.max() == size)
    P = csr_array((chances, (rows.astype(int), columns.astype(int))), (len(pairs), size + has_end))
    first = getattr(inner, "initial_state_distrib", None)
    matrices = read_matrices(
        P,
        np.bincount(rows.astype(int), rewards, len(pairs)),
        None if first is None else np.append(first, [0] * has_end),
        [size] * has_end,
        pairs=(*np.array(pairs).T,),
    )
    name = getattr(getattr(env, "spec", None), "id", type(inner).__name__).replace("/", " ")
    settings = _settings(discount, horizon)
    return MatrixSource.of(name, replace(matrices, has_end=has_end), *settings).model()


def _settings(discount: Any, horizon: Any) -> tuple[float, float | None]:
    discount, horizon = (x[()] if isinstance(x, np.ndarray) else x for x in (discount, horizon))
    if not (isinstance(discount, Real) and isinstance(horizon, Real | None)):
        raise InputError(
            "the discount and the horizon are numbers; give horizon='average' to solve"
        )
    return checked_discount(float(discount)), None if horizon is None else checked_horizon(
        float(horizon)
    )
