"""One estimate per member, on its support and with its kernel's shape.

This reduces bounds, periods and covariances to a plain `Mixture`, and maps points to and from it.
"""

import copy
import math
from typing import Any

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host

from .._inputs.options import Options
from .._inputs.sample import Sample, Window
from .._inputs.support import Support
from .._plan.extent import Nodes, default_nodes, default_size
from .._plan.kernels import KERNELS
from .._plan.record import Plan
from .grids.binned import Gridded, density_on_grid
from .grids.classic import classic_grid
from .images import Images
from .mass import mass_inside
from .mixture import Mixture
from .peaks.ascents import STARTS, best_compass_search, best_gaussian_ascent, highest_node, polish
from .peaks.highest import highest_point
from .points.density import PointDensity
from .points.queries import Queries
from .shear import Shear

NODES_AT_ONCE = 1 << 21  # of a grid that is evaluated as points


class Estimate:
    def __init__(
        self,
        sample: Sample,
        options: Options,
        bandwidth: Host,
        covariance: Host | None,
        support: Support | None,
    ) -> None:
        self.sample = sample
        self.options = options
        self.bandwidth = bandwidth
        self.support = support
        kernel = KERNELS[options.kernel]
        self.plain = Mixture(sample, kernel.width(bandwidth), options.tol, kernel, options.method)
        self.shear = None if covariance is None or sample.d == 1 else Shear.of(covariance, sample)
        self.limits = None if support is None else support.limits(sample.members)
        self._covariance = covariance
        self._built: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": {}}

    def with_tol(self, tol: float) -> "Estimate":
        """The same estimate, to a tolerance that may be finer than callers can ask for."""
        options = copy.copy(self.options)
        options.tol = tol
        return Estimate(self.sample, options, self.bandwidth, self._covariance, self.support)

    def once(self, name: str, build: Any) -> Any:
        """Two threads may both build it, which is harmless; a lock would not survive a fork."""
        if name not in self._built:
            self._built[name] = build()
        return self._built[name]

    @property
    def mixture(self) -> Mixture:
        if self.shear is not None:
            return self.once("mixture", lambda: self.shear.mixture(self.plain))
        if self.support is not None:
            return self.once("mixture", lambda: Images(self.support, self.plain).mixture())
        return self.plain

    def points(self, tails: bool = False) -> PointDensity:
        if tails and self.support is not None and self.support.periodic.any():
            images = Images(self.support, self.plain, tails=True)
            return self.once("tails", lambda: PointDensity(images.mixture()))
        return self.once("points", lambda: PointDensity(self.mixture))

    def local(self, queries: Queries) -> Queries:
        """The caller's points in the mixture's coordinates."""
        backend, columns = self.sample.backend, queries.columns
        if self.shear is not None:
            member = queries.member(backend) if self.sample.members > 1 else 0
            return Queries(tuple(self.shear.forward(backend, columns, member)), queries.counts)
        if self.support is not None:
            return Queries(tuple(self.support.wrap(columns, backend.xp)), queries.counts)
        return queries

    def original(self, points: Host) -> Host:
        """The mixture's `(members, ..., d)` points in the caller's coordinates."""
        if self.shear is not None:
            return self.shear.back(points)
        if self.support is not None:
            return np.stack(self.support.wrap(np.moveaxis(points, -1, 0), np), axis=-1)
        return points

    def density(self, queries: Queries, log: bool = False) -> Array:
        result = self.points(log).density(self.local(queries), log)
        if self.support and (beyond := self.support.excludes(queries.columns)) is not None:
            excluded = beyond & ~self.sample.xp.isnan(result)
            result[excluded] = -np.inf if log else 0.0
        return result

    def nodes(self, sizes: tuple[int, ...] | None, extent: Window | None) -> Nodes:
        if extent is not None:
            return Nodes(*extent, sizes or default_size(extent, self.bandwidth))
        return default_nodes(self.sample, self.bandwidth, sizes, *self.domain())

    def domain(self) -> tuple[Window, Host]:
        """The support's box, and which of its axes are periodic."""
        if self.support is None:
            endless = np.full(self.bandwidth.shape, np.inf)
            return (-endless, endless), np.zeros(self.sample.d, bool)
        return self.support.box(self.sample.members), self.support.periodic

    def grid(self, nodes: Nodes) -> Gridded:
        if self.shear is not None:
            return self._grid_of_points(nodes, self.shear)
        mixture, extent = self.plain, (nodes.low, nodes.high)
        if self.support is not None:
            (low, high), periodic = self.domain()
            beyond = periodic & ((nodes.low < low) | (nodes.high > high))
            mixture = (
                Images(self.support, mixture, extent).mixture() if beyond.any() else self.mixture
            )
        if self.options.classic:
            result = classic_grid(mixture, nodes, self.options.binning)
        else:
            result = density_on_grid(mixture, nodes)
        if self.limits is None or (
            (nodes.low >= self.limits[0]).all() and (nodes.high <= self.limits[1]).all()
        ):
            return result
        for axis in range(self.sample.d):
            low, high = (side[:, axis, None] for side in self.limits)
            outside = self.sample.backend.asarray(
                (nodes.axis(axis) < low) | (nodes.axis(axis) > high)
            )
            self.sample.xp.moveaxis(result.values, axis + 1, 1)[outside] = 0
        within = np.clip(nodes.low, *self.limits), np.clip(nodes.high, *self.limits)
        return result._replace(mass=mass_inside(mixture, within))

    def _grid_of_points(self, nodes: Nodes, shear: Shear) -> Gridded:
        sample, xp, count = self.sample, self.sample.xp, math.prod(nodes.sizes)
        axes = [sample.backend.asarray(nodes.axis(axis)) for axis in range(sample.d)]
        values, together = xp.empty((sample.members, count)), -(-NODES_AT_ONCE // sample.members)
        for start in in_steps(range(0, count, together)):
            index = xp.unravel_index(xp.arange(start, min(start + together, count)), nodes.sizes)
            columns = tuple(axis[:, i].ravel() for axis, i in zip(axes, index, strict=True))
            found = self.density(Queries(columns, np.full(sample.members, len(index[0]))))
            values[:, start : start + together] = found.reshape(sample.members, -1)
        mass = shear.mass_inside(self.plain, (nodes.low, nodes.high))
        plan = Plan(sample.backend.name, "points", nodes.sizes)
        return Gridded(values.reshape(-1, *nodes.sizes), mass, plan)

    def mode(self) -> Host:
        sample, mixture = self.sample, self.mixture
        if self.options.classic:
            return self.original(self._highest_node())
        if mixture.kernel.compact:
            hints = [self._highest_node()[:, None]] if sample.d <= 3 else []
            starts = np.concatenate([*hints, self._starts()], axis=1)
            found = best_compass_search(mixture, self._density_at_host_points, starts, self.limits)
        elif sample.d > 3:
            found = best_gaussian_ascent(mixture, self._starts(), self.limits)
        else:
            found = highest_point(mixture, self.limits)
            if mixture.method == "exact":
                found = polish(mixture, found, np.arange(sample.members), self.limits)[0]
        if self.support is not None:
            found = self.original(found)
            return found if self.limits is None else np.clip(found, *self.limits)
        found = self.original(found)
        if mixture.kernel.compact or self.shear is not None:
            return found
        # The mode lies among the samples; so a constant column gives exactly its value.
        return np.clip(found, sample.summary.low, sample.summary.high)

    def _starts(self) -> Host:
        """`(members, k, d)` for ascents: rows drawn by weight, so that no heavy one is missed."""
        count = min(STARTS, 4 * int(self.sample.counts.max()))
        if self.support is None:
            return self.mixture.sample.draw_evenly(count)
        return self.original(self.sample.draw_evenly(count))

    def _highest_node(self) -> Host:
        nodes = self.nodes(None, None)
        return highest_node(self.sample.backend, self.grid(nodes).values, nodes)

    def _density_at_host_points(self, points: Host, member: Host) -> Host:
        backend = self.sample.backend
        counts = np.bincount(member, minlength=self.sample.members) * points.shape[1]
        columns = tuple(backend.asarray(points.reshape(-1, self.sample.d)).T)
        return backend.to_host(self.density(Queries(columns, counts), True)).reshape(
            points.shape[:2]
        )
