"""Brute-force neighbours and local fits."""

import numpy as np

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
