"""Samples in a Dask array or data frame. Each pass is a tree reduction over its blocks.

Only summaries and binned values travel, and a bounded number of rows: see `MOST_GATHERED`.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple

import dask
import numpy as np

from gpukde_kernels.rows import Array, Chunk, Host, Rows
from gpukde_kernels.settings import single_threaded

from .._backends import choose, load, on_gpu
from . import pieces
from .arrays import (
    Table,
    batch_and_length,
    device_scope,
    numbers,
    on_host,
    read_table,
    read_weights,
)
from .groups import Census, encode, sort_by_label
from .holders import is_dask
from .layout import Layout
from .sample import Result, Sample

FAN_IN = 8


class _Reader(NamedTuple):
    """Makes a sample of one block: `(x, weights, groups)`, or a frame that holds all three."""

    backend: str
    extras: tuple[bool, bool]  # whether there are weights, and groups
    labels: Host | None = None

    def parts(self, block: Any) -> Sequence[Any]:
        if isinstance(block, tuple):
            return block
        d = block.shape[1] - sum(self.extras)
        weights = block.iloc[:, d] if self.extras[0] else None
        return block.iloc[:, :d], weights, block.iloc[:, -1] if self.extras[1] else None

    def rows(self, block: Any) -> Rows:
        x, weights, _ = self.parts(block)
        table: Table = read_table(x, "x")
        weights = read_weights(weights, table, (), len(table.columns[0]))
        return Rows.of_counts(table.columns, [len(table.columns[0])], weights)

    def census(self, block: Any) -> Census:
        groups = self.parts(block)[2]
        return Census.of(groups, *encode(groups), self.rows(block).weights)

    def sample(self, block: Any) -> Sample:
        rows = self.rows(block)
        if self.labels is not None:
            rows = sort_by_label(rows, *encode(self.parts(block)[2]), self.labels, self.backend)
        if self.backend != "cuda":
            rows = rows.each_array(on_host)
        return Sample(rows, self.backend)


# Dask's dashboard shows these two names.
def gpukde_block(
    function: Callable[[Any], Result], read: Callable[[Any], Any], block: Any
) -> Result:
    token = single_threaded.set(True)  # Dask already runs a task per core
    try:
        with (
            device_scope(block[0] if isinstance(block, tuple) else None),
            np.errstate(all="ignore"),
        ):
            return function(read(block))
    finally:
        single_threaded.reset(token)


def gpukde_merge(merge: Callable[[Result, Result], Result], *results: Result) -> Result:
    with np.errstate(all="ignore"):
        return reduce(merge, results)


class _Blocks(NamedTuple):
    delayed: Sequence[Any]
    read: Callable[[Any], Any]  # makes of a block what `reduce` passes on

    def reduce(
        self, function: Callable[[Any], Result], merge: pieces.Merge[Result], threads: int = 1
    ) -> Result:
        level = [dask.delayed(gpukde_block)(function, self.read, block) for block in self.delayed]
        join = partial(dask.delayed(gpukde_merge), merge)
        while len(level) > 1:
            level = [join(*level[start : start + FAN_IN]) for start in range(0, len(level), FAN_IN)]
        return level[0].compute()

    def take(self, members: Host | slice) -> "_Blocks":
        return self


class BlockSample(pieces.PiecedSample):
    """Pieces that are made in Dask's tasks, whose results may travel, and may be needed again."""

    def __reduce__(self) -> tuple[Any, ...]:
        """The functions sent to workers mention this sample, but never for its blocks."""
        return BlockSample, (
            None,
            (),
            self._like,
            self.backend_name,
            self.counts,
            None,
            self.known_summary,
        )

    def each(self, function: Callable[[Any], object], jobs: Sequence[Any]) -> None:
        load("numpy").each(function, jobs)  # one after another, as Dask has the cores

    def _to_merge(self, values: Array) -> Array:
        return on_host(values)

    @staticmethod
    def _add_each(one: tuple[Array, ...], other: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(map(operator.add, one, other))

    def gathered(self) -> Sample:
        if self.counts.sum() > pieces.MOST_GATHERED:
            raise ValueError(
                "this needs all the samples in one place, so it does not take Dask input of "
                "this size; call .compute() on x first, or on a random part of it"
            )
        return super().gathered()

    def chunks(self, absent: bool = False) -> Iterator[Chunk]:
        return self.gathered().chunks(absent)


def read_blocks(
    x: Any, weights: Any, groups: Any, backend: str, nan_policy: str
) -> tuple[Sample, Layout]:
    if not hasattr(x, "_meta"):
        raise TypeError(f"x is a Dask {type(x).__name__}; pass a Dask array or data frame")
    frame = not hasattr(x, "chunks")
    with device_scope(x._meta):
        table = read_table(
            x._meta if frame else np.zeros_like(x._meta, shape=(0, *x.shape[1:])), "x"
        )
    size = np.nan if frame else x.shape[0]
    if len(table.shape) > 2:
        raise ValueError("a Dask array must have shape (n,) or (n, d); use groups= for a batch")
    if not np.isnan(size):
        batch_and_length(x.shape)
    named = None
    if not frame:  # Dask's own conversions would lose masks, missing labels and their order
        if weights is not None and not is_dask(weights):
            masked = np.ma.isMaskedArray(weights)
            weights = numbers(weights.filled(0) if masked else weights, "weights")
        if groups is not None and not is_dask(groups):
            named, codes = encode(groups)
            codes = on_host(codes)
            groups = np.where(codes < 0, np.nan, codes) if (codes < 0).any() else codes
    extras = {"weights": weights, "groups": groups}
    blocks = (_frame_blocks if frame else _array_blocks)(x, extras)

    device, d = on_gpu(x._meta), len(table.columns)
    backend = choose(backend, device, 0 if np.isnan(size) else int(size), d)
    in_tasks = "cpu" if backend == "auto" and load(backend).name == "cpu" else backend
    reader = _Reader(in_tasks, (weights is not None, groups is not None))
    layout = Layout((), len(table.shape) == 1, device, table.names, integers=table.integers)
    if groups is not None:
        labels = _Blocks(blocks, reader.census).reduce(copy, Census.merge).checked(nan_policy)
        reader = reader._replace(labels=labels)
        layout = layout._replace(batch=(len(labels),), groups=labels if named is None else named)
    like = Rows.of_counts(
        table.columns, [0], None if weights is None else table.columns[0].astype(float)
    )
    counts = None if np.isnan(size) or groups is not None else np.array([size])
    source, steps = _Blocks(blocks, reader.sample), (partial(pieces.cut, 1),)
    return BlockSample(source, steps, like, backend, counts, nan_policy), layout


def _array_blocks(x: Any, extras: dict[str, Any]) -> list[Any]:
    import dask.array as da

    x = x.rechunk({1: -1}) if x.ndim == 2 else x
    parts = [x.to_delayed().ravel()]
    for name, extra in extras.items():
        if extra is not None:
            extra = da.asarray(extra)
            if extra.ndim != 1 or extra.shape[0] < x.shape[0] or extra.shape[0] > x.shape[0]:
                raise ValueError(
                    f"{name} has the wrong length: shape {extra.shape} for x of shape {x.shape}"
                )
            if not np.isnan(extra.shape[0] + x.shape[0]):
                extra = extra.rechunk(x.chunks[:1])
            if extra.numblocks[0] != x.numblocks[0]:
                raise ValueError(
                    f"{name} and x have different chunks; call compute_chunk_sizes() on them"
                )
        parts.append([None] * len(parts[0]) if extra is None else extra.to_delayed())
    return list(zip(*parts, strict=True))


def _frame_blocks(x: Any, extras: dict[str, Any]) -> list[Any]:
    """One frame, because Dask may partition separate ones differently when it optimises them."""
    x = x.to_frame() if x.ndim == 1 else x
    for name, extra in extras.items():
        if extra is not None:
            if not (is_dask(extra) and hasattr(extra, "to_frame")):
                raise TypeError(
                    f"with a Dask data frame, {name} must be a single column of the same frame"
                )
            x = x.assign(**{f"gpukde {name}": extra})
    return x.to_delayed()
