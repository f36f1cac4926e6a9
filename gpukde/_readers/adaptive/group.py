"""One group of kernels: bounds on its density, and its sum."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from gpukde_kernels.rows import Host, Rows

from ..._inputs.sample import Sample
from ..._model.adaptive.form import Kernels
from ..._model.mixture import Mixture
from ..points.density import PointDensity
from ..points.queries import Queries

LOG_ROOT_TAU = math.log(math.tau) / 2
FEW_TERMS = 1 << 17  # points times kernels times columns: half the time of setting up a field
SHELLS = 64  # about the group's mean, into which its kernels are sorted for a ceiling
# The most that a kernel's highest values in each cell of a unit lattice add up to, along one axis.
CELL_SUM = 1 + math.sqrt(math.tau)


class Group:
    """Kernels of one shape, on the scale where that shape is a standard normal."""

    def __init__(self, kernels: Kernels, backend_name: str, method: str) -> None:
        self.kernels, self._how = kernels, (backend_name, method)
        factor = np.linalg.cholesky(kernels.covariance)
        self._whiten = np.linalg.inv(factor)
        self.weight = float(kernels.weights.sum())
        self._middle = (kernels.weights / self.weight @ kernels.centres)[:, None]
        self.centres = self.whitened(kernels.centres.T)
        self.log_volume = float(np.log(factor.diagonal()).sum())
        self.log_top = math.log(self.weight) - self.log_volume - len(factor) * LOG_ROOT_TAU
        self._points: dict[float, PointDensity] = {}

    def whitened(self, z: Host) -> Host:
        """Of `(d, m)` points, like all points here."""
        return self._whiten @ (z - self._middle)

    def whitened_axes(self, axes: Sequence[Host]) -> list[Host]:
        """Of a grid. Each coordinate depends on the axes up to its own, and is broadcast."""
        offsets = np.ix_(*map(np.subtract, axes, self._middle))
        rows = enumerate(self._whiten, 1)
        return [
            reduce(np.add, map(np.multiply, row[:count], offsets[:count])) for count, row in rows
        ]

    def ceiling(self, t: Host) -> Host:
        """No log density at these whitened points is higher. For one kernel, it is that high."""
        return self.ceiling_at(np.einsum("ij,ij->j", t, t))

    def ceiling_at(self, squares: Host) -> Host:
        """The same, from the points' squared lengths."""
        if len(self.kernels.weights) == 1:
            return self.log_top - 0.5 * squares
        (step, table), radii = self._shells, np.sqrt(squares)
        within = np.fmin(radii, step * SHELLS)
        return table[(within / step).astype(np.intp)] - 0.5 * (radii - within) ** 2

    @cached_property
    def _shells(self) -> tuple[float, Host]:
        """Their thickness, and a ceiling from each outwards, as if all kernels lay on one ray."""
        radii = np.sqrt(np.einsum("ij,ij->j", self.centres, self.centres))
        step = (radii.max() + 4) / SHELLS
        shares = np.bincount(np.ceil(radii / step).astype(np.intp), self.kernels.weights)
        gaps = step * np.maximum(np.arange(SHELLS + 1)[:, None] - np.arange(len(shares)), 0)
        return step, self.log_top + np.log(np.exp(-0.5 * gaps**2) @ shares / self.weight + 1e-300)

    @cached_property
    def log_peak(self) -> float:
        """At least the logarithm of the highest density, from the heaviest cell of a lattice."""
        if len(self.centres) > 3:
            return self.log_top
        cells = np.floor(self.centres).astype(np.int64)
        # Cells that are far apart share a count, which only raises the bound.
        place = np.ravel_multi_index(cells, (1 << 15 // len(cells),) * len(cells), "wrap")
        heaviest = np.bincount(place, self.kernels.weights).max() / self.weight
        return self.log_top + min(math.log(heaviest * CELL_SUM ** len(cells)), 0)

    def capped(self, floor: Host) -> Host:
        """A level for errors to count against. A low, wide group is not lost beside a spike."""
        return np.fmin(floor, self.log_peak - 2)

    def box_above(self, least: Sequence[Host] | None, axes: Sequence[Host]) -> list[slice]:
        """Outside this box of a grid, the log density is under `least` along some axis."""
        if least is None:
            return [slice(0, len(axis)) for axis in axes]
        box = []
        for j, (z, centres) in enumerate(zip(axes, self.kernels.centres.T, strict=True)):
            fall = (z - z.clip(centres.min(), centres.max())) ** 2 / self.kernels.covariance[j, j]
            above = np.flatnonzero(self.log_top - fall / 2 > least[j])
            box.append(slice(above[0], above[-1] + 1) if len(above) else slice(0, 0))
        return box

    def mixture(self, tol: float) -> Mixture:
        """With a weight of 1."""
        return Mixture(self._sample, np.ones((1, len(self.centres))), tol, method=self._how[1])

    @cached_property
    def _sample(self) -> Sample:
        shares = self.kernels.weights / self.weight
        return Sample(Rows.of_counts(self.centres, [len(shares)], shares), self._how[0])

    def points(self, tol: float) -> PointDensity:
        if tol not in self._points:
            self._points[tol] = PointDensity(self.mixture(tol))
        return self._points[tol]

    def logs(self, t: Host, error: float) -> Host:
        found = self.points(error / 10).density(as_queries(t), True)
        return found + (math.log(self.weight) - self.log_volume)

    def rough_logs(self, t: Host, tol: float) -> Host:
        """Of densities that are within `tol` times the group's highest."""
        if t.size * len(self.kernels.weights) <= FEW_TERMS and self._how[1] != "binned":
            return self.logs_at(t)
        found = np.log(self.points(tol).density(as_queries(t), False))
        return found + (math.log(self.weight) - self.log_volume)

    def logs_at(self, t: Host) -> Host:
        """Exactly, at a few points; or 600 under `log_top`, if that is more."""
        pairs = zip(t, self.centres, strict=True)
        logs = reduce(np.add, ((along[:, None] - centres) ** 2 for along, centres in pairs))
        np.minimum(logs, 1200, out=logs)
        logs *= -0.5
        return self.log_top + np.log(np.exp(logs, out=logs) @ (self.kernels.weights / self.weight))


def as_queries(points: Host) -> Queries:
    return Queries(tuple(np.ascontiguousarray(points)), np.array([points.shape[1]]))
