"""The share of a tilted normal distribution that lies in a box."""

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host

POINTS_AT_ONCE = 1 << 18  # centres times trial points
SHIFTS, MOST_POINTS = 8, 1 << 22


def normals_inside(centres: Host, covariance: Host, low: Host, high: Host, tol: float) -> Host:
    """For normals at `(m, d)` centres. Each share is within `tol`; the sides may be infinite."""
    from scipy.special import ndtr

    sd = np.sqrt(covariance.diagonal())
    starts, stops = (np.clip((side - centres) / sd, -40, 40) for side in (low, high))
    along = ndtr(stops) - ndtr(starts)
    shares, cuts = along.min(axis=1), along < 1 - tol / 4 / len(sd)
    corners = np.flatnonzero((cuts.sum(axis=1) > 1) & (shares > tol / 4))
    kinds, kind = np.unique(cuts[corners], axis=0, return_inverse=True)
    for number, cut in enumerate(kinds):
        some = corners[kind.ravel() == number]
        limits = starts[some][:, cut], stops[some][:, cut]
        correlation = (covariance / sd / sd[:, None])[cut][:, cut]
        if cut.sum() == 2:
            shares[some] = _in_two_dimensions(*limits, correlation[0, 1])
        else:
            shares[some] = _by_lattice_rule(*limits, correlation, tol / 2)
    return shares.clip(0, 1)


def _in_two_dimensions(starts: Host, stops: Host, rho: float) -> Host:
    """By Owen's T function (Owen 1956, Ann. Math. Statist. 27, eq. 2.1)."""
    from scipy.special import ndtr, owens_t

    def below(h: Host, k: Host) -> Host:
        h, k, root = np.where(h, h, 1e-100), np.where(k, k, 1e-100), np.sqrt(1 - rho**2)
        wedges = owens_t(h, (k / h - rho) / root) + owens_t(k, (h / k - rho) / root)
        return (ndtr(h) + ndtr(k) - (h * k < 0)) / 2 - wedges

    (a, b), (c, d) = starts.T, stops.T
    return below(c, d) - below(a, d) - below(c, b) + below(a, b)


def _by_lattice_rule(starts: Host, stops: Host, correlation: Host, tol: float) -> Host:
    """Separation of variables (Genz 1992, J. Comput. Graph. Statist. 1), on Sobol points.

    The points double, for the centres that need it, until differently shifted sets agree.
    """
    from scipy.stats.qmc import Sobol

    factor, shares = np.linalg.cholesky(correlation), np.empty(len(starts))
    shifts = np.random.default_rng(0).random((SHIFTS, 1, len(factor)))
    left, size = np.arange(len(starts)), 16
    while len(left):
        if size * SHIFTS > MOST_POINTS:
            raise ValueError(
                "a box that cuts tilted kernels along three or more axes cannot be integrated to "
                "this tol; use a tol of 1e-5 or more"
            )
        points = abs(2 * ((Sobol(len(factor), scramble=False).random(size) + shifts) % 1) - 1)
        parts = np.array_split(
            left, min(len(left), -(-len(left) * size * SHIFTS // POINTS_AT_ONCE))
        )
        means = np.concatenate(
            [_separated(starts[some], stops[some], factor, points) for some in in_steps(parts)]
        )
        shares[left] = means.mean(axis=1)
        left, size = left[4 * means.std(axis=1, ddof=1) > tol * SHIFTS**0.5], 2 * size
    return shares


def _separated(starts: Host, stops: Host, factor: Host, points: Host) -> Host:
    """`(centres, shifts)`: the means over `(shifts, size, d)` points of the unit cube."""
    from scipy.special import ndtr, ndtri

    share, normals = np.ones((1, 1, 1)), list[Host]()
    for j, row in enumerate(factor):
        mean = sum(row[k] * z for k, z in enumerate(normals))
        below, above = (ndtr((side[:, j, None, None] - mean) / row[j]) for side in (starts, stops))
        share = share * (above - below)
        normals.append(ndtri((below + points[..., j] * (above - below)).clip(1e-300, 1 - 1e-16)))
    return share.mean(axis=2)
