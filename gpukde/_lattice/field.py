"""The density as a spline on a lattice, which can be read at any point."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend, Lattice
from gpukde_kernels.rows import Array, Host, Rows

from .._backends import load
from .._inputs.members import Members, alike, portions
from .._inputs.sample import Window
from .._model.mixture import Mixture
from .lattices import nodes_for, plan_field
from .splines import Binning
from .tiles import Tiles, bin_densely, filter_axes, lattice_from
from .windows import rounding, too_far_out

LEAST_DENSITY = 1.6  # cells per bandwidth, so that a cell holds one peak at most
# Shares of `tol` in a search for peaks: for the field, whose share the promise allows twice, and
# for the samples out of reach.
FIELD_SHARE, NEGLECTED_SHARE = 0.85, 0.1


class Field(NamedTuple):
    lattice: Lattice
    binning: Binning
    coefficients: Array  # (members, *shape)

    def at(self, backend: Backend, points: Rows) -> Array:
        return backend.gather(self.coefficients, self.lattice, self.binning.table, points)

    def cropped(self, backend: Backend, low: Host, high: Host) -> "Field":
        """A part that holds each member's box, given in nodes."""
        sizes, margin = np.array(self.coefficients.shape[1:]), self.binning.order // 2 + 1
        shape = np.minimum(np.ceil((high - low).max(axis=0)).astype(int) + 2 * margin + 2, sizes)
        corner = np.clip(np.floor(low).astype(int) - margin, 0, sizes - shape)
        member, *offsets = np.ix_(*map(np.arange, (len(corner), *shape)))
        index = [backend.asarray(corner[member, j] + offset) for j, offset in enumerate(offsets)]
        origin, step = self.lattice
        part = self.coefficients[backend.asarray(member), *index]
        return Field(Lattice(origin + corner * step, step), self.binning, part)

    def on_host(self, backend: Backend) -> "Field":
        return self._replace(coefficients=backend.to_host(self.coefficients))

    def log_heights(self, backend_name: str, points: Host, member: Host) -> Host:
        """Of a field on the host, at `(k, s, d)` points of `(k,)` ascending members."""
        counts = np.bincount(member, minlength=len(self.coefficients)) * points.shape[1]
        rows = Rows.of_counts(points.reshape(-1, points.shape[2]).T, counts)
        heights = self.at(host_beside(backend_name), rows)
        return np.log(np.maximum(heights, 1e-300)).reshape(points.shape[:2])

    def on_axes(self, backend: Backend, axes: Sequence[Host]) -> Array:
        """The heights at the nodes of each member's grid, whose axes are `(members, size)`."""
        origin, step = (part.T[..., None] for part in self.lattice)
        positions = [(axis - origin[j]) / step[j] for j, axis in enumerate(axes)]
        return filter_axes(backend, self.coefficients, [self.binning.table] * len(axes), positions)


def host_beside(backend_name: str) -> Backend:
    """The back end for walks on a field. They take many small steps, each of which a GPU awaits."""
    return load("auto" if backend_name == "cuda" else backend_name)


def binned_windows(
    mixture: Mixture,
    window: Window,
    error: float,
    least_density: float = 0.0,
    precise: bool = False,
) -> Iterator[tuple[Members, Tiles, Binning]]:
    """The samples in each member's window, binned for a field, a portion of members at a time."""
    sample, spans = mixture.sample, (window[1] - window[0] + 2 * rounding(window)) / mixture.width
    for similar in alike(spans + 8, sample.size_classes()):
        longest, rows = spans[similar].max(axis=0).tolist(), float(sample.counts[similar].max())
        costs, count = sample.backend.costs, len(spans[similar])
        binning = plan_field(costs, rows, longest, error, least_density, count, precise)[1]
        shape = tuple(nodes_for(span, binning) for span in longest)
        cells = math.prod(size + 12 * binning.density for size in shape)
        # Larger portions than for grids, as these are not worked on side by side.
        for members in portions(similar, int(cells) // 4, sample.backend.costs):
            lattice = lattice_from(window[0][members], mixture.width[members], binning)
            tiles, _ = bin_densely(sample.take(members), lattice, shape, binning, precise)
            yield members, tiles, binning


def smooth(backend: Backend, tiles: Tiles, binning: Binning, table: Host, margin: int) -> Field:
    """Filter dense tiles onto their own lattice, grown by `margin` nodes on every side."""
    shape, (origin, step) = tiles.shape, tiles.lattice
    positions = [np.arange(-margin, size + margin, 1.0)[None] for size in shape]
    values = filter_axes(backend, tiles.values, [table] * len(shape), positions)
    return Field(Lattice(origin - margin * step, step), binning, values)


def local_fields(
    mixture: Mixture, window: Window, error: float, beyond: float = 0.0
) -> Iterator[tuple[Members, Field]]:
    """Fields in which to look for peaks, of the samples in each member's window.

    They are in bandwidths from the window's lower corner, and go this many `beyond` its sides.
    """
    if too_far_out(window, mixture.width, 0.01).any():  # such as a heap of fill values at 1e20
        near = mixture.sample.inside(window).standardized(window[0], np.ones(mixture.width.shape))
        mixture, window = mixture._replace(sample=near), (0 * window[0], window[1] - window[0])
    for members, tiles, binning in binned_windows(mixture, window, error, LEAST_DENSITY):
        start = (tiles.lattice.origin - window[0][members]) / mixture.width[members]
        tiles = tiles._replace(lattice=Lattice(start, np.full(start.shape, 1 / binning.density)))
        margin = math.ceil(beyond * binning.density) + binning.order if beyond else 3
        yield members, smooth(mixture.sample.backend, tiles, binning, binning.filter, margin)
