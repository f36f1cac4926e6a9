"""Rows that each stand for a whole number of copies."""

from collections.abc import Callable
from copy import copy as shallow_copy
from typing import Any

import numpy as np

from .arrays import beside, numbers
from .chains import pooled
from .checks import NothingLeft
from .holders import is_dask
from .labels import aligned
from .layout import Layout
from .sample import Sample


def read_counted(
    x: Any, weights: Any, counts: Any, read: Callable[[Any, str], tuple[Sample, Layout]]
) -> tuple[Sample, Layout, float]:
    """`x` with each row so many times, its layout, and the unit of its weights in the caller's.

    `read` reads `x` with some weights, and takes what an error should call them.
    """
    if counts is None:
        return *read(weights, "weights"), 1.0
    weights, squares, unit = _sums(x, weights, counts)
    sample, layout = read(weights, "counts")
    sample.squares = shallow_copy(sample) if squares is weights else read(squares, "counts")[0]
    return sample, layout, unit


def _sums(x: Any, weights: Any, counts: Any) -> tuple[Any, Any, float]:
    """The sum over each row's copies of their weights and of their squared weights; the unit."""
    counts = _read(counts, x, "counts")
    if not _computed(((counts >= 0) & (counts % 1 == 0)).all()):
        raise ValueError("counts must be whole numbers and not negative; use weights= for others")
    if not _computed(counts.any()):
        raise NothingLeft("counts are all zero")
    if weights is None:
        return counts, counts, 1.0
    weights = _read(weights, x, "weights")
    if not (is_dask(weights) or is_dask(counts)):
        weights = beside(weights, counts)
        if weights.shape[-1:] != counts.shape[-1:]:
            raise ValueError(f"counts has shape {counts.shape}, but weights has {weights.shape}")
    largest = float(_computed(weights.max()))
    unit = largest if 0 < largest < np.inf else 1.0
    weights = weights / unit  # or squares could underflow
    # A row that counts must do so in both.
    return counts * weights, counts * (weights * weights + 1e-300 * (weights > 0)), unit


def _read(values: Any, x: Any, name: str) -> Any:
    if not is_dask(values := pooled(values)):
        values = aligned(values, pooled(x), name)
        values = numbers(values.filled(0) if np.ma.isMaskedArray(values) else values, name)
    return values.astype(np.float64)


def _computed(value: Any) -> Any:
    return value.compute() if is_dask(value) else value
