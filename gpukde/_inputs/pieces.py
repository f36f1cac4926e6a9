"""Samples that are never whole: each pass makes them again, a piece at a time.

Each piece is an ordinary `Sample` with every member, and a pass merges its results for the pieces.
So wrapped, sheared, mirrored and grouped rows need no copy of the samples, and Dask needs no code
above this layer.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpukde_kernels.costs import Costs
from gpukde_kernels.interface import Lattice, Summary, Tally
from gpukde_kernels.maps import Moves, Remap
from gpukde_kernels.rows import Array, Chunk, Host, Rows
from gpukde_kernels.summaries import absorb

from .sample import Result, Sample, Window

PIECE_VALUES = 1 << 22  # 32 MB: a sample this small is copied once, and no piece is larger
MOST_THREADS = 16  # each holds a piece, and what is made of it
MOST_GATHERED = 1 << 20  # rows of stragglers, or of small groups whose quantiles are exact
PORTION_CELLS = 1 << 22  # 32 MB, binned for several members at once to spare whole passes

Step = Callable[[Sample], Iterable[Sample]]  # cuts a piece into one or more new ones
Merge = Callable[[Result, Result], Result]


class Source(Protocol):
    def reduce(
        self, function: Callable[[Sample], Result], merge: Merge[Result], threads: int
    ) -> Result:
        """`function` of each block, merged in order."""

    def take(self, members: Host | slice) -> "Source":
        """The same, but it may leave all other members empty."""


class InMemory(NamedTuple):
    """Rows in place, as a block for each thread."""

    sample: Sample
    members: Host | None  # those of its own that are still wanted; None if they are yet to be made

    def reduce(
        self, function: Callable[[Sample], Result], merge: Merge[Result], threads: int
    ) -> Result:
        def of_share(rows: Rows) -> Result:
            return function(Sample(rows, self.sample.backend_name))

        return reduce(merge, self.sample.backend.in_shares(of_share, self.sample.rows, threads))

    def take(self, members: Host | slice) -> "InMemory":
        if self.members is None:
            return self
        rows, kept = self.sample.rows, self.members[members]
        last = rows.first.copy()
        last[kept] = rows.last[kept]
        return InMemory(Sample(rows._replace(last=last), self.sample.backend_name), kept)


class PiecedSample(Sample):
    """The pieces that `steps` make of the blocks of `source`. It has no `rows` of its own.

    `like` has the pieces' types and no rows. Its `counts` may be estimates, for planning.
    """

    def __init__(
        self,
        source: Source,
        steps: tuple[Step, ...],
        like: Rows,
        backend_name: str,
        counts: Host | None,
        nan_policy: str | None = None,
        summary: Summary | None = None,
    ) -> None:
        self._source, self._steps, self._like = source, steps, like
        self.backend_name, self.known_summary, self._nan_policy = backend_name, summary, nan_policy
        self.counts = self._count() if counts is None else counts
        self.members, self.d, self.weight_unit = len(self.counts), len(like.columns), 1.0

    def __copy__(self) -> "PiecedSample":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return Sample, (self.gathered().rows, self.backend_name, None, self.known_summary)

    def _count(self) -> Host:
        return self.reduce(lambda piece: piece.counts, operator.add)

    def then(
        self,
        step: Step,
        like: Rows,
        counts: Host | None,
        box: Callable[[Window], Window] | None = None,
    ) -> "PiecedSample":
        """What one more step makes of these pieces. `box` says where it takes the rows of a box."""
        result = type(self)(self._source, (*self._steps, step), like, self.backend_name, counts)
        if box is not None and (self.known_summary or self.known_box):
            result.known_box = box(self.box())
        return result

    @property
    def like(self) -> Rows:
        return self._like

    @property
    def costs(self) -> Costs:
        return self.backend.costs._replace(portion=max(self.backend.costs.portion, PORTION_CELLS))

    def sortable(self, most: int) -> Host:
        small = self.counts <= most
        return small & (self.counts[small].sum() <= MOST_GATHERED)

    def reduce(self, function: Callable[[Sample], Result], merge: Merge[Result]) -> Result:
        steps = self._steps
        return self._source.reduce(
            lambda block: reduce(merge, map(function, _pieces(steps, block))), merge, MOST_THREADS
        )

    def _take(self, members: Host | slice) -> Sample:
        taken = super()._take(members)
        if isinstance(taken, PiecedSample):
            taken._source = self._source.take(members)
        return taken

    def _summarize(self, window: Window | None) -> Summary:
        return self.reduce(lambda piece: piece.summarize(window), add_summaries)

    def _spread(self, lattice: Lattice, *how: Any) -> tuple[Array, Tally]:
        def spread(block: Sample) -> tuple[Array, ...]:
            values, tally = self._spread_block(block, lattice, *how)
            return self._to_merge(values), *tally

        lattices = 2 + 2 * PORTION_CELLS // (self.members * math.prod(how[0]))
        tally: list[Any]
        values, *tally = self._source.reduce(spread, self._add_each, min(lattices, MOST_THREADS))
        return self.backend.asarray(values), Tally(*tally)

    def _spread_block(self, block: Sample, lattice: Lattice, *how: Any) -> tuple[Array, Tally]:
        return block.backend.spread_pieces(
            lambda: (piece.rows for piece in _pieces(self._steps, block)), lattice, *how
        )

    def _to_merge(self, values: Array) -> Array:
        return values

    @staticmethod
    def _add_each(one: tuple[Array, ...], other: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(map(operator.iadd, one, other))

    def _derive(self, change: Callable[[Rows], Rows], summary: Summary | None = None) -> Sample:
        counted = change(self._like._replace(first=0 * self.counts, last=self.counts))
        derived = self.then(partial(_viewed, change), counted, counted.counts)
        derived.known_summary = summary
        return derived

    def _amend(self, change: Callable[[Rows], Rows]) -> None:
        self._steps += (partial(_viewed, change),)
        self._like = change(self._empty().rows)

    def _empty(self) -> Sample:
        none = np.zeros(self.members, np.int64)
        return Sample(self._like._replace(first=none, last=none), self.backend_name)

    def transform(self, change: Callable[[Chunk], Chunk], absent: bool = False) -> Sample:
        self.check()
        like = self._empty().transform(change).rows
        return self.then(partial(_changed, change, absent), like, self.counts if absent else None)

    def nearby(self) -> Sample:
        return self if self.counts.sum() > MOST_GATHERED else self.gathered()

    def gathered(self) -> Sample:
        self.check()

        def rows(piece: Sample) -> list[Chunk]:
            return [piece.whole().each_array(self._to_merge)] if piece.counts.any() else []

        found = self.reduce(rows, operator.add)
        chunks = [chunk.each_array(self.backend.asarray) for chunk in found]
        return self.collect([Chunk.join(self.xp, chunks)] if chunks else [])

    def chunks(self, absent: bool = False) -> Iterator[Chunk]:
        self.check()
        assert isinstance(self._source, InMemory)
        for piece in _pieces(self._steps, self._source.sample):
            yield from piece.chunks(absent)

    def probe(self, size: int) -> tuple[Host, Host]:
        return self.draw_evenly(size), np.ones((self.members, size))

    def draw_evenly(self, size: int) -> Host:
        def draw(piece: Sample) -> tuple[Host, Host]:
            weight, points = piece.summary().weight, np.zeros((piece.members, size, piece.d))
            if weight.any():
                points[weight > 0] = piece.take(np.flatnonzero(weight)).draw_evenly(size)
            return weight[:, None], points

        def mix(one: tuple[Host, Host], other: tuple[Host, Host]) -> tuple[Host, Host]:
            total = one[0] + other[0]
            marks = (np.arange(size) + 0.5) / size * total
            places = np.where(marks < one[0], marks / one[0], 1 + (marks - one[0]) / other[0])
            index = np.nan_to_num(places * size).astype(int).clip(0, 2 * size - 1)
            return total, np.take_along_axis(np.hstack([one[1], other[1]]), index[..., None], 1)

        return self.reduce(draw, mix)[1]


def fits_a_piece(sample: Sample, growth: float = 1.0) -> bool:
    """Whether `growth` times the rows are few enough to be copied once and kept."""
    small = growth * sample.size * (sample.d + 1) <= PIECE_VALUES
    return small and not isinstance(sample, PiecedSample)


def in_pieces(sample: Sample, growth: float = 1.0) -> Sample:
    """The same rows, in pieces unless they fit one. Every pass then runs on all threads."""
    if isinstance(sample, PiecedSample) or fits_a_piece(sample, growth):
        return sample
    like, summary = sample.rows.each_array(lambda array: array[:0]), sample.summary()
    source, steps = InMemory(sample, np.arange(sample.members)), (partial(cut, 1),)
    return PiecedSample(source, steps, like, sample.backend_name, sample.counts, None, summary)


def mapped(sample: Sample, change: Callable[[Chunk], Chunk]) -> Sample:
    """The rows after a change that keeps them row for row. Many rows are not copied."""
    return sample.alike(lambda one: in_pieces(one).transform(change, absent=True))


def remapped(sample: Sample, change: Remap) -> Sample:
    """The same for a change that is a primitive."""
    return sample.alike(partial(_remapped_sample, change))


def _remapped_sample(change: Remap, sample: Sample) -> Sample:
    sample.check()
    sample, step = in_pieces(sample), partial(_remapped, change)
    if isinstance(sample, PiecedSample):
        like = step(sample._empty())[0].rows
        return sample.then(step, like, sample.counts, partial(_remapped_box, change))
    return step(sample)[0]


def with_moves(sample: Sample, moves: Moves, growth: float) -> Sample:
    """The rows and their images, of which there are about `growth` times as many."""
    sample, step = in_pieces(sample, 1 + growth), partial(_and_images, moves, growth)
    if isinstance(sample, PiecedSample):
        like = sample.backend.images(sample._empty().rows, moves, 0)
        counts = (sample.counts * (1 + growth)).astype(np.int64)
        return sample.then(step, like, counts, partial(_box_with_images, moves))
    both = sample.rows, sample.backend.images(sample.rows, moves, growth)
    return sample.collect([Chunk.join(sample.xp, [rows.as_chunk(sample.backend) for rows in both])])


def images_alone(sample: Sample, moves: Moves) -> Sample:
    """Without the rows, and for moves that give them few images."""
    sample = in_pieces(sample, np.inf)
    assert isinstance(sample, PiecedSample)
    like = sample.backend.images(sample._empty().rows, moves, 0)
    return sample.then(partial(_images, moves, 1), like, sample.counts)


def _remapped_box(change: Remap, box: Window) -> Window:
    low, high = box[0] - change.origin, box[1] - change.origin
    if change.lower.size:
        inverse = np.linalg.inv(change.lower)
        ends = inverse * low[:, None], inverse * high[:, None]
        low, high = np.minimum(*ends).sum(axis=2), np.maximum(*ends).sum(axis=2)
    # Far from its period, a row is wrapped only as finely as float64 holds it.
    slack = 2 * np.spacing(np.maximum(abs(box[0]), abs(box[1])))
    period = change.origin - slack, change.origin + change.period + slack
    return np.where(change.period > 0, period[0], low), np.where(change.period > 0, period[1], high)


def _box_with_images(moves: Moves, box: Window) -> Window:
    low, high = box[0].copy(), box[1].copy()
    for move, (axis, mirror, amount) in enumerate(zip(*moves[:3], strict=True)):
        first = np.maximum(moves.low[:, move], box[0][:, axis])
        last = np.minimum(moves.high[:, move], box[1][:, axis])
        ends = (
            (2 * amount - last, 2 * amount - first) if mirror else (first + amount, last + amount)
        )
        np.minimum(low[:, axis], ends[0], out=low[:, axis], where=first <= last)
        np.maximum(high[:, axis], ends[1], out=high[:, axis], where=first <= last)
    return low, high


def cut(growth: float, block: Sample) -> Iterator[Sample]:
    """The step that makes pieces, small enough for `growth` times their rows to be made."""
    values = min(PIECE_VALUES, 2 * block.backend.costs.portion)
    size = max(int(values / (block.d + 1) / growth), 16 * block.members)
    for rows in block.rows.stretches(size):
        yield Sample(rows.packed(), block.backend_name)


def _remapped(change: Remap, piece: Sample) -> list[Sample]:
    return [Sample(piece.backend.remap(piece.rows, change), piece.backend_name)]


def _and_images(moves: Moves, growth: float, piece: Sample) -> Iterator[Sample]:
    yield piece
    yield from _images(moves, growth, piece)


def _images(moves: Moves, growth: float, piece: Sample) -> Iterator[Sample]:
    for part in cut(growth, piece) if growth > 1 else [piece]:
        yield Sample(piece.backend.images(part.rows, moves, growth), piece.backend_name)


def _changed(change: Callable[[Chunk], Chunk], absent: bool, piece: Sample) -> list[Sample]:
    return [piece.transform(change, absent)]


def _viewed(change: Callable[[Rows], Rows], block: Sample) -> list[Sample]:
    return [Sample(change(block.rows), block.backend_name)]


def _pieces(steps: tuple[Step, ...], block: Sample) -> Iterator[Sample]:
    if not steps:
        yield block
        return
    for piece in steps[0](block):
        yield from _pieces(steps[1:], piece)


def add_summaries(one: Summary, other: Summary) -> Summary:
    total = Summary(*map(copy, one))  # Dask may need its inputs again
    absorb(total, slice(None), other)
    return total
