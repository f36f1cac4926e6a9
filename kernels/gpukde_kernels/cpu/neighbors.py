"""Nearest neighbours: the k-d tree, searched by several threads."""

from ..numpy.neighbors import KdTree
from .threads import threads_for

NEIGHBOR_NANOSECONDS = 30  # a quarter of the truth, since SciPy starts new threads for each search


class ThreadedKdTree(KdTree):
    def _threads(self, neighbors: int) -> int:
        return threads_for(neighbors * NEIGHBOR_NANOSECONDS)
