"""Nearest neighbours: the k-d tree, searched by several threads.

SciPy's own `workers` go on writing to freed memory after Ctrl-C, which kills the process.
"""

from ..numpy.neighbors import KdTree
from ..rows import Host
from .threads import over_range

NEIGHBOR_NANOSECONDS = 120


class ThreadedKdTree(KdTree):
    def _search(self, points: Host, distances: Host, index: Host) -> None:
        def work(start: int, stop: int) -> None:
            KdTree._search(self, points[start:stop], distances[start:stop], index[start:stop])

        over_range(len(points), distances.size * NEIGHBOR_NANOSECONDS, work)
