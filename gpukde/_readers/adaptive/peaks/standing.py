"""The peaks of the adaptive estimate that count: by their prominence, or against sampling noise."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from gpukde_kernels.interface import Backend
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host

from ...._backends import load
from ...basins.terrain import join_islands
from ...points.queries import Queries
from ..masses import evenly_drawn
from .ascents import Tops, find_tops, means_of
from .highest import contenders, finalists, polished
from .labels import Climbs, Intervals
from .passes import Passes, find_passes
from .sketch import Surfaces
from .surface import Surface

# On the scoreboard's densities with a single top, sampling noise reached 3.5.
LEAST_SIGNIFICANCE = 4.0
# A long chain of normals sags at its joints. On rings and moons that alone scored up to 6, so a
# shallow pass's variance grows with the number of normals beyond a few.
FEW_COMPONENTS, LONG_CHAIN = 3, 8
FINEST_PROMINENCE = 1e-4  # a sketch's tables leave ripples below that
MASS_DRAWS, LEAST_DRAWS = 1 << 13, 64  # in all, and for each component
POINTS_AT_ONCE = 1 << 15


class AdaptiveModes:
    def __init__(self, surfaces: Surfaces, min_prominence: float | None, backend_name: str) -> None:
        self._backend_name = backend_name
        surface = surfaces.calm() if min_prominence is None else surfaces.sketch(stray=False)
        tops = find_tops(surface, closely=min_prominence is not None)
        passes = find_passes(surface, tops)
        significance = _significance(surface, tops, passes)
        if min_prominence is None:
            # Among very many tops, the greatest of that many chance differences is more.
            standing = significance
            least = max(LEAST_SIGNIFICANCE, 2 * np.log(len(tops.logs)) ** 0.5)
        else:
            standing = _prominence(surfaces.exact, tops, passes)
            least = max(min_prominence, FINEST_PROMINENCE)
        owners, crossed = join_islands(len(tops.logs), passes.pairs, passes.logs, standing, least)
        kept, labels = np.unique(owners, return_inverse=True)
        self._surface = surface
        self._label: Intervals | Climbs | None = None
        if len(kept) > 1 and surface.d == 1:
            self._label = Intervals(surface, tops, labels)
        elif len(kept) > 1:
            self._label = Climbs(surface, tops, labels, passes)

        # A basin's peak is its highest top, and the highest of all is where `mode` finds it.
        highest, some = contenders(surfaces), finalists(tops.logs, labels)
        theirs = self._labels(highest)
        some = some[labels[some] != theirs[0]]
        z, logs = polished(surfaces, np.hstack([highest, tops.points[:, some]]))
        whose, order = np.append(theirs, labels[some]), np.argsort(-logs, kind="stable")
        best = order[np.sort(np.unique(whose[order], return_index=True)[1])]
        self._numbers = np.argsort(whose[best])
        self.locations, self.densities = surface.back(z[:, best]).T, np.exp(logs[best])
        self.significances = np.array([significance(k, crossed[k]) for k in kept[whose[best]]])
        self.masses = self._masses()[whose[best]] if len(kept) > 1 else np.ones(1)

    def _masses(self) -> Host:
        """By label. Each component has draws of its own, so that a faint one is not missed."""
        form, drawn, weights = self._surface.form, [], []
        for part in form.components[:-1]:
            own = form._replace(components=(part,))
            weight = sum(group.weights.sum() for group in own.groups)
            count = LEAST_DRAWS + int(MASS_DRAWS * min(weight, 1))
            drawn.append(evenly_drawn(own, count))
            weights.append(np.full(drawn[-1].shape[1], weight / count))
        labels = self._labels(self._surface.warped(np.hstack(drawn)))
        masses = np.bincount(labels, np.concatenate(weights), len(self._numbers))
        return masses / masses.sum()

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
    """In standard errors of the density's square root, whose variance hardly depends on it.

    Any start that climbs to a top may speak for it: a pole's flank is far surer than its tip.
    """
    points = np.hstack([tops.points, tops.starts, passes.points])
    logs, variances = surface.logs(points), surface.variances(points)
    variances = np.maximum(variances, 0.5 / _rows_beyond(surface, points))
    top = np.append(np.arange(len(tops.logs)), tops.reached)
    speakers = np.split(np.argsort(top), np.bincount(top).cumsum()[:-1])
    chain = np.clip(means_of(surface).shape[1] - FEW_COMPONENTS, 0, LONG_CHAIN)
    lows, below = np.append(passes.logs, -np.inf), np.append(variances[len(top) :], 0)

    def significance(top: int, way: int) -> float:
        ratio = np.exp(np.minimum(lows[way] - logs[speakers[top]], 0))
        errors = np.sqrt(variances[speakers[top]] + ratio * below[way] * (1 + chain * ratio))
        return float(np.max(2 * (1 - np.sqrt(ratio)) / errors))

    return significance


def _rows_beyond(surface: Surface, z: Host) -> Host:
    """Along the axis where they are fewest. Only they vouch for a warp's slope out there."""
    below, above = np.zeros((2, *z.shape))
    for part in surface.form.components[:-1]:
        if part.normal is not None:
            (mean,), weight, covariance = part.normal
            t = (z - mean[:, None]) / np.sqrt(covariance.diagonal())[:, None]
            weight = weight + (part.detail.weights.sum() if part.detail else 0)
            below, above = below + weight * ndtr(t), above + weight * ndtr(-t)
    shares = np.minimum(below, above) / (below + above)
    return surface.form.size * np.where(surface.turn, 1, shares).min(axis=0) + 1e-9


def _prominence(exact: Surface, tops: Tops, passes: Passes) -> Standing:
    """By the estimate's own heights, which a slight error in a top's or a pass's place keeps."""
    logs = exact.logs(np.hstack([tops.points, passes.points]))
    heights, lows = np.split(np.append(np.exp(logs - logs.max()), 0), [len(tops.logs)])
    return lambda top, way: heights[top] - lows[way]
