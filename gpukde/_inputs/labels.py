"""Matching by label: rows by their index, and columns and options by name.

Where both sides are labelled, the labels decide or there is an error.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from .chains import pooled
from .holders import Names, frame_columns, is_bare, is_dataset, is_xarray, off_gpu, refuse_unloaded


def axis_labels(values: Any, what: str) -> list[Any]:
    """The labels along each axis, or None for one that has none. Empty for a plain array."""
    if is_bare(values):
        return []
    refuse_unloaded(values, what)
    if hasattr(type(values), "iloc"):
        return list(values.axes)
    if (frame := frame_columns(values, what)) is not None:
        names, columns = frame
        return [axis_labels(columns[0], what)[0] if is_dataset(values) and names else None, names]
    return [values.indexes.get(dim) for dim in values.dims] if is_xarray(values) else []


def column_names(values: Any, what: str) -> Names | None:
    labels = axis_labels(values, what)
    return None if len(labels) < 2 or labels[-1] is None else tuple(map(str, labels[-1]))


def aligned(values: Any, x: Any, what: str) -> Any:
    """What has an entry for each row of `x`, in the order of the index of `x`."""
    own = axis_labels(values := pooled(values), what)
    if not own or is_dataset(values):
        return values
    rows = axis_labels(x := pooled(x), "x")
    rows = rows[:-1] or rows
    if len(own) != len(rows):  # one entry per row, for every member of a batch
        rows = rows[-1:]
    elif is_xarray(values) and is_xarray(x) and set(values.dims) == set(tuple(x.dims)[:-1]):
        values = values.transpose(*tuple(x.dims)[:-1])
        own = axis_labels(values, what)
    for axis, (index, wanted) in enumerate(zip(own, rows, strict=False)):
        if (places := _row_places(index, wanted, what)) is not None:
            picked = {values.dims[axis]: places} if is_xarray(values) else None
            values = values.take(places, axis=axis) if picked is None else values.isel(picked)
    return values


def _row_places(index: Any, wanted: Any, what: str) -> Any:
    if index is None or wanted is None or (type(index) is type(wanted) and index.equals(wanted)):
        return None
    index, wanted = off_gpu(index), off_gpu(wanted)
    if index.equals(wanted):
        return None
    remedy = f"reindex it, or pass {what}.to_numpy() to pair the rows by position"
    if not index.is_unique:
        raise ValueError(f"the index of {what} repeats labels and differs from that of x; {remedy}")
    places = index.get_indexer(wanted)
    if (absent := places < 0).any():
        raise ValueError(
            f"the index of {what} lacks {absent.sum():,} of the labels of x, such as "
            f"{wanted[absent].tolist()[0]!r}; {remedy}"
        )
    return places


def places_of(wanted: Sequence[str], names: Sequence[str], what: str) -> list[int]:
    """Where each of the `wanted` is among `names`, which may hold others too."""
    if list(names) == list(wanted):
        return list(range(len(names)))
    found = f"{what} has the labels {_listed(names)}, but the samples had {_listed(wanted)}"
    counts, places = Counter(names), {name: place for place, name in enumerate(names)}
    if any(name not in places for name in wanted):
        raise ValueError(f"{found}; rename them, or pass a plain array to match by position")
    if repeated := [n for n, count in Counter(wanted).items() if max(count, counts[n]) > 1]:
        raise ValueError(f"{found}. The duplicate name {repeated[0]!r} cannot be matched")
    return [places[name] for name in wanted]


def _listed(names: Sequence[str]) -> str:
    return f"[{', '.join(map(repr, names[:8]))}{', ...' * (len(names) > 8)}]"


def matched(option: Any, what: str, *wanted: Names | None) -> Any:
    """An option's values, with its last axes in the order of these names."""
    labels = axis_labels(off_gpu(option), what)
    if not labels:
        return option
    array = np.asarray(off_gpu(option))
    for axis in range(-min(len(labels), len(wanted)), 0):
        own = labels[axis]
        if own is None and wanted[axis] is wanted[-1] and array.shape[axis] == array.shape[-1]:
            own = labels[-1]  # a square frame with no index has its rows in its columns' order
        array = _in_order(array, axis, own, wanted[axis], what)
    return array


def per_column(option: Any, names: Names | None, what: str) -> Any:
    """An option with an entry or a row for each column. `frame.agg(["min", "max"])` is turned."""
    labels = [] if names is None else axis_labels(off_gpu(option), what)
    if not labels:
        return option
    array = np.asarray(off_gpu(option))
    if len(labels) == 2 and _mentions(labels[1], names) > _mentions(labels[0], names):
        array, labels = array.T, labels[::-1]
    return _in_order(array, 0, labels[0], names, what)


def by_key(
    option: Mapping[Any, Any], names: Names | None, d: int, what: str, optional: bool = False
) -> list[Any]:
    """A dict's entry for each of `d` names, or places if there are none. None where `optional`."""
    keys = list(names or map(str, range(d)))
    given = {str(key): value for key, value in option.items()}
    if unknown := [key for key in option if str(key) not in keys]:
        hint = " (with no names, columns go by their places)" * (names is None)
        hint *= not isinstance(unknown[0], Integral)
        raise ValueError(f"{what} names {unknown[0]!r}, which is not among {_listed(keys)}{hint}")
    if not optional and (absent := [key for key in keys if key not in given]):
        raise ValueError(f"{what} has no entry for {absent[0]!r}; it needs one for each")
    if repeated := [key for key, count in Counter(keys).items() if count > 1 and key in given]:
        raise ValueError(f"{what} cannot be matched to the duplicate name {repeated[0]!r}")
    return [given.get(key) for key in keys]


def columns_last(points: Any, names: Names | None) -> Any:
    """An `xarray.DataArray` names its axes, so the one that holds the columns may be any."""
    if not is_xarray(points) or is_dataset(points) or points.ndim < 2:
        return points
    for dim in points.dims[::-1]:
        if _mentions(points.indexes.get(dim), names) == 2:
            return points.transpose(..., dim)
    return points


def _mentions(labels: Any, names: Names | None) -> int:
    """2 if the labels hold one of these names, but 1 if they may be mere positions; else 0."""
    if labels is None or names is None or set(names).isdisjoint(map(str, labels)):
        return 0
    return 1 if _are_positions(list(map(str, labels))) else 2


def _are_positions(labels: list[str]) -> bool:
    return labels == list(map(str, range(len(labels))))


def _in_order(array: Any, axis: int, labels: Any, names: Names | None, what: str) -> Any:
    if labels is None or names is None:
        return array
    labels = list(map(str, labels))
    if _are_positions(labels):
        about_names = set(labels) == set(names)
    else:  # edges or limits may have labels of their own, such as the levels of quantiles
        about_names = len(labels) == len(names) > 1 or not set(names).isdisjoint(labels)
    return array.take(places_of(names, labels, what), axis) if about_names else array
