"""Histogram a column's range, find where to look closer, zoom in there, and repeat.

Quantiles zoom in on their levels, plug-in rules on the heaviest cell, and the adaptive estimate on
every crowded run of bins. Each says only how it bins a stretch, and where to look next.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.rows import Host, Rows

from .._inputs.sample import Sample
from .tables import spline_table

MOST_STACKED = 1 << 24  # values: 134 MB


class Stretches(NamedTuple):
    """Parts of lines. A line is one axis of one member; they are counted by axis, then member."""

    line: Host  # ascending
    window: Host  # (stretches, 2): the limits that were asked for
    ends: Host  # (stretches, 2): the outermost rows, or the window if those were not looked for
    size: Host  # Kish's, of the rows in it; likewise, or 0

    def take(self, which: Host) -> "Stretches":
        return Stretches(*(part[which] for part in self))

    def histograms(
        self, sample: Sample, first: Host, step: Host, nodes: int, order: int, noise: float
    ) -> Host:
        """`(stretches, nodes)`: weights by the nearest node at order 1, or shared at 2."""
        masses = np.empty((len(self.line), nodes))
        for some, column in _passes(sample, self.line):
            lattice = Lattice(first[some], step[some])
            values = column.spread(lattice, (nodes,), [spline_table(order)], noise)[0]
            masses[some] = column.backend.to_host(values)
        return masses


class Closer(NamedTuple):
    """Where to look next."""

    line: Host  # ascending, and may repeat
    window: Host  # (stretches, 2)
    narrow: Host | slice = slice(None)  # those whose outermost rows are worth a pass


def zoom(sample: Sample, look: Callable[[Stretches], Closer | None], most: int) -> None:
    """`look` at every whole line, and then wherever it asks, for up to this many rounds more."""
    summary, line = sample.summary(), np.arange(sample.d * sample.members)
    ends = np.array([summary.low, summary.high]).T.reshape(-1, 2)
    window = np.full(ends.shape, [-np.inf, np.inf])
    closer = look(Stretches(line, window, ends, sample.effective_size()[line % sample.members]))
    for _ in range(most):
        if closer is None or not len(line := closer.line):
            break
        window, ends, size = closer.window, closer.window.copy(), np.zeros(len(line))
        narrow = np.arange(len(line))[closer.narrow]
        for some, column in _passes(sample, line[narrow]):
            own = narrow[some]
            inside = column.summarize((window[own, :1], window[own, 1:]))
            ends[own] = np.hstack([inside.low, inside.high])
            size[own] = inside.weight**2 / np.maximum(inside.squared_weight, 1e-300)
        closer = look(Stretches(line, window, ends, size))


def _passes(sample: Sample, line: Host) -> Iterator[tuple[Host, Sample]]:
    """Some of the stretches, and their rows. A pass takes one stretch of a line at most."""
    axis, member = np.divmod(line, sample.members)
    turn = np.arange(len(line)) - line.searchsorted(line)
    stack = sample.d > 3 and sample.xp is not np and sample.size * sample.d <= MOST_STACKED
    keys = turn if stack else turn * sample.d + axis
    for key in sorted(set(keys.tolist())):
        some = (keys == key).nonzero()[0]
        if stack:
            yield some, _stacked(sample.nearby(), axis[some], member[some])
        else:
            column = sample.column(key % sample.d)
            yield some, column if len(some) == sample.members else column.take(member[some])


def _stacked(sample: Sample, axis: Host, member: Host) -> Sample:
    """A copy with a member for each line, so that a GPU is awaited once and not per axis."""
    xp, chunk, ends = sample.xp, sample.whole(), sample.counts.cumsum()
    weights = None if chunk.weights is None else xp.tile(chunk.weights, sample.d)
    last = axis * ends[-1] + ends[member]
    rows = Rows((xp.concatenate(chunk.columns),), weights, last - sample.counts[member], last)
    return Sample(rows, sample.backend_name)
