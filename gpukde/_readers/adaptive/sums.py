"""The adaptive estimate of one member, at points and on axes.

A warp's slope may be huge where the warped density is small, so every sum is taken to a relative
error. The normals come first. They are a floor under the density, which says where a group of
kernels is too faint to matter.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host, Rows

from ..._inputs.sample import Sample
from ..._model.adaptive.form import Adaptive, Kernels
from ..._model.mixture import Mixture
from ..density import NODES_AT_ONCE
from ..points.density import PointDensity
from ..points.queries import Queries

LOG_ROOT_TAU = math.log(math.tau) / 2
TERMS_AT_ONCE = 1 << 16  # points times normals; more leave the cache
# Of the error allowed: for the groups that are skipped, and for those that are summed.
SKIPPED_SHARE, SUMMED_SHARE = 0.1, 0.85


class Group:
    """Kernels of one shape, on the scale where that shape is a standard normal."""

    def __init__(self, kernels: Kernels, backend_name: str, method: str) -> None:
        self.kernels, self._how = kernels, (backend_name, method)
        factor = np.linalg.cholesky(kernels.covariance)
        self._whiten = np.linalg.inv(factor)
        self._middle = kernels.centres[kernels.weights.argmax(), :, None]
        self.centres = self.whitened(kernels.centres.T)
        self.weight = float(kernels.weights.sum())
        self.log_volume = float(np.log(factor.diagonal()).sum())
        self.log_top = math.log(self.weight) - self.log_volume - len(factor) * LOG_ROOT_TAU
        self._points: dict[float, PointDensity] = {}

    def whitened(self, z: Host) -> Host:
        """Of `(d, m)` points, like all points here."""
        return self._whiten @ (z - self._middle)

    def ceiling(self, t: Host) -> Host:
        """No log density at these whitened points is higher. For one kernel, it is that high."""
        if len(self.kernels.weights) > 1:
            t = t - t.clip(*self._box)
        return self.log_top - 0.5 * np.einsum("ij,ij->j", t, t)

    @cached_property
    def _box(self) -> tuple[Host, Host]:
        return self.centres.min(axis=1, keepdims=True), self.centres.max(axis=1, keepdims=True)

    def mixture(self, tol: float) -> Mixture:
        """With a weight of 1."""
        backend_name, method = self._how
        shares = self.kernels.weights / self.weight
        sample = Sample(Rows.of_counts(self.centres, [len(shares)], shares), backend_name)
        return Mixture(sample, np.ones((1, sample.d)), tol, method=method)

    def points(self, tol: float) -> PointDensity:
        if tol not in self._points:
            self._points[tol] = PointDensity(self.mixture(tol))
        return self._points[tol]

    def logs(self, t: Host, error: float) -> Host:
        found = self.points(error / 10).density(as_queries(t), True)
        return found + (math.log(self.weight) - self.log_volume)


def as_queries(points: Host) -> Queries:
    return Queries(tuple(np.ascontiguousarray(points)), np.array([points.shape[1]]))


class WarpedSum:
    """It keeps the fields that it builds, so that later calls only read them."""

    def __init__(self, form: Adaptive, tol: float, method: str, backend_name: str) -> None:
        self.form, self.tol = form, 1e-13 if method == "exact" else tol
        parts, how = list(enumerate(form.components)), (backend_name, method)
        # By the number of the component.
        self.normals = {k: Group(part.normal, *how) for k, part in parts if part.normal}
        self.details = {k: Group(part.detail, *how) for k, part in parts if part.detail}

    def logpdf(self, x: Host, log: bool = True) -> Host:
        """At `(d, m)` points. Without `log`, it is only good enough to give the density."""
        z, log_slope, known = self.warped(x)
        result = np.where(np.isnan(x).any(axis=0), np.nan, -np.inf)
        result[known] = self._logpdf(z, log_slope, log)
        return result

    def warped(self, x: Host) -> tuple[Host, Host, Host]:
        """The places and log slopes of the points that have a density, and which those are."""
        axes = [self.form.warped(axis, along) for axis, along in enumerate(x)]
        z, log_slope = np.array([z for z, _ in axes]), reduce(np.add, (s for _, s in axes))
        known = np.isfinite(log_slope) & np.isfinite(z).all(axis=0)
        return *((z, log_slope) if known.all() else (z[:, known], log_slope[known])), known

    def on_axes(self, axes: Sequence[Host]) -> Host:
        """The density at every combination of these positions, which need not be evenly spaced."""
        z, log_slopes = zip(*itertools.starmap(self.form.warped, enumerate(axes)), strict=True)
        z = tuple(np.nan_to_num(along, posinf=0, neginf=0) for along in z)
        values = np.empty([len(along) for along in z])
        slab = max(NODES_AT_ONCE // values[0].size, 1)
        for start in in_steps(range(0, len(values), slab)):
            some = slice(start, start + slab)
            points = np.array(np.meshgrid(z[0][some], *z[1:], indexing="ij", copy=False))
            log_slope = reduce(np.add.outer, log_slopes[1:], log_slopes[0][some])
            logs = self._logpdf(points.reshape(len(z), -1), log_slope.ravel(), False)
            values[some] = np.exp(logs).reshape(log_slope.shape)
        return values

    def _logpdf(self, z: Host, log_slope: Host, log: bool) -> Host:
        total = self.log_normals(z)
        if log or not self.details or not len(total):
            return self.with_details(z, total, total, self.tol * (10 if log else 1)) + log_slope
        # A density's error counts against the highest density, which is at least the highest here.
        floor = (total + log_slope).max() - log_slope
        return self.with_details(z, total, floor, self.tol) + log_slope

    def log_normals(self, z: Host) -> Host:
        """The logarithm of the normals' sum in the warped space."""
        terms = [(one, shift) for one in self.normals.values() for shift in self.shifts(one)]
        result, size = np.empty(z.shape[1]), max(TERMS_AT_ONCE // len(terms), 1 << 11)
        for start in in_steps(range(0, len(result), size)):
            part = z[:, start : start + size]
            logs = [normal.ceiling(normal.whitened(part + shift)) for normal, shift in terms]
            result[start : start + size] = log_sum(np.array(logs))
        return result

    def with_details(self, z: Host, total: Host, floor: Host, error: float) -> Host:
        """Adds the groups of kernels to `total`, within `error` times the sum or `exp(floor)`."""
        for number, _, near, t in self.where_details_matter(z, floor, error):
            logs = self.details[number].logs(t, SUMMED_SHARE * error)
            total[near] = np.logaddexp(total[near], logs)
        return total

    def where_details_matter(
        self, z: Host, floor: Host, error: float
    ) -> Iterator[tuple[int, Host, Host, Host]]:
        """A component's number, a shift, the points at which they matter, and those whitened."""
        terms = [(k, one, shift) for k, one in self.details.items() for shift in self.shifts(one)]
        least = floor + math.log(SKIPPED_SHARE * error / max(len(terms), 1))
        for number, detail, shift in in_steps(terms):
            t = detail.whitened(z + shift)
            if len(near := np.flatnonzero(detail.ceiling(t) > least)):
                yield number, shift, near, t[:, near]

    def shifts(self, group: Group) -> Host:
        """`(images, d, 1)`: by whole periods, for the points within half a period of 0."""
        turn = self.form.turn
        if not turn.any():
            return np.zeros((1, len(turn), 1))
        centres, _, covariance = group.kernels
        reach = np.sqrt(2 * math.log(1e3 / self.tol) * covariance.diagonal())
        ends = np.array([centres.min(axis=0) - reach, centres.max(axis=0) + reach])
        first, last = np.rint(ends / np.where(turn, turn, np.inf)).astype(int)
        return (turn * list(itertools.product(*map(range, first, last + 1))))[..., None]


def log_sum(logs: Host) -> Host:
    """Along the first axis, which it overwrites."""
    top = logs.max(axis=0).clip(-np.finfo(float).max)
    logs -= top
    return top + np.log(np.exp(np.maximum(logs, -60, out=logs), out=logs).sum(axis=0))
