"""Grids and modes of many rows on a support, from one binning of the rows alone.

The bins give the slopes at the bounds, the images, and the weight within the bounds. A slope that
brings a mirror's factor to 0 within reach makes a kink, and those few images are listed instead.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.maps import MIRRORED
from gpukde_kernels.rows import Host

from .._inputs.members import Members
from .._inputs.pieces import images_alone
from .._inputs.sample import Window
from .._lattice.field import LEAST_DENSITY, Field, binned_windows
from .._lattice.folds import folded_axis, mean_distances
from .._lattice.record import Plan
from .._lattice.splines import Binning
from .._lattice.tiles import Tiles, bin_densely, filter_axes
from .._lattice.windows import too_far_out
from .._model.images import Images, Move, slope_at
from .._model.mixture import Mixture
from .._model.support import Support
from .confine import find_images, near_bounds
from .grids.binned import Gridded, weight_inside
from .grids.extent import Nodes
from .peaks.climb import Best
from .peaks.search import STRAYED_CELLS, search_field

MOST_TURNS = 8  # times the lattice of one period, beyond which the rows are wrapped first
# Shares of `tol` for a field. Its error counts twice, as it is scaled by its own mass, and a slope
# `s` raises it by at most `|s|` of it (tests/test_folded.py). Bounds leave the rest to the slopes.
PERIODS_SHARE, BOUNDS_SHARE = 0.45, 0.1
# How far an error in a slope moves the density, relative to its peak: by `max 2δ G(δ)`, and by
# `max 2δ Φ(−δ) / Φ(δ)` through the mass.
SLOPE_EFFECT = 1.22 + 0.45
FINE = 4  # cells per bandwidth; at 2, a higher order left the slopes of even rows too unsure

Slopes = dict[tuple[int, Any], Any]  # per member, by axis and bound


class Folded(NamedTuple):
    """A Gaussian mixture with its images, over the `window` that it reaches of the support."""

    rows: Mixture
    images: Images  # without the mirrors
    near: list[list[float]]  # per axis, the bounds that mirror some row
    window: Host  # (2, members, d)
    exact_mirrors: Callable[[], list[list[Move]]]

    @classmethod
    def of(
        cls,
        plain: Mixture,
        support: Support,
        window: Window,
        exact_mirrors: Callable[[], list[list[Move]]],
    ) -> "Folded | None":
        """None where the images must be listed."""
        summary, width = plain.sample.summary(), plain.width
        images = find_images(plain, support, [[]] * plain.sample.d)
        beyond = np.maximum(support.low - summary.low, summary.high - support.high)
        unfit = beyond > 0.01 * plain.tol * width  # as rows in float32 may be
        # Or a bound would mirror rows that are too far, or the listed images of the other one.
        unfit |= images.reach > np.minimum(MIRRORED * width, support.high - support.low)
        far = too_far_out((summary.low, summary.high), width, 0.01 * plain.tol)
        if plain.kernel.compact or unfit[:, support.bounded].any() or far.any():
            return None
        near = [near_bounds(plain, support, j) for j in range(plain.sample.d)]
        turns = (summary.high - summary.low) / (support.high - support.low)
        if turns.clip(1, None).prod(axis=1).max() > MOST_TURNS:
            plain = plain._replace(sample=support.wrap_rows(plain.sample))
        return cls(plain, images, near, np.array(window), exact_mirrors)

    def fields(self) -> Iterator[tuple[Members, Field]]:
        """In bandwidths from the window's lower corner."""
        rows, support = self.rows, self.images.support
        bounded, room = support.bounded, (-self.images.reach, self.images.reach)
        box = np.where(bounded, self.window + room, rows.sample.box())
        share, least = (BOUNDS_SHARE, FINE) if any(self.near) else (PERIODS_SHARE, LEAST_DENSITY)
        error = share * rows.tol
        for some, tiles, binning in binned_windows(rows, tuple(box), error, least):
            slopes, loss = self._binned_slopes(tiles, binning)
            if np.max(2 * error + loss) > 0.95 * rows.tol:
                moves = enumerate(self.exact_mirrors())
                slopes = {(j, m.bound): m.take(some).slope for j, along in moves for m in along}
            linear = self._without_kinks(some, tiles, binning, slopes)
            yield some, self._fold(some, tiles, binning, linear)

    def _binned_slopes(self, tiles: Tiles, binning: Binning) -> tuple[Slopes, Host]:
        """And the most that they add to the error, for being unsure and for being steep."""
        near, values, slopes = self.near, tiles.values, {}
        losses = np.zeros((len(near), len(tiles.member)))
        for j, bounds in enumerate(near):
            others = tuple(1 + k for k in range(len(near)) if k != j)
            for bound in bounds:
                weights = self.rows.sample.backend.to_host(values.sum(axis=others))
                node, inwards = self._place(tiles, j, bound)
                distances = (np.arange(weights.shape[1]) - node) * inwards / binning.density
                least, most = slope_at(mean_distances(binning, weights, distances))
                matters = np.vecdot(weights, distances < MIRRORED) > 0
                slopes[j, bound] = slope = matters * (least + most) / 2
                loss = SLOPE_EFFECT * (most - least) / 2 - 2 * binning.error * slope.clip(None, 0)
                losses[j] = np.maximum(losses[j], matters * loss)
        return slopes, losses.sum(axis=0)

    def _place(self, tiles: Tiles, axis: int, bound: float) -> tuple[Host, int]:
        """Where the bound lies among the nodes, and 1 if the rows lie above it, or else -1."""
        inwards = 1 if bound == self.images.support.low[axis] else -1
        return tiles.positions(axis, np.array([[bound]])), inwards

    def _without_kinks(
        self, some: Members, tiles: Tiles, binning: Binning, slopes: Slopes
    ) -> Slopes:
        """The images of the other mirrors are added to the tiles."""
        images, linear = self.images.take(some), {}
        images = images._replace(moves=[[] for _ in images.moves])
        for (j, bound), slope in slopes.items():
            if (2 * slope * images.reach[:, j] > images.bandwidth[:, j]).any():
                images.moves[j].append(Move(0.0, bound, slope))
            else:
                linear[j, bound] = slope
        if any(images.moves):
            listed = images_alone(self.rows.sample.take(some), images.that_matter())
            shape = tiles.shape
            tiles.values[:] += bin_densely(listed, tiles.lattice, shape, binning)[0].values
        return linear

    def _fold(self, some: Members, tiles: Tiles, binning: Binning, slopes: Slopes) -> Field:
        backend, values = self.rows.sample.backend, tiles.values
        margin = binning.order // 2 + STRAYED_CELLS
        for j, length in enumerate(self.images.support.period):
            ends = tiles.positions(j, self.window[:, some, j].T)
            places = ends[:, :1] + np.arange(-margin, int(np.diff(ends).max()) + margin + 2)
            period, mirrors = length / tiles.lattice.step[:, j, None], []
            for (axis, bound), slope in slopes.items():
                if axis == j:
                    node, inwards = self._place(tiles, j, bound)
                    mirrors.append((node, 2 * inwards * slope[:, None]))
            values = folded_axis(backend, values, j + 1, binning, places, period, mirrors)
        cell = np.full(tiles.lattice.step.shape, 1 / binning.density)
        return Field(Lattice(-margin * cell, cell), binning, values)

    def _local(self, box: Host, some: Members) -> Window:
        low, high = ((box - self.window[0]) / self.rows.width)[:, some]
        return low, high

    def grid(self, nodes: Nodes) -> Gridded:
        """Of nodes that lie within the reported periods."""
        rows, backend, support = self.rows, self.rows.sample.backend, self.images.support
        values, mass = backend.xp.empty((len(nodes.low), *nodes.sizes)), np.empty(len(nodes.low))
        cropped = np.clip((nodes.low, nodes.high), *self.window)
        for some, field in self.fields():
            tiles, binning = Tiles.dense(field.lattice, field.coefficients), field.binning
            whole, inside = (
                weight_inside(backend, tiles, binning.table, self._local(box, some))
                for box in (self.window, cropped)
            )
            mass[some], positions = inside / whole, []
            for j in range(rows.sample.d):
                u = nodes.take(some).axis(j)
                local = (u - self.window[0][some, j, None]) / rows.width[some, j, None]
                beyond = 1e9 * (u > support.high[j]) - 1e9 * (u < support.low[j])
                positions.append(tiles.positions(j, local) + beyond)
            whole /= (binning.density * rows.kernel.area) ** rows.sample.d
            gain = rows._replace(width=rows.width[some], total=whole).gain()
            tables = [binning.table] * rows.sample.d
            found = filter_axes(backend, field.coefficients, tables, positions, gain)
            values[some if isinstance(some, slice) else backend.asarray(some)] = found
        plan = Plan(backend.name, "binned", tiles.shape, binning.order)
        return Gridded(values, mass, plan)

    def mode(self) -> Host:
        rows, points = self.rows, np.empty(self.rows.width.shape)
        bounds = self.images.support.limits(len(points))
        for some, field in self.fields():
            spans = self._local(self.window, some)[1]
            best = Best(np.full(len(spans), -np.inf), rows.sample.d)
            limits = bounds and self._local(np.array(bounds), some)
            search_field(field, rows.sample.backend_name, spans, best, rows.tol, limits)
            points[some] = best.points
        return self.window[0] + points * rows.width
