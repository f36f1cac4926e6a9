"""Brute-force neighbours and local fits."""

import numpy as np
from scipy import stats

from .naive import log_kernel, rows

RIDGE = 1e-8


def shares(distances, k):
    """How much each row counts among the `k` nearest."""
    radius = np.sort(distances)[k - 1]
    tied = np.isclose(distances, radius, rtol=1e-10, atol=0)
    nearer = (distances < radius) & ~tied
    return nearer + tied * (k - nearer.sum()) / tied.sum(), radius


def line(t, y, weights, degree):
    if not weights.any():
        return np.nan
    roots = np.sqrt(weights / weights.sum())
    design = np.column_stack([np.ones(len(t)), t])[:, : 1 + degree * t.shape[1]]
    penalty = np.sqrt(RIDGE) * np.eye(design.shape[1])[1:]
    system = np.vstack([design * roots[:, None], penalty])
    return np.linalg.lstsq(system, np.r_[y * roots, np.zeros(len(penalty))], rcond=0)[0][0]


def local_fit(x, y, points, h, degree=1, weights=1.0, kernel="gaussian"):
    x, fits = rows(x), []
    h = h * np.ones(x.shape[1])
    for u in rows(points):
        logs = sum(log_kernel(x[:, j], u[j], h[j], kernel) for j in range(len(u)))
        fits.append(line((x - u) / h, y, weights * np.exp(logs + np.log(h).sum()), degree))
    return np.array(fits)


def nearest_fit(x, y, points, k, degree=1, weights=1.0):
    x, fits = rows(x), []
    for u in rows(points):
        counted, radius = shares(np.linalg.norm(x - u, axis=1), k)
        fits.append(line((x - u) / (radius or 1), y, weights * counted, degree))
    return np.array(fits)


def left_out_error(fit, x, y, window):
    """Refitting without each row in turn, with guesses kept within the range of `y`."""
    guesses = [fit(np.delete(x, i, 0), np.delete(y, i), x[[i]], window)[0] for i in range(len(y))]
    return np.mean((np.clip(guesses, y.min(), y.max()) - y) ** 2)


def votes(x, labels, points, k, weights=1.0):
    counted = [shares(np.linalg.norm(x - u, axis=1), k)[0] * weights for u in points]
    totals = np.array([np.bincount(labels, one) for one in counted])
    return totals / totals.sum(axis=1, keepdims=True)


def window_at(x, u, h, weights, kernel="gaussian"):
    """Each row's `w K`, and its share `l` of the local line's value at `u`."""
    logs = sum(
        log_kernel(x[:, j], u[j], h[j], kernel) - log_kernel(u[[j]], u[j], h[j], kernel)
        for j in range(len(u))
    )
    counted, design = weights * np.exp(logs), np.column_stack([np.ones(len(x)), (x - u) / h])
    normal = (design.T * counted) @ design + np.diag([0, *[RIDGE] * len(u)]) * counted.sum()
    return counted, design, np.linalg.pinv(normal, 1e-14) @ (design.T * counted)


def widened_fit(x, y, u, h, min_rows, weights):
    """The default fit by the manual's formula, and its imbalance."""
    widest = 4 * np.ptp(x, axis=0)
    h, ordinary = np.minimum(h, widest), 2 + 2 * len(u)
    counted, design, shares = window_at(x, u, h, weights / weights.mean())
    mass, near = counted.sum(), (design[:, 1:] ** 2).sum(axis=1).min() <= 64
    centre = counted @ design[:, 1:] / mass if near else None
    if near:
        spread = ((design[:, 1:] - centre).T * counted) @ (design[:, 1:] - centre) / mass
        imbalance = 1 + centre @ np.linalg.solve(spread + RIDGE * np.eye(len(u)), centre)
        own = np.array([shares[0] @ y, imbalance])
    if (h == widest).all():
        return own
    wider = widened_fit(x, y, u, 2 * h, min_rows, weights)
    if not near:
        return wider
    shortage = (min_rows + imbalance) / mass
    worse = max(imbalance, ordinary) / max(wider[1], ordinary)
    shortage = shortage * worse**2 if worse < 1 else shortage + worse - 1
    step = np.clip(0.5 - np.log(shortage) / np.log(4), 0, 1)
    return wider + step**2 * (3 - 2 * step) * (own - wider)


def half_width(x, y, u, h, weights, kernel):
    """Of the 95% band around a local line."""
    counted, design, shares = window_at(x, u, h, weights, kernel)
    residuals = y - design @ (shares @ y)
    size = counted.sum() ** 2 / (counted**2).sum()
    freedom = size - design.shape[1]
    noise = np.average(residuals**2, weights=counted**2) * size / freedom
    plain = stats.t.ppf(0.975, freedom) * np.sqrt(noise * (shares[0] ** 2).sum() * (1 + len(u) / 4))
    return np.hypot(plain, 3 * np.average(residuals, weights=counted**2 / weights))
