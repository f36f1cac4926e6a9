"""From `bins` and `extent` to edges, as NumPy chooses them."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Summary
from gpukde_kernels.rows import Host

from .._inputs.arrays import on_host
from .._inputs.layout import Layout
from .._inputs.options import check_choice, small_array
from .._inputs.sample import Sample
from .._model.quantiles import Settled, by_binning, stretches
from .._readers.grids.extent import read_extent

RULES = ("auto", "fd", "rice", "scott", "sqrt", "sturges")
MOST_BINS = 1 << 26
MOST_SORTED = 1 << 15  # rows
SORT_NANOSECONDS, MOST_EVER_SORTED = 5, 1 << 22  # per row; where counting is slower than that
QUARTILE_BINS = 1 << 13, 1 << 17  # at least and at most, so that one pass is mostly enough


class _Inside(NamedTuple):
    """One column's values within the extent."""

    weight: float
    size: float  # Kish's
    low: float
    high: float
    sd: float


def choose_edges(sample: Sample, layout: Layout, bins: Any, extent: Any) -> list[Host]:
    """For the columns of `x`, which come first in the sample."""
    d, extent = len(layout.integers), layout.ordered(extent, "extent")
    wanted = _per_axis(layout.ordered(bins, "bins"), d)
    edges = {j: _given(one) for j, one in enumerate(wanted) if np.ndim(one)}
    sizes = [len(edges[j]) - 1 if j in edges else 0 for j in range(d)]
    if len(edges) < d:
        if extent is None:
            low, high = sample.summary().low[0, :d], sample.summary().high[0, :d]
            margin = np.maximum(0.5, 2 * np.spacing(abs(low))) * (low == high)
            low, high = low - margin, high + margin
        else:
            (low,), (high,) = read_extent(extent, d, 1)
        for j, one in enumerate(wanted):
            if isinstance(one, str):
                sizes[j] = _by_rule(one, sample, j, d, (low[j], high[j]), layout.integers[j])
            elif j not in edges:
                sizes[j] = _number(one)
    if math.prod(size + 2 for size in sizes) > MOST_BINS:
        raise ValueError(
            f"over {MOST_BINS:,} bins are too many to hold; pass fewer or a narrower extent=. "
            "Beside far outliers, bins='auto' asks for fewer than 'fd' or 'scott'"
        )
    return [edges[j] if j in edges else _even(low[j], high[j], sizes[j]) for j in range(d)]


def _per_axis(bins: Any, d: int) -> list[Any]:
    if isinstance(bins, str) or not hasattr(bins, "__len__") or getattr(bins, "ndim", 1) == 0:
        return [bins] * d
    return list(bins) if len(bins) == d else [bins] * d


def _number(bins: Any) -> int:
    if not isinstance(bins, Integral) or int(bins) < 1:
        raise ValueError(f"bins must be a positive integer, a rule or edges, not {bins!r}")
    return int(bins)


def _given(bins: Any) -> Host:
    edges = small_array(bins, "bins")
    if edges.ndim != 1 or len(edges) < 2 or not (edges[:-1] <= edges[1:]).all():
        raise ValueError("bins must be two or more ascending edges, or one entry per axis")
    return edges


def _even(low: float, high: float, bins: int) -> Host:
    edges = np.linspace(low, high, bins + 1)
    if not (edges[:-1] < edges[1:]).all():
        raise ValueError(f"float64 cannot hold {bins} bins from {low} to {high}; pass fewer")
    return edges


def _by_rule(
    rule: str, sample: Sample, axis: int, d: int, extent: tuple[float, float], integers: bool
) -> int:
    check_choice("bins", rule, RULES)
    inside = _inside(sample, axis, extent)
    if inside is None:
        return 1
    # The best width shrinks as n^(-1/(d + 2)), and the rules are written for n^(-1/3).
    n, span = inside.size ** (3 / (d + 2)), inside.high - inside.low
    widths = {
        "sqrt": span / np.sqrt(n),
        "sturges": span / (np.log2(n) + 1.0),
        "rice": span / (2.0 * n ** (1.0 / 3)),
        "scott": (24.0 * np.pi**0.5 / n) ** (1.0 / 3.0) * inside.sd,
    }

    def bins(iqr: float) -> int:
        fd = 2.0 * iqr * n ** (-1.0 / 3.0)
        auto = min(max(fd, widths["sqrt"] / 2), widths["sturges"])
        width = {**widths, "fd": fd, "auto": auto}[rule]
        if not width > 0:
            return 1
        width = max(width, 1) if integers else width
        return math.ceil(min((extent[1] - extent[0]) / width, 1e18))

    if rule in widths:
        return bins(0.0)

    def settled(quartiles: Host, errors: Host) -> Host:
        """The number of bins is a step function, so no fixed accuracy would match NumPy."""
        least, most = np.diff(quartiles[0]) + np.array([-1, 1]) * errors.sum()
        return np.array([bins(least) == bins(most) and (least > 0 or rule == "auto")])

    lower, upper = _quartiles(sample, axis, inside, settled)
    return bins(upper - lower)


def _inside(sample: Sample, axis: int, extent: tuple[float, float]) -> _Inside | None:
    found, column = sample.summary(), axis
    if found.low[0, axis] < extent[0] or found.high[0, axis] > extent[1]:
        found, column = _summary_within(sample, axis, *extent), 0
    weight, low, high = found.weight[0], found.low[0, column], found.high[0, column]
    if not low < high:
        return None
    size = round(weight**2 / found.squared_weight[0])
    sd = math.sqrt(found.scatter[0, column] / weight)
    return _Inside(weight, size, low, high, sd)


def _summary_within(sample: Sample, axis: int, low: float, high: float) -> Summary:
    return sample.column(axis).summarize((np.full((1, 1), low), np.full((1, 1), high)))


def _quartiles(sample: Sample, axis: int, inside: _Inside, settled: Settled) -> Host:
    most = MOST_EVER_SORTED if 2 * sample.backend.costs.row > SORT_NANOSECONDS else MOST_SORTED
    if sample.like.weights is None and sample.sortable(most)[0]:
        (column,) = sample.column(axis).nearby().rows.packed().columns
        x = np.sort(on_host(column)).astype(np.float64, copy=False)
        x = x[x.searchsorted(inside.low) : x.searchsorted(inside.high, "right")]
        return np.array([_percentile(x, level) for level in (0.25, 0.75)])
    starts, stretch = stretches(np.array([inside.weight]), np.array([inside.size]), (0.25, 0.75))
    if sample.summary().low[0, axis] < inside.low:
        starts += _summary_within(sample, axis, -np.inf, np.nextafter(inside.low, -np.inf)).weight
    bins = int(np.clip(inside.size // 16, *QUARTILE_BINS))
    return by_binning(sample.column(axis), starts, stretch, settled, bins)[0]


def _percentile(ordered: Host, level: float) -> float:
    """Rounded as `np.quantile` does, in a tenth of its time."""
    rank, part = divmod(level * (len(ordered) - 1), 1)
    below, above = ordered[int(rank)], ordered[min(int(rank) + 1, len(ordered) - 1)]
    return above - (above - below) * (1 - part) if part >= 0.5 else below + (above - below) * part
