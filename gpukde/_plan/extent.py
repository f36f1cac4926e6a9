"""Where to report: the extent and size of the output grid."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .._feedback import warn
from .._inputs.options import intervals, per_axis
from .._inputs.sample import Sample, Window
from .quantiles import quantiles

PADDING = 4.0  # bandwidths beyond the outermost samples, past which 0.003% of a kernel lies
LEAST_SIZE = {1: 512, 2: 128, 3: 32, 4: 16}
MOST_SIZE = {1: 65_536, 2: 1024, 3: 128, 4: 48}
MOST_NODES = 1 << 27  # of one member; a filter's input may be as large as its result
MOST_NODES_IN_ALL = 1 << 30
CROPPED = 0.008  # at most, for a size that the caller chose


class Nodes(NamedTuple):
    low: Host  # (members, d)
    high: Host
    sizes: tuple[int, ...]

    @property
    def step(self) -> Host:
        return (self.high - self.low) / (np.array(self.sizes) - 1)

    def axis(self, axis: int) -> Host:
        """`linspace` for each member."""
        low, high = self.low[:, axis, None], self.high[:, axis, None]
        nodes = np.arange(float(self.sizes[axis])) * ((high - low) / (self.sizes[axis] - 1))
        nodes += low
        nodes[:, -1:] = high
        return nodes

    def take(self, members: Any) -> "Nodes":
        return Nodes(self.low[members], self.high[members], self.sizes)


def read_size(size: Any, d: int, members: int) -> tuple[int, ...] | None:
    if size is None:
        if d not in MOST_SIZE:
            check_size((MOST_SIZE[4],) * d, members)
        return None
    sizes = per_axis(size, "size", d)
    if not ((sizes >= 2) & (sizes < np.inf) & (sizes == np.floor(sizes))).all():
        raise ValueError(f"size must be a whole number of at least 2 per axis, not {size!r}")
    return check_size(tuple(map(int, sizes)), members)


def check_size(sizes: tuple[int, ...], members: int) -> tuple[int, ...]:
    most = min(MOST_NODES, MOST_NODES_IN_ALL // members)
    if math.prod(sizes) > most:
        fitting = int(most ** (1 / len(sizes)) + 1e-6)
        remedy = f"size={fitting} would fit" if fitting > 1 else "no grid fits"
        raise ValueError(
            f"a grid of size {sizes}{f' for each of {members:,} members' * (members > 1)} would "
            f"take {float(min(members * math.prod(sizes), 1e300)) * 8 / 1e9:.3g} GB; {remedy}, "
            "and KDE.pdf evaluates at any points"
        )
    return sizes


def read_extent(extent: Any, d: int, members: int) -> Window:
    low, high = intervals(extent, "extent", d)
    if not np.isfinite(high - low).all():
        raise ValueError(f"extent must be finite, not {extent!r}")
    return low[None].repeat(members, axis=0), high[None].repeat(members, axis=0)


def warn_if_cropped(mass: Host) -> None:
    if mass.min() < 0.99:
        warn(
            f"the default extent holds only {mass.min():.1%} of the density: the samples span "
            "too many bandwidths for one grid. Pass extent= or size=, or transform the samples"
        )


def default_size(extent: Window, bandwidth: Host) -> tuple[int, ...]:
    """About a node per half bandwidth. One widely spread member does not enlarge a whole batch."""
    members, d = bandwidth.shape
    spans = (extent[1] - extent[0]) / bandwidth
    wanted = 2 * spans[0] if members == 1 else 2 * np.quantile(spans, 0.9, axis=0)
    sizes = np.minimum(np.maximum(np.ceil(wanted - 1e-6) + 1, LEAST_SIZE[d]), MOST_SIZE[d])
    return check_size(tuple(map(int, sizes)), members)


def default_nodes(
    sample: Sample, bandwidth: Host, sizes: tuple[int, ...] | None, limits: Window, whole: Host
) -> Nodes:
    """Around the samples and within `limits`; from limit to limit on the `whole` axes."""

    def nodes(widest: Host, gentle: bool) -> Window:
        low, high = _extent(sample, bandwidth, np.where(whole, np.inf, widest), gentle)
        low, high = np.maximum(low, limits[0]), np.minimum(high, limits[1])
        return np.where(whole, limits[0], low), np.where(whole, limits[1], high)

    if sizes is not None:
        return Nodes(*nodes((np.array(sizes) - 1) * bandwidth, True), sizes)
    extent = nodes((MOST_SIZE[sample.d] - 1) * bandwidth, False)
    sizes = default_size(extent, bandwidth)
    if sample.members > 1:
        extent = nodes((np.array(sizes) - 1) * bandwidth, True)
    return Nodes(*extent, sizes)


def _extent(sample: Sample, bandwidth: Host, widest: Host, gentle: bool) -> Window:
    """All the samples if they fit in `widest`, else the bulk; `gentle` crops no more than 1%."""
    padding = PADDING * bandwidth
    low, high = sample.summary.low - padding, sample.summary.high + padding
    too_wide = high - low > widest
    if too_wide.any():
        members = np.flatnonzero(too_wide.any(axis=1))
        room = np.maximum(widest - 2 * padding, 0)[members]
        bulk = _bulk(sample.take(members), room, gentle)
        low[members], high[members] = bulk[0] - padding[members], bulk[1] + padding[members]
    if not ((low < high) & (high - low < np.inf)).all():
        raise ValueError(
            "the bandwidth is too small or too large for float64 beside these samples; "
            "centre and rescale them"
        )
    return low, high


def _bulk(sample: Sample, room: Host, gentle: bool) -> Window:
    tail = CROPPED / 2 / sample.d
    marks = quantiles(sample, (tail, 0.5, 1 - tail) if gentle else (0.25, 0.5, 0.75))
    lower, median, upper = marks.transpose(2, 0, 1)
    fits = upper - lower <= room
    centre = np.where(fits, (lower + upper) / 2, median)

    def samples_within(low: Host, high: Host) -> Window:
        inside = sample.summarize((low, high))
        found = inside.low <= inside.high
        return np.where(found, inside.low, centre), np.where(found, inside.high, centre)

    # Look a whole room each way, then slide a window of one room to where the samples are.
    low, high = samples_within(centre - room, centre + room)
    if (high - low > room).any():
        start = np.clip(centre - room / 2, low, np.maximum(high - room, low))
        low, high = samples_within(start, np.minimum(start + room, high))
    if not gentle:
        return low, high
    low, high = np.minimum(low, lower), np.maximum(high, upper)
    # Quantiles interpolate, so among few samples they can cut off more than their share.
    enough = sample.summarize((low, high)).weight >= (1 - 1.2 * CROPPED) * sample.summary.weight
    whole = sample.summary
    return np.where(enough[:, None], low, whole.low), np.where(enough[:, None], high, whole.high)
