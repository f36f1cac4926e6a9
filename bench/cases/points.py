"""The density at scattered points."""

import numpy as np
from KDEpy import FFTKDE
from scipy.interpolate import RegularGridInterpolator
from scipy.stats import gaussian_kde

import gpukde

from ..harness import Contest, case, normal


@case("pdf-2d")
def at_the_samples():
    x, h = normal(1e6, 2), 0.1
    exact = gpukde.KDE(x, bandwidth=h, method="exact").pdf(x[:300])

    def kdepy():
        nodes, values = FFTKDE(bw=h).fit(x).evaluate(512)
        axes = nodes[::512, 0], nodes[:512, 1]
        return RegularGridInterpolator(axes, values.reshape(512, 512))(x)

    def error(values):
        return abs(values[:300] - exact).max() / exact.max()

    return Contest(
        lambda: gpukde.KDE(x, bandwidth=h).pdf(x), {"KDEpy + SciPy": kdepy}, 15, error, x
    )


@case("pdf-small-1d", 1)
@case("pdf-small-2d", 2)
def hundred_rows(d):
    x = normal(100, d)
    peers = {"SciPy": lambda: gaussian_kde(x.T)(x.T)}
    return Contest(lambda: gpukde.KDE(x, bandwidth="scott").pdf(x), peers, 2)


@case("pdf-leave-one-out")
def leave_one_out():
    x, heavy = normal(1e6, 2), np.random.default_rng(0).standard_t(3, (10**6, 2))
    peers = {"pdf of a normal sample": lambda: gpukde.KDE(x, bandwidth=0.1).pdf(x)}
    return Contest(lambda: gpukde.KDE(heavy, bandwidth=0.1).logpdf_samples(True), peers, 0.1)


@case("pdf-8d")
def eight_dimensions():
    x, points = normal(50_000, 8), normal(2000, 8, 1)
    exact = gaussian_kde(x.T)(points.T)
    return Contest(
        lambda: gpukde.KDE(x, covariance="scott").pdf(points),
        {"SciPy": lambda: gaussian_kde(x.T)(points.T)},
        8,
        lambda values: abs(values - exact).max() / exact.max(),
        x,
    )


@case("scipy-drop-in-1d", 1)
@case("scipy-drop-in-2d", 2)
def drop_in(d):
    x, points = normal(1e5, d).T, normal(1e4, d, 1).T
    exact = gaussian_kde(x)(points[:, :200])
    return Contest(
        lambda: gpukde.gaussian_kde(x)(points),
        {"SciPy": lambda: gaussian_kde(x)(points)},
        100,
        lambda values: abs(values[:200] / exact - 1).max(),
    )
