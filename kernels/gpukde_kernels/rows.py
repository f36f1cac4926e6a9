"""Samples as the primitives take them, and how to cut them into pieces."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .arrays import Array as Array
from .arrays import Host as Host
from .progress import in_steps


def total(counts: Host) -> int:
    """The sum of a count per member. For a single one, NumPy's takes ten times as long."""
    return int(counts[0]) if len(counts) == 1 else int(counts.sum())


def matrix_of(columns: Sequence[Array]) -> Host | None:
    """The host matrix whose rows these columns were cut from, if there is one."""
    first = columns[0]
    if not isinstance(first, np.ndarray) or first.base is None:
        return None
    if len({(id(x.base), x.dtype, x.strides, x.shape) for x in columns}) > 1:
        return None
    if (np.diff([x.ctypes.data for x in columns]) != first.itemsize).any():
        return None
    return as_strided(first, (len(first), len(columns)), (first.strides[0], first.itemsize))


class Chunk(NamedTuple):
    """A few rows in float64, for array operations."""

    columns: list[Array]
    weights: Array | None
    member: Array  # per row, or a single int when they all share it

    @classmethod
    def join(cls, xp: Any, chunks: Sequence["Chunk"]) -> "Chunk":
        """One chunk, in the order of its members. All have a member per row, or the same int.

        Rows without weights weigh 1 beside rows with them.
        """
        order: Any = slice(None)
        member = chunks[0].member
        if not isinstance(member, int):
            member = xp.concatenate([chunk.member for chunk in chunks])
            order = xp.argsort(member, kind="stable")
            member = member[order]
        by_axis = zip(*(chunk.columns for chunk in chunks), strict=True)
        columns = [xp.concatenate(parts)[order] for parts in by_axis]
        if all(chunk.weights is None for chunk in chunks):
            return cls(columns, None, member)
        weights = [xp.ones(len(c.columns[0])) if c.weights is None else c.weights for c in chunks]
        return cls(columns, xp.concatenate(weights)[order], member)

    def each_array(self, function: Callable[[Array], Array]) -> "Chunk":
        weights = None if self.weights is None else function(self.weights)
        member = self.member if isinstance(self.member, int) else function(self.member)
        return Chunk(list(map(function, self.columns)), weights, member)

    def counts(self, backend: Any, members: int) -> Host:
        if isinstance(self.member, int) or not len(self.member):
            counts = np.zeros(members, np.int64)
            counts[self.member if isinstance(self.member, int) else 0] = len(self.columns[0])
            return counts
        return backend.to_host(backend.xp.bincount(self.member, minlength=members))

    def keep(self, mask: Array) -> "Chunk":
        if mask.all():
            return self
        index = mask.nonzero()[0]
        return self.each_array(lambda array: array[index])

    def present(self) -> "Chunk":
        """Without the rows of weight zero."""
        return self if self.weights is None else self.keep(self.weights > 0)

    def within(self, low: Array, high: Array) -> Array:
        """Which rows have `low <= x <= high` on every axis; the limits are `(members, d)`."""
        inside = None
        for axis, x in enumerate(self.columns):
            between = (x >= low[self.member, axis]) & (x <= high[self.member, axis])
            inside = between if inside is None else inside & between
        return inside


class Rows(NamedTuple):
    """The caller's data, in place. Member `m` owns rows `first[m]` to `last[m]`.

    Columns and weights are 1-D, of any real type, stride and byte order, and never written to.
    They are all on the host or all on one device. Members may be empty, and may overlap.
    """

    columns: tuple[Array, ...]
    weights: Array | None
    first: Host
    last: Host

    @classmethod
    def of_counts(cls, columns: Any, counts: Any, weights: Array | None = None) -> "Rows":
        """Members that follow each other, with these numbers of rows."""
        counts = np.asarray(counts, np.int64)
        last = counts.cumsum()
        return cls(tuple(columns), weights, last - counts, last)

    @property
    def counts(self) -> Host:
        return self.last - self.first

    def each_array(self, function: Callable[[Array], Array]) -> "Rows":
        weights = None if self.weights is None else function(self.weights)
        return Rows(tuple(map(function, self.columns)), weights, self.first, self.last)

    def take(self, members: Any) -> "Rows":
        return Rows(self.columns, self.weights, self.first[members], self.last[members])

    def split(self, size: int) -> Iterator[tuple[slice, "Rows"]]:
        """Pieces of `size` rows, each with the slice of members that it covers."""
        if len(self.first) == 1:  # the common case, without the cost of array operations
            stop = int(self.last[0])
            for start in range(int(self.first[0]), stop, size):
                ends = np.array([start]), np.array([min(start + size, stop)])
                yield slice(0, 1), Rows(self.columns, self.weights, *ends)
            return
        if 0 < total(self.counts) <= size and self.counts.all():
            yield slice(0, len(self.first)), self
            return
        last = self.counts.cumsum()
        first = last - self.counts
        for start in range(0, int(last[-1]) if len(last) else 0, size):
            members = slice(
                int(last.searchsorted(start, "right")), int(first.searchsorted(start + size))
            )
            head = np.maximum(start - first[members], 0)
            tail = np.maximum(last[members] - start - size, 0)
            ends = self.first[members] + head, self.last[members] - tail
            yield members, Rows(self.columns, self.weights, *ends)

    def stretches(self, size: int) -> Iterator["Rows"]:
        """The same pieces, but each with every member; one at least."""
        counts, first = self.counts, self.first
        before = counts.cumsum() - counts
        for stop in in_steps(range(size, max(total(counts), 1) + size, size)):
            last = self.first + np.minimum(np.maximum(stop - before, 0), counts)
            yield Rows(self.columns, self.weights, first, last)
            first = last

    def packed(self) -> "Rows":
        """The same members, with no other rows before or between them. A view where possible."""
        counts = self.counts
        if len(counts) == 1 and counts[0] == len(self.columns[0]):
            return self
        last = counts.cumsum()
        skipped = self.last - last if len(last) == 1 else (self.last - last)[counts > 0]
        start = int(skipped[0]) if len(skipped) else 0
        index: Any = slice(start, start + int(last[-1]))
        if len(skipped) > 1 and (skipped != start).any():
            index = np.arange(last[-1]) + np.repeat(self.last - last, counts)
        weights = None if self.weights is None else self.weights[index]
        return Rows(tuple(column[index] for column in self.columns), weights, last - counts, last)

    def as_chunk(self, backend: Any, first_member: int = 0) -> Chunk:
        def load(array: Array) -> Array:
            if isinstance(array, np.ndarray):
                array = np.ascontiguousarray(array, np.float64)
            return backend.asarray(array).astype(np.float64, copy=False)

        rows, member = self.packed().each_array(load), first_member
        if len(rows.first) > 1:
            member = backend.asarray((member + np.arange(len(rows.first))).repeat(rows.counts))
        return Chunk(list(rows.columns), rows.weights, member)

    def chunks(self, backend: Any, size: int) -> Iterator[Chunk]:
        for members, piece in self.split(size):
            yield piece.as_chunk(backend, members.start)
