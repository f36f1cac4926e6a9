"""Each library with its defaults: from `(n, d)` rows to a density, or None if it has none."""

import sys
from collections.abc import Callable
from unittest import mock

import numpy as np
from scipy.interpolate import RegularGridInterpolator

import gpukde

from .truths import Array, Density


def adaptive(x: Array) -> Density:
    return gpukde.KDE(x).pdf


def fixed(x: Array) -> Density:
    return gpukde.KDE(x, bandwidth=gpukde.bandwidth(x), tol=1e-6).pdf


def scipy(x: Array) -> Density:
    """The same sum as `scipy.stats.gaussian_kde`, sooner."""
    return gpukde.KDE(x, covariance="scott", tol=1e-6).pdf


def _curve(axis: Array, values: Array) -> Density:
    values = np.maximum(values, 0) / np.trapezoid(values, axis)
    return lambda points: np.interp(points[:, 0], axis, values, left=0, right=0)


def kdepy(x: Array) -> Density | None:
    from KDEpy import FFTKDE

    return _curve(*FFTKDE(bw="ISJ").fit(x[:, 0]).evaluate(1 << 14)) if x.shape[1] == 1 else None


def arviz(x: Array) -> Density | None:
    from arviz_stats.base import array_stats

    return _curve(*array_stats.kde(x[:, 0])[:2]) if x.shape[1] == 1 else None


def getdist(x: Array) -> Density | None:
    from getdist import MCSamples

    if x.shape[1] > 2:
        return None
    names = ["a", "b"][: x.shape[1]]
    samples = MCSamples(samples=x, names=names, sampler="uncorrelated")
    if len(names) == 1:
        line = samples.get1DDensity("a")
        return _curve(line.x, line.P)
    plane = samples.get2DDensity(*names, normalized=True)
    values = np.maximum(plane.P.T, 0)
    return RegularGridInterpolator((plane.x, plane.y), values, bounds_error=False, fill_value=0)


def akde(x: Array) -> Density:
    """It only returns a grid, so its mixture is taken from the call that fills the grid."""
    from akde import akde as fit

    module = sys.modules[fit.__module__]
    np.random.seed(0)  # noqa: NPY002, as it draws from the global generator
    with mock.patch.object(module, "probfun", wraps=module.probfun) as call:
        fit(x, ng=2)
    mixture, span = call.call_args.args[1:], 1.1 * np.ptp(x, axis=0)
    low = x.min(axis=0) - span / 22  # it works in a unit box with this margin
    return lambda points: module.probfun((points - low) / span, *mixture).ravel() / span.prod()


def mixture(x: Array) -> Density:
    """scikit-learn's normal mixture, with the number of components of least BIC."""
    from sklearn.mixture import GaussianMixture

    unit = x.std(axis=0)
    fits = (GaussianMixture(k, random_state=0).fit(x / unit) for k in (1, 2, 3, 4, 6, 8, 12))
    best = min(fits, key=lambda fit: fit.bic(x / unit))
    return lambda points: np.exp(best.score_samples(points / unit)) / unit.prod()


ESTIMATORS: dict[str, Callable[[Array], Density | None]] = {
    fit.__name__: fit for fit in (adaptive, fixed, scipy, kdepy, arviz, getdist, akde, mixture)
}
