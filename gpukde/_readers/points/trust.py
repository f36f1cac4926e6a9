"""Fields that know where their *relative* error is small, which is what a logarithm needs.

Where the bound on a field's error is small beside the field itself, the field is right. Elsewhere
it is blank, and exact sums take over.
"""

import math
from functools import lru_cache

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Host

from ..._lattice.envelope import Envelope, envelope
from ..._lattice.field import Field, smooth
from ..._lattice.splines import Binning, sharpened_gaussian
from ..._lattice.tiles import Tiles
from ..answers import blank

# In `tol`. The promise allows 10, and the rest is room for taking a sample's own height off.
RELATIVE_ERROR = 2.7
TRUSTED_MARGIN = 3  # bandwidths beyond the samples, where little of a field could be trusted
BINNING_SHARE = 0.05  # of `tol`: so the envelopes may add up to some fifty times the density


def trusted_field(
    backend: Backend,
    tiles: Tiles,
    binning: Binning,
    tol: float,
    reach: float,
    weight: Host,
    margin: int,
) -> Field:
    """`reach` is where the filter ends, in bandwidths, and `weight` is each member's whole."""
    field, error = field_and_error(backend, tiles, binning, reach, weight, margin)
    error /= RELATIVE_ERROR * tol
    blank(field.coefficients, ~(error < field.coefficients))
    return field


def blank_outside(backend: Backend, field: Field, low: Host, high: Host) -> None:
    """Leave unsettled every point outside each member's box."""
    origin, step = field.lattice
    for axis, size in enumerate(field.coefficients.shape[1:]):
        nodes = origin[:, axis, None] + step[:, axis, None] * np.arange(size)
        outside = (nodes < low[:, axis, None]) | (nodes > high[:, axis, None])
        blank(backend.xp.moveaxis(field.coefficients, axis + 1, 1), backend.asarray(outside))


def field_and_error(
    backend: Backend, tiles: Tiles, binning: Binning, reach: float, weight: Host, margin: int
) -> tuple[Field, Array]:
    """The field, and the coefficients of a bound on its error."""
    d = len(tiles.shape)
    taps, cover = _filters(binning, math.ceil(reach * binning.density))
    error = smooth(backend, tiles, binning, cover.taps[None], margin).coefficients
    error *= d * cover.error
    out_of_reach = weight * math.exp(-(reach**2) / 2)
    error += backend.asarray(out_of_reach.reshape(-1, *[1] * d))
    return smooth(backend, tiles, binning, taps, margin), error


@lru_cache(maxsize=32)
def _filters(binning: Binning, reach: int) -> tuple[Host, Envelope]:
    """`reach` is in cells."""
    half = reach + binning.order // 2
    taps = sharpened_gaussian(binning, np.arange(-half, half + 1.0))[None]
    return taps, envelope(binning, taps, lambda t: np.exp(-t * t / 2)[None])
