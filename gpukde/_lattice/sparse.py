"""A sum of Gaussians in one to three dimensions, over samples too widely spread for one lattice.

A crowded tile is binned into a field of its own, any other keeps its few *loose* rows, and an empty
one costs nothing. The height at a point adds up the fields and the exact sums of the tiles that
reach it. The tiles come from one pass over a sample, or from a stream.
"""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Sums
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Chunk, Host, Rows

from .._inputs.cells import cell_keys, distinct_cells, look_up
from .._inputs.sample import Sample
from .._model.mixture import Mixture
from .field import Field, host_beside, smooth
from .lattices import MOST_CELLS
from .tiles import Tiles
from .tiling import Tiling, tiling_for

# Any choice of crowded tiles gives the same heights, so a probe of the rows makes it.
ROWS_PER_PROBE, MOST_PROBES = 16, 1 << 18
CROWD = 64  # rows in a tile, which is then read faster as a field
FARTHEST_CROWD = 1e8  # tiles from the origin; beyond, float64 blurs a field's curvature
POINTS_AT_ONCE, ROWS_AT_ONCE = 1 << 14, 1 << 22


class Sites(NamedTuple):
    """The weight in each occupied cell of one bandwidth, at its centre of mass."""

    points: Host  # (m, d)
    member: Host
    weights: Host

    def take(self, some: Host) -> "Sites":
        return Sites(*(part[some] for part in self))

    def merged(self) -> "Sites":
        """One per cell. They stay in order, tile after tile, and so are read faster."""
        cells = np.floor(self.points)
        _, places, which = distinct_cells(self.member, cells)
        totals = np.bincount(which, self.weights)
        offsets = [np.bincount(which, self.weights * x) / totals for x in (self.points - cells).T]
        sites = Sites(cells[places] + np.transpose(offsets), self.member[places], totals)
        return sites.take(np.argsort(places))


def sparse_field(mixture: Mixture) -> "SparseField":
    sample, tiling = mixture.sample, tiling_for(mixture.sample.d, mixture.tol)
    # Nearer to no row than 0 is, so that subtracting it loses no digit of any.
    origin = np.clip(0.0, sample.summary().low, sample.summary().high)
    crowds = _choose_crowds(sample, tiling, origin, mixture.width)
    tiles, loose = sample.reduce(
        partial(_read, tiling, origin, mixture.width, *crowds),
        lambda one, other: (one[0].merge(other[0]), one[1] + other[1]),
    )
    return SparseField(tiling, tiles, np.hstack(loose), origin, mixture.width, sample.backend_name)


def _margin(tiling: Tiling) -> int:
    return tiling.cells // 2 + 2


def fields_that_fit(tiling: Tiling, cells: int = MOST_CELLS // 2) -> int:
    return max(1, cells // (tiling.nodes() + 2 * _margin(tiling)) ** tiling.d)


def _choose_crowds(sample: Sample, tiling: Tiling, origin: Host, width: Host) -> tuple[Host, Host]:
    """Their members and places, in the order of their keys."""
    size = max(1, min(int(sample.counts.max()) // ROWS_PER_PROBE, MOST_PROBES // sample.members))
    probes = (sample.probe(size)[0] - origin[:, None]) / width[:, None]
    tiles = np.floor(probes.reshape(-1, sample.d) / tiling.side)
    member = np.arange(sample.members).repeat(size)
    _, places, which = distinct_cells(member, tiles)
    hits = np.bincount(which) * (abs(tiles[places]).max(axis=1) < FARTHEST_CROWD)
    rows = hits * np.minimum(sample.counts[member[places]] / size, ROWS_PER_PROBE)
    chosen = np.argsort(-rows, kind="stable")[: fields_that_fit(tiling)]
    chosen = places[np.sort(chosen[rows[chosen] >= 0.9 * CROWD])]
    return member[chosen], tiles[chosen]


def _read(
    tiling: Tiling, origin: Host, width: Host, owners: Host, places: Host, block: Sample
) -> tuple[Tiles, list[Host]]:
    """The crowded tiles, and the loose rows."""
    backend, xp, binned = block.backend, block.xp, tiling.tiles(owners, places)
    start, unit, crowds = map(backend.asarray, (origin, width, cell_keys(owners, places.T)))
    loose, crowded = [np.empty((block.d + 2, 0))], []
    for columns, weights, member in block.chunks():
        local = [(x - start[member, j]) / unit[member, j] for j, x in enumerate(columns)]
        tiles = [xp.floor(x / tiling.side) for x in local]
        crowd = look_up(crowds, cell_keys(member, tiles, xp), xp)
        few = xp.flatnonzero(crowd < 0)
        ones = xp.ones(len(few))
        extras = ones if weights is None else weights[few], (member + 0 * crowd)[few] * ones
        loose.append(backend.to_host(xp.stack([*(x[few] for x in local), *extras])))
        if len(few) < len(crowd):  # a loose row's number, -1, puts it off the lattice
            crowded.append(Chunk(tiling.stack(local, tiles, crowd), weights, 0))
        if len(crowded) * len(crowd) >= ROWS_AT_ONCE:
            tiling.add(binned, Chunk.join(xp, crowded), block.backend_name)
            crowded = []
    if crowded:
        tiling.add(binned, Chunk.join(xp, crowded), block.backend_name)
    return binned, loose


class SparseField:
    """It lies on the host, in bandwidths from `origin`.

    `loose` is `(d + 2, rows)`: the columns, then the weights and the members.
    """

    def __init__(
        self, tiling: Tiling, tiles: Tiles, loose: Host, origin: Host, width: Host, backend: str
    ) -> None:
        self.tol, self.origin, self.width, d = tiling.tol, origin, width, tiling.d
        self._tiling, self._side, self._backend_name = tiling, tiling.side, backend
        keys = cell_keys(tiles.member, tiles.corner.T // tiling.cells)
        self._tiles, self._numbers, self._crowds = tiles, np.argsort(keys), np.sort(keys)
        self._field: Field | None = None
        self._ceilings = tiles.values.sum(axis=tuple(range(1, d + 1)))
        # A stream may hold more tiles than that. Their fields are then made as they are needed.
        if 0 < len(keys) <= fields_that_fit(tiling, 2 * MOST_CELLS):
            self._field = self._smoothed(slice(None))
            self._ceilings = self._field.coefficients.reshape(len(keys), -1).max(axis=1)

        keys = cell_keys(loose[-1], np.floor(loose[:d] / tiling.side))
        order = np.argsort(keys)
        self._loose = loose.take(order, axis=1)
        self._loose_tiles, counts = np.unique(keys[order], return_counts=True)
        self._rows = Rows.of_counts(self._loose[:d], counts, self._loose[d])

    def _smoothed(self, some: Host | slice) -> Field:
        """The fields of these tiles, one after the other along the first axis."""
        host, binning = host_beside(self._backend_name), self._tiling.binning
        field = smooth(host, self._tiles.take(some), binning, binning.filter, _margin(self._tiling))
        stacked = field.coefficients.reshape(1, -1, *field.coefficients.shape[2:])
        return field._replace(coefficients=stacked)

    def log_heights(self, points: Host, member: Host, slack: float = 0.0) -> Host:
        return np.log(np.maximum(self.heights(points, member, slack), 1e-300))

    def heights(self, points: Host, member: Host, slack: float = 0.0) -> Host:
        """At `(k, s, d)` points of `(k,)` members.

        With `slack`, of at most a reach, a ceiling on the heights that far away along each axis.
        """
        flat, member = points.reshape(-1, points.shape[2]), member.repeat(points.shape[1])
        heights = np.empty(len(flat))
        for start in in_steps(range(0, len(flat), POINTS_AT_ONCE)):
            some = slice(start, start + POINTS_AT_ONCE)
            heights[some] = self._heights(flat[some], member[some], slack)
        return np.maximum(heights, 0).reshape(points.shape[:2])

    def _heights(self, points: Host, member: Host, slack: float) -> Host:
        host, d = host_beside(self._backend_name), points.shape[1]
        own = np.floor(points / self._side)
        below = (points - own * self._side < self._side / 2) | (slack > 0)
        steps = np.array(list(itertools.product(range(3 if slack else 2), repeat=d))).T
        # Successive points mostly share their tiles, which are then looked up once.
        traits = np.column_stack([own, below, member])
        new = np.r_[True, (traits[1:] != traits[:-1]).any(axis=1)]
        steps = steps[:, None] - below[new].T[..., None]
        tiles = own[new].T[..., None] + steps
        # Far out, float64 takes a tile and the next for the same.
        repeated = ((tiles == own[new].T[..., None]) & (steps != 0)).any(axis=0)
        keys, run = cell_keys(np.where(repeated, -1, member[new, None]), tiles), new.cumsum() - 1

        def pairs(known: Host) -> tuple[Host, Host]:
            places = look_up(known, keys)[run].ravel()
            found = np.flatnonzero(places >= 0)
            return found // keys.shape[1], places[found]

        point, tile = pairs(self._loose_tiles)
        sums = Sums(points[point], 0 * point, self._rows.first[tile], self._rows.last[tile])
        sums = sums._replace(slack=np.full(len(point), slack) if slack else None)
        logs = host.direct(self._rows, sums, np.ones((1, d)))[0]
        heights = np.bincount(point, np.exp(logs), len(points))
        point, tile = pairs(self._crowds)
        tile = self._numbers[tile]
        if slack:
            return heights + np.bincount(point, self._ceilings[tile], len(points))
        tiling = self._tiling
        stride = (tiling.nodes() + 2 * _margin(tiling)) / tiling.binning.density
        placed = points[point] - self._tiles.corner[tile] / tiling.binning.density
        for field, some, number in self._fields_of(tile):
            columns = [placed[some, 0] + number * stride, *placed[some, 1:].T]
            found = field.at(host, Rows.of_counts(columns, [len(number)]))
            heights = heights + np.bincount(point[some], found, len(points))
        return heights

    def _fields_of(self, tile: Host) -> Iterator[tuple[Field, Host | slice, Host]]:
        """Stacked fields, which of these tiles each holds, and their numbers in it."""
        if self._field is not None:
            yield from [(self._field, slice(None), tile)] * (len(tile) > 0)
            return
        needed, number = np.unique(tile, return_inverse=True)
        for start in range(0, len(needed), most := fields_that_fit(self._tiling)):
            some = np.flatnonzero((number >= start) & (number < start + most))
            yield self._smoothed(needed[start : start + most]), some, number[some] - start

    def sites(self) -> Sites:
        parts = [Sites(self._loose[:-2].T, self._loose[-1].astype(np.int64), self._loose[-2])]
        origin, step = self._tiles.lattice
        for start in range(0, len(self._crowds), most := fields_that_fit(self._tiling)):
            tiles = self._tiles.take(slice(start, start + most))
            tile, *index = nodes = np.nonzero(tiles.values > 0)
            points = origin + step * (tiles.corner[tile] + np.transpose(index))
            parts.insert(-1, Sites(points, tiles.member[tile], tiles.values[nodes]).merged())
        return Sites(*map(np.concatenate, zip(*parts, strict=True))).merged()

    def original(self, points: Host, member: Host) -> Host:
        """In the mixture's coordinates."""
        width, d = self.width[member], points.shape[1]
        points = self.origin[member] + points * width
        # Where floats lie so far apart that it matters, rounding may have picked the wrong one.
        far = np.flatnonzero((np.spacing(abs(points)) > self.tol * width).any(axis=1))
        if len(far):
            steps = np.array(list(itertools.product((0, -1, 1), repeat=d)))
            trials = points[far, None] + steps * np.spacing(points[far, None])
            local = (trials - self.origin[member[far], None]) / width[far, None]
            best = self.log_heights(local, member[far]).argmax(axis=1)
            points[far] = trials[np.arange(len(far)), best]
        return points
