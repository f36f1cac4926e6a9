"""Samples in a Dask array or data frame. Each pass is a tree reduction over its blocks.

Every task reads its block as an ordinary `Sample`, so the estimators do not know the difference.
Only summaries and binned values travel, and a bounded number of rows: see `MOST_GATHERED`.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import dask
import numpy as np

from gpukde_kernels.interface import Lattice, Summary, Tally
from gpukde_kernels.rows import Array, Chunk, Host, Rows
from gpukde_kernels.settings import single_threaded
from gpukde_kernels.summaries import absorb

from .._backends import choose, load, on_gpu
from .arrays import (
    Table,
    batch_and_length,
    beside,
    device_scope,
    numbers,
    on_host,
    read_table,
    read_weights,
)
from .groups import check_labelled, declared_order, encode, in_label_order, sort_by_code
from .holders import is_dask
from .layout import Layout
from .sample import Result, Sample, Window

FAN_IN = 8
MOST_GATHERED = 1 << 20  # rows of stragglers, or of small groups whose quantiles are exact


class _Census(NamedTuple):
    labels: Host
    order: list[Any] | None  # of the categories, if they have one
    unlabelled: int  # among the rows that count

    def merge(self, other: "_Census") -> "_Census":
        both = [labels for labels in (self.labels, other.labels) if len(labels)]
        labels = np.unique(np.concatenate(both)) if both else self.labels
        order = [*dict.fromkeys([*(self.order or ()), *(other.order or ())])]
        return _Census(labels, order or None, self.unlabelled + other.unlabelled)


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

    def census(self, block: Any) -> _Census:
        groups = self.parts(block)[2]
        labels, codes = encode(groups)
        weights = self.rows(block).weights
        unlabelled = codes < 0 if weights is None else (beside(codes, weights) < 0) & (weights != 0)
        return _Census(labels, declared_order(groups), int(unlabelled.sum()))

    def __call__(self, block: Any) -> Sample:
        rows = self.rows(block)
        if self.labels is not None:
            labels, codes = encode(self.parts(block)[2])
            ranks = np.argsort(self.labels)
            found = ranks[self.labels[ranks].searchsorted(labels)] if len(labels) else []
            places = np.r_[found, -1].astype(int)
            rows = sort_by_code(rows, beside(places, codes)[codes], len(self.labels), self.backend)
        if self.backend != "cuda":
            rows = rows.each_array(on_host)
        return Sample(rows, self.backend)


# Dask's dashboard shows these two names.
def gpukde_block(function: Callable[[Any], Result], block: Any) -> Result:
    token = single_threaded.set(True)  # Dask already runs a task per core
    try:
        with (
            device_scope(block[0] if isinstance(block, tuple) else None),
            np.errstate(all="ignore"),
        ):
            return function(block)
    finally:
        single_threaded.reset(token)


def gpukde_merge(merge: Callable[[Result, Result], Result], *results: Result) -> Result:
    with np.errstate(all="ignore"):
        return reduce(merge, results)


def _tree(blocks: Sequence[Any], function: Any, merge: Any) -> Any:
    level = [dask.delayed(gpukde_block)(function, block) for block in blocks]
    join = partial(dask.delayed(gpukde_merge), merge)
    while len(level) > 1:
        level = [join(*level[start : start + FAN_IN]) for start in range(0, len(level), FAN_IN)]
    return level[0].compute()


def _add_each(one: tuple[Host, ...], other: tuple[Host, ...]) -> tuple[Host, ...]:
    return tuple(a + b for a, b in zip(one, other, strict=True))


def _add_summaries(one: Summary, other: Summary) -> Summary:
    total = Summary(*(part.copy() for part in one))  # Dask may need its inputs again
    absorb(total, slice(None), other)
    return total


class BlockSample(Sample):
    def __init__(
        self,
        blocks: Sequence[Any],
        steps: tuple[Any, ...],
        like: Rows,
        backend_name: str,
        counts: Host | None,
        nan_policy: str | None = None,
        summary: Summary | None = None,
    ) -> None:
        """`steps` lead from a block to its sample. `like` has its types, and no rows."""
        self._blocks, self._steps, self._like = blocks, steps, like
        self.backend_name, self.known_summary, self._nan_policy = backend_name, summary, nan_policy
        self.counts = (
            self.reduce(lambda block: block.counts, operator.add) if counts is None else counts
        )
        self.members, self.d, self.weight_unit = len(self.counts), len(like.columns), 1.0

    def __getstate__(self) -> dict[str, Any]:
        """The functions sent to workers mention this sample, but never for its blocks."""
        return {**vars(self), "_blocks": (), "_steps": ()}

    def __copy__(self) -> "BlockSample":
        twin = object.__new__(BlockSample)
        vars(twin).update(vars(self))
        return twin

    @property
    def rows(self) -> Rows:  # type: ignore[override]
        raise ValueError(
            "this needs all the samples in one place, so it does not take Dask input; "
            "call .compute() on x first, or on a random part of it"
        )

    @property
    def like(self) -> Rows:
        return self._like

    def each(self, function: Callable[[Any], object], jobs: Sequence[Any]) -> None:
        load("numpy").each(function, jobs)  # one after another, as Dask has the cores

    def sortable(self, most: int) -> Host:
        small = self.counts <= most
        return small & (self.counts[small].sum() <= MOST_GATHERED)

    def reduce(
        self, function: Callable[[Sample], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        steps = (*self._steps, function)
        return _tree(self._blocks, partial(reduce, lambda value, step: step(value), steps), merge)

    def summarize(self, window: Window | None = None) -> Summary:
        return self.reduce(lambda block: block.summarize(window), _add_summaries)

    def _spread(self, lattice: Lattice, *how: Any) -> tuple[Array, Tally]:
        def spread(block: Sample) -> tuple[Host, ...]:
            values, tally = block._spread(lattice, *how)
            return block.backend.to_host(values), *tally

        values, *tally = self.reduce(spread, _add_each)
        return self.backend.asarray(values), Tally(*tally)

    def _derive(self, change: Callable[[Rows], Rows], summary: Summary | None = None) -> Sample:
        def step(block: Sample) -> Sample:
            return Sample(change(block.rows), block.backend_name)

        counted = self._like._replace(first=np.zeros(self.members, np.int64), last=self.counts)
        like = change(counted)
        steps = (*self._steps, step)
        return BlockSample(self._blocks, steps, like, self.backend_name, like.counts, None, summary)

    def _amend(self, change: Callable[[Rows], Rows]) -> None:
        self._steps += (lambda block: Sample(change(block.rows), block.backend_name),)
        empty = np.zeros(self.members, np.int64)
        self._like = change(self._like._replace(first=empty, last=empty))

    def transform(self, change: Callable[[Chunk], Chunk], absent: bool = False) -> Sample:
        _ = self.summary  # which checks the rows
        empty = np.zeros(self.members, np.int64)
        like = Sample(self._like._replace(first=empty, last=empty), self.backend_name)
        steps = (*self._steps, lambda block: block.transform(change, absent))
        return BlockSample(
            self._blocks, steps, like.transform(change).rows, self.backend_name, None
        )

    def nearby(self) -> Sample:
        if self.counts.sum() > MOST_GATHERED:
            return self

        def rows(block: Sample) -> list[Chunk]:
            return [block.whole().each_array(block.backend.to_host)] if block.counts.any() else []

        chunks = [
            chunk.each_array(self.backend.asarray) for chunk in self.reduce(rows, operator.add)
        ]
        return self.collect([Chunk.join(self.xp, chunks)] if chunks else [])

    def probe(self, size: int) -> tuple[Host, Host]:
        return self.draw_evenly(size), np.ones((self.members, size))

    def draw_evenly(self, size: int) -> Host:
        def draw(block: Sample) -> tuple[Host, Host]:
            weight, points = block.summary.weight, np.zeros((block.members, size, block.d))
            if weight.any():
                points[weight > 0] = block.take(np.flatnonzero(weight)).draw_evenly(size)
            return weight[:, None], points

        def mix(one: tuple[Host, Host], other: tuple[Host, Host]) -> tuple[Host, Host]:
            total = one[0] + other[0]
            marks = (np.arange(size) + 0.5) / size * total
            places = np.where(marks < one[0], marks / one[0], 1 + (marks - one[0]) / other[0])
            index = np.nan_to_num(places * size).astype(int).clip(0, 2 * size - 1)
            return total, np.take_along_axis(np.hstack([one[1], other[1]]), index[..., None], 1)

        return self.reduce(draw, mix)[1]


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
    blocks = (_frame_blocks if frame else _array_blocks)(x, {"weights": weights, "groups": groups})

    device, d = on_gpu(x._meta), len(table.columns)
    backend = choose(backend, device, 0 if np.isnan(size) else int(size), d)
    in_tasks = "cpu" if backend == "auto" and load(backend).name == "cpu" else backend
    reader = _Reader(in_tasks, (weights is not None, groups is not None))
    layout = Layout((), len(table.shape) == 1, device, table.names, integers=table.integers)
    if groups is not None:
        labels, order, missing = _tree(blocks, reader.census, _Census.merge)
        labels = labels[in_label_order(labels, order)]
        check_labelled(len(labels), missing, nan_policy)
        reader = reader._replace(labels=labels)
        layout = layout._replace(batch=(len(labels),), groups=labels if named is None else named)
    like = Rows.of_counts(
        table.columns, [0], None if weights is None else table.columns[0].astype(float)
    )
    counts = None if np.isnan(size) or groups is not None else np.array([size])
    return BlockSample(blocks, (reader,), like, backend, counts, nan_policy), layout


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
                    f"with a Dask data frame, {name} must be a column of the same frame"
                )
            x = x.assign(**{f"gpukde {name}": extra})
    return x.to_delayed()
