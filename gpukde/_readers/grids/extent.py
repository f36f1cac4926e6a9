"""Where to report: the extent and size of the output grid."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

from ..._feedback import warn
from ..._inputs.options import intervals, per_axis
from ..._inputs.sample import Sample, Window
from ..._model.quantiles import quantiles

PADDING = 4.0  # bandwidths beyond the outermost samples, past which 0.003% of a kernel lies
LEAST_SIZE = {1: 512, 2: 128, 3: 32, 4: 16}
MOST_SIZE = {1: 65_536, 2: 1024, 3: 128, 4: 48}
MOST_NODES = 1 << 27  # of one member; a filter's input may be as large as its result
MOST_NODES_IN_ALL = 1 << 30
MOST_STRETCHED = 128**3  # nodes in all, where passing MOST_SIZE gives a node per bandwidth
STRAGGLERS = 0.008  # of the weight at most, so that `Grid.mass` stays above 99%
LONE_ROWS, MOST_LONE = 3, 0.05  # in a small sample, so many rows are stragglers, up to this share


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


def astride(low: float, high: float, size: int, poles: Host) -> tuple[float, float]:
    """Slightly wider ends, with which each pole lies halfway between two nodes.

    A node on a pole would outweigh all the others. `poles` has one or NaN for each end.
    """
    ends, step = np.array([low, high]), (high - low) / (size - 1)
    pinned = np.where(np.isnan(poles), ends, poles)
    beyond = np.where(np.isnan(poles), 0, np.ceil(abs(pinned - ends) / step) + 0.5)  # in steps
    step = (pinned[1] - pinned[0]) / (size - 1 - beyond.sum())
    return pinned[0] - beyond[0] * step, pinned[1] + beyond[1] * step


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


def warn_if_coarse(nodes: Nodes, bandwidth: Host, values: Array, mass: Host, ridged: bool) -> None:
    """If the default grid's values do not add up to its mass.

    Finer steps than 2 bandwidths do, unless the estimate may have ridges far thinner than those.
    """
    if ridged or (nodes.step > 2 * bandwidth).any():
        sums = np.array(values.reshape(len(mass), -1).sum(axis=1).tolist())
        if (abs(sums * nodes.step.prod(axis=1) - mass) > 0.25).any():
            warn(
                "the samples span too many bandwidths for one grid, so its nodes miss the shape "
                "of the peaks or ridges. Pass extent= to look closer, or transform the samples"
            )


def default_size(extent: Window, bandwidth: Host, closeness: float = 2) -> tuple[int, ...]:
    """With `closeness` nodes per bandwidth. One widely spread member does not enlarge a batch."""
    members, d = bandwidth.shape
    spans = (extent[1] - extent[0]) / bandwidth
    wanted = closeness * (spans[0] if members == 1 else np.quantile(spans, 0.9, axis=0))
    sizes = np.minimum(np.maximum(np.ceil(wanted - 1e-6) + 1, LEAST_SIZE[d]), MOST_SIZE[d])
    return check_size(tuple(map(int, sizes)), members)


def default_nodes(
    sample: Sample,
    bandwidth: Host,
    sizes: tuple[int, ...] | None,
    limits: Window,
    whole: Host,
    rows: int | None = None,
    outer: Window | None = None,
    closeness: float = 2,
) -> Nodes:
    """Around all samples but stragglers, within `limits`; from limit to limit on the `whole` axes.

    `rows` is the number of samples, if `sample` only stands for them. On a side with no
    stragglers, the nodes go on to `outer`.
    """
    padding = PADDING * bandwidth

    def fitting(ends: Window, sizes: Any, share: Host | float) -> Window:
        room = np.where(whole, np.inf, (np.array(sizes) - 1) * bandwidth - 2 * padding)
        return _without_stragglers(sample, ends, room, share)

    def confined(low: Host, high: Host) -> Window:
        low, high = np.maximum(low, limits[0]), np.minimum(high, limits[1])
        if not (whole | ((low < high) & (high - low < np.inf))).all():
            raise ValueError(
                "the bandwidth is too small or too large for float64 beside these samples; "
                "centre and rescale them"
            )
        return np.where(whole, limits[0], low), np.where(whole, limits[1], high)

    def padded(ends: Window) -> Window:
        low, high = ends[0] - padding, ends[1] + padding
        if outer is not None:
            low = np.where(ends[0] == outermost[0], np.minimum(low, outer[0]), low)
            high = np.where(ends[1] == outermost[1], np.maximum(high, outer[1]), high)
        return confined(low, high)

    ends = outermost = sample.summary().low, sample.summary().high
    if chosen := sizes is not None:
        ends = fitting(ends, sizes, STRAGGLERS)
    else:
        share = np.clip(LONE_ROWS / (rows or sample.effective_size()), STRAGGLERS, MOST_LONE)
        ends = fitting(ends, MOST_SIZE[sample.d], share)
    sizes = sizes or default_size(padded(ends), bandwidth, closeness)
    if not chosen and sample.members > 1:
        ends = fitting(ends, sizes, STRAGGLERS)
    nodes = Nodes(*padded(ends), sizes)
    if (nodes.step <= bandwidth).all():
        return nodes
    needed = np.maximum(np.ceil(((nodes.high - nodes.low) / bandwidth).max(axis=0)) + 1, sizes)
    if not chosen and sample.members * needed.prod() <= MOST_STRETCHED:
        return nodes._replace(sizes=tuple(map(int, needed)))
    return Nodes(*confined(*_through_outer_clusters(sample, ends, nodes, padding)), sizes)


def _without_stragglers(sample: Sample, ends: Window, room: Host, share: Host | float) -> Window:
    """The outermost samples that count, for members whose `ends` are further apart than `room`.

    Stragglers are far from a central stretch, do not fit in the room, and have at most this
    `share` of the weight. Far is the stretch's length from the central 90%, which keeps 4.9
    standard deviations of a normal sample. A heavy tail has too much out there, so it is cut a
    quarter of the length beyond a stretch that holds nearly all.
    """
    wide = ends[1] - ends[0] > np.maximum(room, 0)
    members = np.flatnonzero(wide.any(axis=1))
    if not len(members):
        return ends
    part, tail = sample.take(members), STRAGGLERS / 2 / sample.d
    marks = quantiles(part, (tail, 0.05, 0.95, 1 - tail)).transpose(2, 0, 1)
    least = ((1 - share) * sample.summary().weight)[members] * (1 - 1e-9)
    low, high, going = ends[0].copy(), ends[1].copy(), np.ones(len(members), bool)
    for lower, upper, far in ((marks[1], marks[2], 1.0), (marks[0], marks[3], 0.25)):
        reach = np.maximum(far * (upper - lower), (room[members] - (upper - lower)) / 2)
        reach = np.where(wide[members], reach, np.inf)
        inside = part.summarize((lower - reach, upper + reach))
        done = going & (inside.weight >= least)
        low[members[done]], high[members[done]] = inside.low[done], inside.high[done]
        if not (going := going & ~done).any():
            break
    return np.maximum(low, ends[0]), np.minimum(high, ends[1])


def _through_outer_clusters(sample: Sample, ends: Window, nodes: Nodes, padding: Host) -> Window:
    """Where a cluster could hide between two nodes, put one on the cluster at each end."""
    low, high, step = nodes.low.copy(), nodes.high.copy(), nodes.step
    coarse = (step > 2 * padding) & (np.array(nodes.sizes) >= LEAST_SIZE[3])
    for axis in np.flatnonzero(coarse.any(axis=0)).tolist():
        members = np.flatnonzero(coarse[:, axis])
        column, half = sample.column(axis).take(members), step[members, axis, None] / 2
        least, most = (end[members, axis, None] for end in ends)
        first = column.summarize((least, least + half)).mean[:, 0]
        last = column.summarize((most - half, most)).mean[:, 0]
        spare = (last - first) / (nodes.sizes[axis] - 3)
        low[members, axis], high[members, axis] = first - spare, last + spare
    return low, high
