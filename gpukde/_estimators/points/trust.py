"""Fields that know where their *relative* error is small, which is what a logarithm needs.

A binned sample's error at distance `t` is under `SLACK * tol` of its own height, plus a little of a
wider Gaussian. So where the sum of those wider Gaussians is not much more than the density itself,
the field is right. Elsewhere its coefficients are NaN, and exact sums take over.
"""

import math
from functools import lru_cache

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Host

from ..._plan.splines import Binning, sharpened_gaussian
from ..field import Field, smooth
from ..tiles import Tiles

FIELD_ERROR = 0.05  # the share of `tol` that the binning is planned for
SLACK = 1.2  # in `tol`, for each of the two parts of the error
RELATIVE_ERROR = 2 * SLACK + 0.3  # with the samples out of reach
WIDER = 1.5
DEARER = 5  # than a plain field, for its two long filters


def trusted_field(
    backend: Backend, tiles: Tiles, binning: Binning, tol: float, reach: float, weight: Host
) -> Field:
    """`reach` is where the filter ends, in bandwidths, and `weight` is each member's whole."""
    d = tiles.values.ndim - 2
    taps, wide_taps, excess = _filters(binning, SLACK * tol / d, math.ceil(reach * binning.density))
    margin = math.ceil(3 * binning.density) + binning.order // 2
    field = smooth(backend, tiles, binning, taps, margin)
    error = smooth(backend, tiles, binning, wide_taps, margin).coefficients
    error *= 1.2 * d * excess / (SLACK * tol)
    unseen = weight * math.exp(-(reach**2) / 2) / (0.3 * tol)
    error += backend.asarray(unseen.reshape(-1, *[1] * d))
    return field._replace(
        coefficients=backend.xp.where(error < field.coefficients, field.coefficients, np.nan)
    )


@lru_cache(maxsize=32)
def _filters(binning: Binning, slack: float, half: int) -> tuple[Host, Host, float]:
    """Taps of the filter and of the wider Gaussian, and how much of that covers the error."""
    half += binning.order
    cells = np.arange(-half, half + 1.0)
    taps = sharpened_gaussian(binning, cells)
    wide_taps = np.exp(-0.5 * (cells / (WIDER * binning.density)) ** 2)

    sources, nodes = np.arange(8) / 8, np.arange(-binning.order, binning.order + 1)
    targets = np.arange(0, half - binning.order, 1 / 8)
    spread = binning.shares(sources[:, None] - nodes)
    gather = binning.shares(targets[:, None] - cells)
    apart = np.subtract.outer(nodes, cells).astype(int)

    def seen(filter_taps: Host) -> Host:
        matrix = np.where(abs(apart) <= half, filter_taps[np.clip(apart, -half, half) + half], 0)
        return spread @ matrix @ gather.T

    exact = np.exp(-0.5 * ((targets - sources[:, None]) / binning.density) ** 2)
    excess = (abs(seen(taps) - exact) - slack * exact) / seen(wide_taps)
    return taps[None], wide_taps[None], max(float(excess.max()), 0.0)
