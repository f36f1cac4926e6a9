"""Local fits to the `k` nearest rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array

from .._model.kernels import Kernel
from .._neighbors.windows import Nearest, Neighbors
from .lines import fit_exactly, outputs_of
from .pairs import Pairs

GAUSSIAN_RADIUS = 2.5  # standard deviations from the point to its k-th neighbour


class NearestFit:
    def __init__(self, pairs: Pairs, backend_name: str, kernel: Kernel, degree: int) -> None:
        self._kernel, self._degree = kernel, degree
        self._neighbors = neighbors = Neighbors(pairs.columns, backend_name)
        if pairs.counts is not None:
            neighbors.counts = neighbors.totals(pairs.counts).astype(np.int64)
        self._sites = self._by_site(pairs)

    def _by_site(self, pairs: Pairs) -> Pairs:
        neighbors = self._neighbors
        places = [x[neighbors.row] for x in pairs.columns]
        return pairs.summed(neighbors.backend.xp, neighbors.site, places)

    def fit(self, points: Sequence[Array], k: int, squared: Pairs | None = None) -> Array:
        """`(outputs, m)`. For the noise, `squared` is the same rows `with_squares`."""
        return self.fit_each(points, [k], squared)[0]

    def fit_each(
        self, points: Sequence[Array], ks: Sequence[int], squared: Pairs | None = None
    ) -> Array:
        """For several ascending `k`, with one search."""
        xp = self._neighbors.backend.xp
        sites = self._sites if squared is None else self._by_site(squared)
        result = xp.full((len(ks), outputs_of(sites), len(points[0])), np.nan)
        for window in self._neighbors.windows(points, ks[-1], len(points)):
            near = sites.take(window.site)
            offsets = [x - u[window.place, None] for x, u in zip(near.columns, points, strict=True)]
            for number, k in enumerate(ks):
                radius, shares = window.radius(xp, k), window.shares(xp, k)
                radius, own = xp.where(radius > 0, radius, 1.0), shares[:, 0]
                heights = self._tapered(xp, window, radius, shares)
                t = xp.stack(offsets, axis=1) / radius[:, None]
                fits = fit_exactly(xp, t, heights, near, self._degree)
                fits[1] *= own
                result[number][:, window.place] = fits
        return result

    def _tapered(self, xp: Any, window: Nearest, radius: Array, shares: Array) -> Array:
        if self._kernel.name == "uniform":
            return shares
        width = radius if self._kernel.compact else radius / GAUSSIAN_RADIUS
        tapered = shares * self._kernel.heights(xp, window.distance, 0.0, width)
        # Where every neighbour lies on the window's rim, they count alike.
        return xp.where(tapered.max(axis=1, keepdims=True) > 1e-8, tapered, shares)
