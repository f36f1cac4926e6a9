"""Choosing how to find the basins of one estimate."""

import math
from collections.abc import Iterator

import numpy as np

from gpukde_kernels.rows import Array, Host

from ..._lattice.windows import too_far_out
from ..._model.mixture import Mixture
from ..distribution import draw
from ..estimate import Estimate
from ..peaks.highest import highest_point
from ..points.exact import exact_logs
from ..points.queries import Queries
from .shifts import MOST_STARTS, MeanShiftBasins
from .squeeze import Squeeze
from .watershed import MOST_NODES, Watershed, nodes_needed

SQUEEZED_ABOVE = 1 << 20  # nodes
MOST_SHIFTED_ROWS = 50_000  # in up to three dimensions, when no lattice fits
FEW_PAIRS = 1 << 20  # of peaks and rows, for which exact heights take under a millisecond
MASS_DRAWS = 1 << 16
FINEST_TOL = 1e-6  # unless the caller's is finer


class Basins:
    def __init__(self, estimate: Estimate, min_prominence: float) -> None:
        # Ripples from binning stay under the error, and the error well under the prominence.
        tol = min(estimate.options.tol, max(min_prominence / 10, FINEST_TOL))
        least = max(min_prominence, 4 * tol)
        if tol < estimate.options.tol:
            estimate = estimate.with_tol(tol)
        self._estimate = estimate
        self._squeeze: Squeeze | None = None
        self._finder = self._on_a_lattice(least) or self._by_mean_shift(least)

        points, logs, masses = self._finder.peaks
        backend = estimate.sample.backend
        if isinstance(self._finder, Watershed) and masses.sum() < 0.995:  # much lies at sea
            drawn = draw(estimate, MASS_DRAWS, np.random.default_rng(0))
            labels = self.assign(Queries.of_points(backend, drawn))
            masses = np.bincount(backend.to_host(labels), minlength=len(masses))
        self.masses = masses / masses.sum()
        points = points if self._squeeze is None else self._squeeze.back(points)
        if isinstance(self._finder, Watershed) and (
            estimate.options.method == "exact"
            or len(points) * estimate.sample.counts[0] < FEW_PAIRS
        ):
            logs = exact_logs(estimate.mixture())(points[None], np.zeros(1, np.int64))[0]
        points = estimate.original(points[None])[0]
        self.locations = points if estimate.limits is None else np.clip(points, *estimate.limits)
        # Peaks that are level within the error keep their order.
        self.densities = np.minimum.accumulate(np.exp(logs + estimate.mixture().log_gain()[0]))

    def _on_a_lattice(self, least: float) -> Watershed | None:
        estimate, mixture = self._estimate, self._estimate.mixture()
        if mixture.sample.d > 3:
            return None
        box, periodic = estimate.domain()
        everything = mixture.sample.summary().low, mixture.sample.summary().high
        far = too_far_out(everything, mixture.width, 0.01).any()
        if far or nodes_needed(mixture, box, periodic) > SQUEEZED_ABOVE:
            top = highest_point(mixture, estimate.limits)
            height = np.exp(exact_logs(mixture)(top[:, None], np.zeros(1, np.int64))[0, 0])
            few = estimate.sample.counts[0] <= MOST_STARTS  # so that mean shift is the faster
            for guide, weight in self._guides(least * height):
                squeeze = Squeeze.of(guide, weight, box, periodic)
                squeezed = squeeze.mixture(mixture), squeeze.box(box), periodic
                if nodes_needed(*squeezed) <= (SQUEEZED_ABOVE if few else MOST_NODES):
                    self._squeeze = squeeze
                    return Watershed(*squeezed, least)
            return None
        return Watershed(mixture, box, periodic, least)

    def _guides(self, height: float) -> Iterator[tuple[Mixture, float]]:
        """Samples that show where a peak this high could be, and the weight that a cell needs."""
        mixture, points = self._estimate.mixture(), self._estimate.points()
        yield mixture, height / 2
        # Some sample near a peak is at least this high.
        sample = mixture.sample
        floor = math.log(0.8 * height) - sample.d / 2 + float(mixture.log_gain()[0])
        rows = sample.whole()
        density = points.density(Queries(tuple(rows.columns), sample.counts), False)
        yield mixture._replace(sample=sample.collect([rows.keep(density > math.exp(floor))])), 0.0

    def _by_mean_shift(self, least: float) -> MeanShiftBasins:
        estimate, sample = self._estimate, self._estimate.sample
        if sample.d <= 3 and sample.counts[0] > MOST_SHIFTED_ROWS:
            raise ValueError(
                "the peaks are spread over too many bandwidths to be found; "
                "use a wider bandwidth or a higher min_prominence"
            )
        if sample.d > 3 and sample.counts[0] > MOST_STARTS:
            starts, weights = sample.draw_evenly(MOST_STARTS)[0], np.ones(MOST_STARTS)
        else:
            starts, weights = sample.on_host()
        queries = Queries.of_points(sample.backend, starts)
        starts = sample.backend.to_host(estimate.local(queries).points(sample.backend))
        mixture = estimate.points(tails=True).mixture
        return MeanShiftBasins(mixture, starts, weights, *estimate.domain(), least)

    def assign(self, queries: Queries) -> Array:
        columns: Host = self._estimate.local(queries).columns
        if self._squeeze is not None:
            columns = tuple(self._squeeze.forward(self._estimate.sample.xp, columns)[0])
        return self._finder.assign(columns)
