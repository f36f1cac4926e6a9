"""The adaptive estimate's peaks, beside those under the fixed rule."""

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.datasets import make_moons

import gpukde
from gpukde.sklearn import ModeClustering

from ..harness import Contest, case, normal
from .modes import clusters


@case("mode-default-2d", 2)
@case("mode-default-6d", 6)
def particles(d):
    x, weights = normal(5000, d), np.random.default_rng(1).random(5000)
    return Contest(
        lambda: gpukde.mode(x, weights=weights),
        {"fixed": lambda: gpukde.mode(x, weights=weights, bandwidth="fixed")},
        error=np.linalg.norm,
    )


@case("modes-default-large")
def labels():
    x = clusters(1e6)
    return Contest(
        lambda: gpukde.KDE(x, copy=False).modes().assign(x),
        {"fixed": lambda: gpukde.KDE(x, bandwidth="fixed", copy=False).modes().assign(x)},
        data=x,
    )


@case("clusters-default")
def moons():
    x = make_moons(50_000, noise=0.07, random_state=0)[0]
    peers = {"HDBSCAN": lambda: HDBSCAN(copy=True).fit(x)}
    return Contest(lambda: ModeClustering().fit(x), peers)
