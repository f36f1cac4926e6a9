"""From the caller's samples, weights and groups to a `Sample`, and from results back again."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host, Rows

from .._backends import choose, load, on_gpu
from .arrays import Table, beside, numbers, read_table
from .groups import encode
from .options import check_choice, refuse
from .sample import Sample


class Layout(NamedTuple):
    """How the caller's data was shaped, so that results can be shaped like it."""

    batch: tuple[int, ...]  # () for a single estimate
    scalar: bool  # the samples had no `d` axis
    device: bool
    names: tuple[str, ...] | None
    masked: Host | None = None  # per row
    groups: Host | None = None
    order: Array | None = None  # with groups: the caller's row for each of the sample's
    rows: int = 0  # with groups: how many the caller had

    def column(self, axis: int) -> str:
        if self.names is None or (self.scalar and self.batch):
            return "x" if self.scalar else f"column {axis}"
        return f"column {self.names[axis]!r}"

    def member(self, member: int) -> str:
        if self.groups is not None:
            return f"group {self.groups.tolist()[member]!r}"
        index = tuple(map(int, np.unravel_index(member, self.batch)))
        return f"member {index[0] if len(index) == 1 else index}"

    def deliver(self, array: Array) -> Array:
        """On a GPU if the samples were, else in NumPy, with a scalar for no dimensions."""
        if self.device:
            return load("cuda").asarray(array)
        return beside(array, np.empty(0))[()]

    def per_member(self, array: Array) -> Array:
        return self.deliver(array.reshape((*self.batch, *array.shape[1:])))

    def per_axis(self, array: Array) -> Array:
        return self.per_member(array[..., 0] if self.scalar else array)


class Marginals(NamedTuple):
    """Draws whose columns are to be read as a batch of 1-D samples."""

    draws: Any


def scope_of(x: Any) -> AbstractContextManager[Any]:
    """The context in which to read `x`: that of its GPU, if it is on one."""
    x = x.draws if isinstance(x, Marginals) else x
    return load("cuda").scope(x) if on_gpu(x) else nullcontext()


def read_sample(
    x: Any,
    weights: Any = None,
    groups: Any = None,
    backend: str = "auto",
    nan_policy: str = "raise",
    copy: bool = False,
) -> tuple[Sample, Layout]:
    check_choice("nan_policy", nan_policy, ("raise", "omit"))
    table = _stack_columns(x.draws) if isinstance(x, Marginals) else read_table(x, "x")
    batch, n = _batch_and_length(table.shape)
    columns, device = table.columns, not isinstance(table.columns[0], np.ndarray)
    weights = _read_weights(weights, table, batch, n)
    backend = choose(backend, device, len(columns[0]), len(columns))
    scalar = len(table.shape) == 1 or isinstance(x, Marginals)
    layout = Layout(batch, scalar, device, table.names, table.masked)
    rows = Rows.of_counts(columns, [n] * math.prod(batch), weights)
    if groups is not None:
        if batch:
            refuse("groups", "a batch")
        rows, layout = _group(rows, layout, groups, nan_policy)
    elif copy:
        rows = _each_array(rows, lambda array: array.copy())
    if device and backend != "cuda":
        rows = _each_array(rows, load("cuda").to_host)
    return Sample(rows, backend, nan_policy), layout


def _stack_columns(draws: Any) -> Table:
    if hasattr(draws, "columns"):
        table = read_table(draws, "draws")
        shape, column = table.shape, np.concatenate(table.columns or [[]])
        return Table((column,), (*shape[::-1], 1), None, table.names)
    array = draws if np.ma.isMaskedArray(draws) else numbers(draws, "draws")
    if array.ndim != 2:
        raise ValueError(f"draws must have shape (n, p), not {array.shape}")
    _batch_and_length(array.shape)
    return read_table(array.T[..., None], "draws")


def _each_array(rows: Rows, function: Any) -> Rows:
    weights = None if rows.weights is None else function(rows.weights)
    return Rows(tuple(map(function, rows.columns)), weights, rows.first, rows.last)


def _batch_and_length(shape: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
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


def _read_weights(weights: Any, table: Table, batch: tuple[int, ...], n: int) -> Array | None:
    """One per row of the table, with zero for masked rows."""
    if weights is None:
        return None if table.masked is None else ~table.masked
    array = numbers(weights.filled(0) if np.ma.isMaskedArray(weights) else weights, "weights")
    if array.shape not in ((n,), (*batch, n)):
        raise ValueError(
            f"weights has the wrong length: shape {array.shape} for x of shape {table.shape}; "
            "pass one weight per row"
        )
    if array.size < len(table.columns[0]):
        array = array[None].repeat(math.prod(batch), axis=0)
    array = beside(array.reshape(-1), table.columns[0])
    return array if table.masked is None else np.where(table.masked, 0, array)


def _group(rows: Rows, layout: Layout, groups: Any, nan_policy: str) -> tuple[Rows, Layout]:
    labels, codes = encode(groups)
    if len(codes) != len(rows.columns[0]):
        raise ValueError(f"groups has {len(codes)} labels for {len(rows.columns[0])} rows")
    codes = beside(codes, rows.columns[0])
    engine = load("cuda" if layout.device else "numpy")
    unlabelled = codes < 0
    missing = int(unlabelled.sum())
    counted = missing and (rows.weights is None or bool((rows.weights[unlabelled] != 0).any()))
    if (counted and nan_policy == "raise") or not len(labels):
        raise ValueError(
            f"groups has no label for {missing} rows; pass nan_policy='omit' to drop them"
        )
    if len(labels) < 1 << 15:
        codes = codes.astype(np.int16)  # which NumPy sorts by radix
    order = engine.xp.argsort(codes, kind="stable")[missing:]
    counts = engine.to_host(engine.xp.bincount(codes[~unlabelled] if missing else codes))
    rows = _each_array(rows, lambda array: array[order])
    layout = layout._replace(batch=(len(labels),), groups=labels, order=order, rows=len(codes))
    return Rows.of_counts(rows.columns, counts, rows.weights), layout
