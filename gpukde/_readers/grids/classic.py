"""The classic estimators, which bin straight onto the output grid and make no promise."""

import math

import numpy as np

from gpukde_kernels.interface import Lattice
from gpukde_kernels.rows import Array, Host

from ..._inputs.members import alike, portions
from ..._lattice.lattices import MOST_CELLS
from ..._lattice.record import Plan
from ..._lattice.tiles import contract, filter_axes
from ..._model.mixture import Mixture
from ..._model.tables import spline_table
from ..levels import trapezoid
from .binned import Gridded
from .extent import Nodes

BOX_PASSES = 4
REACH = 4.0  # bandwidths, where the taps end; four boxes reach 3.5


def classic_grid(mixture: Mixture, nodes: Nodes, binning: str) -> Gridded:
    sample, order = mixture.sample, 1 if binning == "nearest" else 2
    sigma = mixture.width / nodes.step
    values, mass = sample.xp.empty((sample.members, *nodes.sizes)), np.empty(sample.members)
    for similar in alike(sigma + nodes.sizes):
        # Samples outside the extent still count, so the lattice goes on for the kernel's reach.
        margins = np.ceil(np.minimum(REACH * sigma[similar].max(axis=0), 1e15)).astype(int) + 5
        shape = tuple((nodes.sizes + 2 * margins).tolist())
        if math.prod(shape) > MOST_CELLS or sample.d > 4:
            raise ValueError(
                f"a classic estimator would need a working grid of {shape} here, to hold the "
                "output's nodes and the kernel's reach; use a smaller size, at most 4 dimensions, "
                "or the default method and binning"
            )
        for members in portions(similar, math.prod(shape), sample.backend.costs):
            index = members if isinstance(members, slice) else sample.backend.asarray(members)
            part = mixture.take(members), nodes.take(members)
            values[index], mass[members] = _smooth(*part, order, margins, shape)
    method = "box" if mixture.method == "box" else "binned"
    return Gridded(values, mass, Plan(sample.backend.name, method, shape, order))


def _smooth(
    mixture: Mixture, nodes: Nodes, order: int, margins: Host, shape: tuple[int, ...]
) -> tuple[Array, Host]:
    sample, backend, sigma = mixture.sample, mixture.sample.backend, mixture.width / nodes.step
    lattice = Lattice(nodes.low - margins * nodes.step, nodes.step)
    values, weight = sample.spread(lattice, shape, [spline_table(order)] * sample.d, 1e-5)
    if mixture.method == "box":
        for axis in range(sample.d):
            for _ in range(BOX_PASSES):
                values = backend.box(values, axis + 1, *extended_box(sigma[:, axis]))
        tables = [np.ones((1, 1))] * sample.d  # these only crop
    else:
        tables = [_taps(sigma[:, axis], margin) for axis, margin in enumerate(margins)]
    positions = [
        margins[axis] + np.arange(float(size))[None] for axis, size in enumerate(nodes.sizes)
    ]
    cell = nodes.step.prod(axis=1)
    values = filter_axes(
        backend, values, tables, positions, 1 / mixture.whole_weight(weight) / cell
    )
    trapezoids = [np.tile(trapezoid(size), (len(cell), 1)) for size in nodes.sizes]
    return values, contract(backend, values, trapezoids) * cell


def extended_box(sigma: Host) -> tuple[Host, Host]:
    """Radius and outer tap of the box whose passes have the variance `sigma²` in all."""
    v = sigma**2 / BOX_PASSES
    r = np.floor((np.sqrt(12 * v + 1) - 1) / 2)
    return r.astype(np.int64), (2 * r + 1) * (r * (r + 1) - 3 * v) / (6 * (v - (r + 1) ** 2))


def _taps(sigma: Host, margin: int) -> Host:
    offsets = np.arange(5 - margin, margin - 4)
    taps = np.exp(-0.5 * np.minimum(abs(offsets) / sigma[:, None], 40) ** 2)
    return (taps / taps.sum(axis=1, keepdims=True))[:, None]
