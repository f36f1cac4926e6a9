"""From arrays, frames and lists to columns of real numbers, with no copy where possible."""

import math
from contextlib import AbstractContextManager, nullcontext
from datetime import date, timedelta
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._backends import load, on_gpu
from .holders import frame_columns, has_integer_type, held_by, is_bare, is_cudf, plain
from .labels import column_names
from .times import Clock, Clocks, holds_times, in_days, times_from_objects, without_zone, zone_of

_TAKE_TIMES = "Only density, mode, bandwidth and KDE take them, as samples in memory"
_INSTEAD = {
    "M": f"dates; pass numbers, such as (t - t.min()) / np.timedelta64(1, 's'). {_TAKE_TIMES}",
    "m": f"durations; pass numbers, such as t / np.timedelta64(1, 's'). {_TAKE_TIMES}",
    "c": "complex numbers; pass np.column_stack([z.real, z.imag])",
    "V": "records; pass np.column_stack of the numeric fields",
    **dict.fromkeys(
        "SUT", "text; pass numbers or dates, and labels as groups= where the call has that"
    ),
}


class Table(NamedTuple):
    """Values of shape `(*batch, n, d)` as `d` columns of all their rows."""

    columns: tuple[Array, ...]
    shape: tuple[int, ...]  # as the caller gave it
    masked: Any  # a NumPy array or None, with an entry per row
    names: tuple[str, ...] | None
    integers: tuple[bool, ...] = ()  # per column, even if missing values made floats of it
    zones: tuple[Any, ...] = ()  # per column, if columns may hold dates and durations


def device_scope(values: Any) -> AbstractContextManager[Any]:
    """The context of the GPU that holds these values, if one does."""
    if is_bare(values) or not on_gpu(values := held_by(values)):
        return nullcontext()
    return load("cuda").scope(None if is_cudf(values) else values)  # cuDF uses the current GPU


def numbers(values: Any, what: str) -> Array:
    """An array of a real type; on the current GPU if it was on any. Missing values become NaN."""
    return _numbers(values, what)[0]


def _numbers(values: Any, what: str, times: bool = False) -> tuple[Array, bool]:
    """With whether they were integers. With `times`, dates and durations pass, on the host."""
    values = np.array(values) if type(values) in (float, int) else values
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values, values.dtype.kind != "f"
    values = plain(values, what)
    if times and is_cudf(values) and values.dtype.kind in "mM":
        values = values.to_pandas()
    if is_cudf(values):
        array = _from_cudf(values, what)
    elif on_gpu(values):
        array = load("cuda").asarray(values)
    else:
        try:
            array = np.asarray(without_zone(values))
        except ValueError as error:
            raise ValueError(f"{what} must have rows of equal length: {error}") from None
    kind = array.dtype.kind
    if times and holds_times(array):
        return array, False
    if kind == "O":
        return _from_objects(array, what)
    if kind not in "biuf":
        raise TypeError(f"{what} holds {_INSTEAD[kind]}")
    return array, kind != "f" or has_integer_type(values)


def _from_cudf(values: Any, what: str) -> Array:
    if values.ndim > 1:
        return load("cuda").xp.stack(read_table(values, what).columns, axis=1)
    kind = values.dtype.kind
    if kind not in "biuf":
        held = _INSTEAD.get(kind, f"{values.dtype} values; pass numbers, and labels as groups=")
        raise TypeError(f"{what} holds {held}")
    if values.hasnans:
        values = values.astype(np.float64).to_cupy(na_value=np.nan)
    return load("cuda").asarray(values)


def _from_objects(array: Array, what: str) -> tuple[Array, bool]:
    kinds = set(map(type, array.flat))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        raise TypeError(f"{what} holds {_INSTEAD['U']}")
    if any(issubclass(kind, timedelta | np.timedelta64) for kind in kinds):
        raise TypeError(f"{what} holds {_INSTEAD['m']}")
    if any(issubclass(kind, date | np.datetime64) for kind in kinds):
        raise TypeError(f"{what} holds {_INSTEAD['M']}")
    if any(kind.__name__ == "NAType" for kind in kinds):
        array = np.frompyfunc(lambda v: None if type(v).__name__ == "NAType" else v, 1, 1)(array)
    present = [kind for kind in kinds if kind.__name__ not in ("NoneType", "NAType")]
    integers = bool(present) and all(issubclass(kind, Integral) for kind in present)
    try:
        return np.asarray(array, np.float64), integers
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must be an array or a frame of real numbers: {error}") from None


def read_table(values: Any, what: str, has_axis: bool | None = None, times: bool = False) -> Table:
    """By default the last axis counts the columns, unless it is the only one.

    With `times`, columns may be `datetime64` or `timedelta64`, for `with_clocks` or `in_days`.
    """
    if (frame := frame_columns(values, what)) is not None:
        return _from_frame(*frame, what, times)
    array, integers = _numbers(values, what, times)
    has_columns = array.ndim > (has_axis is None) and has_axis is not False
    d = array.shape[-1] if has_columns else 1
    _check_columns(d, what)
    flat = array.reshape(-1, d)
    masked = None
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        masked = np.ma.getmaskarray(values).reshape(-1, d).any(axis=1)
    names = column_names(values, what) if has_columns else None
    name = getattr(values, "name", None) if array.ndim == 1 else None
    names = (name,) if isinstance(name, str) and name else names
    columns = tuple(flat[:, axis] for axis in range(d))
    table = Table(columns, array.shape, masked, names, (integers,) * d)
    return _with_times(table, [values] * d, what) if array.dtype.kind in "mMO" else table


def _from_frame(names: tuple[str, ...], series: Any, what: str, times: bool) -> Table:
    _check_columns(len(names), what)
    columns: list[Array] = []
    integers = []
    for name, one in zip(names, series, strict=True):
        column, whole = _numbers(one, f"column {name!r} of {what}", times)
        if column.ndim != 1:
            raise TypeError(f"column {name!r} of {what} is nested; pass one number per cell")
        columns.append(column)
        integers.append(whole)
    table = Table(tuple(columns), (len(columns[0]), len(names)), None, names, tuple(integers))
    if any(column.dtype.kind in "mMO" for column in columns):
        return _with_times(table, series, what)
    return table._replace(columns=tuple(beside(column, columns[0]) for column in columns))


def _with_times(table: Table, holders: Any, what: str) -> Table:
    """On the host, with the zones, and with each column of objects in a type of NumPy's."""
    columns, zones = list(map(on_host, table.columns)), list(map(zone_of, holders))
    for j, column in enumerate(columns):
        if column.dtype.kind == "O" and holds_times(column):
            columns[j], zones[j] = times_from_objects(column, what)
        elif column.dtype.kind == "O":
            columns[j] = on_host(numbers(column, what))
        elif table.masked is not None:
            columns[j] = np.where(table.masked, np.array("NaT", column.dtype), column)
    return table._replace(columns=tuple(columns), zones=tuple(zones))


def with_clocks(table: Table) -> tuple[Table, Clocks]:
    """Samples with their dates and durations in days, and the way back."""
    if not table.zones:
        return table, ()
    pairs = list(zip(table.columns, table.zones, strict=True))
    clocks = tuple(
        Clock.of(on_host(x), zone) if x.dtype.kind in "mM" else None for x, zone in pairs
    )
    days = (in_days(*pair, clock, "x") for pair, clock in zip(pairs, clocks, strict=True))
    return table._replace(columns=tuple(days), zones=()), clocks


def _check_columns(d: int, what: str) -> None:
    if d == 0:
        raise ValueError(f"{what} has no columns; pass an array of shape (n,) or (n, d)")


def batch_and_length(shape: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    if not shape or 0 in shape:
        problem = f"is empty, of shape {shape}" if shape else "is a single value"
        raise ValueError(f"x {problem}; pass at least one sample, as shape (n,) or (n, d)")
    if len(shape) == 1:
        return (), shape[0]
    if shape[-2] <= 4 and shape[-1] >= 100:
        raise ValueError(
            f"x has shape {shape}: {shape[-2]} samples in {shape[-1]} dimensions. "
            "Rows are samples, so you probably mean x.T"
        )
    return shape[:-2], shape[-2]


def read_weights(
    weights: Any, table: Table, batch: tuple[int, ...], n: int, name: str = "weights"
) -> Array | None:
    """One per row of the table, with zero for masked rows."""
    if weights is None:
        return None if table.masked is None else ~table.masked
    array = numbers(weights.filled(0) if np.ma.isMaskedArray(weights) else weights, "weights")
    if array.shape not in ((n,), (*batch, n)):
        raise ValueError(
            f"{name} has the wrong length: shape {array.shape} for x of shape {table.shape}; "
            "pass one per row"
        )
    if array.size < len(table.columns[0]):
        array = array[None].repeat(math.prod(batch), axis=0)
    array = beside(array.reshape(-1), table.columns[0])
    return array if table.masked is None else np.where(table.masked, 0, array)


def on_host(array: Array) -> Host:
    if isinstance(array, np.ndarray | np.generic):
        return cast(Host, array)
    return load("cuda").to_host(array)


def beside(array: Array, other: Array) -> Array:
    """`array`, moved to the host or the current GPU as `other` is."""
    return on_host(array) if isinstance(other, np.ndarray) else load("cuda").asarray(array)
