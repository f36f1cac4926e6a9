"""Samples that are never whole: each pass makes them again, a piece at a time.

Each piece is an ordinary `Sample` with every member, and a pass merges its results for the pieces.
So wrapped, sheared, mirrored and grouped rows need no copy of the samples, and Dask needs no code
above this layer.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np

from gpukde_kernels.costs import Costs
from gpukde_kernels.interface import Lattice, Summary, Tally
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Chunk, Host, Rows
from gpukde_kernels.summaries import absorb

from .sample import Result, Sample, Window

PIECE_VALUES = 1 << 22  # 32 MB, and as much again while a piece is put together
MOST_GATHERED = 1 << 20  # rows of stragglers, or of small groups whose quantiles are exact
PORTION_CELLS = 1 << 22  # 32 MB, binned for several members at once to spare whole passes

Step = Callable[[Any], Iterable[Sample]]  # cuts a piece into one or more new ones
Change = Callable[[Chunk], Chunk]


class Source(Protocol):
    def reduce(
        self, function: Callable[[Any], Result], merge: Callable[[Result, Result], Result]
    ) -> Result: ...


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

    def then(self, step: Step, like: Rows, counts: Host | None) -> "PiecedSample":
        """What one more step makes of these pieces."""
        return type(self)(self._source, (*self._steps, step), like, self.backend_name, counts)

    @property
    def like(self) -> Rows:
        return self._like

    @property
    def costs(self) -> Costs:
        return self.backend.costs._replace(portion=max(self.backend.costs.portion, PORTION_CELLS))

    def sortable(self, most: int) -> Host:
        small = self.counts <= most
        return small & (self.counts[small].sum() <= MOST_GATHERED)

    def reduce(
        self, function: Callable[[Sample], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return self._source.reduce(partial(_through, self._steps, function, merge), merge)

    def summarize(self, window: Window | None = None) -> Summary:
        return self.reduce(lambda piece: piece.summarize(window), _add_summaries)

    def _spread(self, lattice: Lattice, *how: Any) -> tuple[Array, Tally]:
        def spread(piece: Sample) -> tuple[Array, ...]:
            values, tally = piece._spread(lattice, *how)
            return self._to_merge(values), *tally

        values, *tally = self.reduce(spread, self._add_each)
        return self.backend.asarray(values), Tally(*tally)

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

    def transform(self, change: Change, absent: bool = False) -> Sample:
        self.check()
        like = self._empty().transform(change).rows
        step = partial(changed_pieces, change, absent, 1.0)
        return self.then(step, like, self.counts if absent else None)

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
        for piece in _pieces(self._steps, self._source):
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
    small = growth * sample.counts.sum() * (sample.d + 1) <= PIECE_VALUES
    return small and not isinstance(sample, PiecedSample)


def in_pieces(sample: Sample) -> PiecedSample:
    """The same rows, of which `transform` makes no copy."""
    if isinstance(sample, PiecedSample):
        return sample
    like, summary = sample.rows.each_array(lambda array: array[:0]), sample.summary()
    return PiecedSample(sample, (), like, sample.backend_name, sample.counts, None, summary)


def mapped(sample: Sample, change: Change) -> Sample:
    """The rows after a change that keeps them row for row. Many rows are not copied."""
    return (sample if fits_a_piece(sample) else in_pieces(sample)).transform(change, absent=True)


def with_added(sample: Sample, make: Change, growth: float) -> Sample:
    """The rows in place, and about `growth` times as many that `make` gives for their chunks."""
    pieces = in_pieces(sample)
    more: Step = partial(changed_pieces, make, False, growth)
    if fits_a_piece(sample, growth):
        more = partial(_always, sample.transform(make))
    like = pieces._empty().transform(make).rows
    result = pieces.then(partial(_itself_and, more), like, np.int64(sample.counts * (1 + growth)))
    return result.gathered() if fits_a_piece(sample, 1 + growth) else result


def changed_pieces(change: Change, absent: bool, growth: float, block: Sample) -> Iterator[Sample]:
    """The step that applies `change`, which leaves about `growth` times the rows, to each chunk."""
    backend, width = block.backend, block.d + 1
    size = max(16, int(min(4 * backend.costs.chunk, PIECE_VALUES) / width / max(growth, 1)))
    jobs, made = list(block.rows.split(size)), list[Chunk]()
    together = max(1, PIECE_VALUES // 2 // (4 * backend.costs.chunk))

    def run(number: int) -> None:
        members, rows = jobs[number]
        (chunk,) = rows.chunks(backend, size)
        chunk = chunk._replace(member=chunk.member + members.start)
        done[number] = change(chunk if absent else chunk.present())

    for start in in_steps(range(0, len(jobs), together)):
        numbers, done = range(start, min(start + together, len(jobs))), dict[int, Chunk]()
        backend.each(run, numbers)
        made += [done.pop(number) for number in numbers]
        values = width * sum(len(chunk.columns[0]) for chunk in made)
        if values >= PIECE_VALUES * 0.9 or numbers.stop == len(jobs):
            piece, made = block.collect(made), []
            yield piece
    if not jobs:
        yield block.transform(change)


def _itself_and(more: Step, block: Sample) -> Iterator[Sample]:
    yield block
    yield from more(block)


def _always(piece: Sample, block: Sample) -> list[Sample]:
    return [piece]


def _viewed(change: Callable[[Rows], Rows], block: Sample) -> list[Sample]:
    return [Sample(change(block.rows), block.backend_name)]


def _pieces(steps: tuple[Step, ...], block: Any) -> Iterator[Sample]:
    if not steps:
        yield block
        return
    for piece in steps[0](block):
        yield from _pieces(steps[1:], piece)


def _through(
    steps: tuple[Step, ...],
    function: Callable[[Sample], Result],
    merge: Callable[[Result, Result], Result],
    block: Any,
) -> Result:
    return reduce(merge, map(function, _pieces(steps, block)))


def _add_summaries(one: Summary, other: Summary) -> Summary:
    total = Summary(*map(copy, one))  # Dask may need its inputs again
    absorb(total, slice(None), other)
    return total
