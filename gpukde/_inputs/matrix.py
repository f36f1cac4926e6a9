"""Many columns as one matrix. Copying them out of a table one by one would miss the cache."""

from collections.abc import Sequence

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Host, matrix_of

MANY_COLUMNS = 12  # with fewer, a row is about one cache line


def side_by_side(backend: Backend, columns: Sequence[Array]) -> Array:
    """`(n, d)` in float64 and in C order, where the back end computes. It may be a view."""
    if not isinstance(columns[0], np.ndarray):
        return backend.xp.stack(list(columns), axis=1).astype(np.float64, copy=False)
    if (matrix := _by_rows(columns)) is None:
        matrix = np.empty((len(columns[0]), len(columns)))
        step = max(1 << 10, backend.costs.chunk // len(columns))
        for start in range(0, len(matrix), step):
            matrix[start : start + step] = np.array([x[start : start + step] for x in columns]).T
    return backend.asarray(np.ascontiguousarray(matrix, np.float64))


def copied(columns: Sequence[Array], dtype: type | None = None) -> tuple[Array, ...]:
    """Copies, which are again the columns of one matrix if there are many."""
    if (matrix := _by_rows(columns)) is not None:
        return tuple(np.array(matrix, dtype).T)
    return tuple(column.astype(dtype or column.dtype) for column in columns)


def _by_rows(columns: Sequence[Array]) -> Host | None:
    return matrix_of(columns) if len(columns) >= MANY_COLUMNS else None
