"""From the caller's samples, weights and groups to a `Sample`, and from results back again."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host, Rows

from .._backends import choose, load, on_gpu
from .arrays import Table, beside, in_column_order, is_dask, numbers, on_host, read_table
from .groups import encode, sort_by_code
from .options import check_choice, refuse
from .sample import Sample


class Layout(NamedTuple):
    """How the caller's data was shaped, so that results can be shaped like it."""

    batch: tuple[int, ...] = ()  # () for a single estimate
    scalar: bool = False  # the samples had no `d` axis
    device: bool = False
    names: tuple[str, ...] | None = None
    masked: Host | None = None  # per row
    groups: Host | None = None
    codes: Array = None  # with groups: the member of each of the caller's rows
    columns: tuple[str, ...] | None = None  # with marginals: the name of each member
    y_name: str | None = None

    def column(self, axis: int) -> str:
        if self.names is None:
            return "x" if self.scalar else f"column {axis}"
        return f"column {self.names[axis]!r}"

    def member(self, member: int) -> str:
        if self.groups is not None:
            return f"group {self.groups.tolist()[member]!r}"
        if self.columns is not None:
            return f"column {self.columns[member]!r}"
        index = tuple(map(int, np.unravel_index(member, self.batch)))
        return f"member {index[0] if len(index) == 1 else index}"

    def ordered(self, option: Any) -> Any:
        """An option with an entry per column, or per marginal, matched by its labels if any."""
        return in_column_order(option, self.names or self.columns)

    def deliver(self, array: Array) -> Array:
        """On a GPU if the samples were, else in NumPy, with a scalar for no dimensions."""
        if self.device:
            return load("cuda").asarray(array)
        return on_host(array)[()]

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
    blocks: bool = False,
) -> tuple[Sample, Layout]:
    """With `blocks`, the caller can work on Dask input without loading it."""
    check_choice("nan_policy", nan_policy, ("raise", "omit"))
    if blocks and is_dask(x):
        from .blocks import read_blocks

        return read_blocks(x, weights, groups, backend, nan_policy)
    table = _stack_columns(x.draws, backend) if isinstance(x, Marginals) else read_table(x, "x")
    batch, n = batch_and_length(table.shape)
    columns, device = table.columns, not isinstance(table.columns[0], np.ndarray)
    weights = read_weights(weights, table, batch, n)
    backend = choose(backend, device, len(columns[0]), len(columns))
    scalar = len(table.shape) == 1 or isinstance(x, Marginals)
    layout = Layout(batch, scalar, device, table.names, table.masked)
    if isinstance(x, Marginals):
        layout = layout._replace(names=None, columns=table.names)
    rows = Rows.of_counts(columns, [n] * math.prod(batch), weights)
    if groups is not None:
        if batch:
            refuse("groups", "a batch")
        rows, layout = _group(rows, layout, groups, backend, nan_policy)
        layout = layout._replace(codes=layout.codes.copy() if copy else layout.codes)
    elif copy:
        rows = rows.each_array(lambda array: array.copy())
    if device and backend != "cuda":
        rows = rows.each_array(load("cuda").to_host)
    return Sample(rows, backend, nan_policy), layout


def _stack_columns(draws: Any, backend: str) -> Table:
    if hasattr(draws, "columns"):
        table = read_table(draws, "draws")
        shape, column = table.shape, np.concatenate(table.columns or [[]])
        return Table((column,), (*shape[::-1], 1), None, table.names)
    array = draws if np.ma.isMaskedArray(draws) else numbers(draws, "draws")
    if array.ndim != 2:
        raise ValueError(f"draws must have shape (n, p), not {array.shape}")
    batch_and_length(array.shape)
    if type(array) is not np.ndarray or array.flags.f_contiguous:
        return read_table(array.T[..., None], "draws")
    turned = np.empty(array.shape[::-1], array.dtype)

    step = max(256, (1 << 16) // len(turned))  # rows whose cache lines stay while they are read

    def turn(start: int) -> None:
        turned[:, start : start + step] = array[start : start + step].T

    engine = load(choose(backend, False, array.size, 1).replace("cuda", "numpy"))
    engine.each(turn, range(0, len(array), step))
    return read_table(turned[..., None], "draws")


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


def read_weights(weights: Any, table: Table, batch: tuple[int, ...], n: int) -> Array | None:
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


def _group(
    rows: Rows, layout: Layout, groups: Any, backend: str, nan_policy: str
) -> tuple[Rows, Layout]:
    labels, codes = encode(groups)
    grouped = sort_by_code(rows, codes, len(labels), backend)
    missing = len(codes) - int(grouped.last[-1] if len(labels) else 0)
    if missing and rows.weights is not None:
        missing = int((rows.weights[beside(codes, rows.weights) < 0] != 0).sum())
    check_labelled(len(labels), missing, nan_policy)
    return grouped, layout._replace(batch=(len(labels),), groups=labels, codes=codes)


def check_labelled(labels: int, missing: int, nan_policy: str) -> None:
    if not labels:
        raise ValueError("groups has no label at all")
    if missing and nan_policy == "raise":
        raise ValueError(
            f"groups has no label for {missing:,} row{'s' * (missing > 1)}; "
            "pass nan_policy='omit' to drop them"
        )
