"""The basins of one estimate: making a field of it, and choosing how to read that.

`Watershed` and `Walks` know nothing of samples: they read any `Terrain`. Every finder works in
bandwidths from an origin, which is kept here.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from gpukde_kernels.rows import Array, Host

from ..._inputs.sample import Window
from ..._lattice.field import host_beside, local_fields
from ..._lattice.sparse import sparse_field
from ..._lattice.windows import too_far_out
from ..._model.mixture import Mixture
from ..distribution import draw
from ..estimate import Estimate
from ..grids.extent import PADDING
from ..peaks.climb import LogHeights
from ..points.exact import exact_logs
from ..points.queries import Queries
from .shifts import MOST_STARTS, MeanShiftBasins
from .terrain import Terrain, significances
from .walks import Walks
from .watershed import NODES_PER_BANDWIDTH, Watershed

FEW_NODES, MOST_WATERSHED_NODES = 1 << 20, 1 << 23
NODES_PER_SITE = 30  # a rough guess at what a watershed labels in the time of one site's walks
FEW_PAIRS = 1 << 20  # of peaks and rows, for which exact heights take under a millisecond
FEW_ROWS = 0, 0, 64  # by columns: whose exact sum NumPy takes sooner than it reads a field
MASS_DRAWS = 1 << 16
FINEST_TOL = 1e-6  # unless the caller's is finer


class Basins:
    _finder: Watershed | Walks | MeanShiftBasins

    def __init__(self, estimate: Estimate, min_prominence: float) -> None:
        # Ripples from binning stay under the error, and the error well under the prominence.
        tol = min(estimate.options.tol, max(min_prominence / 10, FINEST_TOL))
        self._least = max(min_prominence, 4 * tol)
        if tol < estimate.options.tol:
            estimate = estimate.with_tol(tol)
        self._estimate, mixture = estimate, estimate.mixture()
        sample, everything = (
            mixture.sample,
            (mixture.sample.summary().low, mixture.sample.summary().high),
        )
        if sample.d > 3:
            points = self._by_mean_shift()
        elif self._nodes(everything) <= FEW_NODES:
            points = self._on_a_lattice(everything)
        else:
            points = self._widely_spread()

        _, logs, masses = self._finder.peaks
        if isinstance(self._finder, Watershed):
            whole = mixture.whole_weight()[0] * mixture.kernel.area**sample.d
            if masses.sum() < 0.995 * whole:  # much lies at sea
                drawn = draw(estimate, MASS_DRAWS, np.random.default_rng(0))
                labels = self.assign(Queries.of_points(sample.backend, drawn))
                masses = np.bincount(sample.backend.to_host(labels), minlength=len(masses))
        if sample.d <= 3 and (
            mixture.method == "exact" or len(logs) * sample.counts[0] < FEW_PAIRS
        ):
            logs = exact_logs(mixture)(points[None], np.zeros(1, np.int64))[0]
        self.masses = masses / masses.sum()
        rows = np.exp(logs) / mixture.whole_weight()[0] * estimate.sample.effective_size()[0]
        self.significances = significances(rows, self._finder.saddles, sample.d)
        points = estimate.original(points[None])[0]
        self.locations = points if estimate.limits is None else np.clip(points, *estimate.limits)
        # Peaks that are level within the error keep their order.
        self.densities = np.minimum.accumulate(np.exp(logs + mixture.log_gain()[0]))

    def _terrain(self, log_heights: LogHeights) -> Terrain:
        box, periodic = self._estimate.domain()
        low, high = (((side - self._origin) / self._estimate.mixture().width)[0] for side in box)
        return Terrain(log_heights, low, high, periodic)

    def _extent(self, window: Window) -> Window:
        """Of a lattice for the samples in the window, in bandwidths from its lower corner."""
        (box, periodic), width = self._estimate.domain(), self._estimate.mixture().width
        low, high = ((side - window[0]) / width for side in box)
        padded = (
            np.maximum(-PADDING, low),
            np.minimum((window[1] - window[0]) / width + PADDING, high),
        )
        return np.where(periodic, low, padded[0])[0], np.where(periodic, high, padded[1])[0]

    def _nodes(self, window: Window) -> float:
        low, high = self._extent(window)
        return float(np.prod((high - low) * NODES_PER_BANDWIDTH[0] + 2))

    def _on_a_lattice(self, window: Window) -> Host:
        mixture, self._origin = self._estimate.mixture(), window[0]
        name = mixture.sample.backend_name
        ((_, field),) = local_fields(mixture, window, mixture.tol, PADDING + 1)
        field = field.on_host(mixture.sample.backend)
        terrain = self._terrain(partial(field.log_heights, name))
        few = mixture.sample.counts[0] <= FEW_ROWS[mixture.sample.d - 1]
        if few and name == "numpy" and not mixture.kernel.compact:
            terrain = self._terrain(exact_logs(mixture, self._origin))

        def on_axes(axes: Sequence[Host]) -> Host:
            return np.asarray(field.on_axes(host_beside(name), [axis[None] for axis in axes])[0])

        self._finder = Watershed(terrain, on_axes, self._extent(window), self._least, mixture.tol)
        return self._origin + self._finder.peaks.points * mixture.width

    def _widely_spread(self) -> Host:
        """On a lattice after all, if the peaks that could count lie close together."""
        mixture, periodic = self._estimate.mixture(), self._estimate.domain()[1]
        field = sparse_field(mixture)
        sites, summary, self._origin = field.sites(), mixture.sample.summary(), field.origin
        logs = field.log_heights(sites.points[:, None], sites.member)[:, 0]
        # Within √d bandwidths of a peak lies a sample, with at least exp(-d / 2) of its height.
        floor = logs.max() + math.log(0.5 * self._least) - mixture.sample.d / 2
        high_ground = field.origin + sites.points[logs >= floor] * mixture.width
        margin = np.where(periodic, np.inf, 2 * PADDING * mixture.width)
        low = np.maximum(high_ground.min(axis=0) - margin, summary.low)
        window = low, np.minimum(high_ground.max(axis=0) + margin, summary.high)
        affordable = np.clip(NODES_PER_SITE * len(logs), FEW_NODES, MOST_WATERSHED_NODES)
        if self._nodes(window) <= affordable and not too_far_out(window, mixture.width, 1).any():
            return self._on_a_lattice(window)
        self._finder = Walks(self._terrain(field.log_heights), sites, logs, self._least, field.tol)
        points = self._finder.peaks.points
        return field.original(points, np.zeros(len(points), np.int64))

    def _by_mean_shift(self) -> Host:
        estimate, sample = self._estimate, self._estimate.sample
        if sample.counts[0] > MOST_STARTS:
            starts, weights = sample.draw_evenly(MOST_STARTS)[0], np.ones(MOST_STARTS)
        else:
            starts, weights = sample.on_host()
        starts = self._on_host(estimate.local(Queries.of_points(sample.backend, starts)).columns)
        mixture = estimate.points(tails=True).mixture
        self._origin = np.median(starts, axis=0)[None]
        terrain = self._terrain(partial(_exact_logs, mixture, self._origin))
        starts = (starts - self._origin) / mixture.width
        self._finder = MeanShiftBasins(terrain, mixture, self._origin, starts, weights, self._least)
        return self._origin + self._finder.peaks.points * mixture.width

    def _on_host(self, columns: Sequence[Array]) -> Host:
        backend = self._estimate.sample.backend
        return backend.to_host(backend.xp.stack(columns, axis=1))

    def _label(self, columns: Sequence[Array]) -> Host:
        """By a walk from each point, given in the mixture's coordinates. NaN points get -1."""
        points = (self._on_host(columns) - self._origin) / self._estimate.mixture().width
        known, labels = ~np.isnan(points).any(axis=1), np.full(len(points), -1)
        labels[known] = self._finder.label(points[known])
        return labels

    def assign(self, queries: Queries) -> Array:
        backend, columns = self._estimate.sample.backend, self._estimate.local(queries).columns
        if not isinstance(self._finder, Watershed):
            return backend.asarray(self._label(columns))
        width = self._estimate.mixture().width
        labels, unsure = self._finder.sure_labels(backend, columns, self._origin, width)
        labels[unsure] = backend.asarray(self._label([column[unsure] for column in columns]))
        return labels


def _exact_logs(mixture: Mixture, origin: Host, points: Host, member: Host) -> Host:
    """Unlike a closure, a `partial` of this can be pickled."""
    return exact_logs(mixture, origin)(points, member)
