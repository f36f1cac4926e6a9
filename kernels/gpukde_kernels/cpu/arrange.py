"""A counting sort of rows into members."""

import itertools

import numpy as np

from ..progress import PIECE_NANOSECONDS
from ..rows import Host, Rows
from .compiler import entry
from .simd import address, at, prefetch
from .source import data
from .threads import over_range, threads_for

ROW_NANOSECONDS = 3


def arrange(rows: Rows, codes: Host, members: int) -> Rows:
    codes, nanoseconds = np.require(codes, np.int64, "C"), len(codes) * ROW_NANOSECONDS
    threads = threads_for(nanoseconds)
    parts = threads * max(1, nanoseconds // threads // PIECE_NANOSECONDS)
    parts = max(1, min(parts, len(codes) // (members + 1)))
    ends = [len(codes) * part // parts for part in range(parts + 1)]
    spans = [slice(*pair) for pair in itertools.pairwise(ends)]
    counts = np.zeros((parts, members + 1), np.int64)  # the last is for code -1

    def tally(start: int, stop: int) -> None:
        for part in range(start, stop):
            _count(codes[spans[part]], counts[part])

    over_range(parts, nanoseconds, tally)
    starts = (counts.T.cumsum().reshape(-1, parts).T - counts).copy()

    def arranged(array: Host) -> Host:
        values = array if array.dtype == np.float64 else array.astype(np.float64)
        out = np.empty(len(codes))

        def scatter(start: int, stop: int) -> None:
            for part in range(start, stop):
                _scatter(values[spans[part]], codes[spans[part]], starts[part].copy(), out)

        over_range(parts, nanoseconds, scatter)
        out = out[: starts[0, -1]]
        # Narrow floats stay narrow, because a bound is checked to the precision of their type.
        return (
            out.astype(array.dtype.newbyteorder("="))
            if array.dtype.kind == "f" and array.itemsize < 8
            else out
        )

    rows = rows.each_array(arranged)
    return Rows.of_counts(rows.columns, counts.sum(axis=0)[:-1], rows.weights)


@entry
def _count(codes: Host, counts: Host) -> None:
    for code in codes:
        counts[code] += 1


@entry
def _scatter(values: Host, codes: Host, places: Host, out: Host) -> None:
    for i in range(len(codes)):
        place = places[codes[i]]
        out[place] = values[i]
        places[codes[i]] = place + 1
        prefetch(address(at(data(out), place + 8)))
