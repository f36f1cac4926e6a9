"""A sum of Gaussians in one to three dimensions, over samples too widely spread for one lattice.

Space is cut into tiles, two reaches wide, so that 2^d of them reach any point. A crowded tile is
binned into a field of its own, any other keeps its few *loose* rows, and an empty one costs
nothing. The height at a point adds up the fields and the exact sums of the tiles that reach it.

Making it takes one pass over the rows. It then lies on the host, in bandwidths from `origin`.
"""

import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.interface import Sums
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Chunk, Host, Rows

from .._inputs.sample import Sample
from .._model.mixture import Mixture
from .field import FIELD_SHARE, LEAST_DENSITY, NEGLECTED_SHARE, host_beside, smooth
from .lattices import MOST_CELLS, nodes_for, plan_field
from .tiles import Tiles, bin_densely, lattice_from

COARSEST_TOL = 1e-3  # searches tell heights of a tenth of the highest from the error
# Any choice of crowded tiles gives the same heights, so a probe of the rows makes it.
ROWS_PER_PROBE, MOST_PROBES, CROWD_PROBES = 16, 1 << 18, 4
FARTHEST_CROWD = 1e8  # tiles from the origin; beyond, float64 blurs a field's curvature
POINTS_AT_ONCE, ROWS_AT_ONCE = 1 << 14, 1 << 22


def cell_keys(member: Array, cells: Any, xp: Any = np) -> Array:
    """A 64-bit hash of a member and whole numbers, as floats so that they may be of any size.

    The multiplier is 2^64 over the golden ratio (Knuth, TAOCP 3, section 6.4).
    """
    multiplier, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    keys = xp.asarray(member).astype(np.uint64) * multiplier
    for cell in cells:
        bits = (cell + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
        keys = (keys ^ bits ^ (bits >> half)) * multiplier
        keys = keys ^ (keys >> half)
    return keys


def look_up(known: Array, keys: Array, xp: Any = np) -> Array:
    """The place of each key among the ascending `known` ones, or -1."""
    if not len(known):
        return xp.full(keys.shape, -1)
    places = xp.minimum(xp.searchsorted(known, keys), len(known) - 1)
    return xp.where(known[places] == keys, places, -1)


def distinct_cells(member: Host, cells: Host) -> tuple[Host, Host, Host]:
    """Of `(m, d)` cells: the distinct keys, a place of each, and which of them each cell has."""
    keys, which = np.unique(cell_keys(member, cells.T), return_inverse=True)
    places = np.empty(len(keys), np.intp)
    places[which] = np.arange(len(which))
    return keys, places, which


class Sites(NamedTuple):
    """The weight in each occupied cell of one bandwidth, at its centre of mass."""

    points: Host  # (m, d)
    member: Host
    weights: Host

    def take(self, some: Host) -> "Sites":
        return Sites(*(part[some] for part in self))


class SparseField:
    def __init__(self, mixture: Mixture) -> None:
        sample, d = mixture.sample, mixture.sample.d
        self._mixture, self.tol = mixture, min(mixture.tol, COARSEST_TOL)
        # Nearer to no row than 0 is, so that subtracting it loses no digit of any.
        self.origin = np.clip(0.0, sample.summary().low, sample.summary().high)
        self._side = side = 2 * mixture.kernel.reach(NEGLECTED_SHARE * self.tol / d)
        host, error = host_beside(sample.backend_name), FIELD_SHARE * self.tol
        binning = self._binning = plan_field(host.costs, 1, [side] * d, error, LEAST_DENSITY)[1]
        self._size, margin = nodes_for(side, binning), math.ceil(side / 2 * binning.density) + 1
        self._lattice = lattice_from(np.zeros((1, d)), np.ones((1, d)), binning)
        self._choose_crowds(MOST_CELLS // 2 // (self._size + 2 * margin) ** d)

        self._binned, loose = sample.reduce(
            self._read, lambda *parts: tuple(map(operator.add, *parts))
        )
        self._crowd_weights = self._binned.sum(axis=tuple(range(1, d + 1)))
        if len(self._crowds):
            tiles = Tiles.dense(self._lattice, self._binned)
            field = smooth(host, tiles, binning, binning.filter, margin)
            self._stride = field.coefficients.shape[1] / binning.density
            stacked = field.coefficients.reshape(1, -1, *field.coefficients.shape[2:])
            self._field = field._replace(coefficients=stacked)

        loose = np.concatenate(loose, axis=1)  # the columns, then the weights and the members
        keys = cell_keys(loose[-1], np.floor(loose[:d] / side))
        order = np.argsort(keys)
        self._loose = loose.take(order, axis=1)
        self._loose_tiles, counts = np.unique(keys[order], return_counts=True)
        self._rows = Rows.of_counts(self._loose[:d], counts, self._loose[d])

    def _choose_crowds(self, most: int) -> None:
        sample = self._mixture.sample
        size = max(
            1, min(int(sample.counts.max()) // ROWS_PER_PROBE, MOST_PROBES // sample.members)
        )
        probes = (sample.probe(size)[0] - self.origin[:, None]) / self._mixture.width[:, None]
        tiles = np.floor(probes.reshape(-1, sample.d) / self._side)
        member = np.arange(sample.members).repeat(size)
        keys, places, which = distinct_cells(member, tiles)
        hits = np.bincount(which) * (abs(tiles[places]).max(axis=1) < FARTHEST_CROWD)
        rows = hits * np.minimum(sample.counts[member[places]] / size, ROWS_PER_PROBE)
        chosen = np.argsort(-rows, kind="stable")[:most]
        chosen = np.sort(chosen[rows[chosen] >= 0.9 * CROWD_PROBES * ROWS_PER_PROBE])
        self._crowds, self._crowd_member = keys[chosen], member[places[chosen]]
        self._corners = tiles[places[chosen]] * self._side

    def _read(self, block: Sample) -> tuple[Host, list[Host]]:
        """The crowded tiles' binned values, and the loose rows."""
        backend, xp, d = block.backend, block.xp, block.d
        binned, loose = np.zeros((len(self._crowds), *[self._size] * d)), [np.empty((d + 2, 0))]
        stacked = (len(binned) * self._size, *binned.shape[2:])  # one lattice, tile after tile
        for crowded in self._sort_out(block, loose):
            chunk = Chunk.join(xp, crowded)
            rows = Rows.of_counts(chunk.columns, [len(chunk.columns[0])], chunk.weights)
            part = Sample(rows, block.backend_name)
            tiles, _ = bin_densely(part, self._lattice, stacked, self._binning, precise=True)
            binned += backend.to_host(tiles.values).reshape(binned.shape)
        return binned, loose

    def _sort_out(self, block: Sample, loose: list[Host]) -> Iterator[list[Chunk]]:
        """Add the loose rows to `loose`, and yield the others, placed on the stacked tiles."""
        backend, xp, crowded, count = block.backend, block.xp, [], 0
        origin, width, crowds = map(
            backend.asarray, (self.origin, self._mixture.width, self._crowds)
        )
        for columns, weights, member in block.chunks():
            local = [(x - origin[member, j]) / width[member, j] for j, x in enumerate(columns)]
            tiles = [xp.floor(x / self._side) for x in local]
            crowd = look_up(crowds, cell_keys(member, tiles, xp), xp)
            few = xp.flatnonzero(crowd < 0)
            ones = xp.ones(len(few))
            extras = ones if weights is None else weights[few], (member + 0 * crowd)[few] * ones
            loose.append(backend.to_host(xp.stack([*(x[few] for x in local), *extras])))
            if len(few) < len(crowd):
                placed = [x - tile * self._side for x, tile in zip(local, tiles, strict=True)]
                # A loose row's number, -1, puts it off the lattice.
                placed[0] += crowd * (self._size / self._binning.density)
                crowded.append(Chunk(placed, weights, 0))
                count += len(crowd)
            if count >= ROWS_AT_ONCE:
                yield crowded
                crowded, count = [], 0
        if crowded:
            yield crowded

    def log_heights(self, points: Host, member: Host, slack: float = 0.0) -> Host:
        """At `(k, s, d)` points of `(k,)` members.

        With `slack`, of at most a reach, a ceiling on the heights that far away along each axis.
        """
        flat, member = points.reshape(-1, points.shape[2]), member.repeat(points.shape[1])
        heights = np.empty(len(flat))
        for start in in_steps(range(0, len(flat), POINTS_AT_ONCE)):
            some = slice(start, start + POINTS_AT_ONCE)
            heights[some] = self._heights(flat[some], member[some], slack)
        return np.log(np.maximum(heights, 1e-300)).reshape(points.shape[:2])

    def _heights(self, points: Host, member: Host, slack: float) -> Host:
        host, d = host_beside(self._mixture.sample.backend_name), points.shape[1]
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
        if slack or not len(point):
            return heights + np.bincount(point, self._crowd_weights[tile], len(points))
        placed = points[point] - self._corners[tile]
        placed[:, 0] += tile * self._stride
        found = self._field.at(host, Rows.of_counts(placed.T, [len(point)]))
        return heights + np.bincount(point, found, len(points))

    def sites(self) -> Sites:
        tile, *index = nodes = np.nonzero(self._binned > 0)
        placed = self._lattice.origin + self._lattice.step * np.transpose(index)
        points = np.vstack([self._corners[tile] + placed, self._loose[:-2].T])
        weights = np.r_[self._binned[nodes], self._loose[-2]]
        member = np.r_[self._crowd_member[tile], self._loose[-1].astype(np.int64)]
        cells = np.floor(points)
        _, places, which = distinct_cells(member, cells)
        totals = np.bincount(which, weights)
        offsets = [np.bincount(which, weights * x) / totals for x in (points - cells).T]
        sites = Sites(cells[places] + np.transpose(offsets), member[places], totals)
        return sites.take(np.argsort(places))  # tile after tile, which are then read faster

    def original(self, points: Host, member: Host) -> Host:
        """In the mixture's coordinates."""
        width, d = self._mixture.width[member], points.shape[1]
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
