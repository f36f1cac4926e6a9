"""Images taken of the bins, so that each row is binned once.

The images' sum at `u` is the rows' sum at `u + shift` or at `2 bound − u`. So along an axis, each
image is one more filter of the same bins. A mirror's factor goes on the nodes, if it is linear.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Host

from .._model.tables import evaluate, tabulate
from .splines import Binning, sharpened_gaussian

GAUSSIAN_REACH = 12  # bandwidths, at which a Gaussian is far below rounding
PHASES = 16  # places in a cell at which errors are measured

Mirror = tuple[Host, Host]  # the bound, and by how much the factor falls per bandwidth upwards


def folded_axis(
    backend: Backend,
    values: Array,
    axis: int,
    binning: Binning,
    places: Host,
    period: Host,
    mirrors: list[Mirror],
) -> Array:
    """`filter` at `(members, size)` places. These, the periods and the bounds are in nodes."""
    table, nodes, shifts = binning.filter[None], values.shape[axis], [np.zeros(1)]
    if period.any():
        reach = table.shape[2] / 2
        first = np.ceil((-reach - places[:, -1:]) / period)
        last = np.floor((nodes + reach - places[:, :1]) / period)
        shifts = [(first + turn) * period for turn in range(int((last - first).max()) + 1)]
    total = sum(backend.filter(values, axis, table, places + shift) for shift in shifts)

    def along(array: Host) -> Array:
        others = [j for j in range(1, values.ndim) if j != axis]
        return backend.asarray(np.expand_dims(array, others))

    for bound, fall in mirrors:
        mirrored = 2 * bound - places[:, ::-1]
        factors = 1 - fall * (np.arange(nodes) - bound) / binning.density
        image = backend.filter(values * along(factors), axis, table, mirrored)
        image -= along(fall) * backend.filter(values, axis, _offset_table(binning)[None], mirrored)
        total += backend.xp.flip(image, axis)
    return total


def mean_distances(binning: Binning, weights: Host, distances: Host) -> Host:
    """The least and the most that the rows' mean `δ` under `exp(−δ²/2)` can be, `(2, members)`.

    From the nodes' weights along one axis and their distances `δ`, both `(members, nodes)`.
    """
    cells, near = distances * binning.density, abs(distances) < GAUSSIAN_REACH
    tables, envelopes = _sum_tables(binning._replace(passes=1))
    sums = [np.vecdot(weights, evaluate(table, cells) * near) for table in tables]
    steps = np.minimum(abs(cells) * PHASES, envelopes.shape[1] - 1).astype(int)
    errors = np.vecdot(weights, envelopes[:, steps])
    least, most = np.maximum(sums - errors, 1e-300), np.maximum(sums + errors, 1e-300)
    return np.array([least[1] / most[0], most[1] / least[0]])


@lru_cache(maxsize=64)
def _sum_tables(binning: Binning) -> tuple[Host, Host]:
    """Filters for `G` and `δ G`, and their worst errors over the rows that a node can hold."""
    order, width = binning.order, 2 * math.ceil(GAUSSIAN_REACH * binning.density)
    degree = len(binning.filter) + 1
    tables = [tabulate(lambda v: _filters(binning, v)[k], width, degree) for k in (0, 1)]  # noqa: B023
    cells = np.arange(PHASES * width // 2) / PHASES
    offsets = np.arange(-order, order + 1) - np.arange(PHASES)[:, None] / PHASES
    t, nodes = cells / binning.density, cells[:, None, None] + offsets
    found = [np.vecdot(evaluate(table, nodes), binning.shares(offsets)) for table in tables]
    errors = abs(found - (np.exp(-t * t / 2) * t ** np.c_[:2])[..., None]).max(axis=2)
    reached = np.pad(errors, [(0, 0), [PHASES * order // 2 + 1] * 2], "edge")
    return np.array(tables), sliding_window_view(reached, PHASES * order + 3, 1).max(axis=2)


def _filters(binning: Binning, cells: Host) -> tuple[Host, Host]:
    """The filter `φ`, and `−φ′` per bandwidth, by a complex step."""
    both = sharpened_gaussian(binning, cells + 1e-20j)
    return both.real, -1e20 * binning.density * both.imag


@lru_cache(maxsize=64)
def _offset_table(binning: Binning) -> Host:
    """What a factor of unit slope lacks for being taken at the nodes, and not at the rows.

    At `t` bandwidths it is `(t φ + φ′) / passes`. For a Gaussian itself that is 0, so all of it
    comes from dividing out the spline.
    """

    def offset(cells: Host) -> Host:
        height, fall = _filters(binning, cells)
        return (cells / binning.density * height - fall) / binning.passes

    return tabulate(offset, binning.filter.shape[1], len(binning.filter) - 1)
