"""Basins in one to three dimensions, where no lattice holds every peak.

A walk from each site leads to a peak. Two peaks meet where neighbouring sites lead to them, and the
saddle is refined from there. That is the clustering of Chazal, Guibas, Oudot and Skraba (2013),
J. ACM 60(6), with true ascents in place of steps between neighbours.
"""

import math

import numpy as np

from gpukde_kernels.rows import Host

from ..._inputs.cells import cell_keys, distinct_cells, look_up
from ..._lattice.sparse import Sites
from .terrain import (
    SAME_PLACE,
    STRIDE,
    UNSURE,
    Peaks,
    Terrain,
    highest_of_each,
    merge_peaks,
    number_by_height,
    ways_to,
)

PEAK_NEIGHBOURS = 6
LONGEST_WAY = 10.0  # bandwidths; the middle of a longer gap is under 1e-5 of its ends
# From a way between sites, a saddle is looked for this far away and this much higher in the log.
SADDLE_REACH, SADDLE_RISE = 1.0, 0.5
MASS_DRAWS = 1 << 14  # and at least one per site; they are stratified, so masses are within 0.004


def substantial(sites: Sites, logs: Host) -> Host:
    """The sites with at least half the weight that smoothing puts in their cells.

    A height is a weighted mean of the cells' weights, so each peak has such a site near it.
    """
    return 2 * sites.weights * (2 * np.pi) ** (sites.points.shape[1] / 2) >= np.exp(logs)


class Walks:
    def __init__(
        self, terrain: Terrain, sites: Sites, logs: Host, least: float, tol: float
    ) -> None:
        """`logs` are the sites' heights, and `least` is the prominence that a peak needs."""
        self._terrain, d = terrain, sites.points.shape[1]
        inside = ((sites.points > terrain.low - 1) & (sites.points < terrain.high + 1)).all(axis=1)
        chosen = inside & substantial(sites, logs)
        points = terrain.settle(sites.points[chosen])
        logs = terrain.logs(points[:, None])[:, 0]
        land = np.flatnonzero(logs >= logs.max() + math.log(tol))
        tops, top_logs, top = self._tops_above(points[land], tol)

        near = terrain.nearest(points[land], points[land], min(max(3**d, 5), len(land)))
        near_tops = terrain.nearest(tops, tops, min(PEAK_NEIGHBOURS + 1, len(tops)))
        ways = np.vstack([ways_to(near[:, : 4 * d + 1]), ways_to(near_tops) + len(land)])
        ends, leads_to = np.vstack([points[land], tops]), np.r_[top, np.arange(len(tops))]
        ways = ways[leads_to[ways[:, 0]] != leads_to[ways[:, 1]]]
        needed = least * np.exp(top_logs.max())
        end_logs = np.r_[logs[land], top_logs]
        pairs, saddles = self._saddles(
            ends[ways], end_logs[ways], leads_to[ways], tops, top_logs, needed
        )
        owners, shares = merge_peaks(np.exp(top_logs), pairs, saddles, needed)
        kept, labels = number_by_height(owners, top_logs)
        self.saddles = shares[kept]

        labels = labels[leads_to]
        self._shore, self._shore_labels = ends[labels >= 0], labels[labels >= 0]
        sure, labels = np.full(len(points), -1), labels[: len(land)]
        sure[land] = np.where((labels[near] == labels[:, None]).all(axis=1), labels, UNSURE)
        self._cells, places, _ = distinct_cells(np.zeros(1), np.floor(points))
        self._sure = np.r_[sure[places], UNSURE]
        self.peaks = Peaks(tops[kept], top_logs[kept], self._masses(sites, len(kept)))

    def _tops_above(self, points: Host, tol: float) -> tuple[Host, Host, Host]:
        """The distinct peaks, their log heights, and the one that each point climbs to."""
        ends = self._terrain.walk(points, STRIDE)
        _, places, end = distinct_cells(np.zeros(1), np.round(ends / SAME_PLACE))
        tops, logs = self._terrain.ascend(ends[places], tol)
        _, places, top = distinct_cells(np.zeros(1), np.round(tops / SAME_PLACE))
        return tops[places], logs[places], top[end]

    def _saddles(
        self, ends: Host, logs: Host, pairs: Host, tops: Host, top_logs: Host, needed: float
    ) -> tuple[Host, Host]:
        """Of ways whose `(ways, 2, d)` ends lead to these peaks: each pair, and its saddle."""
        terrain, pairs = self._terrain, np.sort(pairs, axis=1)
        way = terrain.way(ends[:, 0], ends[:, 1])
        short = np.flatnonzero(abs(way).max(axis=1) < LONGEST_WAY)
        middle = terrain.logs((ends[short, 0] + way[short] / 2)[:, None])[:, 0]
        key = pairs[short, 0] * len(top_logs) + pairs[short, 1]
        best = short[highest_of_each(key, np.minimum(logs[short].min(axis=1), middle))]
        pairs, lower = pairs[best], top_logs[pairs[best]].min(axis=1)
        lowest, places = terrain.lowest_between(ends[best, 0], ends[best, 1])
        # A saddle matters if a peak could join another across it, and one of the two is not low.
        joining = np.exp(lowest + SADDLE_RISE) > np.exp(lower) - needed
        some = np.flatnonzero(joining & (np.exp(top_logs[pairs].max(axis=1)) > needed / 2))
        if len(some):
            crossed, heights = terrain.crossings(places[some], pairs[some], SADDLE_REACH, tops)
            pairs, lowest = np.vstack([pairs, crossed]), np.r_[lowest, heights]
        return pairs, np.exp(np.minimum(lowest, top_logs[pairs].min(axis=1)))

    def _masses(self, sites: Sites, count: int) -> Host:
        draws = np.ceil(MASS_DRAWS * sites.weights / sites.weights.sum()).astype(int)
        points, shares = sites.points.repeat(draws, axis=0), (sites.weights / draws).repeat(draws)
        points += np.random.default_rng(0).normal(size=points.shape)
        inside = ((points >= self._terrain.low) & (points <= self._terrain.high)).all(axis=1)
        return np.bincount(self.label(points[inside]), shares[inside], count)

    def _sure_label(self, points: Host) -> Host:
        return self._sure[look_up(self._cells, cell_keys(np.zeros(1), np.floor(points).T))]

    def label(self, points: Host) -> Host:
        """A walk ends in a cell that is sure of its label, or else the nearest shore gives one."""
        terrain = self._terrain
        ends = terrain.walk(terrain.settle(points), STRIDE, lambda x: self._sure_label(x) != UNSURE)
        labels = self._sure_label(ends)
        if len(lost := np.flatnonzero(labels < 0)):
            labels[lost] = self._shore_labels[terrain.nearest(self._shore, ends[lost])[:, 0]]
        return labels
