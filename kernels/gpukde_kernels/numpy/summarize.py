"""Range, moments and bad values."""

import numpy as np

from ..interface import Summary
from ..rows import Array, Chunk, Host, Rows
from ..summaries import absorb, empty_summary
from .chunks import SIZE, chunks, present


@np.errstate(over="ignore", invalid="ignore")
def summarize(rows: Rows, window: tuple[Host, Host] | None = None) -> Summary:
    shape = len(rows.first), len(rows.columns)
    total, spoiled, bad = None, np.zeros(shape[0]), np.zeros(shape[0])
    for chunk in chunks(rows, max(SIZE // 4, 4 * SIZE // shape[1])):
        chunk = present(chunk, spoiled, bad)
        if window is not None:
            chunk = chunk.keep(chunk.within(*window))
        if not len(chunk.columns[0]):
            continue
        members, part = _summarize_chunk(chunk)
        if total is None and len(members) == shape[0]:
            total = part
        else:
            absorb(total := total or empty_summary(*shape), members, part)
    total = total or empty_summary(*shape)
    return Summary(total.weight + spoiled, bad, *total[2:])


def _summarize_chunk(chunk: Chunk) -> tuple[Host, Summary]:
    member, weights, size = np.atleast_1d(chunk.member), chunk.weights, len(chunk.columns[0])
    edges = np.concatenate([[0], (member[1:] != member[:-1]).nonzero()[0] + 1, [size]])
    starts, counts = edges[:-1], edges[1:] - edges[:-1]

    def total(values: Array) -> Host:
        return np.add.reduceat(values if weights is None else values * weights, starts, axis=-1)

    weight = counts + 0.0 if weights is None else np.add.reduceat(weights, starts)
    x = np.array(chunk.columns)
    low, high = np.minimum.reduceat(x, starts, axis=1), np.maximum.reduceat(x, starts, axis=1)
    mean = total(x) / weight
    x -= mean if len(starts) == 1 else mean.repeat(counts, axis=1)
    moments = (part.T.copy() for part in (low, high, mean, total(np.square(x, out=x))))
    squares = weight.copy() if weights is None else total(weights)
    return member[starts], Summary(weight, np.zeros(len(starts)), squares, *moments)
