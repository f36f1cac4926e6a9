"""The cubic smoothing spline, fitted to the means of narrow bins."""

import math
from typing import Any

import numpy as np

from gpukde_kernels.rows import Host

from .._histograms.counts import count
from .._inputs.sample import Sample
from .._inputs.single import naming_y, read_pairs
from .._model.rules.thumb import standard_deviation

BINS = 512
CROWDED = 8 / BINS  # share of the weight above which a bin is cut up
MOST_CUTS = 6
NARROWEST = 1e-9  # of the range; closer knots would make the equations singular in float64


def spline(
    x: Any, y: Any, weights: Any = None, *, backend: str = "auto", nan_policy: str = "raise"
) -> Any:
    """A natural cubic smoothing spline, with its smoothness chosen by generalised cross-validation.

    The knots are the means of about 500 bins of `x`, narrower where the samples crowd.

    Parameters
    ----------
    x, y : arrays of shape (n,)
        In any order, and with any ties.
    weights : array of shape (n,), optional
        Relative and not negative. A row of weight zero is as good as deleted.
    backend, nan_policy
        As for `KDE`.

    Returns
    -------
    scipy.interpolate.BSpline

    Examples
    --------
    >>> import gpukde
    >>> curve = gpukde.spline([0, 1, 2, 3, 4], [1, 3, 5, 7, 9])
    >>> print(f"{curve(2.5):.3f} {curve.derivative()(2.5):.3f}")
    6.000 2.000
    """
    from scipy.interpolate import BSpline, make_interp_spline

    sample, _ = read_pairs(x, y, weights, backend, nan_policy)
    if sample.d != 2:
        raise ValueError(f"spline needs x in one dimension, not {sample.d - 1}; use Smoother")
    with sample.working(), naming_y():
        summary = sample.summary()
        low, span = summary.low[0, 0], summary.high[0, 0] - summary.low[0, 0]
        if span == 0:
            raise ValueError("x is constant, so there is no curve to fit")
        mean, sd = summary.mean[0, 1], standard_deviation(sample)[0, 1] or 1.0
        scaled = sample.standardized(np.array([[low, mean]]), np.array([[span, sd]]))
        knots, levels, masses = _bin_means(scaled)
        whole = scaled.summary()
        within = whole.scatter[0, 1] - masses @ (levels - whole.mean[0, 1]) ** 2
        fitted = _smooth(knots, levels, masses, max(within, 0.0), int(scaled.counts[0]))
    unit = make_interp_spline(knots, fitted, bc_type="natural")
    return BSpline(low + span * unit.t, mean + sd * unit.c, 3)


def _bin_means(sample: Sample) -> tuple[Host, Host, Host]:
    """Mean x, mean y and weight of the occupied bins, for x from 0 to 1."""
    edges, to_host = np.linspace(0, 1, BINS + 1), sample.backend.to_host
    for cuts in range(MOST_CUTS + 1):
        masses, sums = to_host(count(sample, [edges]))
        shares, widths = masses / masses.sum(), np.diff(edges)
        pieces = np.minimum(shares * BINS, widths / NARROWEST).astype(int)
        crowded = np.flatnonzero((shares > CROWDED) & (pieces > 1))
        if cuts == MOST_CUTS or not len(crowded):
            break
        inner = [np.linspace(edges[j], edges[j + 1], pieces[j] + 1)[1:-1] for j in crowded]
        edges = np.sort(np.concatenate([edges, *inner]))
    places = to_host(count(sample, [edges], [0, 0]))[1]
    occupied = masses > 0
    places, sums, masses = places[occupied], sums[occupied], masses[occupied]
    # Values that differ only by rounding may lie on both sides of an edge.
    starts = np.flatnonzero(np.diff(places / masses, prepend=-1) > NARROWEST / 10)
    places, sums, masses = (np.add.reduceat(a, starts) for a in (places, sums, masses))
    return places / masses, sums / masses, masses


def _smooth(x: Host, y: Host, masses: Host, within: float, rows: int) -> Host:
    """The spline's values at `x`. `within` is the sum of squares about the bins' means.

    The roughness of the natural spline through `g` is `gᵀ Q R⁻¹ Qᵀ g`, with second differences `Q`
    and a tridiagonal `R`. In its singular vectors, any smoothness only shrinks each coefficient.
    """
    from scipy.linalg import cholesky, solve_triangular, svd
    from scipy.optimize import minimize_scalar

    if len(x) < 3:
        return y
    gaps, roots = np.diff(x), np.sqrt(np.maximum(masses, 1e-12 * masses.max()))
    differences = np.diff(np.diff(np.eye(len(x)), axis=0) / gaps[:, None], axis=0)
    overlaps = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, -1)
    factor = solve_triangular(cholesky(overlaps, lower=True), differences / roots, lower=True)
    _, singular, vectors = svd(factor, full_matrices=False)
    roughness = np.maximum(singular, 1e-17 * singular[0]) ** 2
    coefficients = vectors @ (roots * y)

    def removed(log_penalty: float) -> Host:
        return 1 / (1 + math.exp(-log_penalty) / roughness)

    def score(log_penalty: float) -> float:
        shares = removed(log_penalty)
        squares = within + np.sum((shares * coefficients) ** 2)
        return squares / (rows - len(x) + shares.sum()) ** 2

    trials = np.arange(-math.log(roughness[0]) - 3, -math.log(roughness[-1]) + 8, 0.5)
    best = min(trials, key=score)
    best = minimize_scalar(score, bounds=(best - 0.5, best + 0.5), method="bounded").x
    return y - (removed(best) * coefficients) @ vectors / roots
