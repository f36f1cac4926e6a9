"""From arrays, frames and lists to columns of real numbers, with no copy where possible."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._backends import load, on_gpu

_INSTEAD = {
    "M": "dates; pass numbers, such as (t - t.min()) / np.timedelta64(1, 's')",
    "m": "durations; pass numbers, such as t / np.timedelta64(1, 's')",
    "c": "complex numbers; pass np.column_stack([z.real, z.imag])",
    "V": "records; pass np.column_stack of the numeric fields",
    **dict.fromkeys("SUT", "text; pass numbers, and pass labels as groups="),
}


class Table(NamedTuple):
    """Values of shape `(*batch, n, d)` as `d` columns of all their rows."""

    columns: tuple[Array, ...]
    shape: tuple[int, ...]  # as the caller gave it
    masked: Array | None  # per row
    names: tuple[str, ...] | None


def is_dask(values: Any) -> bool:
    """Asked of the type, so as to build no graph. An xarray object is asked for what it holds."""
    held = values.data if hasattr(type(values), "isel") else values
    return hasattr(type(held), "__dask_graph__")


def refuse_dask(values: Any, what: str) -> None:
    if is_dask(values):
        raise TypeError(
            f"{what} is a Dask collection, which this call would have to load whole; pass "
            f"{what}.compute(). Only density, mode, histogram and bandwidth work block by block"
        )


def numbers(values: Any, what: str) -> Array:
    """An array of a real type, left on its GPU if it is on one. Missing values become NaN."""
    refuse_dask(values, what)
    if on_gpu(values):
        array = load("cuda").asarray(values)
    elif hasattr(getattr(values, "dtype", None), "na_value") and values.dtype.kind in "biuf":
        array = values.to_numpy(dtype=np.float64, na_value=np.nan)  # a nullable pandas column
    else:
        try:
            array = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"{what} must have rows of equal length: {error}") from None
    kind = array.dtype.kind
    if kind == "O":
        return _from_objects(array, what)
    if kind not in "biuf":
        raise TypeError(f"{what} holds {_INSTEAD[kind]}")
    return array


def _from_objects(array: Array, what: str) -> Array:
    kinds = set(map(type, array.flat))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        raise TypeError(f"{what} holds {_INSTEAD['U']}")
    if any(hasattr(kind, "isoformat") for kind in kinds):
        raise TypeError(f"{what} holds {_INSTEAD['M']}")
    if any(kind.__name__ == "NAType" for kind in kinds):
        array = np.frompyfunc(lambda v: None if type(v).__name__ == "NAType" else v, 1, 1)(array)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must be an array or a frame of real numbers: {error}") from None


def read_table(values: Any, what: str, has_axis: bool | None = None) -> Table:
    """By default the last axis counts the columns, unless it is the only one."""
    refuse_dask(values, what)
    if hasattr(values, "columns") and hasattr(values, "shape"):
        names = tuple(map(str, values.columns))
        series = (
            [s for _, s in values.items()] if hasattr(values, "items") else values.get_columns()
        )
        pairs = zip(series, names, strict=True)
        columns = tuple(numbers(column, f"column {name!r} of {what}") for column, name in pairs)
        return Table(columns, tuple(values.shape), None, names)
    array = numbers(values, what)
    d = array.shape[-1] if array.ndim > (has_axis is None) and has_axis is not False else 1
    if d == 0:
        raise ValueError(f"{what} has no columns; pass an array of shape (n,) or (n, d)")
    flat = array.reshape(-1, d)
    masked = None
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        masked = np.ma.getmaskarray(values).reshape(-1, d).any(axis=1)
    name = getattr(values, "name", None) if array.ndim == 1 else None
    named = (name,) if isinstance(name, str) and name else None
    return Table(tuple(flat[:, axis] for axis in range(d)), array.shape, masked, named)


def in_column_order(value: Any, names: Sequence[str] | None) -> Any:
    """A pandas object, with each axis that is labelled by the samples' columns in their order."""
    if names is None or not hasattr(value, "iloc"):
        return value
    for axis, index in enumerate(value.axes):
        labels = list(map(str, index)) if len(index) == len(names) else []
        if labels != list(names) and sorted(labels) == sorted(names):
            value = value.take(list(map(labels.index, names)), axis=axis)
    return value


def on_host(array: Array) -> Host:
    return array if isinstance(array, np.ndarray | np.generic) else load("cuda").to_host(array)


def beside(array: Array, other: Array) -> Array:
    """`array`, moved to the host or the GPU as `other` is."""
    return on_host(array) if isinstance(other, np.ndarray) else load("cuda").asarray(array)
