"""The weighted least-squares line through a window, from the window's moments.

This is the local polynomial of Fan and Gijbels (1996, Local Polynomial Modelling and Its
Applications), of degree 0 or 1. `t` is a sample's offset from the point of the fit, in window
widths, so the fit is the line's value at `t = 0`. It is a sum `Σ l y` over the rows, with
`l = w K(t) (1 − tilt · (t − centre)) / mass`.

Results are `(outputs, m)`, in this order:

| Output | Is |
|---|---|
| fit | The line's value |
| influence | `l` of a unit of weight at the point itself, from which leave-one-out errors follow |
| mass | `Σ w K`, where `K(0) = 1` |
| gain | `√Σ l²`, by which the noise of a row reaches the fit |
| scatter | The mean square about the line, weighted by `(w K)²` |
| size | Kish's effective number of rows, `(Σ w K)² / Σ (w K)²` |
| misfit | The mean residual near the point, weighted by `w K²`, which shows a bend |
"""

from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array

from .._readers.answers import Answers
from .pairs import Pairs

RIDGE = 1e-8  # added to the variance of t, so that a slope that the data leave open is zero
FIT_ONLY, WITH_MASS, WITH_NOISE = 1, 3, 7  # numbers of outputs

Powers = list[tuple[int, ...]]


class Lines(NamedTuple):
    """One for each point, along the last axis. Vectors are `(d, m)`, or `(0, m)` for a mean."""

    mass: Array
    centre: Array  # the mean of t
    fit: Array
    slope: Array
    tilt: Array  # covariance⁻¹ centre
    least_variance: Array  # a floor under the covariance's least eigenvalue

    @property
    def imbalance(self) -> Array:
        """The influence times the mass: 1, plus the centre's squared Mahalanobis distance."""
        return 1 + (self.tilt * self.centre).sum(axis=0)

    def outputs(self) -> list[Array]:
        return [self.fit, self.imbalance / self.mass, self.mass]

    def noise(self, xp: Any, sums: Array) -> list[Array]:
        """The last outputs, from the sums of `noise_powers`."""
        d = len(self.centre)
        near, sums = sums[: d + 2], sums[d + 2 :]
        misfit = (near[-1] - (self.slope * near[1:-1]).sum(axis=0)) / near[0] - self.fit
        total = sums[0]
        first, second = _moments(xp, sums, d)

        def squared(level: Array, slope: Array) -> Array:
            """`Σ (w K)² (level + slope · t)²`."""
            bent = (second * slope * slope[:, None]).sum(axis=(0, 1))
            return level * (level * total + 2 * (slope * first).sum(axis=0)) + bent

        crossed = self.fit * sums[-d - 2] + (self.slope * sums[-d - 1 : -1]).sum(axis=0)
        residual = sums[-1] - 2 * crossed + squared(self.fit, self.slope)
        gain = xp.sqrt(xp.maximum(squared(self.imbalance, -self.tilt), 0)) / self.mass
        return [gain, xp.maximum(residual / total, 0), self.mass**2 / total, misfit]


def outputs_of(pairs: Pairs) -> int:
    """How many a fit to these rows can give."""
    return WITH_NOISE if pairs.squares else WITH_MASS


def powers(d: int, degree: int) -> tuple[Powers, Powers]:
    """The powers of `t`, per axis, that a fit needs summed by `w K`, and by `w K y`."""
    axes = np.eye(d, dtype=int)[: d * degree]
    linear = [(0,) * d, *map(tuple, axes.tolist())]
    squares = [tuple((a + b).tolist()) for i, a in enumerate(axes) for b in axes[: i + 1]]
    return linear + squares, linear


def noise_powers(d: int, degree: int) -> list[Powers]:
    """Those that its band needs summed by `K²` times `w`, `w y`, `w²`, `w² y` and `w² y²`."""
    quadratic, linear = powers(d, degree)
    return [linear, linear[:1], quadratic, linear, linear[:1]]


def fit_exactly(xp: Any, t: Array, heights: Array, rows: Pairs, degree: int) -> Array:
    """From `t`, `(m, d, k)`, and `K(t)`, `(m, k)`. The rows' arrays are `(k,)` or `(m, k)`.

    It overwrites `t`.
    """
    weights, y = heights if rows.weights is None else heights * rows.weights, rows.y()
    mass = weights.sum(axis=1)
    weights = weights / mass[:, None]
    level = (weights * y).sum(axis=1)
    if degree == 0:
        lines = _means(mass, level, xp.zeros((0, len(mass))))
    else:
        centre = t @ weights[:, :, None]
        t -= centre  # before squaring, or cancellation would outweigh the ridge
        weighted = t * weights[:, None]
        covariance = (weighted @ t.transpose(0, 2, 1)).transpose(1, 2, 0)
        cross = (weighted @ (y - level[:, None])[:, :, None])[:, :, 0].T
        lines = _solve(xp, mass, level, centre[:, :, 0].T, covariance, cross)
    if not rows.squares:
        return xp.stack(lines.outputs())

    def summed(terms: Array, amounts: Array | None) -> Array:
        if amounts is None:
            return terms.sum(axis=1)
        return terms @ amounts if amounts.ndim == 1 else (terms * amounts).sum(axis=1)

    squared, (by_one, by_y, by_square) = heights * heights, rows.all_squares
    shares, on_line = squared, level[:, None]
    if degree:
        shares = heights * (1 - xp.einsum("dm,mdk->mk", lines.tilt, t))
        shares *= shares
        on_line = on_line + xp.einsum("dm,mdk->mk", lines.slope, t)
    along, total = squared * on_line, summed(squared, by_one)
    misfit = summed(squared, rows.products) - summed(along, rows.weights)
    misfit /= summed(squared, rows.weights)
    residual = summed(squared, by_square) - 2 * summed(along, by_y)
    along *= on_line
    scatter = xp.maximum((residual + summed(along, by_one)) / total, 0)
    gain = xp.sqrt(summed(shares, by_one)) / mass
    return xp.stack([*lines.outputs(), gain, scatter, mass**2 / total, misfit])


def lines_from_sums(xp: Any, sums: Array, d: int, point: Array = 0.0) -> Lines:
    """From sums in the order of `powers`, for fits at `t = point`."""
    mass, means = sums[0], sums / sums[0]
    if len(sums) == 2:
        return _means(mass, means[1], means[:0])
    (centre, second), level = _moments(xp, means, d), means[-d - 1]
    covariance = second - centre * centre[:, None]
    return _solve(xp, mass, level, centre - point, covariance, means[-d:] - centre * level)


def sure_outputs(
    xp: Any, lines: Lines, noise_sums: Array | None, error: Array, largest: float, allowed: float
) -> Answers:
    """`(outputs, m)`, settled where a fit is off by no more than `allowed`.

    Each sum by weight is off by at most `error`, and each with y by `largest` times that.
    """
    d, error = len(lines.centre), error / lines.mass
    sure = (lines.mass > 0) & (error < 0.01)
    if d:  # first-order perturbation, which holds while the covariance is known well enough
        sure &= d * error * (1 + abs(lines.centre).max(axis=0)) ** 2 < 0.1 * lines.least_variance
    growth = lines.imbalance + abs(lines.tilt).sum(axis=0)
    sure &= error * growth * (largest + abs(lines.fit) + abs(lines.slope).sum(axis=0)) < allowed
    noise = [] if noise_sums is None else lines.noise(xp, noise_sums)
    return Answers(xp.stack([*lines.outputs(), *noise]), sure)


def _moments(xp: Any, sums: Array, d: int) -> tuple[Array, Array]:
    """Those by `t`, `(d, m)`, and by its products, `(d, d, m)`."""
    larger, smaller = np.maximum(*np.indices((d, d))), np.minimum(*np.indices((d, d)))
    return sums[1 : d + 1], sums[xp.asarray(1 + d + larger * (larger + 1) // 2 + smaller)]


def _means(mass: Array, level: Array, empty: Array) -> Lines:
    return Lines(mass, empty, level, empty, empty, np.inf)


def _solve(
    xp: Any, mass: Array, level: Array, centre: Array, covariance: Array, cross: Array
) -> Lines:
    """Points run along the last axis, so that elimination takes `d` steps for all together."""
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
    slope, tilt = system[:, d], system[:, d + 1]
    fit = level - (slope * centre).sum(axis=0)
    return Lines(mass, centre, fit, slope, tilt, least * max(d - 1, 1) ** min(d - 1, 2))
