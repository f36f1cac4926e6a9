"""Range, moments and bad values."""

import numpy as np

from ..interface import Summary
from ..rows import Chunk, Host, Rows
from ..summaries import absorb, empty_summary
from .chunks import SIZE, chunks, present


@np.errstate(over="ignore", invalid="ignore")
def summarize(rows: Rows, window: tuple[Host, Host] | None = None) -> Summary:
    total = empty_summary(len(rows.first), len(rows.columns))
    for chunk in chunks(rows, 4 * SIZE):
        chunk = present(chunk, total.weight, total.bad)
        if window is not None:
            chunk = chunk.keep(chunk.within(*window))
        if len(chunk.columns[0]):
            absorb(total, *_summarize_chunk(chunk))
    return total


def _summarize_chunk(chunk: Chunk) -> tuple[Host, Summary]:
    member, weights = np.atleast_1d(chunk.member), chunk.weights
    starts = np.flatnonzero(np.diff(member, prepend=-1))
    counts = np.diff(starts, append=len(chunk.columns[0]))

    def total(values: Host) -> Host:
        return np.add.reduceat(values if weights is None else values * weights, starts)

    def per_row(values: Host) -> Host:
        return values if len(starts) == 1 else values.repeat(counts)

    weight = counts if weights is None else np.add.reduceat(weights, starts)
    part = empty_summary(len(starts), len(chunk.columns))
    part.weight[:] = weight
    part.squared_weight[:] = counts if weights is None else total(weights)
    for axis, column in enumerate(chunk.columns):
        part.low[:, axis] = np.minimum.reduceat(column, starts)
        part.high[:, axis] = np.maximum.reduceat(column, starts)
        part.mean[:, axis] = mean = total(column) / weight
        part.scatter[:, axis] = total(np.square(column - per_row(mean)))
    return member[starts], part
