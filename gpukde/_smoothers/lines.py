"""The weighted least-squares line through a window, from the window's moments.

`t` is a sample's offset from the point of the fit, in window widths, so the fit is the line's value
at `t = 0`. Every result is `(2, m)`: the fits, and the influence on each of a unit of weight at the
point itself, from which leave-one-out errors follow.
"""

from typing import Any

import numpy as np

from gpukde_kernels.rows import Array

RIDGE = 1e-8  # added to the variance of t, so that a slope that the data leave open is zero


def fit_exactly(xp: Any, t: Array, y: Array, weights: Array, degree: int) -> Array:
    """From `t`, `(m, d, k)`, which is overwritten, and `y` and `weights` that fit `(m, k)`."""
    mass = weights.sum(axis=1)
    weights = weights / mass[:, None]
    level = (weights * y).sum(axis=1)
    if degree == 0:
        return xp.stack([level, 1 / mass])
    centre = t @ weights[:, :, None]
    t -= centre  # before squaring, or cancellation would outweigh the ridge
    weighted = t * weights[:, None]
    covariance = (weighted @ t.transpose(0, 2, 1)).transpose(1, 2, 0)
    cross = (weighted @ (y - level[:, None])[:, :, None])[:, :, 0].T
    return _solve(xp, mass, level, centre[:, :, 0].T, covariance, cross)[0]


def powers(d: int, degree: int) -> tuple[list[tuple[int, ...]], list[tuple[int, ...]]]:
    """The powers of `t`, per axis, that a fit needs summed by weight, and by weight times y."""
    axes = np.eye(d, dtype=int)[: d * degree]
    linear = [(0,) * d, *map(tuple, axes.tolist())]
    squares = [tuple((a + b).tolist()) for i, a in enumerate(axes) for b in axes[: i + 1]]
    return linear + squares, linear


def fit_from_sums(
    xp: Any, sums: Array, error: Array, d: int, largest: float, allowed: float
) -> Array:
    """From sums in the order of `powers`. NaN where a fit may be off by more than `allowed`.

    Each sum by weight is off by at most `error`, and each with y by `largest` times that.
    """
    mass, means, error = sums[0], sums[1:] / sums[0], error / sums[0]
    sound = (mass > 0) & (error < 0.01)
    if len(means) == 1:
        fits = xp.stack([means[0], 1 / mass])
        return xp.where(sound & (2 * error * largest < allowed), fits, np.nan)
    centre, level = means[:d], means[-d - 1]
    larger, smaller = np.maximum(*np.indices((d, d))), np.minimum(*np.indices((d, d)))
    covariance = means[xp.asarray(d + larger * (larger + 1) // 2 + smaller)]
    covariance -= centre * centre[:, None]
    cross = means[-d:] - centre * level
    fits, slope, pull, least = _solve(xp, mass, level, centre, covariance, cross)
    # First-order perturbation, which holds while the covariance is known well enough.
    sound &= d * error * (1 + abs(centre).max(axis=0)) ** 2 < 0.1 * least
    gain = fits[1] * mass + abs(pull).sum(axis=0)
    sound &= error * gain * (largest + abs(fits[0]) + abs(slope).sum(axis=0)) < allowed
    return xp.where(sound, fits, np.nan)


def _solve(
    xp: Any, mass: Array, level: Array, centre: Array, covariance: Array, cross: Array
) -> tuple[Array, Array, Array, Array]:
    """The result, the slope, covariance⁻¹ centre, and a floor under the least eigenvalue.

    Points run along the last axis, so that elimination takes `d` steps for all of them together.
    """
    d = len(centre)
    system = xp.concatenate([covariance, cross[:, None], centre[:, None]], axis=1)
    trace = 0.0
    for j in range(d):
        system[j, j] += RIDGE
        trace = trace + system[j, j]
    least = trace
    for j in range(d):
        least = least * xp.maximum(system[j, j], 0) / trace
        row = system[j, j + 1 :] / system[j, j]
        if d > 1:
            system[:, j + 1 :] -= system[:, j, None] * row
        system[j, j + 1 :] = row
    slope, pull = system[:, d], system[:, d + 1]
    fits = [level - (slope * centre).sum(axis=0), (1 + (pull * centre).sum(axis=0)) / mass]
    return xp.stack(fits), slope, pull, least * max(d - 1, 1) ** min(d - 1, 2)
