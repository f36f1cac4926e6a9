"""The peaks of the adaptive estimate that count: by their prominence, or against sampling noise."""

import math
from collections.abc import Callable

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host

from ...._backends import load
from ...basins.terrain import join_islands
from ...points.queries import Queries
from ..masses import evenly_drawn
from ..sums import WarpedSum
from .ascents import Tops, find_tops
from .highest import finalists, highest_point, polished
from .labels import Climbs, Intervals
from .passes import Passes, find_passes
from .sketch import Surfaces
from .surface import Surface

LEAST_SIGNIFICANCE = 4.0
FINEST_PROMINENCE = 1e-4  # a sketch's tables leave ripples below that
MASS_DRAWS = 1 << 12
POINTS_AT_ONCE = 1 << 15


class AdaptiveModes:
    def __init__(self, sums: WarpedSum, min_prominence: float | None, backend_name: str) -> None:
        surfaces, self._backend_name = Surfaces(sums.form, sums.tol), backend_name
        surface = surfaces.calm() if min_prominence is None else surfaces.sketch(stray=False)
        tops = find_tops(surface)
        passes = find_passes(surface, tops)
        significance = _significance(surface, tops, passes)
        if min_prominence is None:
            standing, least = significance, LEAST_SIGNIFICANCE
        else:
            standing = _prominence(sums, surface, tops, passes)
            least = max(min_prominence, min(4 * sums.tol, min_prominence or 1), FINEST_PROMINENCE)
        owners, crossed = join_islands(len(tops.logs), passes.pairs, passes.logs, standing, least)
        kept, labels = np.unique(owners, return_inverse=True)
        self._surface = surface
        self._label: Intervals | Climbs | None = None
        if len(kept) > 1 and surface.d == 1:
            self._label = Intervals(surface, tops, labels)
        elif len(kept) > 1:
            self._label = Climbs(surface, tops, labels, passes)

        # A basin's peak is its highest top, and the highest of all is where `mode` finds it.
        some, top = finalists(tops.logs, labels), highest_point(surfaces)
        z, logs = map(np.hstack, zip(polished(surfaces, tops.points[:, some]), top, strict=True))
        whose, order = np.append(labels[some], self._labels(top[0])), np.argsort(-logs)
        best = order[np.sort(np.unique(whose[order], return_index=True)[1])]
        self._numbers = np.argsort(whose[best])
        self.locations, self.densities = surface.back(z[:, best]).T, np.exp(logs[best])
        self.significances = np.array([significance(k, crossed[k]) for k in kept[whose[best]]])
        self.masses = np.ones(1)
        if len(kept) > 1:
            drawn = self._numbers[self._labels(surface.warped(evenly_drawn(sums.form, MASS_DRAWS)))]
            self.masses = np.bincount(drawn, minlength=len(kept)) / len(drawn)

    def _labels(self, z: Host) -> Host:
        return np.zeros(z.shape[1], np.int64) if self._label is None else self._label(z)

    def assign(self, queries: Queries) -> Array:
        backend: Backend = load(self._backend_name)
        columns = [backend.to_host(column) for column in queries.columns]
        result = np.full(len(columns[0]), -1)
        for start in in_steps(range(0, len(result), POINTS_AT_ONCE)):
            x = np.array([column[start : start + POINTS_AT_ONCE] for column in columns])
            known = np.flatnonzero(~np.isnan(x).any(axis=0))
            z = x[:, known] if self._label is None else self._surface.warped(x[:, known])
            result[start + known] = self._numbers[self._labels(z)]
        return backend.asarray(result)


Standing = Callable[[int, int], float]  # of a top above a pass, or above nothing at -1


def _significance(surface: Surface, tops: Tops, passes: Passes) -> Standing:
    """In standard errors of the density's square root, whose variance hardly depends on it."""
    heights, lows = tops.logs.tolist(), [*passes.logs.tolist(), -math.inf]
    variances = surface.variances(np.hstack([tops.points, passes.points])).tolist()
    below = [*variances[len(heights) :], 0.0]

    def significance(top: int, way: int) -> float:
        ratio = math.exp(min(lows[way] - heights[top], 0))
        return 2 * (1 - ratio**0.5) / (variances[top] + ratio * below[way]) ** 0.5

    return significance


def _prominence(sums: WarpedSum, surface: Surface, tops: Tops, passes: Passes) -> Standing:
    """By the estimate's own heights, which a slight error in a top's or a pass's place keeps."""
    logs = sums.logpdf(surface.back(np.hstack([tops.points, passes.points])), log=False)
    heights, lows = np.split(np.append(np.exp(logs - logs.max()), 0), [len(tops.logs)])
    return lambda top, way: heights[top] - lows[way]
