"""Nearest neighbours, by SciPy's k-d tree."""

from ..rows import Host


class KdTree:
    def __init__(self, samples: Host) -> None:
        from scipy.spatial import cKDTree

        # Splitting at midpoints builds faster than at medians, and searches about as fast.
        self._tree = cKDTree(samples, balanced_tree=False, compact_nodes=False)

    def nearest(self, points: Host, k: int) -> tuple[Host, Host]:
        distances, index = self._tree.query(points, k, workers=self._threads(len(points) * k))
        return distances.reshape(-1, k), index.reshape(-1, k)

    def _threads(self, neighbors: int) -> int:
        return 1
