"""Reading the points at which the caller wants a value."""

import math
from typing import Any

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array

from .arrays import in_column_order, on_host, read_table
from .read import Layout


def read_points(
    points: Any, layout: Layout, d: int, backend: Backend, what: str = "points"
) -> tuple[list[Array], tuple[int, ...]]:
    """Float64 columns, `(1, m)` if shared or `(members, m)`; and the shape of a member's result."""
    if not hasattr(points, "columns"):  # a series may be one point, labelled by the columns
        points = in_column_order(points, layout.names)
    table = read_table(points, what, has_axis=not layout.scalar)
    columns, shape = table.columns, table.shape
    if len(shape) == 2 and table.names is not None:  # a frame
        columns, shape = by_name(table.columns, table.names, layout.names, what), shape[:1]
    elif not layout.scalar:
        shape = shape[:-1]
    if len(columns) != d and d == 1 and len(table.shape) == 1:
        return read_points(points, layout._replace(scalar=True), d, backend, what)
    if len(columns) != d:
        raise ValueError(
            f"{what} has shape {table.shape}, but the samples have {d} dimension{'s' * (d > 1)}; "
            f"pass one point per row, as shape (m, {d})"
        )
    members = 1
    if layout.batch and len(shape) > 1:
        if shape[:-1] != layout.batch:
            raise ValueError(
                f"{what} has shape {table.shape}; for a batch of shape {layout.batch} it must be "
                "one list of points for all the members, or one list for each"
            )
        members, shape = math.prod(layout.batch), shape[-1:]

    def load(column: Array) -> Array:
        column = column.astype(np.float64, copy=False)
        if table.masked is not None:
            column = np.where(table.masked, np.nan, column)
        column = backend.asarray(column) if backend.name == "cuda" else on_host(column)
        return column.reshape(members, math.prod(shape))

    return [load(column) for column in columns], shape


def by_name(
    columns: tuple[Array, ...], names: tuple[str, ...], wanted: tuple[str, ...] | None, what: str
) -> tuple[Array, ...]:
    if wanted is None or names == wanted:
        return columns
    if set(wanted) <= set(names):
        return tuple(columns[names.index(name)] for name in wanted)
    raise ValueError(f"{what} has the columns {list(names)}, but the samples had {list(wanted)}")
