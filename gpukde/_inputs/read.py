"""From the caller's samples, weights and groups to a `Sample`, and from results back again."""

import math
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Rows

from .._backends import choose, load, on_gpu
from .arrays import (
    Table,
    batch_and_length,
    beside,
    device_scope,
    numbers,
    read_table,
    read_weights,
    with_clocks,
)
from .grouped import grouped_in_pieces
from .groups import check_labelled, encode, label_columns, sort_by_code
from .holders import frame_columns, is_dask
from .labels import aligned, column_names
from .layout import Layout
from .matrix import copied
from .options import check_choice, refuse
from .pieces import fits_a_piece
from .sample import Sample


class Marginals(NamedTuple):
    """Draws whose columns are to be read as a batch of 1-D samples."""

    draws: Any


def scope_of(x: Any) -> AbstractContextManager[Any]:
    """The context in which to read `x`: that of its GPU, if it is on one."""
    return device_scope(x.draws if isinstance(x, Marginals) else x)


def read_sample(
    x: Any,
    weights: Any = None,
    groups: Any = None,
    backend: str = "auto",
    nan_policy: str = "raise",
    copy: bool = False,
    blocks: bool = False,
    times: bool = False,
) -> tuple[Sample, Layout]:
    """With `blocks`, the caller can work on a sample in pieces, such as Dask input.

    With `times` it takes dates and durations, and passes options and results through the layout.
    """
    check_choice("nan_policy", nan_policy, ("raise", "omit"))
    if blocks and is_dask(x):
        from .blocks import read_blocks  # which imports Dask

        return read_blocks(x, weights, groups, backend, nan_policy)
    table, clocks = with_clocks(
        _stack_columns(x.draws, backend)
        if isinstance(x, Marginals)
        else read_table(x, "x", times=times)
    )
    batch, n = batch_and_length(table.shape)
    columns, device = table.columns, not isinstance(table.columns[0], np.ndarray)
    if weights is not None:
        weights = aligned(weights, x.draws if isinstance(x, Marginals) else x, "weights")
    weights = read_weights(weights, table, batch, n)
    backend = choose(backend, device, len(columns[0]), len(columns))
    scalar = len(table.shape) == 1 or isinstance(x, Marginals)
    layout = Layout(batch, scalar, device, table.names, table.masked, integers=table.integers)
    layout = layout._replace(clocks=clocks)
    if isinstance(x, Marginals):
        layout = layout._replace(names=None, columns=table.names)
    rows = Rows.of_counts(columns, [n] * math.prod(batch), weights)
    if groups is not None:
        if batch:
            refuse("groups", "a batch")
        if (several := label_columns(groups)) is None:
            groups = aligned(groups, x, "groups")
        else:
            groups = [aligned(column, x, "groups") for column in several]
        at_once = several is not None or device or on_gpu(groups)
        if blocks and not (at_once or fits_a_piece(Sample(rows, backend))):
            sample, labels = grouped_in_pieces(rows, groups, backend, nan_policy)
            return sample, layout._replace(batch=(len(labels),), groups=labels)
        rows, layout = _group(rows, layout, groups, backend, nan_policy)
        layout = layout._replace(codes=layout.codes.copy() if copy else layout.codes)
    elif copy:
        weights = None if rows.weights is None else rows.weights.copy()
        rows = rows._replace(columns=copied(rows.columns), weights=weights)
    if device and backend != "cuda":
        rows = rows.each_array(load("cuda").to_host)
    return Sample(rows, backend, nan_policy), layout


def _stack_columns(draws: Any, backend: str) -> Table:
    if frame_columns(draws, "draws") is not None:
        table = read_table(draws, "draws")
        shape, column = table.shape, np.concatenate(table.columns)
        return Table((column,), (*shape[::-1], 1), None, table.names)
    array = draws if np.ma.isMaskedArray(draws) else numbers(draws, "draws")
    if array.ndim != 2:
        raise ValueError(f"draws must have shape (n, p), not {array.shape}")
    batch_and_length(array.shape)
    names = column_names(draws, "draws")
    if type(array) is not np.ndarray or array.flags.f_contiguous:
        return read_table(array.T[..., None], "draws")._replace(names=names)
    turned = np.empty(array.shape[::-1], array.dtype)

    step = max(256, (1 << 16) // len(turned))  # rows whose cache lines stay while they are read

    def turn(start: int) -> None:
        turned[:, start : start + step] = array[start : start + step].T

    engine = load(choose(backend, False, array.size, 1).replace("cuda", "numpy"))
    engine.each(turn, range(0, len(array), step))
    return read_table(turned[..., None], "draws")._replace(names=names)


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
