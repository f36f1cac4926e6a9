"""The binned data of grids, fields and streams.

A tile is a block of nodes of its member's lattice. Tiles add up to the binned sample, so they may
overlap. A dense grid is one tile per member, a far outlier one more, and the tiles of two samples
merge into those of both.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend, Lattice
from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Array, Host

from .._inputs.cells import distinct_cells
from .._inputs.sample import Sample
from .splines import Binning

CELLS_AT_ONCE = 1 << 21
HOST_SUM_VALUES = 1 << 15  # that the host sums sooner than a GPU starts to


class Tiles(NamedTuple):
    lattice: Lattice  # per member
    member: Host  # (tiles,)
    corner: Host  # (tiles, d): the lattice node at which each starts
    values: Array  # (tiles, *shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    @classmethod
    def dense(cls, lattice: Lattice, values: Array) -> "Tiles":
        """One tile per member, from `(members, *shape)`."""
        corner = np.zeros(lattice.origin.shape, np.int64)
        return cls(lattice, np.arange(len(corner)), corner, values)

    def take(self, some: Host | slice) -> "Tiles":
        return Tiles(self.lattice, self.member[some], self.corner[some], self.values[some])

    def times(self, scale: float) -> "Tiles":
        return self if scale == 1 else self._replace(values=self.values * scale)

    def merge(self, *others: "Tiles") -> "Tiles":
        """The sum of sets of tiles on the host, of one shape on one lattice."""
        parts = self, *others
        member, corner = (np.concatenate([part[field] for part in parts]) for field in (1, 2))
        _, places, which = distinct_cells(member, corner)
        values, start = np.zeros((len(places), *self.shape)), 0
        for part in parts:
            values[which[start : (start := start + len(part.member))]] += part.values
        return Tiles(self.lattice, member[places], corner[places], values)

    def positions(self, axis: int, coordinates: Host) -> Host:
        """Where each tile's coordinates, `(tiles, size)`, lie among its nodes."""
        origin, step = (part[self.member, axis, None] for part in self.lattice)
        positions = coordinates - origin
        positions /= step
        return positions - self.corner[:, axis, None] if self.corner.any() else positions


def lattice_from(low: Host, bandwidth: Host, binning: Binning) -> Lattice:
    """The lattice on which samples from `low` upwards can be binned."""
    step = bandwidth / binning.density
    return Lattice(
        np.minimum(low - step * ((binning.order - 1) / 2), np.nextafter(low, -np.inf)), step
    )


def bin_densely(
    sample: Sample,
    lattice: Lattice,
    shape: tuple[int, ...],
    binning: Binning,
    precise: bool = False,
) -> tuple[Tiles, Host]:
    """One tile per member, and each member's whole weight, inside it or not."""
    noise = 0.0 if precise else binning.noise
    values, weight = sample.spread(lattice, shape, [binning.table] * sample.d, noise)
    return Tiles.dense(lattice, values), weight


def filter_axes(
    backend: Backend,
    values: Array,
    tables: Sequence[Host],
    positions: Sequence[Host | None],
    gain: Host | None = None,
) -> Array:
    """Filter the last axes of `values`, but for those with no positions."""
    leading = values.ndim - len(positions)
    passes = [(leading + j, tables[j], p) for j, p in enumerate(positions) if p is not None]
    passes.sort(key=lambda one: one[2].shape[1] > 1.5 * values.shape[one[0]])  # growing ones last
    for number, (axis, table, where) in enumerate(passes, 1):
        table = table if table.ndim == 3 else table[None]
        values = backend.filter(values, axis, table, where, gain if number == len(passes) else None)
    return values


def tiles_on_axes(backend: Backend, tiles: Tiles, table: Host, axes: Sequence[Host]) -> Host:
    """The sum of one member's filtered tiles on the host, at the nodes of a grid."""
    result, reach, spans = np.zeros([len(axis) for axis in axes]), table.shape[1] / 2, []
    (origin,), (step,) = tiles.lattice
    for j, (axis, size) in enumerate(zip(axes, tiles.shape, strict=True)):
        ends = tiles.corner[:, j] + np.array([[-reach], [size + reach]])
        spans.append(np.searchsorted(axis, origin[j] + step[j] * ends))
    first, last = np.transpose(spans, (1, 2, 0))
    seen, shape = np.flatnonzero((last > first).all(axis=1)), (last - first).max(axis=0, initial=1)
    first = np.minimum(first, result.shape - shape)
    together = max(1, CELLS_AT_ONCE // int(np.maximum(shape, tiles.shape).prod()))
    for start in in_steps(range(0, len(seen), together)):
        part, starts = tiles.take(some := seen[start : start + together]), first[some]
        index = [starts[:, j, None] + np.arange(size) for j, size in enumerate(shape)]
        positions = [part.positions(j, axis[index[j]]) for j, axis in enumerate(axes)]
        blocks = filter_axes(backend, part.values, [table] * len(axes), positions)
        for block, low, high in zip(
            blocks, starts.tolist(), (starts + shape).tolist(), strict=True
        ):
            result[tuple(map(slice, low, high))] += block
    return np.maximum(result, 0, out=result)


def contract(backend: Backend, values: Array, factors: Sequence[Host]) -> Host:
    """Sum `(tiles, *shape)` times one `(tiles, nodes)` factor per axis, to `(tiles,)`."""
    for factor in reversed(factors):
        if values.size <= HOST_SUM_VALUES:
            values = np.einsum("m...k,mk->m...", backend.to_host(values), factor)
        else:
            values = backend.xp.einsum("m...k,mk->m...", values, backend.asarray(factor))
    return backend.to_host(values)
