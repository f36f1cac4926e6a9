"""Rows with the back end that works on them. Every pass over the data starts here.

Bad values are found by the passes that read the data anyway, so the first pass is also the check.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gpukde_kernels.costs import Costs
from gpukde_kernels.interface import Backend, Lattice, Summary, Tally
from gpukde_kernels.progress import report
from gpukde_kernels.rows import Array, Chunk, Host, Rows, total

from .._backends import load, working
from . import checks, picks

ORDINARY_RANGE = 1e-100, 1e100  # of values whose squares are far from the float limits

Result = TypeVar("Result")
Window = tuple[Host, Host]  # lower and upper corners, (members, d) each


class Sample:
    """The rows of one or more members, in place, and the passes that can be made over them.

    It remembers its summary, and whether its rows have been checked. Where rows stand for
    several copies, `squares` has the same rows, weighted by the sum of the copies' squared weights.
    """

    squares: "Sample | None" = None
    known_box: Window | None = None  # holds the rows, perhaps with room to spare

    def __init__(
        self,
        rows: Rows,
        backend_name: str,
        nan_policy: str | None = None,
        summary: Summary | None = None,
    ) -> None:
        """`nan_policy` is None for rows that need no check."""
        self.rows, self.backend_name = rows, backend_name
        self.members, self.d, self.counts = len(rows.first), len(rows.columns), rows.counts
        self.known_summary = summary
        self.weight_unit: Any = 1.0  # by which extreme weights were divided, per member
        self._nan_policy = nan_policy

    @property
    def like(self) -> Rows:
        """Rows to ask for their types and device, but not their values."""
        return self.rows

    @property
    def size(self) -> int:
        """The rows of all the members."""
        return total(self.counts)

    @property
    def backend(self) -> Backend:
        return load(self.backend_name)

    @property
    def xp(self) -> Any:
        return self.backend.xp

    @property
    def costs(self) -> Costs:
        return self.backend.costs

    def size_classes(self) -> Host:
        """Members in which this is `alike` may share a plan."""
        return np.sqrt(self.counts)

    def check(self) -> None:
        """Raise for bad input, by a pass of its own if none has been made yet."""
        if self._nan_policy is not None:
            self.summary()

    def summary(self) -> Summary:
        """Range and moments. The first call makes a pass, which also checks the rows."""
        if self.known_summary is None:
            summary = self.summarize()
            if self._nan_policy is not None:
                if not self._accept(summary):
                    summary = self.summarize()
                if summary.bad.any():
                    self._amend(checks.silence_bad_rows)
            self.known_summary, self._nan_policy = summary, None
        return self.known_summary

    def box(self) -> Window:
        """One that holds the rows. It is their range, unless that would cost a pass."""
        if self.known_summary is None and self.known_box is not None:
            return self.known_box
        return self.shared((self.summary().low, self.summary().high))

    def shared(self, window: Window) -> Window:
        """The same, or one around them all where the members are binned faster on one lattice."""
        return window

    def effective_size(self) -> Host:
        """Kish's `(Σw)² / Σw²`, per member."""
        return self.summary().weight ** 2 / np.maximum(self.summary().squared_weight, 1e-300)

    def squared(self) -> "Sample":
        """The same rows, weighted by the squares of their weights, which they must have."""
        self.check()
        if self.squares is not None:
            return self.squares

        def square(rows: Rows) -> Rows:
            assert rows.weights is not None
            return rows._replace(weights=rows.weights.astype(float) ** 2)

        return self._derive(square)

    def working(self, progress: bool = True) -> AbstractContextManager[None]:
        return working(self.backend_name, self.like.columns[0], progress)

    def reduce(
        self, function: Callable[["Sample"], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """`function` of all the rows. Samples held in blocks `merge` its results for the blocks."""
        return function(self)

    def summarize(self, window: Window | None = None) -> Summary:
        found = self._summarize(window)
        if self.squares is None:
            return found
        self.squares.check()
        return found._replace(squared_weight=self.squares.summarize(window).weight)

    def _summarize(self, window: Window | None) -> Summary:
        return self.backend.summarize(self.rows, window)

    def alike(self, change: Callable[["Sample"], "Sample"]) -> "Sample":
        """A new sample that `change` makes of this one row for row, with its `squares`."""
        result = change(self)
        result.squares = self.squares and change(self.squares)
        return result

    def spread(
        self,
        lattice: Lattice,
        shape: tuple[int, ...],
        tables: Sequence[Host],
        noise: float,
        unit: Host | None = None,
    ) -> tuple[Array, Host]:
        """The binned rows, and each member's whole weight."""
        values, tally = self._spread(lattice, shape, tables, noise, unit)
        if self._nan_policy is not None and not self._accept(tally):
            values, tally = self._spread(lattice, shape, tables, noise, unit)
        return values, tally.weight

    def _spread(self, lattice: Lattice, *how: Any) -> tuple[Array, Tally]:
        return self.backend.spread(self.rows, lattice, *how)

    def _derive(self, change: Callable[[Rows], Rows], summary: Summary | None = None) -> "Sample":
        """Another view of the same rows."""
        return Sample(change(self.rows), self.backend_name, None, summary)

    def _amend(self, change: Callable[[Rows], Rows]) -> None:
        self.rows = change(self.rows)

    def each(self, function: Callable[[Any], object], jobs: Sequence[Any]) -> None:
        """Run small jobs on different members, side by side where the back end can."""
        self.backend.each(function, jobs)

    def nearby(self) -> "Sample":
        """The same rows `gathered`, if they are few or in one place already."""
        return self

    def gathered(self) -> "Sample":
        """The same rows in one place, for the work that needs `rows` or all of them at once."""
        return self

    def sortable(self, most: int) -> Host:
        """The members of at most this many rows, if they can be brought `nearby`."""
        return self.counts <= most

    def take(self, members: Host | slice) -> "Sample":
        """These members, in ascending order, with no copy of their rows."""
        if isinstance(members, slice) and members == slice(None):
            return self
        return self.alike(lambda sample: sample._take(members))

    def _take(self, members: Host | slice) -> "Sample":
        summary = Summary(*(part[members] for part in self.summary()))
        return self._derive(lambda rows: rows.take(members), summary)

    def stretch(self, start: int, size: int) -> "Sample":
        """Up to `size` rows of each member, from its row `start` on."""
        first = np.minimum(self.rows.first + start, self.rows.last)
        rows = self.rows._replace(first=first, last=np.minimum(first + size, self.rows.last))
        return Sample(rows, self.backend_name)

    def column(self, axis: int) -> "Sample":
        return self.with_columns([axis])

    def with_columns(self, axes: list[int]) -> "Sample":
        return self.alike(lambda sample: sample._with_columns(axes))

    def _with_columns(self, axes: list[int]) -> "Sample":
        summary = Summary(*(p[:, axes] if p.ndim > 1 else p for p in self.summary()))
        return self._derive(
            lambda rows: rows._replace(columns=tuple(rows.columns[axis] for axis in axes)), summary
        )

    def chunks(self, absent: bool = False) -> Iterator[Chunk]:
        """Float64 pieces where the back end computes; without the `absent` rows, by default."""
        self.check()
        size = max(1 << 10, self.backend.costs.chunk // self.d)
        for number, chunk in enumerate(self.rows.chunks(self.backend, size)):
            report(number * size, self.size)
            yield chunk if absent else chunk.present()

    def add_up(self, function: Callable[[Chunk], Host]) -> Host:
        """The sum of `function` over the chunks."""
        self.check()
        return self.reduce(lambda block: sum(map(function, block.chunks())), operator.add)

    def sum_by_member(self, chunk: Chunk, amounts: Array) -> Host:
        totals = np.zeros(self.members)
        if isinstance(chunk.member, int):
            totals[chunk.member] = float(amounts.sum())
        elif len(amounts):
            totals += self.backend.to_host(self.xp.bincount(chunk.member, amounts, self.members))
        return totals

    def transform(self, change: Callable[[Chunk], Chunk], absent: bool = False) -> "Sample":
        """A copy with each chunk replaced by `change(chunk)`, whose members must be ascending."""
        chunks = [change(chunk) for chunk in self.chunks(absent)]
        return self.collect(chunks or [change(self._no_rows())])

    def _no_rows(self) -> Chunk:
        empty = self.xp.empty(0)
        return Chunk([empty] * self.d, None if self.like.weights is None else empty, 0)

    def collect(self, chunks: Sequence[Chunk]) -> "Sample":
        """A sample made of these chunks, whose members must be ascending."""
        xp, chunks = self.xp, chunks or [self._no_rows()]
        counts = sum(chunk.counts(self.backend, self.members) for chunk in chunks)
        columns = [
            xp.concatenate(parts) for parts in zip(*(c.columns for c in chunks), strict=True)
        ]
        weights = None if chunks[0].weights is None else xp.concatenate([c.weights for c in chunks])
        return Sample(Rows.of_counts(columns, counts, weights), self.backend_name)

    def inside(self, window: Window) -> "Sample":
        """A copy of the rows that are in the window."""
        low, high = map(self.backend.asarray, window)
        return self.transform(lambda chunk: chunk.keep(chunk.within(low, high)))

    def outside(self, window: Window) -> "Sample":
        """A copy of the rows that are not in the window."""
        low, high = map(self.backend.asarray, window)
        return self.transform(lambda chunk: chunk.keep(~chunk.within(low, high))).nearby()

    def standardized(self, origin: Host, unit: Host) -> "Sample":
        """A copy that holds `(x − origin) / unit`; both are `(members, d)`."""
        shift, scale = self.backend.asarray(origin), self.backend.asarray(unit)

        def change(chunk: Chunk) -> Chunk:
            m, columns = chunk.member, enumerate(chunk.columns)
            return chunk._replace(columns=[(x - shift[m, j]) / scale[m, j] for j, x in columns])

        return self.transform(change)

    def whole(self) -> Chunk:
        """Every row, absent ones too, with a member for each."""
        chunk = self.rows.as_chunk(self.backend)
        if isinstance(chunk.member, int):
            return chunk._replace(member=self.xp.full(len(chunk.columns[0]), chunk.member))
        return chunk

    def on_host(self) -> tuple[Host, Host]:
        """The rows that count, `(n, d)`, and their weights."""
        chunk = self.whole().present() if self.counts.any() else self._no_rows()
        x = self.backend.to_host(self.xp.stack(chunk.columns, axis=1))
        return x, np.ones(len(x)) if chunk.weights is None else self.backend.to_host(chunk.weights)

    def padded(self) -> tuple[list[Array], Array | None]:
        """Columns and weights as `(members, most rows)`. Absent rows are infinite and weigh 0."""
        xp, longest = self.xp, int(self.counts.max())
        rows = self.rows.packed()
        # As one member, which spares a label for each row.
        chunk = Rows.of_counts(rows.columns, [self.size], rows.weights).as_chunk(self.backend)
        present = None
        if self.counts.min() < longest:
            present = xp.arange(longest) < self.backend.asarray(self.counts[:, None])

        def pad(values: Array, filler: float) -> Array:
            if present is None:
                return values.reshape(-1, longest)
            result = xp.full(present.shape, filler)
            result[present] = values
            return result

        columns = [pad(column, np.inf) for column in chunk.columns]
        if chunk.weights is None:
            return columns, None
        weights = pad(chunk.weights, 0.0)
        return [xp.where(weights > 0, column, np.inf) for column in columns], weights

    def probe(self, size: int) -> tuple[Host, Host]:
        """Rows from all through each member, `(members, size, d)`, and their weights."""
        x, weights = picks.by_place(self.backend, self.rows, picks.strata(size))
        if self.rows.weights is None:
            return x, weights
        absent = ~(weights > 0)
        if absent.mean(axis=1).max() > 0.75:
            return self.draw_evenly(size), np.ones(weights.shape)
        heaviest = x[np.arange(self.members), weights.argmax(axis=1), None]
        return np.where(absent[..., None], heaviest, x), weights

    def centre(self) -> Host:
        """`(members, d)`: a point among each member's rows that outliers do not move."""
        return np.sort(self.probe(15)[0], axis=1)[:, 7]

    def draw_evenly(self, size: int) -> Host:
        return self.draw(picks.strata(size))

    def draw(self, fractions: Host) -> Host:
        """`(members, k, d)`: the rows that lie these `k` fractions through each member's weight."""
        if self.rows.weights is None:
            return picks.by_place(self.backend, self.rows, fractions)[0]
        return picks.by_weight(self.backend, self.rows, self.summary().weight, fractions)

    def _accept(self, tally: Tally | Summary) -> bool:
        """Raise for bad input. False if the weights had to be rescaled, which spoils the pass."""
        unit = None
        if self.like.weights is not None and not checks.is_ordinary(tally):
            weights = self._derive(lambda rows: Rows((rows.weights,), None, rows.first, rows.last))
            if (unit := checks.weight_unit(weights.summary())) is not None:
                self._amend(partial(checks.divide_weights, unit))
                self.weight_unit = unit
        checks.check_rows(tally, self._nan_policy, unit is not None)
        return unit is None
