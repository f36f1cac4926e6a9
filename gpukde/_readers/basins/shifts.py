"""Basins by mean shift from the samples, where no lattice fits."""

import numpy as np

from gpukde_kernels.rows import Array, Host

from ..._inputs.sample import Window
from ..._model.mixture import Mixture
from ..peaks.ascents import mean_shift, polish
from ..points.exact import exact_logs
from .terrain import Peaks, Terrain, merge_peaks, number_by_height

MOST_STARTS = 4096
STEPS, PRECISION = 300, 2e-3  # of mean shift, in bandwidths
SAME_PLACE = 0.25  # bandwidths
NEIGHBOURS = 6  # peaks to which a way is tried


class MeanShiftBasins:
    def __init__(
        self,
        mixture: Mixture,
        starts: Host,
        weights: Host,
        box: Window,
        periodic: Host,
        least: float,
    ) -> None:
        self._mixture, self._box, self._periodic = mixture, box, periodic
        self._origin = np.median(starts, axis=0)[None]
        terrain, width = self._terrain, mixture.width
        ends = self._climb(starts)
        _, first = np.unique(np.round(ends / SAME_PLACE), axis=0, return_index=True)
        member = np.zeros(len(first), np.int64)
        tops, logs = polish(mixture, self._origin + ends[first] * width, member, self._limits)
        self._tops = terrain.wrap((tops - self._origin) / width)

        others = terrain.nearest(self._tops, self._tops, min(NEIGHBOURS + 1, len(tops)))
        pairs = np.column_stack([np.arange(len(tops)).repeat(others.shape[1]), others.ravel()])
        pairs = self._with_ways_upward(pairs, logs)
        saddles = np.exp(terrain.lowest_between(*self._tops[pairs.T]) - logs.max())
        heights = np.exp(logs - logs.max())
        kept, self._labels = number_by_height(merge_peaks(heights, pairs, saddles, least), heights)
        masses = np.bincount(self._label(ends), weights, len(kept))
        self.peaks = Peaks(
            self._origin + self._tops[kept] * width, logs[kept], masses / masses.sum()
        )

    @property
    def _limits(self) -> Window:
        low, high = self._box
        return np.where(self._periodic, -np.inf, low), np.where(self._periodic, np.inf, high)

    @property
    def _terrain(self) -> Terrain:
        low, high = (((side - self._origin) / self._mixture.width)[0] for side in self._box)
        return Terrain(exact_logs(self._mixture, self._origin), low, high, self._periodic)

    def _with_ways_upward(self, pairs: Host, logs: Host) -> Host:
        """Add a way from each peak to the nearest higher one, so that none is an island."""
        order, terrain = np.argsort(-logs, kind="stable"), self._terrain
        rank = np.argsort(order)
        linked = np.zeros(len(logs), bool)
        linked[pairs[rank[pairs[:, 1]] < rank[pairs[:, 0]], 0]] = True
        ways = []
        for peak in np.flatnonzero(~linked & (rank > 0)):
            higher = order[: rank[peak]]
            nearest = terrain.nearest(self._tops[higher], self._tops[[peak]])[0, 0]
            ways.append((peak, higher[nearest]))
        return np.vstack([pairs, *ways])

    def _climb(self, points: Host) -> Host:
        member = np.zeros(len(points), np.int64)
        ends = mean_shift(self._mixture, points, member, STEPS, PRECISION, self._limits)
        return self._terrain.wrap((ends - self._origin) / self._mixture.width)

    def _label(self, ends: Host) -> Host:
        return self._labels[self._terrain.nearest(self._tops, ends)[:, 0]]

    def assign(self, columns: tuple[Array, ...]) -> Array:
        backend = self._mixture.sample.backend
        points = backend.to_host(backend.xp.stack(columns, axis=1))
        known, labels = ~np.isnan(points).any(axis=1), np.full(len(points), -1)
        far = 1e9 * self._mixture.width
        labels[known] = self._label(
            self._climb(points[known].clip(self._origin - far, self._origin + far))
        )
        return backend.asarray(labels)
