"""Reading for the methods that take one sample and no batch, some with a response `y`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array

from .arrays import beside, read_table
from .labels import aligned
from .layout import Layout
from .matrix import copied
from .points import read_points
from .read import read_sample, scope_of
from .sample import Sample


def read_single(
    x: Any, weights: Any, backend: str, nan_policy: str, blocks: bool = False
) -> tuple[Sample, Layout]:
    with scope_of(x):
        sample, layout = read_sample(x, weights, None, backend, nan_policy, blocks=blocks)
    if layout.batch:
        raise ValueError(f"x is a batch of shape {layout.batch}; pass shape (n,) or (n, d)")
    return sample, layout


def read_pairs(
    x: Any, y: Any, weights: Any, backend: str, nan_policy: str
) -> tuple[Sample, Layout]:
    """A sample whose last column is `y`, so that a row is dropped or refused as a whole."""
    sample, layout = read_single(x, weights, backend, nan_policy)
    rows = sample.rows
    with sample.working():
        table = read_table(aligned(y, x, "y"), "y")
        if table.shape not in ((len(rows.columns[0]),), (len(rows.columns[0]), 1)):
            raise ValueError(
                f"y has shape {table.shape} for {len(rows.columns[0])} rows of x; "
                "pass one value per row"
            )
        rows = rows._replace(columns=(*rows.columns, beside(table.columns[0], rows.columns[0])))
        if table.masked is not None:
            masked = beside(table.masked, rows.columns[0])
            kept = ~masked if rows.weights is None else np.where(masked, 0, rows.weights)
            rows = rows._replace(weights=kept)
    layout = layout._replace(y_name=table.names[0] if table.names else None)
    return Sample(rows, sample.backend_name, nan_policy), layout


@contextmanager
def naming_y() -> Iterator[None]:
    """A sample calls all its columns `x`, but among pairs a bad value may be in `y`."""
    try:
        yield
    except ValueError as error:
        error.args = (str(error).replace("x has", "x or y has", 1),)
        raise


def present_rows(sample: Sample, copy: bool = True) -> tuple[list[Array], Array | None]:
    """Float64 columns and weights of the rows that count, where the back end computes."""
    sample.summary()  # which checks the rows
    rows = sample.rows.packed()
    if rows.weights is None:
        ready = not copy and all(column.dtype == np.float64 for column in rows.columns)
        columns = rows.columns if ready else copied(rows.columns, np.float64)
        return [sample.backend.asarray(column) for column in columns], None
    (chunk,) = rows.chunks(sample.backend, int(sample.counts[0]))
    assert chunk.weights is not None
    present = sample.xp.flatnonzero(chunk.weights > 0)
    return [column[present] for column in chunk.columns], chunk.weights[present]


def read_flat_points(
    points: Any, layout: Layout, d: int, backend: Backend
) -> tuple[list[Array], tuple[int, ...]]:
    """1-D columns, and the shape of the result."""
    columns, shape = read_points(points, layout, d, backend)
    return [column[0] for column in columns], shape
