"""Rows that each stand for a whole number of copies."""

from typing import Any

import numpy as np

from .arrays import beside, numbers
from .chains import pooled
from .holders import is_dask
from .labels import aligned


def counted(x: Any, weights: Any, counts: Any) -> tuple[Any, Any]:
    """The sum over each row's copies of their weights, and of their squared weights."""
    counts = _read(counts, x, "counts")
    if not _computed(((counts >= 0) & (counts % 1 == 0)).all()):
        raise ValueError("counts must be whole numbers and not negative; use weights= for others")
    if not _computed(counts.any()):
        raise ValueError("counts are all zero")
    if weights is None:
        return counts, counts
    weights = _read(weights, x, "weights")
    if not (is_dask(weights) or is_dask(counts)):
        weights = beside(weights, counts)
        if weights.shape[-1:] != counts.shape[-1:]:
            raise ValueError(f"counts has shape {counts.shape}, but weights has {weights.shape}")
    largest = float(_computed(weights.max()))
    weights = weights / (largest if 0 < largest < np.inf else 1.0)  # or squares could underflow
    # A row that counts must do so in both.
    return counts * weights, counts * (weights * weights + 1e-300 * (weights > 0))


def _read(values: Any, x: Any, name: str) -> Any:
    if not is_dask(values := pooled(values)):
        values = aligned(values, pooled(x), name)
        values = numbers(values.filled(0) if np.ma.isMaskedArray(values) else values, name)
    return values.astype(np.float64)


def _computed(value: Any) -> Any:
    return value.compute() if is_dask(value) else value
