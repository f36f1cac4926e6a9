"""The parts of the protocol for which array operations serve, on the host or on a GPU."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from .interface import Coded, Summary, Tally
from .maps import Moves, Remap
from .progress import in_steps
from .rows import Array, Host, Rows

Item = TypeVar("Item")


class Plain:
    xp: Any
    to_host: Any
    spread: Any
    summarize: Any

    def each(self, function: Callable[[Item], object], items: Sequence[Item]) -> None:
        for item in in_steps(items):
            function(item)

    def in_shares(self, function: Callable[[Rows], Item], rows: Rows, most: int) -> list[Item]:
        return [function(rows)]

    def remap(self, rows: Rows, change: Remap) -> Rows:
        columns, weights, member = rows.as_chunk(self)
        return Rows.of_counts(change.apply(self, columns, member), rows.counts, weights)

    def images(self, rows: Rows, moves: Moves, growth: float) -> Rows:
        chunk = moves.images(self, rows.as_chunk(self))
        return Rows.of_counts(chunk.columns, chunk.counts(self, len(rows.first)), chunk.weights)

    def spread_pieces(self, pieces: Callable[[], Iterable[Rows]], *how: Any) -> tuple[Array, Tally]:
        results = (self.spread(rows, *how) for rows in pieces())
        values, tally = next(results)
        for more, (weight, bad) in results:
            values += more
            tally = Tally(tally.weight + weight, tally.bad + bad)
        return values, tally

    def arrange(self, rows: Rows, codes: Array, members: int) -> Rows:
        if members < (1 << 15) - 1:
            codes = codes.astype(np.int16)  # which NumPy sorts by radix
        xp = np if isinstance(codes, np.ndarray) else self.xp
        counts = xp.bincount(codes + 1, minlength=members + 1)
        counts = counts if xp is np else self.to_host(counts)
        order = xp.argsort(codes, kind="stable")[int(counts[0]) :]
        rows = rows.each_array(lambda array: array[order])
        return Rows.of_counts(rows.columns, counts[1:], rows.weights)

    def summarize_coded(self, piece: Coded, kinds: int) -> Summary:
        found: Summary = self.summarize(self.arrange(*piece, kinds))
        return found

    def spread_coded(
        self, pieces: Callable[[], Iterable[Coded]], kept: Host, kinds: int, *how: Any
    ) -> Array:
        return self.spread_pieces(
            lambda: (self.arrange(*piece, kinds).take(kept) for piece in pieces()), *how
        )[0]
