"""What other libraries' arrays, series and frames need before NumPy or CuPy can read them.

Each is known by its attributes, so that none of those libraries is imported.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

Names = tuple[str, ...]
_BARE = frozenset({np.ndarray, np.float64, float, int, list, tuple, str, type(None)})


def is_bare(values: Any) -> bool:
    """Of a type with no labels and no device. Asking first spares a small call many questions."""
    return type(values) in _BARE


def is_xarray(values: Any) -> bool:
    return type(values) not in _BARE and hasattr(type(values), "isel")


def is_cudf(values: Any) -> bool:
    return hasattr(type(values), "to_cupy")


def is_arrow_column(values: Any) -> bool:
    return hasattr(type(values), "dictionary_encode")


def is_dataset(values: Any) -> bool:
    return hasattr(type(values), "data_vars")


def held_by(values: Any) -> Any:
    """The array inside an `xarray.DataArray`. Anything else holds itself."""
    return values.data if is_xarray(values) and not is_dataset(values) else values


def arrow_backed(values: Any) -> Any:
    """The Arrow column inside a pandas one of an Arrow type. Otherwise as `held_by`."""
    if hasattr(getattr(values, "dtype", None), "pyarrow_dtype"):
        return getattr(values, "array", values).__arrow_array__()
    return held_by(values)


def is_dask(values: Any) -> bool:
    """Asked of the type, so as to build no graph."""
    if is_bare(values):
        return False
    if is_dataset(values):
        return any(map(is_dask, values.data_vars.values()))
    return hasattr(type(held_by(values)), "__dask_graph__")


def refuse_unloaded(values: Any, what: str) -> None:
    """Holders whose values could take any amount of memory are loaded only by their owner."""
    if is_dask(values):
        raise TypeError(
            f"{what} is a Dask collection, which this call would have to load whole; pass "
            f"{what}.compute(). Only density, mode, histogram and bandwidth work block by block"
        )
    if hasattr(type(values), "collect"):
        raise TypeError(f"{what} is a lazy frame ({type(values).__name__}); pass {what}.collect()")
    if hasattr(type(values), "tocsr"):
        raise TypeError(f"{what} is a sparse matrix; pass {what}.toarray()")


def frame_columns(values: Any, what: str) -> tuple[Names, Sequence[Any]] | None:
    """The names and the columns of a frame, or None if `values` is not one."""
    if is_bare(values):
        return None
    refuse_unloaded(values, what)
    if is_dataset(values):
        pairs = list(values.data_vars.items())
        dims = {name: column.dims for name, column in pairs}
        if len(set(dims.values())) > 1 or any(len(own) != 1 for own in dims.values()):
            raise ValueError(
                f"the variables of the Dataset {what} must share one dimension, but have {dims}; "
                "select some, or stack their dimensions"
            )
    elif hasattr(type(values), "column_names"):  # Arrow
        pairs = list(zip(values.column_names, values.columns, strict=True))
    elif hasattr(type(values), "get_columns"):  # Polars
        pairs = [(column.name, column) for column in values.get_columns()]
    elif hasattr(type(values), "columns") and hasattr(type(values), "items"):  # pandas and cuDF
        pairs = list(values.items())
    else:
        return None
    return tuple(str(name) for name, _ in pairs), [column for _, column in pairs]


def plain(values: Any, what: str) -> Any:
    """The same values, where they are, in a holder that gives them up rightly."""
    refuse_unloaded(values, what)
    values = held_by(values)
    if is_arrow_column(values):
        # NumPy would get a value in place of each null of a chunked dictionary array.
        return values.cast(values.type.value_type) if hasattr(values.type, "ordered") else values
    if getattr(values, "requires_grad", None) is True:
        values = values.detach()
    dtype = getattr(values, "dtype", None)
    if not (isinstance(dtype, np.dtype) and dtype.isbuiltin == 1) and any(
        name in str(dtype) for name in ("bfloat16", "float8_")
    ):
        # NumPy has no such type, and float32 holds each of its values exactly.
        return values.float() if hasattr(values, "float") else values.astype(np.float32)
    return values


def has_integer_type(values: Any) -> bool:
    """By the holder's own type, which missing values do not turn into a float."""
    kind = values.type if is_arrow_column(values) else getattr(values, "dtype", "")
    return str(kind).lower().startswith(("int", "uint", "bool"))


def off_gpu(labelled: Any) -> Any:
    """A cuDF object as its pandas twin."""
    return labelled.to_pandas() if is_cudf(labelled) else labelled
