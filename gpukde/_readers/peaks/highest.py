"""The highest point of a sum of Gaussians in one to three dimensions.

The logarithm of such a sum curves down no faster than one Gaussian's. So the node nearest the
highest point cannot be much lower than it, and climbing from every node that high finds it.

Where the samples are too widely spread for one lattice, the busy region is searched first. The
rest can only matter if it outweighs the best height so far, and is then searched the same way, or
cut into cells. Each search sees only some of the samples, so it never overestimates.
"""

import math
from typing import NamedTuple

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host

from ..._inputs.members import Members
from ..._inputs.sample import Window
from ..._lattice.field import Field, binned_windows, host_beside, smooth
from ..._lattice.tiles import filter_axes
from ..._lattice.windows import busy_region, too_far_out
from ..._model.mixture import Mixture
from .climb import Best, climb
from .sparse import heavy_cells, search_few, shifted_partitions

LEAST_DENSITY = 1.6  # cells per bandwidth, so that a cell holds one peak at most
FIELD_ERROR, NEGLECTED = 0.85, 0.1  # shares of `tol`; the promise allows the first twice
STARTS_AT_ONCE = 1 << 15
STRAYED_CELLS = 4  # from its start: `climb` allows 1.5, and one more step of up to √3
MOST_COPIED = 1 << 24  # rows
SERVED = 0.1  # ruling a light cell out costs this much of an exact sum, per row
CELLS_PER_ROW = 400  # above this, a cell's rows are searched by exact sums


class _Search(NamedTuple):
    mixture: Mixture
    owner: Host  # for each member, the one in `best` that it is a part of
    best: Best
    limits: Window | None  # per owner
    shift: Host | None = None  # what was taken off each member's samples

    def take(self, members: Members) -> "_Search":
        shift = None if self.shift is None else self.shift[members]
        return _Search(
            self.mixture.take(members), self.owner[members], self.best, self.limits, shift
        )

    @property
    def reach(self) -> float:
        return self.mixture.kernel.reach(NEGLECTED * self.mixture.tol / self.mixture.sample.d)

    @property
    def weight_to_beat(self) -> Host:
        return np.exp(self.best.logs[self.owner]) * (1 + NEGLECTED * self.mixture.tol)

    @property
    def _shift(self) -> Host:
        return 0.0 if self.shift is None else self.shift

    def local(self, origin: Host) -> tuple[Best, Window | None]:
        """The best so far and the limits, per member, in bandwidths from `origin`."""
        best, width = Best(self.best.logs[self.owner], origin.shape[1]), self.mixture.width
        if self.limits is None:
            return best, None
        low, high = ((side[self.owner] - self._shift - origin) / width for side in self.limits)
        return best, (low, high)

    def report(self, local: Best, origin: Host) -> None:
        found = ~np.isnan(local.points[:, 0])
        points = self._shift + (origin + local.points * self.mixture.width)
        self.best.offer(self.owner[found], local.logs[found], points[found])


def highest_point(mixture: Mixture, limits: Window | None) -> Host:
    sample = mixture.sample
    best = Best(np.full(sample.members, -np.inf), sample.d)
    _search(_Search(mixture, np.arange(sample.members), best, limits))
    return best.points


def _search(search: _Search) -> None:
    while True:
        mixture, sample = search.mixture, search.mixture.sample
        error = FIELD_ERROR * mixture.tol
        region = busy_region(
            sample, mixture.width, search.reach, error, served=SERVED * sample.counts
        )
        _search_windows(search, region.window)
        members = np.flatnonzero(region.rest > search.weight_to_beat)
        if not len(members):
            return
        search = search.take(members)
        sample = search.mixture.sample
        if (region.rest[members] / sample.summary().weight) @ sample.counts < MOST_COPIED:
            rest = sample.outside((region.core[0][members], region.core[1][members]))
            search = search._replace(mixture=search.mixture._replace(sample=rest))
        if search.mixture.sample.counts.sum() > 0.8 * sample.counts.sum():
            return _search_cells(search)


def _search_windows(search: _Search, window: Window) -> None:
    mixture = search.mixture
    if too_far_out(window, mixture.width, 0.01).any():  # such as a heap of fill values at 1e20
        near = mixture.sample.inside(window).standardized(window[0], np.ones(mixture.width.shape))
        search = search._replace(mixture=mixture._replace(sample=near), shift=window[0])
        mixture, window = search.mixture, (np.zeros(window[0].shape), window[1] - window[0])
    error = FIELD_ERROR * mixture.tol
    for members, tiles, binning in binned_windows(mixture, window, error, LEAST_DENSITY):
        field = smooth(mixture.sample.backend, tiles, binning, binning.filter, 3)
        _search_field(search.take(members), field, (window[0][members], window[1][members]))


def _search_field(search: _Search, field: Field, window: Window) -> None:
    sample, tol = search.mixture.sample, search.mixture.tol
    backend, density, origin = sample.backend, field.binning.density, field.lattice.origin
    best, limits = search.local(origin)
    low, high = ((side - origin) / search.mixture.width for side in window)
    if limits is not None:  # nodes lie on the limits, where the gradient need not vanish
        inside = ((low <= limits[1]) & (high >= limits[0])).all(axis=1)
        low, high = (np.clip(side, *limits) for side in (low, high))
        high = np.where(inside[:, None], high, low)
    sizes = [int(span * density) + 2 for span in (high - low).max(axis=0)]
    step = (high - low) / (np.array(sizes) - 1)
    positions = [
        (low[:, j, None] + step[:, j, None] * np.arange(size)) * density
        for j, size in enumerate(sizes)
    ]
    heights = filter_axes(backend, field.coefficients, [field.binning.table] * sample.d, positions)
    heights = heights.reshape(sample.members, -1)
    top = backend.xp.maximum(heights.max(axis=1), backend.asarray(np.exp(best.logs)))
    floor = top * (math.exp(-sample.d / (8 * density**2)) - 2 * tol)
    found = backend.to_host(backend.xp.flatnonzero(heights > floor[:, None]))
    if not len(found):
        return
    member, index = np.divmod(found, math.prod(sizes))
    starts = low[member] + step[member] * np.transpose(np.unravel_index(index, sizes))
    if backend.xp is not np:  # only the surroundings of the starts come to the host
        present, first = np.unique(member, return_index=True)
        box = np.zeros((2, *origin.shape))
        box[0, present] = np.minimum.reduceat(starts, first) * density - STRAYED_CELLS
        box[1, present] = np.maximum.reduceat(starts, first) * density + STRAYED_CELLS
        field = field.cropped(backend, *box).on_host(backend)
    log_heights = field.log_heights(host_beside(sample.backend_name), origin)
    for start in in_steps(range(0, len(found), STARTS_AT_ONCE)):
        some = slice(start, start + STARTS_AT_ONCE)
        climb(log_heights, starts[some], member[some], 1 / density, best, tol, limits)
    search.report(best, origin)


def _search_cells(search: _Search) -> None:
    """Search each heavy cell as a member of its own.

    Cells are four reaches wide. In one of the partitions shifted by half a cell, the highest point
    has all the samples that reach it in its own cell.
    """
    mixture = search.mixture
    side = 4 * search.reach * mixture.width
    for partition in in_steps(shifted_partitions(mixture.sample)):
        cells, member = heavy_cells(mixture.sample, side, partition, search.weight_to_beat)
        if not len(member):
            continue
        parts = search._replace(
            mixture=Mixture(cells, mixture.width[member], mixture.tol), owner=search.owner[member]
        )
        heaviest_first = np.argsort(-cells.summary().weight, kind="stable")
        for some in in_steps(np.split(heaviest_first, range(16, len(member), 4096))):
            some = np.sort(some[cells.summary().weight[some] > parts.weight_to_beat[some]])
            spans = (cells.summary().high - cells.summary().low)[some] / parts.mixture.width[some]
            few = CELLS_PER_ROW * cells.counts[some] < (2.5 * spans + 10).prod(axis=1)
            if not few.all():
                _search(parts.take(some[~few]))
            if few.any():
                light = parts.take(some[few])
                origin = light.mixture.sample.summary().low
                best, limits = light.local(origin)
                search_few(light.mixture, best, limits)
                light.report(best, origin)
