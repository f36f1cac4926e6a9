"""Fields of the continuous compact kernels, by linear binning on a fine lattice.

Binning errs most for samples that lie on a kernel's kink, and it would take `1 / tol` cells per
width to allow for all of them lying there. Spread samples need only about `1 / √tol`. A second
field bounds the error that the samples really cause, and exact sums take over where that is high.
In three dimensions, so fine a lattice would hold only a few widths.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from gpukde_kernels.rows import Array, Host, Rows

from ..._lattice.envelope import Envelope, envelope
from ..._lattice.field import Field, smooth
from ..._lattice.lattices import MOST_CELLS, nodes_for
from ..._lattice.splines import Binning
from ..._lattice.tiles import bin_densely, filter_axes, lattice_from
from ..._lattice.windows import too_far_out
from ..._model.mixture import Mixture
from ..answers import blank
from .trim import TRIM_PROBES, paying_box
from .trust import RELATIVE_ERROR

PLAIN_ERROR = 0.95  # in `tol`, which leaves some for the rounding of places
ROW_PAIRS = 4  # terms whose time a tree spends per axis on a row in reach, as measured in 2-D
SPARE = 1.3  # so that chance heaps of samples on a kink pass too


def kinked_fields(mixture: Mixture, served: Host, relative: bool) -> Iterator[tuple[Host, Field]]:
    """For each member whose `served` points repay one. It is blank where it might be far off."""
    sample, costs, d = mixture.sample, mixture.sample.backend.costs, mixture.sample.d
    error = (RELATIVE_ERROR if relative else PLAIN_ERROR) * mixture.tol
    density = math.ceil(math.sqrt(SPARE * d * _error_of_even_samples(mixture) / error))
    cell_nanoseconds = costs.cell * (10 + 0.4 * d * density)
    most = served * sample.counts.astype(float) * ROW_PAIRS * d * costs.pair / cell_nanoseconds
    for member in np.flatnonzero(most > (4.0 * density) ** d)[:, None]:
        own = mixture.take(member)
        probes, width = own.sample.probe(TRIM_PROBES)[0][0], own.width[0]
        some, others = probes[::32, None], probes[1::4]
        within_reach = (abs(some - others) < width).all(axis=2).mean()
        worth = float(most[member][0] * within_reach)
        if (box := _box(probes, width, density, worth)) is not None:
            window = box[:1], box[1:]
            if not too_far_out(window, own.width, own.tol / 100)[0]:
                binning = Binning(2, density, 2, error, mixture.kernel)
                yield member, _field(own, box, binning, None if relative else probes)


def _error_of_even_samples(mixture: Mixture, density: int = 16) -> float:
    """Along one axis, relative to the height, and times the square of the cells per width."""
    taps, cover = _filters(Binning(2, density, 2, 0.0, mixture.kernel))
    return float(cover.errors.sum() / taps.sum()) * density**2


def _box(probes: Host, width: Host, density: int, worth: float) -> Host | None:
    """What to bin, if that is `worth` its cells. Points a width inside it are served."""
    box, each = np.array([probes.min(axis=0) - 2 * width, probes.max(axis=0) + 2 * width]), worth
    while True:
        box = paying_box(box, probes, width / density, width, each / len(probes))
        if (cells := ((box[1] - box[0]) / width * density).prod()) <= MOST_CELLS // 2:
            break
        if (each := each / 2) < MOST_CELLS // 16:
            return None
    inside = ((box[0] + width < probes) & (probes < box[1] - width)).all(axis=1)
    return box if cells < worth * inside.mean() else None


def _field(mixture: Mixture, box: Host, binning: Binning, probes: Host | None) -> Field:
    """Its error is held to a share of its greatest height at the `probes`, or else of itself."""
    backend = mixture.sample.backend
    field, error = field_and_error(mixture, box, binning)
    if probes is None:
        allowed = binning.error * field.coefficients
    else:
        rows = Rows.of_counts(backend.asarray(probes).T, [len(probes)])
        least = field.at(backend, rows) - field._replace(coefficients=error).at(backend, rows)
        allowed = binning.error * least.max()
    blank(field.coefficients, ~(error < allowed))
    return field


def field_and_error(mixture: Mixture, box: Host, binning: Binning) -> tuple[Field, Array]:
    """The field up to a width from the sides of the box, and the coefficients of its bound."""
    backend, axes = mixture.sample.backend, range(mixture.sample.d)
    lattice = lattice_from(box[:1], mixture.width, binning)
    shape = tuple(nodes_for(span, binning) for span in (box[1] - box[0]) / mixture.width[0])
    tiles, _ = bin_densely(mixture.sample, lattice, shape, binning, precise=True)
    margin, (taps, cover) = -int(binning.density) - binning.order, _filters(binning)
    positions = [np.arange(-margin, size + margin, 1.0)[None] for size in shape]
    # A product's error is at most each factor's error times the other factors, added up.
    error = 0.0
    for axis in axes:
        tables = [(cover.errors if other == axis else cover.sizes)[None] for other in axes]
        error += filter_axes(backend, tiles.values, tables, positions)
    return smooth(backend, tiles, binning, taps, margin), error


@lru_cache(maxsize=32)
def _filters(binning: Binning) -> tuple[Host, Envelope]:
    def kernel(t: Host) -> Host:
        return binning.kernel.heights(np, t, 0.0, 1.0)[None]

    taps = kernel(np.arange(-binning.density, binning.density + 1.0) / binning.density)
    return taps, envelope(binning, taps, kernel)
