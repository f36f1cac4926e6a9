"""Exact grids as matrix products: a product kernel on a grid is an outer product per sample."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.progress import report
from gpukde_kernels.rows import Array, Chunk

from ..._lattice.lattices import MOST_CELLS
from ..._model.kernels import Kernel
from ..._model.mixture import Mixture
from ..._model.tables import chebyshev_nodes
from .extent import Nodes

ENTRIES = 1 << 21  # of the factors held at once
LEAST_COUNTED = 1 << 15  # rows per member, which repay a pass of their own
MEMBER_NANOSECONDS = 100_000


def nanoseconds(rows: float, sizes: tuple[int, ...], members: int) -> float:
    half = len(sizes) // 2
    factors = 10 * sum(sizes) + 2 * math.prod(sizes[:half]) + 2 * math.prod(sizes[half:])
    return rows * (factors + 0.1 * math.prod(sizes)) + MEMBER_NANOSECONDS / members


def _heights(xp: Any, kernel: Kernel, x: Array, nodes: Array, width: Array) -> Array:
    """`(members, rows, nodes)`, from `(members, rows)`, `(members, nodes)` and `(members,)`."""
    return kernel.heights(xp, x[:, :, None], nodes[:, None, :], width[:, None, None])


def _block_by_block(
    function: Callable[[Mixture, Nodes], Array],
) -> Callable[[Mixture, Nodes], Array]:
    def summed(mixture: Mixture, nodes: Nodes) -> Array:
        whole = mixture._replace(total=mixture.whole_weight())
        return whole.sample.reduce(
            lambda block: function(whole._replace(sample=block), nodes), operator.add
        )

    return summed


@_block_by_block
def exact_grid(mixture: Mixture, nodes: Nodes) -> Array:
    sample, xp, move = mixture.sample, mixture.sample.xp, mixture.sample.backend.asarray
    gain, half = mixture.gain(), sample.d // 2
    left_size, right_size = math.prod(nodes.sizes[:half]), math.prod(nodes.sizes[half:])
    values = xp.zeros((sample.members, left_size, right_size))
    axes = [move(nodes.axis(axis)) for axis in range(sample.d)]
    width, longest = move(mixture.width), int(sample.counts.max())
    together = max(1, ENTRIES // (sample.members * (left_size + right_size)))
    for start in range(0, longest, together):
        report(start, longest)
        columns, weights = sample.stretch(start, together).padded()
        sides = [move(gain[:, None, None]), xp.ones((1, 1, 1))]
        sides[0] = sides[0] * (xp.ones(columns[0].shape) if weights is None else weights)[..., None]
        for axis, x in enumerate(columns):
            factor = _heights(xp, mixture.kernel, x, axes[axis], width[:, axis])
            side = sides[axis >= half][..., None] * factor[:, :, None, :]
            sides[axis >= half] = side.reshape(*x.shape, -1)
        values += xp.matmul(sides[0].transpose(0, 2, 1), sides[1])
    return values.reshape(sample.members, *nodes.sizes)


@_block_by_block
def counted_grid(mixture: Mixture, nodes: Nodes) -> Array:
    """The uniform kernel in 1-D: the weight up to a window's right end, less that to its left."""
    sample, xp, rows = mixture.sample, mixture.sample.xp, mixture.sample.rows
    # Bins hold their left edge, and windows their right.
    left, right = (np.nextafter(nodes.axis(0) + side * mixture.width, np.inf) for side in (-1, 1))
    first = sample.summarize((left[:, :1], np.nextafter(right[:, :1], -np.inf))).weight
    values = xp.zeros((sample.members, *nodes.sizes))
    for m, step in enumerate(nodes.step[:, 0]):
        for edges, sign in ((right[m], 1), (left[m], -1)):
            counts, _ = sample.backend.count(rows.take([m]), [np.r_[edges, edges[-1] + step]])
            values[m, 1:] += sign * xp.cumsum(counts[0, :-1])
    values += sample.backend.asarray(first[:, None])
    return xp.maximum(values * sample.backend.asarray(mixture.gain()[:, None]), 0)


def _breaks_and_terms(kernel: Kernel) -> tuple[tuple[int, ...], int]:
    assert kernel.coefficients is not None
    return (-1, 0, 1) if any(kernel.coefficients[1::2]) else (-1, 1), len(kernel.coefficients)


def condensed_cost(
    rows: float, sizes: tuple[int, ...], kernel: Kernel
) -> tuple[float, tuple[int, ...]]:
    breaks, terms = _breaks_and_terms(kernel)
    shape = tuple(size * len(breaks) * terms for size in sizes)
    if max(math.prod(shape), 4 * max(shape) * max(sizes)) > MOST_CELLS:
        return np.inf, shape
    matrices = 15 * sum(a * b for a, b in zip(shape, sizes, strict=True))
    products = math.prod(shape) * (4 + 0.05 * max(sizes))
    return rows * (60 * len(sizes) + terms ** len(sizes)) + matrices + products + 1e6, shape


@_block_by_block
def condensed_grid(mixture: Mixture, nodes: Nodes) -> Array:
    """For compact kernels that span many nodes, at a cost that does not depend on how many.

    Between the places where some node's kernel has a break, all the kernels are polynomials. So
    the samples in each such cell can be replaced, exactly, by a few at fixed places.
    """
    members = range(mixture.sample.members)
    return mixture.sample.xp.stack(
        [_condensed(mixture.take(np.array([m])), nodes.take([m])) for m in members]
    )


def _condensed(mixture: Mixture, nodes: Nodes) -> Array:
    sample, xp, move = mixture.sample, mixture.sample.xp, mixture.sample.backend.asarray
    breaks, terms = _breaks_and_terms(mixture.kernel)
    fractions = chebyshev_nodes(terms)
    lagrange = np.linalg.inv(np.vander(fractions, increasing=True))
    edges = [
        move(np.unique(nodes.axis(axis) + np.multiply(breaks, mixture.width[0, axis])[:, None]))
        for axis in range(sample.d)
    ]
    shape = tuple((len(ends) - 1) * terms for ends in edges)

    def to_slots(chunk: Chunk) -> Chunk:
        slots = []
        for x, ends in zip(chunk.columns, edges, strict=True):
            cell = xp.searchsorted(ends, x) - 1
            known = xp.clip(cell, 0, len(ends) - 2)
            length = ends[known + 1] - ends[known]
            fraction = xp.clip(xp.minimum(x - ends[known], length), 0, None) / length
            slots.append(cell * terms + xp.minimum(fraction, 1 - 2e-12) + (terms / 2 - 1))
        return chunk._replace(columns=slots)

    lattice = Lattice(np.zeros((1, sample.d)), np.ones((1, sample.d)))
    values, together = xp.zeros(shape), MOST_CELLS // 2 // sample.d
    for start in range(0, int(sample.counts[0]), together):
        slots = sample.stretch(start, together).transform(to_slots)
        values += slots.spread(lattice, shape, [lagrange] * sample.d, 0)[0][0]
    for axis, ends in enumerate(edges):
        places = (ends[:-1, None] + xp.diff(ends)[:, None] * move(fractions)).reshape(1, -1)
        # In a cell too short for float64 to split, only its closed end is surely inside.
        places = xp.maximum(places, xp.nextafter(ends[:-1], np.inf).repeat(terms))
        where = move(nodes.axis(axis)), move(mixture.width[:, axis])
        values = xp.tensordot(values, _heights(xp, mixture.kernel, places, *where)[0], (0, 0))
    return xp.maximum(values * float(mixture.gain()[0]), 0)
