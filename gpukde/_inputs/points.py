"""Reading the points at which the caller wants a value."""

import math
from typing import Any

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array

from .arrays import on_host, read_table
from .chains import pooled
from .labels import axis_labels, columns_last, matched, places_of
from .layout import Layout
from .times import as_objects, in_days


def read_points(
    points: Any, layout: Layout, d: int, backend: Backend, what: str = "points"
) -> tuple[list[Array], tuple[int, ...]]:
    """Float64 columns, `(1, m)` if shared or `(members, m)`; and the shape of a member's result."""
    points = points if layout.scalar else pooled(points)
    if d > 1 and len(axis_labels(points, what)) == 1:  # one point, labelled by the columns
        points = matched(points, what, layout.names)
    points = points if layout.scalar else columns_last(points, layout.names)
    if layout.clocks and d > 1 and isinstance(points, list | tuple):
        points = as_objects(points)
    table = read_table(points, what, has_axis=not layout.scalar, times=bool(layout.clocks))
    columns, shape = table.columns, table.shape
    zones = table.zones or (None,) * len(columns)
    if len(shape) > 1 and table.names is not None:
        columns, shape = by_name(table.columns, table.names, layout.names, what), shape[:-1]
        zones = by_name(zones, table.names, layout.names, what)
    elif not layout.scalar:
        shape = shape[:-1]
    if len(columns) != d and d == 1 and len(table.shape) == 1:
        return read_points(points, layout._replace(scalar=True), d, backend, what)
    if len(columns) != d:
        raise ValueError(
            f"{what} has shape {table.shape}, but the samples have {d} dimension{'s' * (d > 1)}; "
            f"pass one point per row, as shape (m, {d})"
        )
    if layout.clocks:
        each = zip(columns, zones, layout.clocks, strict=True)
        columns = tuple(in_days(on_host(x), zone, clock, what) for x, zone, clock in each)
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
    return columns if wanted is None else tuple(columns[j] for j in places_of(wanted, names, what))
