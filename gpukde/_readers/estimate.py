"""One estimate per member, on its support and with its kernel's shape.

This reduces bounds, periods and covariances to a plain `Mixture`, and maps points to and from it.
"""

import copy
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._inputs.options import Options
from .._inputs.pieces import fits_a_piece
from .._inputs.sample import Sample, Window
from .._lattice.tiles import contract
from .._model.images import Images, Move
from .._model.kernels import KERNELS
from .._model.mass import mass_inside, plainly_inside, reached
from .._model.mixture import Mixture
from .._model.shear import Shear
from .._model.support import Support
from .confine import find_images, find_mirrors, weight_within_bounds, with_images
from .density import Reader
from .folded import Folded
from .grids.binned import Gridded, density_on_grid
from .grids.classic import classic_grid
from .grids.extent import Nodes, default_nodes, default_size
from .peaks.ascents import STARTS, best_compass_search, best_gaussian_ascent, highest_node, polish
from .peaks.highest import highest_point
from .points.density import PointDensity
from .points.queries import Queries

MOST_MASS_NODES = 1 << 22  # of a lattice that serves only to find a mass
TOTAL_SHARE = 0.04  # of `tol`, for the weight within the bounds; `with_images` leaves 0.05


class _GaussNodes(Nodes):
    """Equal panels, each with the three nodes of the Gauss-Legendre rule."""

    def axis(self, axis: int) -> Host:
        places = np.c_[: self.sizes[axis] // 3] + 0.5 + 0.15**0.5 * np.array([-1, 0, 1])
        return self.low[:, axis, None] + self._panel(axis) * places.ravel()

    def weights(self, axis: int) -> Host:
        return self._panel(axis) * np.tile([5 / 18, 8 / 18, 5 / 18], self.sizes[axis] // 3)

    def _panel(self, axis: int) -> Host:
        return (self.high - self.low)[:, axis, None] * (3 / self.sizes[axis])


class Estimate(Reader):
    """A kernel of settled shape on each member's rows, confined to a support.

    `plain` is the sum along the caller's axes that ignores both, and `mixture` the sum that the
    readers take. It keeps what they build, so that later calls only read it.
    """

    def __init__(
        self,
        sample: Sample,
        options: Options,
        bandwidth: Host,
        covariance: Host | None,
        support: Support | None,
        mirrors: list[list[Move]] | None = None,
    ) -> None:
        """`mirrors` are found from the sample, unless they are given."""
        self._mirrors = mirrors
        self.sample = sample
        self.options = options
        self.bandwidth = bandwidth
        self.support = support
        kernel = KERNELS[options.kernel]
        self.plain = Mixture(sample, kernel.width(bandwidth), options.tol, kernel, options.method)
        self.shear = None if covariance is None or sample.d == 1 else Shear.of(covariance, sample)
        self.limits = None if support is None else support.limits(sample.members)
        self.covariance = covariance
        self._built: dict[Any, Any] = {}

    def with_tol(self, tol: float) -> "Estimate":
        """The same estimate, to a tolerance that may be finer than callers can ask for."""
        options = copy.copy(self.options)
        options.tol, mirrors = tol, self._mirrors or self._built.get("mirrors")
        return Estimate(
            self.sample, options, self.bandwidth, self.covariance, self.support, mirrors
        )

    def mixture(self) -> Mixture:
        """The plain sum that is the density, in `local` coordinates."""
        return self._normalized(self.heights())

    def heights(self, tails: bool = False, listed: bool = False) -> Mixture:
        """The same but for a factor, which bounds would need a pass over the samples to find."""
        shear, plain = self.shear, self.plain
        if shear is not None:
            return self.once("sheared", lambda: shear.mixture(plain))
        if self.support is None:
            return plain
        listed = listed and plain.sample.d > 3
        return self.once(
            ("heights", tails, listed),
            lambda: with_images(self.plain, self.images(tails), listed),
        )

    def _normalized(self, heights: Mixture) -> Mixture:
        if self.limits is None:
            return heights
        return heights._replace(total=self.once("total", self._weight_within_bounds))

    def _weight_within_bounds(self) -> Host:
        """From a lattice of its own, where that has far fewer cells than there are rows."""
        if (window := self._small_window()) is None:
            return weight_within_bounds(self.plain, self.images(True))
        fine = self.heights()._replace(tol=TOTAL_SHARE * self.heights().tol)
        return density_on_grid(fine, self.nodes(None, window)).mass * fine.total

    def _small_window(self) -> Window | None:
        """What many rows reach of the support, if one small lattice can cover it."""
        if fits_a_piece(self.sample):
            return None
        support, periodic = self.domain()
        low, high = np.where(periodic, support, np.clip(reached(self.plain), *support))
        sizes = ((high - low) / self.bandwidth + 10) * 4
        return (low, high) if self._few_beside_the_rows(sizes) else None

    def _folded(self) -> Folded | None:
        if self.support is None or self._mirrors or self.options.classic:
            return None
        window = self._small_window()
        return window and Folded.of(self.plain, self.support, window, self.mirrors)

    def _few_beside_the_rows(self, sizes: Host) -> bool:
        """Whether lattices of these sizes, `(members, d)`, beat array operations on the rows."""
        sample, cells = self.sample, self.sample.members * sizes.max(axis=0).prod()
        few = bool(cells < min(sample.counts.sum(), MOST_MASS_NODES))
        return few and sample.d <= 3 and not self.plain.exact

    def wrapped(self) -> Mixture:
        """`plain`, with its rows moved into the period that is reported."""
        support, sample = self.support, self.sample
        assert support is not None
        return self.plain._replace(sample=self.once("wrapped", lambda: support.wrap_rows(sample)))

    def images(self, tails: bool = False, region: Window | None = None) -> Images:
        support = self.support
        assert support is not None
        return find_images(self.plain, support, self.mirrors(), tails, region)

    def mirrors(self) -> list[list[Move]]:
        support = self.support
        assert support is not None
        return self._mirrors or self.once("mirrors", lambda: find_mirrors(self.plain, support))

    def points(self, tails: bool = False) -> PointDensity:
        tails = tails and self.support is not None
        return self.once(
            ("points", tails), lambda: PointDensity(self._normalized(self.heights(tails)))
        )

    def local(self, queries: Queries) -> Queries:
        """The caller's points in the mixture's coordinates."""
        backend, columns = self.sample.backend, queries.columns
        if self.shear is not None:
            member = queries.member(backend) if self.sample.members > 1 else 0
            sheared = self.shear.forward.apply(backend, columns, member)
            return Queries(tuple(sheared), queries.counts)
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

    def grid(self, nodes: Nodes) -> Gridded:
        extent = nodes.low, nodes.high
        if self.shear is not None:
            return self.grid_of_points(nodes, self._sheared_mass(self.shear, extent))
        if self.support is None:
            return self._grid_of(self.plain, nodes)
        (low, high), periodic = self.domain()
        if not (periodic & ((nodes.low < low) | (nodes.high > high))).any():
            if (folded := self._folded()) is not None:
                return folded.grid(nodes)
            return self._confined_grid(self.heights(listed=True), nodes)
        if self.options.classic:
            if (nodes.step > high - low)[:, periodic].any():
                raise ValueError("a classic estimator needs nodes less than a period apart")
            images = self.images(region=extent)
            return self._confined_grid(with_images(self.plain, images, True), nodes)
        return self.grid_of_points(nodes, self._mass_of_one_period(extent))

    def _grid_of(self, mixture: Mixture, nodes: Nodes) -> Gridded:
        if self.options.classic:
            return classic_grid(mixture, nodes, self.options.binning)
        return density_on_grid(mixture, nodes)

    def _confined_grid(self, heights: Mixture, nodes: Nodes) -> Gridded:
        if self.limits is None:
            return self._grid_of(heights, nodes)
        within = np.clip(nodes.low, *self.limits), np.clip(nodes.high, *self.limits)
        if (within[0] == nodes.low).all() and (within[1] == nodes.high).all():
            if not self._sees_all_the_mass(within):
                return self._grid_of(self._normalized(heights), nodes)
            values, mass, plan = self._grid_of(heights._replace(tol=heights.tol / 2), nodes)
            values /= self.sample.backend.asarray(mass.reshape(-1, *[1] * self.sample.d))
            return Gridded(values, np.ones(len(mass)), plan)
        result = self._grid_of(self._normalized(heights), nodes)
        for axis in range(self.sample.d):
            low, high = (side[:, axis, None] for side in self.limits)
            outside = (nodes.axis(axis) < low) | (nodes.axis(axis) > high)
            self.sample.xp.moveaxis(result.values, axis + 1, 1)[
                self.sample.backend.asarray(outside)
            ] = 0
        return result._replace(mass=mass_inside(self._normalized(heights), within))

    def _sees_all_the_mass(self, extent: Window) -> bool:
        """Whether the bins of many rows can give the weight within the bounds, and spare a pass."""
        plain, (low, high) = self.plain, self.domain()[0]
        if fits_a_piece(self.sample) or plain.exact or self.options.classic:
            return False
        open_ended = (
            np.where(extent[0] > low, extent[0], -np.inf),
            np.where(extent[1] < high, extent[1], np.inf),
        )
        whole_periods = bool(np.isinf(open_ended)[..., self.domain()[1]].all())
        return whole_periods and plainly_inside(plain._replace(tol=0.3 * plain.tol), open_ended)

    def _mass_of_one_period(self, extent: Window) -> Host:
        assert self.support is not None
        box = self.support.within_one_period(extent)
        return mass_inside(
            self._normalized(with_images(self.plain, self.images(region=box), True)), box
        )

    def _sheared_mass(self, shear: Shear, extent: Window) -> Host:
        """Of many rows, by quadrature, on panels as wide as the kernel is along each axis."""
        if not (fits_a_piece(self.sample) or plainly_inside(self.plain, extent)):
            low, high = np.clip(reached(self.plain), *extent)
            sizes = 3 * np.ceil((high - low) / shear.cuts).clip(1, None)
            if self._few_beside_the_rows(sizes):
                nodes = _GaussNodes(low, high, tuple(map(int, sizes.max(axis=0))))
                weights = [nodes.weights(axis) for axis in range(self.sample.d)]
                return contract(
                    self.sample.backend, self.grid_of_points(nodes, np.empty(0))[0], weights
                )
        return shear.mass_inside(self.plain, extent)

    def mode(self) -> Host:
        if self.options.classic:
            return self.original(self._highest_node())
        sample, folded = self.sample, self._folded()
        mixture = self.plain if folded else self.heights()
        if folded:
            found = folded.mode()
        elif mixture.kernel.compact:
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
        return np.clip(found, sample.summary().low, sample.summary().high)

    def _starts(self) -> Host:
        """`(members, k, d)` for ascents: rows drawn by weight, so that no heavy one is missed."""
        count = min(STARTS, 4 * int(self.sample.counts.max()))
        if self.support is None:
            return self.mixture().sample.draw_evenly(count)
        return self.original(self.sample.draw_evenly(count))

    def _highest_node(self) -> Host:
        """Of the default grid, or of finer ones about it where that is too coarse."""
        nodes = self.nodes(None, None)
        while True:
            found = highest_node(self.sample.backend, self.grid(nodes).values, nodes)
            finest = np.maximum(self.bandwidth, 8 * np.spacing(abs(found)))
            if not (coarse := nodes.step > finest).any():
                return found
            half = np.maximum(2 * nodes.step, finest * (np.array(nodes.sizes) - 1) / 4)
            low, high = np.where(coarse, [found - half, found + half], [nodes.low, nodes.high])
            nodes = Nodes(low, high, nodes.sizes)

    def _density_at_host_points(self, points: Host, member: Host) -> Host:
        backend = self.sample.backend
        counts = np.bincount(member, minlength=self.sample.members) * points.shape[1]
        columns = tuple(backend.asarray(points.reshape(-1, self.sample.d)).T)
        return backend.to_host(self.density(Queries(columns, counts), True)).reshape(
            points.shape[:2]
        )
