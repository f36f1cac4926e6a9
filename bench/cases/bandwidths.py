"""Choosing the bandwidth from the data."""

import numpy as np
from KDEpy import FFTKDE
from statsmodels.nonparametric.kernel_density import KDEMultivariate

import gpukde

from ..harness import Contest, case, normal
from .modes import kdepy_mode


@case("fixed-1d")
def against_isj():
    x = normal(1e7)
    peers = {"KDEpy with ISJ": lambda: FFTKDE(bw="ISJ").fit(x).evaluate()}
    return Contest(lambda: gpukde.density(x, bandwidth="fixed"), peers, 10, data=x)


@case("fixed-3d", 3)
@case("fixed-2d", 2)
def against_a_given_bandwidth(d):
    x = normal(1e7, d)
    h = gpukde.bandwidth(x)
    peers = {"the same bandwidth, given": lambda: gpukde.density(x, bandwidth=h)}
    return Contest(lambda: gpukde.density(x, bandwidth="fixed"), peers, 1 / 3, data=x)


@case("fixed-mode-small")
def particles():
    x, weights = normal(5000, 2), np.random.default_rng(1).random(5000)
    peers = {"KDEpy + argmax, bandwidth given": lambda: kdepy_mode(x, weights)}
    return Contest(lambda: gpukde.mode(x, weights=weights, bandwidth="fixed"), peers, 2, data=x)


@case("mlcv-small")
def against_statsmodels():
    x = normal(2000, 2)
    peers = {"statsmodels cv_ml": lambda: KDEMultivariate(x, "cc", bw="cv_ml").bw}
    return Contest(lambda: gpukde.bandwidth(x, "mlcv"), peers, 100)


@case("mlcv-large")
def against_one_pdf():
    x = normal(1e6, 2)
    h = gpukde.bandwidth(x, "mlcv")
    peers = {"one pdf at the samples": lambda: gpukde.KDE(x, bandwidth=h).pdf(x)}
    return Contest(lambda: gpukde.bandwidth(x, "mlcv"), peers, 1 / 30, data=x)
