"""The estimate on a sphere, read from the plain one of the same points in space."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host

from .._inputs.options import Options, refuse
from .._inputs.sample import Sample, Window
from .._lattice.sparse import Sites, sparse_field
from .._model.mixture import Mixture
from .._model.rules.circular import cut_opposite_means
from .._model.sphere import Sphere
from .._model.support import Support
from .bands import plain_noise
from .basins.find import FINEST_TOL
from .basins.terrain import Terrain, significances
from .basins.walks import MASS_DRAWS, Walks
from .density import USUAL_PROMINENCE, Reader
from .grids.binned import Gridded
from .grids.extent import PADDING, Nodes, default_size
from .peaks.climb import LogHeights
from .plain import PlainDensity
from .points.queries import Queries

DRAWS = 1 << 17  # for masses and levels, which are then off by about 0.001
# Within √3 bandwidths of the highest point lies a site, with at least exp(-3 / 2) of its height.
BELOW_THE_TOP = 1.6


class SphereDensity(Reader):
    def __init__(self, sample: Sample, options: Options, bandwidth: Host, sphere: Sphere) -> None:
        self.sample, self.bandwidth, self.sphere, self._built = sample, bandwidth, sphere, {}
        self.options = options
        # Under a wide kernel, the sum can be half as high again inside the sphere as on it.
        options = replace(options, sphere=None)
        options.tol /= 2
        self._space = PlainDensity(
            sphere.in_space(sample), options, bandwidth[:, [0, 0, 0]], None, None
        )
        self._log_gain = sphere.log_gain(bandwidth[:, 0])

    def in_space(self, queries: Queries) -> Queries:
        if bool((abs(queries.columns[1]) > 90).any()):
            raise ValueError("a latitude lies beyond 90 degrees; give longitude and then latitude")
        return queries._replace(
            columns=tuple(self.sphere.to_space(self.sample.xp, queries.columns))
        )

    def density(self, queries: Queries, log: bool = False) -> Array:
        gain = self.sample.backend.asarray(self._log_gain.repeat(queries.counts))
        found = self._space.density(self.in_space(queries), log)
        return found + gain if log else found * self.sample.xp.exp(gain)

    def of(self, sample: Sample) -> "SphereDensity":
        """The same kernel on other rows."""
        return SphereDensity(sample, self.options, self.bandwidth, self.sphere)

    def noise(self, nodes: Nodes, values: Array) -> Array:
        return plain_noise(self, nodes, values, self.bandwidth.prod(axis=1))

    def logs_at_samples(self, leave_one_out: bool) -> Array:
        gain = self.sample.backend.asarray(self._log_gain.repeat(self.sample.counts))
        return self._space.logs_at_samples(leave_one_out) + gain

    def nodes(self, sizes: tuple[int, ...] | None, extent: Window | None) -> Nodes:
        low, high = extent = extent or self._occupied()
        if max(-low[:, 1].min(), high[:, 1].max()) > 90:
            raise ValueError("the extent's latitudes, which come second, must lie within ±90")
        arc = np.degrees(self.bandwidth / self.sphere.radius)
        arc[:, 0] /= np.cos(np.radians(np.clip(0, low[:, 1], high[:, 1])))
        return Nodes(low, high, sizes or default_size(extent, arc))

    def _occupied(self) -> Window:
        """The samples and their kernels. Its longitudes may run across the date line."""
        west, turning = self.sphere.west, np.array([True, False])
        around = Support(np.array([west, -90]), np.array([west + 360, 90]), turning)
        summary = self.once("unrolled", lambda: cut_opposite_means(self.sample, around).summary())
        arc = 2 * np.arcsin(np.minimum(PADDING * self.bandwidth[:, 0] / self.sphere.radius / 2, 1))
        nearest_pole = np.radians(np.maximum(-summary.low, summary.high)[:, 1])
        aside = np.arcsin(np.minimum(np.sin(arc) / np.cos(nearest_pole), 1))
        padding = np.degrees(np.column_stack([aside, arc]))
        low, high = summary.low - padding, summary.high + padding
        turns = np.floor(((low + high)[:, 0] / 2 - west) / 360)
        whole = (nearest_pole + arc >= np.pi / 2) | ((high - low)[:, 0] > 300)
        for side, end in ((low, west), (high, west + 360)):
            side[:, 0] = np.where(whole, end, side[:, 0] - 360 * turns)
            side[:, 1] = side[:, 1].clip(-90, 90)
        return low, high

    def grid(self, nodes: Nodes) -> Gridded:
        (low, high), mass = self._occupied(), np.ones(self.sample.members)
        covered = (nodes.low <= low) & (nodes.high >= high)
        covered[:, 0] |= (nodes.high - nodes.low)[:, 0] >= 360
        for member in np.flatnonzero(~covered.all(axis=1)).tolist():
            offsets = self.sphere.to_degrees(self._draws(member)) - nodes.low[member]
            offsets[:, 0] %= 360
            inside = (offsets >= 0) & (offsets <= nodes.high[member] - nodes.low[member])
            mass[member] = inside.all(axis=1).mean()
        return self.grid_of_points(nodes, mass)

    def _mixture(self, member: int) -> Mixture:
        return self._space.plain.take(np.array([member]))

    def _draws(
        self, member: int, count: int = DRAWS, rng: np.random.Generator | None = None
    ) -> Host:
        rng, sample = rng or np.random.default_rng(0), self._mixture(member).sample.gathered()
        return self.sphere.scatter(
            sample.draw(rng.random(count))[0], self.bandwidth[member, 0], rng
        )

    def draw(self, count: int, rng: np.random.Generator) -> Host:
        return self.sphere.to_degrees(self._draws(0, count, rng))

    def levels(self, masses: Host) -> Host:
        def of(member: int) -> Host:
            logs = _Surface(self._mixture(member), self.sphere).logs_at(self._draws(member))
            return np.exp(np.quantile(logs, 1 - masses))

        return np.stack([of(member) for member in in_steps(range(self.sample.members))])

    def mode(self) -> Host:
        members = in_steps(range(self.sample.members))
        return np.stack([_Surface(self._mixture(m), self.sphere).highest() for m in members])

    def modes(self, min_prominence: float | None) -> "SphereModes":
        min_prominence = USUAL_PROMINENCE if min_prominence is None else min_prominence
        mixture = self._mixture(0)
        tol = min(mixture.tol, max(min_prominence / 10, FINEST_TOL))
        surface = _Surface(mixture._replace(tol=tol), self.sphere)
        return SphereModes(self, surface, max(min_prominence, 4 * tol), self._draws(0, DRAWS // 4))

    def cdf(self, queries: Queries) -> NoReturn:
        refuse("sphere", "cdf")

    def ppf(self, levels: Queries) -> NoReturn:
        refuse("sphere", "ppf")

    def probability(self, box: Window) -> NoReturn:
        refuse("sphere", "probability")

    def marginal(self, axes: Sequence[int]) -> NoReturn:
        refuse("sphere", "marginal")


class _Surface:
    """One member as a terrain in space, in bandwidths, whose peaks and saddles are the sphere's.

    Its height is that of the nearest point of the sphere, less a Gaussian in the way there.
    """

    def __init__(self, mixture: Mixture, sphere: Sphere) -> None:
        field, self._sphere = sparse_field(mixture), sphere
        self.width, self.tol = float(mixture.width[0, 0]), field.tol
        self.log_gain = float(mixture.log_gain()[0] + sphere.log_gain(mixture.width[0, 0]))
        radius, origin = sphere.radius / self.width, field.origin / self.width
        heights = partial(_on_the_sphere, field.log_heights, radius, origin)
        self.terrain = Terrain(heights, np.full(3, -np.inf), np.full(3, np.inf), np.zeros(3, bool))
        self._field, self._radius, self._origin = field, radius, origin

    def sites(self) -> tuple[Sites, Host]:
        sites = self._field.sites()
        points = _projected(sites.points + self._origin, self._radius)[0]
        return sites._replace(points=points), self.terrain.logs(points[:, None])[:, 0]

    def logs_at(self, points: Host) -> Host:
        return self.terrain.logs(points[None] / self.width)[0] + self.log_gain

    def highest(self) -> Host:
        sites, logs = self.sites()
        tops, logs = self.terrain.ascend(sites.points[logs >= logs.max() - BELOW_THE_TOP], self.tol)
        return self._sphere.to_degrees(tops[logs.argmax()])


def _projected(points: Host, radius: float) -> tuple[Host, Host]:
    """The nearest points of the sphere, and how far away they are."""
    lengths = np.maximum(np.linalg.norm(points, axis=-1), 1e-300)
    return points * (radius / lengths)[..., None], lengths - radius


def _on_the_sphere(
    log_heights: LogHeights, radius: float, origin: Host, points: Host, member: Host
) -> Host:
    nearest, away = _projected(points, radius)
    return log_heights(nearest - origin, member) - away**2 / 2


class SphereModes:
    def __init__(
        self, estimate: SphereDensity, surface: _Surface, least: float, draws: Host
    ) -> None:
        self._estimate, self._width = estimate, surface.width
        self._walks = Walks(surface.terrain, *surface.sites(), least, surface.tol)
        points, logs, _ = self._walks.peaks
        self.locations = estimate.sphere.to_degrees(points)
        self.densities = np.exp(logs + surface.log_gain)
        rows = np.exp(logs) * (estimate.sample.effective_size() / estimate.sample.summary().weight)
        self.significances = significances(rows, self._walks.saddles, 2)
        draws = draws[:: len(draws) // MASS_DRAWS]
        labels = self._walks.label(draws / self._width)
        self.masses = np.bincount(labels, minlength=len(logs)) / len(draws)

    def assign(self, queries: Queries) -> Array:
        backend = self._estimate.sample.backend
        points = backend.to_host(self._estimate.in_space(queries).points(backend))
        known, labels = ~np.isnan(points).any(axis=1), np.full(len(points), -1)
        labels[known] = self._walks.label(points[known] / self._width)
        return backend.asarray(labels)
