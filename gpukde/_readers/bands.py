"""Pointwise confidence bands for densities.

An estimate's variance is about proportional to the density, so its square root has a steady noise
(Anscombe 1948, Biometrika 35). The band is even on that scale, and is never negative. Each estimate
gives its `noise`: the expected squared error over the density.
"""

import math
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np

from gpukde_kernels.rows import Array, Host

from .grids.extent import Nodes

ROUGHNESS = 1 / math.sqrt(4 * math.pi)  # ∫K² at unit variance; other kernels' are within 5% of it
# At `δ` bandwidths from a bound, its sloping mirror adds `5 exp(-3.3 δ²)` of the variance.
# Measured on 400 samples each of 2,000 uniform and exponential rows.
AT_A_BOUND, FADING = 5.0, 3.3


def check_confidence(confidence: Any) -> None:
    if confidence is not None and not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise ValueError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence!r}")


def band(values: Array, noise: Array, confidence: float) -> tuple[Array, Array]:
    root, half = values.clip(0) ** 0.5, NormalDist().inv_cdf((1 + confidence) / 2) / 2 * noise**0.5
    return (root - half).clip(0) ** 2, (root + half) ** 2


def plain_noise(estimate: Any, nodes: Nodes, values: Array, volume: Host) -> Array:
    """For one kernel, whose standard deviations multiply to `volume`.

    Where the squared error is least, the squared bias is `d / 4` times the variance on average
    (Wand and Jones 1995, section 4.3). That much is allowed for.
    """
    sample, move = estimate.sample, estimate.sample.backend.asarray
    d, ones = sample.d, [1] * sample.d
    noise = move((ROUGHNESS**d * (1 + d / 4) / volume / sample.effective_size()).reshape(-1, *ones))
    if sample.like.weights is not None:
        # The weights may be heavier in some places than in others.
        squared = estimate.of(sample.squared()).grid(nodes).values
        faint = 10 * estimate.options.tol * values.max(axis=tuple(range(1, d + 1)), keepdims=True)
        noise = noise * (squared + faint + 1e-300) / (values + faint + 1e-300)
    if estimate.support is None:
        return noise
    for axis in np.flatnonzero(estimate.support.bounded).tolist():
        x, low, high = nodes.axis(axis), estimate.support.low[axis], estimate.support.high[axis]
        away = np.minimum(x - low, high - x) / estimate.bandwidth[:, axis, None]
        factor = (1 + AT_A_BOUND * np.exp(-FADING * away**2)) * (away >= 0)
        noise = noise * move(factor.reshape(len(x), *ones[:axis], -1, *ones[axis + 1 :]))
    return noise
