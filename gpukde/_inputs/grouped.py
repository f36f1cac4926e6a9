"""Many rows with a label each, as members: every pass goes over a piece of them at a time."""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Coded, Lattice, Summary, Tally
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host, Rows

from . import pieces
from .groups import DENSE_RANGE, Census, encode, places_among, sort_by_code
from .sample import Sample, Window

# Smaller groups are copied, once. Their lattices, and the bins for their quantiles, are about as
# large as their rows, so that the passes over all the rows would be as many as the pieces.
GROUPS_PER_PIECE = 64
MOST_GROWTH = 1.5  # of the lattices, for a common origin, which saved 3 to 8% of a 2-D grid's time


class _Codes(NamedTuple):
    """How the keys in the last column of a piece become members."""

    low: int  # the key of code 0
    table: Host | None  # to renumber codes that are far apart
    kinds: int
    kept: Host  # the members' codes

    def of(self, piece: Sample) -> Coded:
        *columns, keys = piece.rows.columns
        codes = keys.astype(np.int32)
        if self.low:
            codes -= np.int64(self.low).astype(np.int32)  # both wrap around alike
        rows = piece.rows._replace(columns=tuple(columns))
        return rows, codes if self.table is None else self.table[codes]

    def tally(self, piece: Sample) -> Host:
        return np.bincount(self.of(piece)[1], minlength=self.kinds)

    def summarize(self, piece: Sample) -> Summary:
        return piece.backend.summarize_coded(self.of(piece), self.kinds)

    def arrange(self, piece: Sample) -> Iterator[Sample]:
        rows = sort_by_code(*self.of(piece), self.kinds, piece.backend_name)
        yield Sample(rows.take(self.kept).packed(), piece.backend_name)


class _Grouped(pieces.PiecedSample):
    """Each piece is sorted into members, except to summarize or bin the caller's own rows."""

    keyed: Sample  # the rows with their keys
    codes: _Codes | None = None  # for as long as the rows are unchanged
    found: Summary | None = None  # of every code, and not yet checked

    def size_classes(self) -> Host:
        return np.ones(self.members)  # as each class would cost a pass over all the rows

    def shared(self, window: Window) -> Window:
        low, high = window[0].min(axis=0) + 0 * window[0], window[1].max(axis=0) + 0 * window[1]
        # Per member, since a narrow one may have a bandwidth to match.
        with np.errstate(all="ignore"):
            growth = ((high - low) / (window[1] - window[0])).prod(axis=1)
        return (low, high) if growth.mean() < MOST_GROWTH else window

    def _amend(self, change: Callable[[Rows], Rows]) -> None:
        super()._amend(change)
        self.codes = None

    def _take(self, members: Host | slice) -> Sample:
        taken = super()._take(members)
        if self.codes and isinstance(taken, _Grouped):
            taken.keyed, taken.codes = (
                self.keyed,
                self.codes._replace(kept=self.codes.kept[members]),
            )
        return taken

    def _summarize(self, window: Window | None) -> Summary:
        if self.codes is None or window is not None:
            return super()._summarize(window)
        found = self.found or self.keyed.reduce(self.codes.summarize, pieces.add_summaries)
        return Summary(*(part[self.codes.kept] for part in found))

    def _spread(self, lattice: Lattice, *how: Any) -> tuple[Array, Tally]:
        if self.codes is None:
            return super()._spread(lattice, *how)
        summary = self.summary()  # as `spread_coded` keeps no tally
        return super()._spread(lattice, *how)[0], Tally(summary.weight, summary.bad)

    def _spread_block(self, block: Sample, lattice: Lattice, *how: Any) -> tuple[Array, Tally]:
        codes, (shape, tables, noise, unit) = self.codes, how
        if not codes or unit is not None or self.members * math.prod(shape) > pieces.PORTION_CELLS:
            return super()._spread_block(block, lattice, *how)
        values = block.backend.spread_coded(
            lambda: map(codes.of, pieces.cut(0.5, block)),
            codes.kept,
            codes.kinds,
            lattice,
            shape,
            tables,
            noise,
        )
        return values, Tally(np.zeros(1), np.zeros(1))


def grouped_in_pieces(
    rows: Rows, groups: Any, backend: str, nan_policy: str
) -> tuple[Sample, Host]:
    """The sample, and the labels of its members. All the arrays are on the host."""
    total, named, found = len(rows.columns[0]), None, None
    if len(groups) != total:
        raise ValueError(f"groups has {len(groups)} labels for {total} rows")
    if (span := _span_of_integers(groups)) is not None:
        keys = np.asarray(groups)
    else:
        keys, named = _encoded(groups, rows.weights, nan_policy)
        span = range(-1, len(named))
    whole = Sample(rows._replace(columns=(*rows.columns, keys)), backend)
    source, cut = pieces.InMemory(whole, None), partial(pieces.cut, 1)
    keyed = pieces.PiecedSample(
        source, (partial(pieces.cut, 0.5),), whole.rows, backend, whole.counts
    )
    codes = _Codes(span.start, None, len(span), np.empty(0))
    few = total * GROUPS_PER_PIECE // pieces.PIECE_VALUES
    if rows.weights is None and len(span) <= few:  # the summary counts the rows too
        with keyed.working():
            found = keyed.reduce(codes.summarize, pieces.add_summaries)
        counts = (found.weight + found.bad).astype(np.int64)
    else:
        counts = keyed.reduce(codes.tally, operator.iadd)
    counts[0] *= named is None  # rows without a label
    present = np.flatnonzero(counts)
    labels = (present + span.start).astype(keys.dtype) if named is None else named
    codes = codes._replace(kept=present)
    if len(span) > len(present) + few + 1:
        table = (counts > 0).cumsum(dtype=np.int32) - 1
        codes = _Codes(span.start, table, len(present), np.arange(len(present)))

    if len(labels) > few:
        return Sample(next(codes.arrange(whole)).rows, backend, nan_policy), labels
    like = rows.each_array(lambda array: array[:0])
    sample = _Grouped(source, (cut, codes.arrange), like, backend, counts[present], nan_policy)
    sample.keyed, sample.codes, sample.found = keyed, codes, found
    return sample, labels


def _span_of_integers(groups: Any) -> range | None:
    """Their range, if the labels are integers that can be read in place as codes."""
    kind = getattr(groups, "dtype", None)
    if not (isinstance(kind, np.dtype) and kind.kind in "iu") or np.ma.isMaskedArray(groups):
        return None
    low, high = int(np.asarray(groups).min()), int(np.asarray(groups).max())
    dense = groups.ndim == 1 and high - low < DENSE_RANGE and high < 1 << 63
    return range(low, high + 1) if dense else None


def _encoded(groups: Any, weights: Array | None, nan_policy: str) -> tuple[Host, Host]:
    """As `encode`, but in the narrowest type, and with the labels last."""
    size = pieces.PIECE_VALUES // 16
    parts = [slice(start, start + size) for start in range(0, len(groups), size)]
    codes, seen, census = np.empty(len(groups), np.int8), [], None
    for some in in_steps(parts):
        part = getattr(groups, "iloc", groups)[some]
        distinct, own = encode(part)
        found = Census.of(part, distinct, own, None if weights is None else weights[some])
        census = found if census is None else census.merge(found)
        codes = codes.astype(np.min_scalar_type(-len(census.labels) - 1), copy=False)
        codes[some] = own
        seen.append(distinct)
    assert census is not None
    labels = census.checked(nan_policy)
    for some, distinct in zip(parts, seen, strict=True):
        if not np.array_equal(distinct, labels):
            codes[some] = np.r_[places_among(labels, distinct), -1][codes[some]]
    return codes, labels
