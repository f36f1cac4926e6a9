"""The only passes over the rows: they condense one member to a table of bounded size.

A small member keeps its distinct rows. A large one is counted into fine bins along each axis, and
then into a grid of groups of those bins; counts over the same edges add up, block by block. Where
a grid would be too coarse, an order-free choice of rows stands in for the rest.
"""

import operator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from gpukde_kernels.rows import Chunk, Host

from ..._inputs.sample import Sample
from ..support import Support, wrapped
from ..zoom import Closer, Stretches, zoom
from .column import Column, quantiles
from .warp_search import straight

MOST_ROWS = {1: 1 << 15, 2: 1 << 17, 3: 1 << 17}  # brought to the host as they are, by columns
MOST_WIDE_ROWS = 1 << 16
MOST_WIDE_VALUES = 1 << 21  # up to which more rows stand for a larger sample, by its cube root
BINS = 16_381  # a prime, so that round values do not fall on the edges
HEAVY_BIN = 1 / 512  # the share of the weight at which a bin is looked into
END_BIN, ABRUPT_BIN, END_ROWS = 0.05, 0.25, 5
MOST_ZOOMS = 8  # more crowded stretches mean rounding
GRID = {2: 512, 3: 80}  # groups along each axis
# Even cells are counted ten times as fast. They serve where they are at most so many times as wide
# as the narrowest group, which a normal sample of a billion rows allows, and an edge does not.
EVEN_GRID, MOST_COARSER = {2: 512, 3: 128}, 3.0
LEAST_FILLED = 0.1  # of the grid; fewer cells mean a ridge too thin for it


class Condensed(NamedTuple):
    """Distinct rows, in an order that the input's order does not change."""

    columns: list[Column]
    groups: list[Host]  # per column: the group of each of its values
    cells: Host  # (d, rows): each row's group in each column
    weights: Host  # which add up to `size`
    squares: Host  # the sum of squared weights of the separate draws in each row; likewise
    size: float  # the effective number of draws (Kish, 1965)
    low: Host  # (d,): the bounds, or infinite
    high: Host
    period: Host  # (d,): 0 on an axis with none
    variances: Host | None = None  # (d, rows): of the draws about their rows, where those are means

    def at_rows(self, axis: int, means: Host, variances: Host) -> tuple[Host, Host]:
        """From the mean and variance of something at each of a column's values, those per row."""
        group, weights = self.groups[axis], self.columns[axis].weights
        if group[-1] + 1 < len(group):
            shares = weights / np.bincount(group, weights)[group]
            values, means = means, np.bincount(group, shares * means)
            variances = np.bincount(group, shares * (variances + (values - means[group]) ** 2))
        return means[self.cells[axis]], variances[self.cells[axis]]

    def places(self) -> tuple[Host, Host]:
        """The `(rows, d)` means and variances of the draws."""
        axes = [self.at_rows(j, c.values, 0 * c.values) for j, c in enumerate(self.columns)]
        x, variances = np.transpose(axes, (1, 2, 0))
        return x, variances if self.variances is None else variances + self.variances.T

    def atom_of_rows(self, axis: int) -> Host:
        """Which of the column's point masses each row sits on, from 1; or 0."""
        atom = self.columns[axis].atom
        return np.bincount(self.groups[axis], atom * atom.cumsum()).astype(int)[self.cells[axis]]


def condense(sample: Sample, support: Support | None) -> Condensed:
    """Of a single member, no column of which is constant."""
    low, high, period = sides_of(support, sample.d)
    squares = sample.squares
    if sample.sortable(most_rows(sample.d)).all():
        x, weights = sample.nearby().on_host()
        own = weights**2 if squares is None else squares.nearby().on_host()[1]
        return from_rows(x, weights, own, low, high, period)
    draw = sample.summary().squared_weight / sample.summary().weight
    return _from_passes(sample, float(draw[0]), low, high, period)


def most_rows(d: int) -> int:
    return MOST_ROWS.get(d, MOST_WIDE_ROWS)


def sides_of(support: Support | None, d: int) -> tuple[Host, Host, Host]:
    """The lower bounds, the upper ones and the periods."""
    endless = np.full(d, np.inf)
    if support is None:
        return -endless, endless, np.zeros(d)
    low, high = np.where(support.periodic, (-endless, endless), (support.low, support.high))
    return low, high, support.period


def from_rows(
    x: Host,
    weights: Host,
    squares: Host,
    low: Host,
    high: Host,
    period: Host,
    variances: Host | None = None,
) -> Condensed:
    """From `(n, d)` rows on the host, their positive weights, and the squares of their draws'.

    Rows with `variances` are means of separate draws, so copies are not looked for among them.
    """
    unit = weights.max()
    kept = weights > 1e-30 * unit
    x, weights, squares = x[kept], weights[kept] / unit, squares[kept] / unit / unit
    columns, places = [], []
    for j, axis in enumerate(x.T):
        if period[j]:
            axis = wrapped(np, axis, _seam(axis, weights, period[j]), period[j])
        values, place = np.unique(axis, return_inverse=True)
        total = np.bincount(place, weights)
        draws = total**2 / np.bincount(place, squares)
        columns.append(Column.of(values, total, draws, low[j], high[j]))
        places.append(place)
    row = places[0]
    for column, place in zip(columns[1:], places[1:], strict=True):
        row = np.unique(row * len(column.values) + place, return_inverse=True)[1]
    index = np.empty((len(columns), row.max() + 1), np.intp)
    index[:, row] = places
    if variances is not None:
        variances = np.array([np.bincount(row, weights * axis[kept]) for axis in variances.T])
    weights, squares = np.bincount(row, weights), np.bincount(row, squares)
    groups = [np.arange(len(column.values)) for column in columns]
    if variances is None:  # copies of a row are one heavy draw
        ties = [
            c.rounded | (c.atom | (c.heaps > 0))[i] for c, i in zip(columns, index, strict=True)
        ]
        clumped = np.minimum(min(c.clumping for c in columns) * squares, weights**2)
        squares = np.where(np.all(ties, axis=0), clumped, weights**2)
    else:
        variances /= weights
    scaled = in_draws(weights, squares)
    return Condensed(columns, groups, index, *scaled, low, high, period, variances)


def in_draws(weights: Host, squares: Host) -> tuple[Host, Host, float]:
    """Both rescaled to add up to the effective number of draws, and that number."""
    gain = weights.sum() / squares.sum()
    return weights * gain, squares * gain**2, float(weights.sum() * gain)


def _seam(x: Host, weights: Host, period: float) -> float:
    """Where to cut the circle: opposite the mean direction."""
    mean = np.angle(weights @ np.exp(2j * np.pi / period * x))
    return float(period * (mean / (2 * np.pi) - 0.5))


def _from_passes(sample: Sample, draw: float, low: Host, high: Host, period: Host) -> Condensed:
    """`draw` is the typical weight of one draw, `Σw² / Σw`."""
    bins = [_fine_bins(sample.column(j), draw) for j in range(sample.d)]
    if period.any():
        seams = [_seam(*axis, p) if p else 0.0 for axis, p in zip(bins, period, strict=True)]

        def wrap(chunk: Chunk) -> Chunk:
            axes = zip(chunk.columns, seams, period, strict=True)
            return chunk._replace(
                columns=[wrapped(sample.xp, x, s, float(p)) if p else x for x, s, p in axes]
            )

        sample = sample.transform(wrap)
        bins = [_fine_bins(sample.column(j), draw) if p else bins[j] for j, p in enumerate(period)]
    if sample.d == 1:
        ((x, weights),) = bins
        return from_rows(x[:, None], weights, weights * draw, low, high, 0 * period)._replace(
            period=period
        )
    columns = [Column.of(x, w, w / draw, low[j], high[j]) for j, (x, w) in enumerate(bins)]
    if sample.d in GRID and all(column.rounded for column in columns):
        groups, counts = _on_grid(sample, columns)
        index = np.array(counts.nonzero())
        cells = np.minimum(counts.shape, GRID[sample.d]).prod()
        coarse = any(group[-1] + 1 < len(group) for group in groups)
        if index.shape[1] > LEAST_FILLED * cells or not coarse:
            weights = counts[tuple(index)]
            scaled = in_draws(weights, weights * draw * min(c.clumping for c in columns))
            return Condensed(columns, groups, index, *scaled, low, high, period)
    return from_rows(*_thinned(sample, columns, draw), low, high, period)


def _on_grid(sample: Sample, columns: list[Column]) -> tuple[list[Host], Host]:
    """The group of each column's values, and the weight in each combination of groups."""
    summary, groups, edges = sample.summary(), [], []
    for column, low, high in zip(columns, summary.low[0], summary.high[0], strict=True):
        group = groups_of(column, GRID[sample.d])
        own = borders_of(column, group, (low, high))
        even = np.linspace(low, high, EVEN_GRID[sample.d] + 1)
        inner = quantiles(column.values, column.weights, np.linspace(0.001, 0.999, 200))
        narrowest = np.diff(own)[own[1:-1].searchsorted(inner)].min()
        continuous = len(column.values) > 8 * len(even) and not column.atom.any()
        if continuous and even[1] - low < MOST_COARSER * narrowest:
            group, own = even[1:-1].searchsorted(column.values, "right"), even
        groups.append(group)
        edges.append(own)
    counts = _count(sample, edges)
    for axis, group in enumerate(groups):  # an even cell without a value joins the nearest with one
        used, groups[axis] = np.unique(group, return_inverse=True)
        if len(used) < counts.shape[axis]:
            counts = np.add.reduceat(counts, np.append(0, (used[:-1] + used[1:]) // 2 + 1), axis)
    return groups, counts


def _count(sample: Sample, edges: list[Host]) -> Host:
    def count(block: Sample) -> Host:
        return block.backend.to_host(block.backend.count(block.rows, edges)[0][0])

    return sample.reduce(count, operator.add)


def _fine_bins(column: Sample, draw: float) -> tuple[Host, Host]:
    """The middles and weights of the bins that are not empty. Crowded bins are binned again."""
    whole, found = column.summary().weight[0], list[Any]()
    levels = [(0.0, whole)]  # of every stretch so far: the weight below it, and in it

    def look(parts: Stretches) -> Closer:
        windows, single = [], []
        for (low, high), (below, weight) in zip(
            parts.ends, levels[-len(parts.ends) :], strict=True
        ):
            if (high - low) / BINS <= 4 * np.spacing(max(-low, high)):
                found.append(([(low + high) / 2], [weight]))
                continue
            edges = np.linspace(low, high, BINS + 1)  # even ones are counted without a search
            weights = _count(column, [edges])
            after = below + weights.cumsum()
            runs = _crowded_runs(weights, np.minimum(after, whole - after + weights), whole, draw)
            for first, last in runs if len(levels) + len(runs) <= 1 + MOST_ZOOMS else []:
                end = high if last == BINS else np.nextafter(edges[last], -np.inf)
                windows.append((edges[first], end))
                single.append(last - first == 1)  # perhaps a single value
                levels.append((after[first] - weights[first], weights[first:last].sum()))
                weights[first:last] = 0
            found.append((((edges[1:] + edges[:-1]) / 2)[weights > 0], weights[weights > 0]))
        return Closer(np.zeros(len(single), int), np.array(windows), np.array(single, bool))

    zoom(column, look, MOST_ZOOMS)
    middles, weights = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(middles)
    return middles[order], weights[order]


def _crowded_runs(weights: Host, outwards: Host, whole: float, draw: float) -> Host:
    """`(runs, 2)` of bins that are heavy, or hold much of the weight from there `outwards`."""
    heavy, spare = weights > HEAVY_BIN * whole, weights - END_ROWS * draw
    # A run goes on to half of that weight, or noise would break its end into many runs.
    crowded = (weights > HEAVY_BIN * whole / 2) | (spare > END_BIN * outwards)
    runs = np.flatnonzero(np.diff(crowded, prepend=False, append=False)).reshape(-1, 2)
    # Each run costs a pass, which a tail that merely falls fast is not worth.
    abrupt = np.append(0, (heavy | (spare > ABRUPT_BIN * outwards)).cumsum())
    return runs[abrupt[runs[:, 1]] > abrupt[runs[:, 0]]]


def groups_of(column: Column, most: int) -> Host:
    """Runs of neighbouring values. A point mass stands alone.

    Their widths follow the density's cube root, which makes the mean variance within them least
    (Panter and Dite, 1951), and shrink again towards the ends, which a warp may stretch.
    """
    if len(column.values) <= most:
        return np.arange(len(column.values))
    middle, unit = _middle_and_unit(column)
    lengths = np.gradient(np.arcsinh((column.values - middle) / (4 * unit)))
    cost = np.cbrt(column.weights * lengths**2)
    odds = logit((column.weights.cumsum() - column.weights / 2).clip(1e-7, 1 - 1e-7))
    place = 0.8 * (cost.cumsum() - cost / 2) / cost.sum() + 0.2 * (odds - odds[0]) / np.ptp(odds)
    cut = (np.diff(np.floor(place * (most - 0.5))) > 0) | column.atom[1:] | column.atom[:-1]
    return np.append(0, cut.cumsum())


def _middle_and_unit(column: Column) -> tuple[float, float]:
    (middle,), unit = straight(column).warp[:2]
    return middle, unit


def borders_of(column: Column, group: Host, ends: tuple[float, float]) -> Host:
    """Halfway between neighbouring groups, with the two ends."""
    last = np.flatnonzero(np.diff(group))
    return np.concatenate([ends[:1], (column.values[last] + column.values[last + 1]) / 2, ends[1:]])


def _thinned(sample: Sample, columns: list[Column], draw: float) -> tuple[Host, Host, Host]:
    """A bounded number of rows, chosen by their values alone, with their weights and squares.

    A row's chance is in proportion to its weight, which is then divided by that chance (Horvitz
    and Thompson, 1952). Copies of a row are kept or dropped together.
    """
    xp, middles = sample.xp, [_middle_and_unit(column)[0] for column in columns]
    # Turns per fine bin. Any slower, and a narrow cluster would be kept or dropped whole.
    rates = np.random.default_rng(0).uniform(5, 10, sample.d)
    rates /= [np.median(np.diff(column.values)) for column in columns]
    whole, count = float(sample.summary().weight[0]), most_rows(sample.d)
    if sample.d not in GRID:
        count = max(count, min(int(np.cbrt(whole / draw * count**2)), MOST_WIDE_VALUES // sample.d))
    certain = whole / count

    def thin(chunk: Chunk) -> Chunk:
        axes = zip(chunk.columns, middles, rates, strict=True)
        phase = sum((x.astype(float) - middle) * float(rate) for x, middle, rate in axes) + 0.618
        weights = 1.0 if chunk.weights is None else chunk.weights
        return chunk.keep((phase - xp.floor(phase)) * certain < weights)

    x, weights = sample.transform(thin).nearby().on_host()
    raised = np.maximum(weights, certain)
    return x, raised, raised**2
