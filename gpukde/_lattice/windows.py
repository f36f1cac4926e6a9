"""Where samples are dense enough for a lattice to pay, when one over all of them would not."""

from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .._inputs.sample import Sample, Window
from .lattices import MOST_CELLS, plan_field

PROBES = 64
CELLS_PER_EXACT_SUM = 1000  # above this, exact sums over a row's few neighbours are cheaper
CELLS_PER_SORTED_ROW = 10  # as dear as making a row ready for those sums
FEW_CELLS = 1 << 16  # too few to be worth saving
MEMBERS_AT_ONCE = 256


class Region(NamedTuple):
    core: Window  # the samples to account for
    window: Window  # the core and two reaches more, so that sums are complete within one reach
    rest: Host  # the weight outside the core
    whole: Host  # whether the core holds every sample

    def take(self, members: Host) -> "Region":
        core, window = ((low[members], high[members]) for low, high in (self.core, self.window))
        return Region(core, window, self.rest[members], self.whole[members])


def busy_region(
    sample: Sample,
    width: Host,
    reach: float,
    error: float,
    guide: Sample | None = None,
    served: Host | None = None,
) -> Region:
    """Around the busiest part of the samples, or of `guide`.

    `served` is how many exact sums a lattice could spare each member; by default, one per row.
    """
    d, everything = sample.d, sample.box()
    most = np.maximum(sample.counts / 4, max((3 * (4 * reach + 2)) ** d, FEW_CELLS)) / 3**d

    def is_small(box: Window) -> Host:
        return np.maximum((box[1] - box[0]) / width, 1).prod(axis=1) <= most

    if not (small := is_small(everything)).all():  # the rows' own range may be
        small = is_small(everything := (sample.summary().low, sample.summary().high))
    if small.all():
        return Region(everything, everything, np.zeros(sample.members), small)

    summary, spans = sample.summary(), (everything[1] - everything[0]) / width
    density = plan_field(sample.backend.costs, 1, [1e4] * d, error, 1.6)[1].density
    cells = np.minimum(CELLS_PER_EXACT_SUM * sample.counts, MOST_CELLS // 3)
    padding = 4 * reach + 8 / density
    sides = _sides(spans + padding, cells / density**d) - padding
    sides = np.maximum(sides, 2) * width
    probes, weights = (guide or sample).probe(PROBES)
    served = sample.counts if served is None else served
    worth = CELLS_PER_EXACT_SUM * served + CELLS_PER_SORTED_ROW * sample.counts
    facts = probes, weights, sides, width / density, worth
    low, high = np.empty((2, sample.members, d))
    for start in range(0, sample.members, MEMBERS_AT_ONCE):
        some = slice(start, start + MEMBERS_AT_ONCE)
        low[some], high[some] = _worthwhile(*(part[some] for part in facts))
    low, high = np.where(small[:, None], everything, (low, high))

    inside = sample.summarize((low, high))
    if guide is None:
        low, high = inside.low, inside.high
    whole: Any = ((low <= summary.low) & (high >= summary.high)).all(axis=1)
    window_low = np.maximum(low - 2 * reach * width, np.minimum(summary.low, high))
    window_high = np.minimum(high + 2 * reach * width, np.maximum(summary.high, window_low))
    rest = np.maximum(summary.weight - inside.weight, 0)
    return Region((low, high), (window_low, np.maximum(window_high, window_low)), rest, whole)


def _sides(spans: Host, volume: Host) -> Host:
    """The box of this volume that is nearest a cube, but no longer than the spans."""
    ordered, side = np.sort(spans, axis=1), np.zeros(len(spans))
    for axis, span in enumerate(ordered.T):
        side = np.maximum(side, volume ** (1 / (spans.shape[1] - axis)))
        volume = volume / np.minimum(span, side)
    return side[:, None] + 0 * spans.clip(0, 1)


def _worthwhile(probes: Host, weights: Host, sides: Host, step: Host, worth: Host) -> Window:
    """The busiest box, halved while that saves more cells than the probes it loses are `worth`."""
    shares = weights / weights.sum(axis=1, keepdims=True)

    def cost(low: Host, high: Host) -> tuple[Host, Host]:
        outside = ((probes < low[:, None]) | (probes > high[:, None])).any(axis=2)
        return ((high - low) / step + 1).prod(axis=1), np.vecdot(shares, outside) * worth

    box = np.stack(_busiest(probes, weights, sides))
    cells, lost = cost(*box)
    unseen = FEW_CELLS + worth / PROBES  # what a smaller box may lose that no probe shows
    while (cells > unseen).any():
        sides = (box[1] - box[0]) * 0.5 ** (1 / step.shape[1])
        smaller = np.stack(_busiest(probes, weights, sides))
        fewer, more = cost(*smaller)
        better = fewer + more + unseen < cells + lost
        if not better.any():
            break
        box = np.where(better[:, None], smaller, box)
        cells, lost = np.where(better, (fewer, more), (cells, lost))
    return box[0], box[1]


def _busiest(probes: Host, weights: Host, sides: Host) -> Window:
    """A box of at most these sides: twice the one around the heaviest group of probes."""
    near: Any = (abs(probes[:, :, None] - probes[:, None]) <= sides[:, None, None] / 2).all(axis=3)
    members = np.arange(len(probes))
    heaviest = np.einsum("mab,mb->ma", near, weights).argmax(axis=1)
    group, centre = near[members, heaviest, :, None], probes[members, heaviest]
    grouped = np.where(group, probes, centre[:, None])
    low, high = grouped.min(axis=1), grouped.max(axis=1)
    growth = np.clip((sides - (high - low)) / 2, 0, (high - low) / 2)
    return low - growth, high + growth


def rounding(window: Window) -> Host:
    """The gap between neighbouring floats in the window."""
    return np.spacing(np.maximum(abs(window[0]), abs(window[1])))


def too_far_out(window: Window, width: Host, tol: float) -> Host:
    """The members whose window lies where float64 cannot place a lattice to within the error."""
    return np.asarray((rounding(window) > 0.1 * tol * width).any(axis=1))
