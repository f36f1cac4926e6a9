"""Walking over rows in chunks."""

from collections.abc import Iterator

import numpy as np

from ..host import OnHost
from ..progress import report
from ..rows import Array, Chunk, Host, Rows, total

SIZE = 1 << 14


def chunks(rows: Rows, size: int = SIZE) -> Iterator[Chunk]:
    for number, chunk in enumerate(rows.chunks(OnHost(), size)):
        report(number * size, total(rows.counts))
        yield chunk


def add_by_member(totals: Array, member: Array, amounts: Array) -> None:
    if isinstance(member, int):
        totals[member] += amounts.sum()
    else:
        np.add.at(totals, member, amounts.astype(np.float64, copy=False))


def present(chunk: Chunk, weight: Host, bad: Host) -> Chunk:
    """Drop the absent and the bad rows. Count the latter, and mark members with bad weights."""
    mask = np.isfinite(chunk.columns[0])
    for column in chunk.columns[1:]:
        mask &= np.isfinite(column)
    if chunk.weights is None:
        if mask.all():
            return chunk
        add_by_member(bad, chunk.member, ~mask)
        return chunk.keep(mask)
    positive = (chunk.weights > 0) & (chunk.weights < np.inf)
    if not (positive & mask).all():
        add_by_member(bad, chunk.member, positive & ~mask)
        add_by_member(weight, chunk.member, np.where(positive | (chunk.weights == 0), 0, np.nan))
    return chunk.keep(mask & positive)
