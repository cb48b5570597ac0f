"""Named arrays in one safetensors file, which holds numbers and nothing that could run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError
from scipy import sparse

from patray.artifacts import Location
from patray.errors import PatrayError

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]
Flags = NDArray[np.bool_]

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def save_arrays(file: Location, arrays: Mapping[str, Any]) -> None:
    """A CSR matrix is stored as `NAME#data`, `NAME#indices`, `NAME#indptr` and `NAME#shape`."""
    flat: dict[str, Any] = {}
    for name, array in arrays.items():
        is_sparse = sparse.issparse(array)
        flat |= {f"{name}#{p}": getattr(array, p) for p in _SPARSE_PARTS} if is_sparse else {name: array}
    file.write_bytes(safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in flat.items()}))


def load_arrays(file: Location) -> dict[str, Any]:
    try:
        arrays: dict[str, Any] = safetensors.numpy.load(file.read_bytes())
        for name in [key.removesuffix("#shape") for key in arrays if key.endswith("#shape")]:
            *parts, shape = (arrays.pop(f"{name}#{part}") for part in _SPARSE_PARTS)
            arrays[name] = sparse.csr_array(tuple(parts), shape=tuple(shape))
            arrays[name].check_format()  # SciPy's products trust the indices.
    except (SafetensorError, ValueError) as error:
        raise PatrayError(f"{file} is damaged ({error}); copy or train the model again") from None
    return arrays


def unit_rows(matrix: Any) -> Any:
    """A dense or CSR matrix with each row scaled to length 1. A row of zeros stays one."""
    scales = 1 / np.maximum(np.sqrt((matrix * matrix).sum(axis=1)), 1e-12)
    if not sparse.issparse(matrix):
        return matrix * scales[:, None]
    data = matrix.data * np.repeat(scales, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def keep_largest(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """The matrix with only each row's `count` entries of greatest magnitude."""
    kept = matrix.copy()
    for row in np.flatnonzero(np.diff(kept.indptr) > count):
        values = kept.data[kept.indptr[row] : kept.indptr[row + 1]]
        values[np.argpartition(np.abs(values), -count)[:-count]] = 0
    kept.eliminate_zeros()
    return kept
