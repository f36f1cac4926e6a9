"""Nearest neighbours, by SciPy's k-d tree."""

import time

import numpy as np

from ..progress import PIECE_NANOSECONDS, aside_if_long, report
from ..rows import Host

# In one search. The quickest points take a microsecond each, so this many repay the call.
MOST_POINTS = 1024
CACHED_ROWS = 1 << 15  # sorting the points gains little here, and 2.5 times at ten times as many


class KdTree:
    def __init__(self, samples: Host) -> None:
        from scipy.spatial import cKDTree

        # Splitting at midpoints builds faster than at medians, and searches about as fast.
        self._tree = aside_if_long(cKDTree, samples, balanced_tree=False, compact_nodes=False)

    def nearest(self, points: Host, k: int) -> tuple[Host, Host]:
        distances, index = np.empty((len(points), k)), np.empty((len(points), k), np.intp)
        if self._tree.n < CACHED_ROWS:
            self._search(points, distances, index)
            return distances, index
        order = np.argsort(points[:, 0])  # so that each point finds the last one's nodes in cache
        self._search(points[order], distances, index)
        distances[order], index[order] = distances.copy(), index.copy()
        return distances, index

    def _search(self, points: Host, distances: Host, index: Host) -> None:
        """A point may visit one leaf or all, so each piece's size follows from the last's time."""
        start, k = 0, distances.shape[1]
        size = PIECE_NANOSECONDS // self._tree.data.size  # if each point reads every value
        while start < len(points):
            size = max(1, min(size, MOST_POINTS))
            some, began = slice(start, start + size), time.perf_counter_ns()
            found = self._tree.query(points[some], k)
            distances[some], index[some] = (part.reshape(-1, k) for part in found)
            start += size
            report(start, len(points))
            size = min(4 * size, size * PIECE_NANOSECONDS // (time.perf_counter_ns() - began + 1))
