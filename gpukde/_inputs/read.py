"""From the caller's samples, weights and groups to a `Sample`, and from results back again."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpukde_kernels.rows import Rows

from .._backends import choose, load, on_gpu
from .arrays import (
    batch_and_length,
    beside,
    device_scope,
    read_table,
    read_weights,
    with_clocks,
)
from .chains import pooled
from .draws import Batch
from .grouped import grouped_in_pieces
from .groups import check_labelled, encode, label_columns, sort_by_code
from .holders import is_dask
from .labels import aligned
from .layout import Layout
from .matrix import copied
from .options import check_choice, refuse
from .pieces import fits_a_piece
from .sample import Sample


def scope_of(x: Any) -> AbstractContextManager[Any]:
    """The context in which to read `x`: that of its GPU, if it is on one."""
    return device_scope(x.table.columns[0] if isinstance(x, Batch) else x)


def read_sample(
    x: Any,
    weights: Any = None,
    groups: Any = None,
    backend: str = "auto",
    nan_policy: str = "raise",
    copy: bool = False,
    blocks: bool = False,
    times: bool = False,
    name: str = "weights",
) -> tuple[Sample, Layout]:
    """With `blocks`, the caller can work on a sample in pieces, such as Dask input.

    With `times` it takes dates and durations, and passes options and results through the layout.
    `name` is what an error calls the weights.
    """
    check_choice("nan_policy", nan_policy, ("raise", "omit"))
    x, weights, groups = map(pooled, (x, weights, groups))
    if blocks and is_dask(x):
        from .blocks import read_blocks  # which imports Dask

        return read_blocks(x, weights, groups, backend, nan_policy)
    table, clocks = with_clocks(
        x.table if isinstance(x, Batch) else read_table(x, "x", times=times)
    )
    batch, n = batch_and_length(table.shape)
    columns, device = table.columns, not isinstance(table.columns[0], np.ndarray)
    if weights is not None:
        weights = aligned(weights, x, "weights")
    weights = read_weights(weights, table, batch, n, name)
    backend = choose(backend, device, len(columns[0]), len(columns))
    scalar = len(table.shape) == 1 or (isinstance(x, Batch) and len(columns) == 1)
    layout = Layout(
        batch,
        scalar,
        device,
        table.names,
        table.masked,
        columns=x.labels if isinstance(x, Batch) else None,
        integers=table.integers,
        clocks=clocks,
    )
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
        rows = Rows(copied(rows.columns), weights, rows.first, rows.last)
    if device and backend != "cuda":
        rows = rows.each_array(load("cuda").to_host)
    return Sample(rows, backend, nan_policy), layout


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
