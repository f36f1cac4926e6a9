"""Gaussian local fits from binned sums.

The weights, and the weights times y, are spread to a lattice. Filters turn them into a spline for
each sum that a fit needs, and for one more: a bound on the errors of the others. Where that bound
is too loose for the promise, as where few samples are near, the fit is NaN.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend, Lattice
from gpukde_kernels.rows import Array, Host

from .._lattice.envelope import envelope
from .._lattice.lattices import MOST_CELLS, nodes_for, plan_field, spread_nanoseconds
from .._lattice.splines import Binning
from .._lattice.tiles import lattice_from
from .lines import fit_from_sums, powers
from .pairs import Box, Pairs, as_rows
from .window import FARTHEST, FixedWindow

FIXED_NANOSECONDS = 1_000_000
POINT_NANOSECONDS = 30  # per axis, to solve for one fit
FINE_DENSITY = 16  # nodes per bandwidth at which fits are taken, to be interpolated
CUBIC = np.linalg.inv(np.vander(np.arange(-1.0, 3.0), increasing=True))  # Lagrange's, as a table


class FieldPlan(NamedTuple):
    binning: Binning
    fits: bool  # in memory
    cell_nanoseconds: float
    nanoseconds: float  # in all


def plan_fields(
    window: FixedWindow, pairs: Pairs, box: Box, points: int, error: float
) -> FieldPlan:
    d, costs = len(box[0]), window.backend.costs
    sums = 1 + sum(map(len, powers(d, window.degree)))
    binned, read = (((b[1] - b[0]) / window.bandwidth).tolist() for b in (pairs.box, box))
    spans = [max(pair) for pair in zip(binned, read, strict=True)]
    binning = plan_field(costs, points + 2 * pairs.size / sums, spans, d * error, precise=True)[1]
    most, kept = (math.prod(nodes_for(s, binning) for s in some) for some in (spans, read))
    cells = costs.cell * (d + sums) * float(most) * (2 + binning.density)
    rows = (2 * pairs.size + sums * points) * spread_nanoseconds(costs, [binning.order] * d)
    whole = FIXED_NANOSECONDS + cells + rows + points * d * POINT_NANOSECONDS
    return FieldPlan(binning, 4 * most + sums * kept <= 2 * MOST_CELLS, cells, whole)


class Fields:
    def __init__(self, window: FixedWindow, pairs: Pairs, box: Box, binning: Binning) -> None:
        """For fits at points in `box`."""
        backend, h, d = window.backend, window.bandwidth, len(box[0])
        self._window, self._table, self._box = window, binning.table, box
        lattice = lattice_from(pairs.box[0][None], h[None], binning)
        shape = tuple(nodes_for(span, binning) for span in (pairs.box[1] - pairs.box[0]) / h)
        # Outputs lie on the lattice's own nodes, and origins count from it to keep their digits.
        first, last = ((end - lattice.origin[0]) / lattice.step[0] for end in box)
        margin = binning.order / 2 + 4 * binning.density / FINE_DENSITY
        first, last = np.floor(first - margin), np.ceil(last + margin)
        self._origin = lattice.origin[0]
        self._lattice = Lattice(first[None] * lattice.step, lattice.step)
        positions = [np.arange(a, b + 1)[None] for a, b in zip(first, last, strict=True)]
        taps, error = _filters(binning.order, binning.density)

        def spread(amounts: Array | None) -> Array:
            rows = as_rows(pairs.columns, amounts)
            return backend.spread(rows, lattice, shape, [binning.table] * d, 0.0)[0]

        by_weight, by_y = powers(d, window.degree)
        masses = spread(pairs.weights)
        self._sums = _filter_all(backend, masses, taps, positions, [*by_weight, (3,) * d])
        self._errors = self._sums.pop()
        self._errors *= 3 * d * (error + 1e-15 * max(shape))  # positions are rounded too
        # Rows beyond the filters' ends; this also leaves every point out of reach to exact sums.
        self._errors += float(masses.sum()) * math.exp(-(FARTHEST**2) / 2)
        # Weights cannot be negative, so y is raised for the binning and lowered afterwards.
        raised = pairs.products + window.largest * (1.0 if pairs.weights is None else pairs.weights)
        products = spread(raised) - window.largest * masses
        self._sums += _filter_all(backend, products, taps, positions, by_y)

    def fit(self, points: Sequence[Array], influence: bool, interpolate: bool) -> Sequence[Array]:
        """The fits, and their influences if wanted. Many may be read from a finer lattice."""
        window, (low, high) = self._window, self._box
        backend, xp, step = window.backend, window.backend.xp, window.bandwidth / FINE_DENSITY
        sizes = [int(span) + 6 for span in (high - low) / step]
        if not interpolate or len(points[0]) < 4 * math.prod(sizes):
            offsets = [x - origin for x, origin in zip(points, self._origin.tolist(), strict=True)]
            return list(self._at(offsets))[: 1 + influence]
        origin = np.minimum(low - 2 * step, np.nextafter(low, -np.inf))
        starts = (origin - self._origin).tolist()
        axes = [a + xp.arange(n) * b for a, b, n in zip(starts, step.tolist(), sizes, strict=True)]
        nodes = self._at([axis.ravel() for axis in xp.meshgrid(*axes, indexing="ij")])
        nodes, lattice = nodes.reshape(2, 1, *sizes), Lattice(origin[None], step[None])
        # A cubic is off by about 1/40 of the fourth differences at the nodes that it uses.
        rough = xp.zeros(nodes[0].shape, bool)
        for axis in range(1, len(sizes) + 1):
            inner = (*[slice(None)] * axis, slice(2, -2))
            rough[inner] |= ~(abs(xp.diff(nodes[0], 4, axis)) < window.tol)
        nodes[0][rough] = np.nan
        return [
            backend.gather(one, lattice, CUBIC, as_rows(points)) for one in nodes[: 1 + influence]
        ]

    def _at(self, offsets: Sequence[Array]) -> Array:
        window, backend, xp = self._window, self._window.backend, self._window.backend.xp
        result = xp.empty((2, len(offsets[0])))
        together = backend.costs.chunk // 2
        for start in range(0, len(offsets[0]), together):
            rows = as_rows([column[start : start + together] for column in offsets])
            fields = (*self._sums, self._errors)
            sums = xp.stack([backend.gather(f, self._lattice, self._table, rows) for f in fields])
            result[:, start : start + together] = fit_from_sums(
                xp, sums[:-1], sums[-1], len(offsets), window.largest, window.allowed
            )
        return result


def _filter_all(
    backend: Backend,
    values: Array,
    taps: list[Host],
    positions: list[Host],
    wanted: list[tuple[int, ...]],
) -> list[Array]:
    """Filter with `taps[power]` on each axis. Powers that start alike share those passes."""

    def branch(array: Array, group: list[tuple[int, ...]], axis: int) -> Iterator[tuple]:
        if axis == len(positions):
            yield group[0], array
            return
        for power, alike in itertools.groupby(group, lambda one: one[axis]):
            passed = backend.filter(array, axis + 1, taps[power][None, None], positions[axis])
            yield from branch(passed, list(alike), axis + 1)

    found = dict(branch(values, sorted(wanted), 0))
    return [found[one] for one in wanted]


@lru_cache(maxsize=32)
def _filters(order: int, density: float) -> tuple[list[Host], float]:
    """Taps for `tᵖ exp(−t²/2)` with p = 0, 1, 2, then for their envelope; and its error."""
    binning = Binning(order, density, 2, 0.0)
    half = math.ceil((FARTHEST + 1.5) * density) + order
    cells = np.arange(-half, half + 1.0)

    def kernels(t: Host) -> Host:
        return np.array([t**power * np.exp(-t * t / 2) for power in range(3)])

    # Undoing the spline twice makes spread, filter and gather exact from node to node.
    blur = binning.shares(cells[:, None] - cells)
    taps = np.linalg.solve(blur, np.linalg.solve(blur, kernels(cells / density).T)).T
    cover = envelope(binning, taps, kernels)
    return [*taps, cover.taps], cover.error
