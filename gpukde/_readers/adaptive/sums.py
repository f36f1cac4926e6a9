"""The adaptive estimate of one member, at points and on axes.

The normals come first. They are a floor under the density, which says where a group of kernels is
too faint to matter. A warp's slope may be huge where the warped density is small, so there, and
for logarithms, kernels are summed to a relative error. Elsewhere an absolute one is much cheaper.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from operator import getitem

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host

from ..._model.adaptive.form import Adaptive
from ..density import NODES_AT_ONCE
from .group import Group

TERMS_AT_ONCE = 1 << 16  # points times normals; more leave the cache
# Of the error allowed: for the groups that are skipped, and for those that are summed.
SKIPPED_SHARE, SUMMED_SHARE = 0.1, 0.85
ABSOLUTE_TOLS = 2.0 ** -np.arange(4, 34)  # few, so that a group's fields are used again
FINEST_ABSOLUTE = 1 / 500  # of the error allowed; a finer field costs more than a relative one

Axes = Sequence[Host]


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
        z = tuple(np.where(np.isfinite(along), along, 0) for along in z)
        values = np.zeros([len(along) for along in z])
        for normal in in_steps(list(self.normals.values())):
            for part, _, log_slope, logs in self._slabs(normal, z, log_slopes, values, None):
                logs += log_slope
                part += np.exp(logs, out=logs)
        if not (self.details and values.size):
            return values
        # A density's error counts against the highest density, which is at least that at this node.
        node = np.unravel_index(values.argmax(), values.shape)
        at, slopes = (np.array(list(map(getitem, each, node))) for each in (z, log_slopes))
        top = np.logaddexp(np.log(values[node]), self._log_details_at(at) + slopes.sum())
        faint, steepest = (
            math.log(SKIPPED_SHARE * self.tol / self._terms),
            [s.max() for s in log_slopes],
        )
        floors = [top - own - (sum(steepest) - steepest[j]) for j, own in enumerate(log_slopes)]
        for detail in in_steps(list(self.details.values())):
            least = [faint + detail.capped(floor) for floor in floors]
            for part, t, log_slope, logs in self._slabs(detail, z, log_slopes, values, least):
                if (near := logs > faint + detail.capped(top - log_slope)).any():
                    points = np.array([np.broadcast_to(along, part.shape)[near] for along in t])
                    steep = log_slope[near]
                    part[near] += np.exp(steep + self._sum(detail, points, top - steep, self.tol))
        return values

    def _slabs(
        self, group: Group, z: Axes, log_slopes: Axes, values: Host, least: Axes | None
    ) -> Iterator[tuple[Host, list[Host], Host, Host]]:
        """The parts of a grid where a group's log density may pass `least` along every axis.

        Each has its view of `values`, its whitened nodes, and their log slopes and ceilings.
        """
        for shift in self.shifts(group):
            moved = list(map(np.add, z, shift))
            first, *rest = group.box_above(least, moved)
            thickness = max(NODES_AT_ONCE // 8 // max(values[0, ...][tuple(rest)].size, 1), 1)
            for start in range(first.start, first.stop, thickness):
                box = slice(start, min(start + thickness, first.stop)), *rest
                t = group.whitened_axes(
                    [along[some] for along, some in zip(moved, box, strict=True)]
                )
                slopes = [along[some] for along, some in zip(log_slopes, box, strict=True)]
                log_slope = reduce(np.add, np.ix_(*slopes))
                yield values[box], t, log_slope, group.ceiling_at(reduce(np.add, map(np.square, t)))

    def _logpdf(self, z: Host, log_slope: Host, log: bool) -> Host:
        total = self.log_normals(z)
        if log or not self.details or not len(total):
            return self.with_details(z, total, total, self.tol * (10 if log else 1)) + log_slope
        best = (total + log_slope).argmax()
        top = np.logaddexp(total[best], self._log_details_at(z[:, best])) + log_slope[best]
        return self.with_details(z, total, top - log_slope, self.tol) + log_slope

    def _log_details_at(self, z: Host) -> float:
        """At one point, without the images of periodic axes."""
        logs = [detail.logs_at(detail.whitened(z[:, None])) for detail in self.details.values()]
        return np.logaddexp.reduce(logs).item()

    @cached_property
    def _terms(self) -> int:
        return max(sum(len(self.shifts(detail)) for detail in self.details.values()), 1)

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
            detail = self.details[number]
            if floor is total:
                logs = detail.logs(t, SUMMED_SHARE * error)
            else:
                logs = self._sum(detail, t, floor[near], error)
            total[near] = np.logaddexp(total[near], logs)
        return total

    def _sum(self, detail: Group, t: Host, floor: Host, error: float) -> Host:
        """Logs of one group's sum, to its share of `error` times `exp(floor)`, or times itself."""
        error *= SUMMED_SHARE / 2  # the groups at one point may take different routes
        allowed = error * np.exp(np.fmin(floor - detail.log_peak - math.log(self._terms), 0))
        needed = max(allowed.min(), FINEST_ABSOLUTE * error, ABSOLUTE_TOLS[-1])
        tol = float(ABSOLUTE_TOLS[(needed >= ABSOLUTE_TOLS).argmax()])
        if (easy := allowed >= tol).all():
            return detail.rough_logs(t, tol)
        logs = np.empty(len(easy))
        logs[~easy] = detail.logs(t[:, ~easy], error)
        if easy.any():
            logs[easy] = detail.rough_logs(t[:, easy], tol)
        return logs

    def where_details_matter(
        self, z: Host, floor: Host, error: float
    ) -> Iterator[tuple[int, Host, Host, Host]]:
        """A component's number, a shift, the points at which they matter, and those whitened."""
        terms = [(k, one, shift) for k, one in self.details.items() for shift in self.shifts(one)]
        faint = math.log(SKIPPED_SHARE * error / self._terms)
        for number, detail, shift in in_steps(terms):
            t = detail.whitened(z + shift)
            if len(near := np.flatnonzero(detail.ceiling(t) > faint + detail.capped(floor))):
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
