"""Read an MDP from the arrays of an .npz file. docs/python.md lists their names."""

import itertools
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from planner.formats.matrices import ACTION_FIRST, STATE_FIRST, read_matrices
from planner.model.matrices import MatrixSource
from planner.model.settings import checked_discount, checked_horizon
from planner.runtime.errors import InputError, listing

_PARTS = ("data", "indices", "indptr")
_KNOWN = {"R", "discount", "beta", "horizon", "initial", "terminal", "s_indices", "a_indices"}
_KNOWN |= {
    name + end for name in "PQ" for end in ("", *[f"_{part}" for part in (*_PARTS, "shape")])
}


def read_npz(path: Path) -> MatrixSource:
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
        return _source(str(path), arrays)
    except InputError as error:
        raise InputError(f"{path}: {error.cause}") from None
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            cause = "it holds Python objects; store a sparse P as P_data, P_indices and P_indptr"
            raise InputError(f"cannot read {path}: {cause}") from None
        raise InputError(f"cannot read {path} as arrays: {error}") from None


def _source(name: str, arrays: dict[str, Any]) -> MatrixSource:
    letters = [x for x in "PQ" if x in arrays or all(f"{x}_{part}" in arrays for part in _PARTS)]
    if len(letters) != 1 or "R" not in arrays:
        raise InputError(
            f"expected the arrays P and R, or Q and R, but found {listing(arrays) or 'none'}"
        )
    if unknown := sorted(arrays.keys() - _KNOWN):
        raise InputError(
            f"the array {unknown[0]} has no meaning here; "
            "the settings are discount, horizon, initial and terminal"
        )
    for one, other in [("discount", "beta"), *itertools.product("PQ", ["P_data", "Q_data"])]:
        if one in arrays and other in arrays:
            raise InputError(f"{one} and {other} give the same thing twice; keep one of them")
    for setting in arrays.keys() & {"discount", "beta", "horizon"}:
        if arrays[setting].size != 1 or arrays[setting].dtype.kind not in "iuf":
            hint = "; for the average, give --horizon average" * (setting == "horizon")
            raise InputError(f"{setting} must be one number{hint}")
    (letter,), listed = letters, [arrays.get("s_indices"), arrays.get("a_indices")]
    has_pairs = any(indices is not None for indices in listed)
    layout = STATE_FIRST if "Q" in arrays else ACTION_FIRST
    P = arrays[letter] if letter in arrays else _sparse(arrays, letter, has_pairs)
    pairs = (listed[0], listed[1]) if has_pairs else None
    matrices = read_matrices(
        P, arrays["R"], arrays.get("initial"), arrays.get("terminal"), layout, pairs
    )
    discount = checked_discount(
        float(arrays.get("discount", arrays.get("beta", np.ones(()))).item())
    )
    horizon = checked_horizon(float(arrays["horizon"].item())) if "horizon" in arrays else None
    return MatrixSource.of(name, matrices, discount, horizon)


def _sparse(arrays: dict[str, Any], letter: str, has_pairs: bool) -> Any:
    """The matrix of the pairs, or else the actions' matrices, which stand one below the other."""
    from scipy.sparse import csr_array

    data, indices, starts = (arrays[f"{letter}_{part}"] for part in _PARTS)
    if any(part.dtype.kind not in "iu" for part in (indices, starts)):
        raise InputError(f"{letter}_indices and {letter}_indptr must hold integers")
    if (shape := arrays.get(f"{letter}_shape")) is not None:
        if shape.ndim != 1 or len(shape) < 2:
            raise InputError(f"{letter}_shape must give the numbers of rows and of columns")
        size = int(shape[-1])
    elif has_pairs:
        size = 1 + int(max(indices.max(), np.max(arrays.get("s_indices", 0))))
    else:
        size = arrays["R"].shape[-2] if arrays["R"].ndim > 1 else len(arrays["R"])
    if indices.max(initial=0) >= size:
        source = "R, which has a row for each," if shape is None else f"{letter}_shape"
        raise InputError(
            f"{letter}_indices has state {indices.max()}, but {source} gives only {size} states"
        )
    matrix = csr_array((data, indices, starts), (len(starts) - 1, size))
    matrix.check_format()
    if has_pairs:
        return matrix
    if letter == "Q":
        raise InputError("a sparse Q needs s_indices and a_indices")
    return [matrix[first : first + size] for first in range(0, matrix.shape[0], size)]
