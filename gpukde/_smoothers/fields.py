"""Gaussian local fits from binned sums.

The weights, and the weights times y, are spread to a lattice. Filters turn them into a spline for
each sum that a fit needs, and for one more: a bound on the errors of the others. Where that bound
is too loose for the promise, as where few samples are near, the fit is not settled.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend, Lattice
from gpukde_kernels.rows import Array, Host, Rows

from .._inputs.sample import Sample
from .._lattice.envelope import envelope
from .._lattice.lattices import MOST_CELLS, nodes_for, plan_field, spread_nanoseconds
from .._lattice.splines import Binning
from .._lattice.tiles import bin_densely, lattice_from
from .._readers.answers import Answers, blank, not_blank
from .lines import lines_from_sums, noise_powers, powers, sure_outputs
from .pairs import Box, Pairs, as_rows
from .window import FARTHEST, FixedWindow

SETUP_NANOSECONDS = 1_000_000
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
    whole = SETUP_NANOSECONDS + cells + rows + points * d * POINT_NANOSECONDS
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

        channels = _bin(window, pairs, lattice, shape, binning)
        masses, products = channels[:2]
        by_weight, by_y = powers(d, window.degree)
        self._sums = _filter_all(backend, masses, taps, positions, [*by_weight, (3,) * d])
        self._errors = self._sums.pop()
        self._errors *= 3 * d * (error + 1e-15 * max(shape))  # positions are rounded too
        # Rows beyond the filters' ends; this also leaves every point out of reach to exact sums.
        self._errors += float(masses.sum()) * math.exp(-(FARTHEST**2) / 2)
        self._sums += _filter_all(backend, products, taps, positions, by_y)
        self._noise: dict[tuple[int, tuple[int, ...]], Array] = {}  # by channel and power
        self._noise_order: list[tuple[int, tuple[int, ...]]] = []
        if pairs.squares:
            # Without weights, the first two channels serve as their own squares.
            sources = zip(
                (0, 1, *range(len(channels))[-3:]), noise_powers(d, window.degree), strict=True
            )
            self._noise_order = [(channel, one) for channel, some in sources for one in some]
            taps = _squared_filters(binning.order, binning.density)
            for channel, values in enumerate(channels):
                wanted = sorted({one for source, one in self._noise_order if source == channel})
                found = _filter_all(backend, values, taps, positions, wanted)
                self._noise |= zip(((channel, one) for one in wanted), found, strict=True)

    def fit(self, points: Sequence[Array], outputs: int, interpolate: bool) -> Answers:
        """Many points may be read from the fits on a finer lattice."""
        window, (low, high) = self._window, self._box
        backend, xp, step = window.backend, window.backend.xp, window.bandwidth / FINE_DENSITY
        sizes = [int(span) + 6 for span in (high - low) / step]
        if not interpolate or len(points[0]) < 4 * math.prod(sizes):
            offsets = [x - origin for x, origin in zip(points, self._origin.tolist(), strict=True)]
            return self._at(offsets, outputs)
        origin = np.minimum(low - 2 * step, np.nextafter(low, -np.inf))
        starts = (origin - self._origin).tolist()
        axes = [a + xp.arange(n) * b for a, b, n in zip(starts, step.tolist(), sizes, strict=True)]
        mesh = xp.meshgrid(*axes, indexing="ij")
        nodes, sure = self._at([axis.ravel() for axis in mesh], outputs)
        nodes, lattice = nodes.reshape(outputs, 1, *sizes), Lattice(origin[None], step[None])
        # A cubic is off by about 1/40 of the fourth differences at the nodes that it uses.
        rough = ~sure.reshape(1, *sizes)
        fits = xp.where(rough, np.inf, nodes[0])
        for axis in range(1, len(sizes) + 1):
            inner = (*[slice(None)] * axis, slice(2, -2))
            rough[inner] |= ~(abs(xp.diff(fits, 4, axis)) < window.tol)
        blank(nodes[0], rough)
        found = [backend.gather(one, lattice, CUBIC, as_rows(points)) for one in nodes]
        return Answers(found, not_blank(found[0]))

    def _at(self, offsets: Sequence[Array], outputs: int) -> Answers:
        window, backend, xp = self._window, self._window.backend, self._window.backend.xp
        result = Answers(xp.empty((outputs, len(offsets[0]))), xp.empty(len(offsets[0]), bool))
        together = backend.costs.chunk // 2
        for start in range(0, len(offsets[0]), together):
            some = slice(start, start + together)
            rows = as_rows([column[some] for column in offsets])

            def read(field: Array, rows: Rows = rows) -> Array:
                return backend.gather(field, self._lattice, self._table, rows)

            lines = lines_from_sums(xp, xp.stack(list(map(read, self._sums))), len(offsets))
            known = {key: read(field) for key, field in self._noise.items()}
            noise = xp.stack([known[key] for key in self._noise_order]) if known else None
            error = read(self._errors)
            found, sure = sure_outputs(xp, lines, noise, error, window.largest, window.allowed)
            result.values[:, some], result.settled[some] = found[:outputs], sure
        return result


def _bin(
    window: FixedWindow, pairs: Pairs, lattice: Lattice, shape: tuple[int, ...], binning: Binning
) -> list[Array]:
    """The binned weights, products and any squares, `(1, *shape)` each."""

    def channel(amounts: Array | None) -> Array:
        sample = Sample(as_rows(pairs.columns, amounts), window.backend_name)
        return bin_densely(sample, lattice, shape, binning, precise=True)[0].values

    def signed(products: Array, weights: Array | None, masses: Array) -> Array:
        """Weights cannot be negative, so y is raised for the binning and lowered afterwards."""
        raised = products + window.largest * (1.0 if weights is None else weights)
        return channel(raised) - window.largest * masses

    channels = [masses := channel(pairs.weights), signed(pairs.products, pairs.weights, masses)]
    if len(pairs.squares) > 1:
        channels.append(channel(pairs.squares[0]))
        channels.append(signed(pairs.squares[1], pairs.squares[0], channels[-1]))
    return channels + [channel(last) for last in pairs.squares[-1:]]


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


def _taps(binning: Binning, kernels: Callable[[Host], Host]) -> Host:
    """Undoing the spline twice makes spread, filter and gather exact from node to node."""
    half = math.ceil((FARTHEST + 1.5) * binning.density) + binning.order
    cells = np.arange(-half, half + 1.0)
    blur = binning.shares(cells[:, None] - cells)
    return np.linalg.solve(blur, np.linalg.solve(blur, kernels(cells / binning.density).T)).T


def _kernels(t: Host) -> Host:
    return np.array([t**power * np.exp(-t * t / 2) for power in range(3)])


@lru_cache(maxsize=32)
def _filters(order: int, density: float) -> tuple[list[Host], float]:
    """Taps for `tᵖ exp(−t²/2)` with p = 0, 1, 2, then for their envelope; and its error."""
    binning = Binning(order, density, 2, 0.0)
    taps = _taps(binning, _kernels)
    cover = envelope(binning, taps, _kernels)
    return [*taps, cover.taps], cover.error


@lru_cache(maxsize=32)
def _squared_filters(order: int, density: float) -> list[Host]:
    """Taps for `tᵖ exp(−t²)`. A band needs few digits, so the fit's lattice serves."""
    return list(_taps(Binning(order, density, 2, 0.0), lambda t: _kernels(t) * _kernels(t)[0]))
