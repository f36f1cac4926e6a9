"""The highest point, and all the peaks."""

import numpy as np
from KDEpy import FFTKDE
from sklearn.cluster import MeanShift

import gpukde

from ..harness import Contest, case, normal


def kdepy_mode(x, weights, h=0.2):
    nodes, values = FFTKDE(bw=h).fit(x, weights).evaluate(128)
    return nodes[values.argmax()]


@case("mode-small")
def particles():
    x, weights = normal(5000, 2), np.random.default_rng(1).random(5000)
    exact = gpukde.KDE(x, weights=weights, bandwidth=0.2, method="exact")
    return Contest(
        lambda: gpukde.mode(x, weights=weights, bandwidth=0.2),
        {"KDEpy + argmax": lambda: kdepy_mode(x, weights)},
        10,
        lambda point: abs(1 - exact.pdf(point) / exact.pdf(exact.mode())),
        x,
    )


@case("batch-modes")
def many_sets():
    x, weights = normal(5e6, 2).reshape(1000, -1, 2), np.random.default_rng(1).random((1000, 5000))
    peers = {"a loop over KDEpy": lambda: list(map(kdepy_mode, x, weights))}
    return Contest(lambda: gpukde.mode(x, weights=weights, bandwidth=0.2), peers, 15, data=x)


def clusters(n):
    centres = np.array([[0, 0], [5, 1], [1, 6], [-4, 3], [6, 7]])
    return normal(n, 2) + centres[np.random.default_rng(1).integers(5, size=int(n))]


def labels(x, h):
    return gpukde.KDE(x, bandwidth=h, copy=False).modes().assign(x)


@case("modes-small")
def against_mean_shift():
    x = clusters(20_000)
    peers = {"MeanShift": lambda: MeanShift(bin_seeding=True).fit(x).labels_}
    return Contest(lambda: labels(x, "silverman"), peers, 200, data=x)


@case("modes-large")
def against_the_density():
    x = clusters(1e7)
    peers = {"density": lambda: gpukde.density(x, bandwidth=0.2)}
    return Contest(lambda: labels(x, 0.2), peers, 0.1, data=x)
