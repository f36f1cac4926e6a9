"""From one label per row to members."""

from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host, Rows

from .._backends import load, on_gpu
from .arrays import beside, refuse_dask

DENSE_RANGE = 1 << 20  # integer labels this close together are counted, not sorted


def encode(labels: Any, what: str = "groups") -> tuple[Host, Array]:
    """The distinct labels in sorted order, and each row's place among them: -1 if it has none."""
    refuse_dask(labels, what)
    if hasattr(labels, "get_columns") or np.ndim(labels) != 1:
        raise ValueError(f"{what} must hold one label per row, as a column or a 1-D array")
    if isinstance(labels, np.ma.MaskedArray):
        return encode(labels.tolist(), what)  # with None where masked
    if on_gpu(labels):
        cuda = load("cuda")
        distinct, codes = cuda.xp.unique(cuda.asarray(labels), return_inverse=True)
        return _sorted_without_missing(cuda.to_host(distinct), codes, cuda.asarray)
    # pandas and Polars hash text fast, and keep integers whole beside missing values.
    if hasattr(labels, "factorize") and not (
        isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iu"
    ):
        codes, distinct = labels.factorize()
    elif hasattr(labels, "null_count") and (labels.null_count() or not labels.dtype.is_integer()):
        distinct = labels.drop_nulls().unique()
        codes = labels.replace_strict(distinct, range(len(distinct)), default=-1).to_numpy()
    else:
        distinct, codes = _encode_array(np.asarray(labels))
    try:
        return _sorted_without_missing(np.asarray(distinct), codes, np.asarray)
    except TypeError as error:
        raise TypeError(f"the labels in {what} must be of one type that sorts: {error}") from None


def _encode_array(labels: Host) -> tuple[Host, Host]:
    if labels.dtype.kind == "O":
        places: dict[Any, int] = {}
        codes = np.fromiter((places.setdefault(label, len(places)) for label in labels), np.intp)
        return np.fromiter(places, object), codes
    if labels.dtype.kind in "iu" and len(labels):
        low, high = int(labels.min()), int(labels.max())
        if high - low < DENSE_RANGE and high < 1 << 63:
            offsets = np.subtract(labels, low, dtype=np.int64) if low else labels
            present = np.zeros(high - low + 1, bool)
            present[offsets] = True
            distinct = (np.flatnonzero(present) + low).astype(labels.dtype)
            return distinct, offsets if present.all() else (present.cumsum() - 1)[offsets]
    distinct = np.unique(labels)
    return distinct, distinct.searchsorted(labels)


def _sorted_without_missing(distinct: Host, codes: Array, move: Any) -> tuple[Host, Array]:
    if distinct.dtype.kind == "O":
        known = [type(v).__name__ not in ("NoneType", "NAType") and v == v for v in distinct]
    else:
        known = distinct == distinct
    order = np.flatnonzero(known)
    order = order[np.argsort(distinct[order], kind="stable")]
    if len(order) < len(distinct) or (np.diff(order) < 0).any():
        places = np.full(len(distinct) + 1, -1)
        places[order] = np.arange(len(order))
        codes = move(places)[codes]
    return distinct[order], codes


def sort_by_code(rows: Rows, codes: Array, members: int, backend: str) -> Rows:
    """A copy with a member per code, and no row of code -1."""
    if len(codes) != len(rows.columns[0]):
        raise ValueError(f"groups has {len(codes)} labels for {len(rows.columns[0])} rows")
    engine = load(backend if isinstance(rows.columns[0], np.ndarray) else "cuda")
    return engine.arrange(rows, beside(codes, rows.columns[0]), members)
