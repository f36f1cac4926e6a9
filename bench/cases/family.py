"""Histograms, smoothers and classifiers."""

import os

import boost_histogram as bh
import fast_histogram
import numpy as np
from scipy.stats import binned_statistic
from sklearn import neighbors
from statsmodels.nonparametric.smoothers_lowess import lowess

import gpukde
from gpukde.sklearn import CondensedNearestNeighbors, KernelClassifier, KNeighborsClassifier

from ..harness import Contest, case, normal

EXTENT = -6, 6


def wavy(n):
    x = normal(n)
    return x, np.sin(2 * x) + 0.3 * normal(n, seed=1)


def two_classes(n, d, seed=0):
    labels = np.arange(int(n)) % 2
    return normal(n, d, seed) + labels[:, None], labels


@case("histogram-1d", 1, 1024)
@case("histogram-2d", 2, 256)
def histogram(d, bins):
    x = normal(1e7, d)
    fast = fast_histogram.histogram1d if d == 1 else fast_histogram.histogram2d
    columns, extent = [np.ascontiguousarray(c) for c in x.T], EXTENT if d == 1 else [EXTENT] * d
    exact = np.histogramdd(x, bins, [EXTENT] * d)[0]

    def boost():
        axes = [bh.axis.Regular(bins, *EXTENT) for _ in range(d)]
        return bh.Histogram(*axes).fill(*columns, threads=os.cpu_count()).values()

    return Contest(
        lambda: gpukde.histogram(x, bins, EXTENT).values,
        {"fast-histogram": lambda: fast(*columns, bins, extent), "boost-histogram": boost},
        2,
        lambda values: abs(values - exact).max() / exact.max(),
        x,
    )


@case("regressogram")
def regressogram():
    x, y = wavy(1e7)
    exact = binned_statistic(x, y, bins=100).statistic
    return Contest(
        lambda: gpukde.regressogram(x, y, 100).values,
        {"SciPy": lambda: binned_statistic(x, y, bins=100).statistic},
        30,
        lambda values: np.nanmax(abs(values - exact)),
        x,
    )


@case("local-line", 0.05, 15)
@case("local-line-cv", "cv", 2)
def local_line(bandwidth, target):
    """The error is the root mean square distance from the true curve."""
    x, y = wavy(1e6)
    return Contest(
        lambda: gpukde.Smoother(x, y, bandwidth=bandwidth)(x),
        {"lowess": lambda: lowess(y, x, 0.05, it=0, delta=0.02, return_sorted=False)},
        target,
        lambda fits: np.sqrt(np.mean((fits - np.sin(2 * x)) ** 2)),
        x,
    )


@case("kernel-classifier")
def kernel_classifier():
    (x, y), (points, truth), h = two_classes(50_000, 3), two_classes(10_000, 3, 1), 0.3

    def by_class():
        models = [neighbors.KernelDensity(bandwidth=h).fit(x[y == label]) for label in (0, 1)]
        return np.argmax([model.score_samples(points) for model in models], axis=0)

    return Contest(
        lambda: KernelClassifier(h).fit(x, y).predict(points),
        {"scikit-learn": by_class},
        50,
        lambda labels: np.mean(labels != truth),
    )


@case("knn-classifier")
def knn_classifier():
    (x, y), (points, truth) = two_classes(1e6, 3), two_classes(1e5, 3, 1)
    peer = neighbors.KNeighborsClassifier(5, n_jobs=-1)
    return Contest(
        lambda: KNeighborsClassifier(5).fit(x, y).predict(points),
        {"scikit-learn": lambda: peer.fit(x, y).predict(points)},
        2,
        lambda labels: np.mean(labels != truth),
    )


@case("condensing")
def condensing():
    x, y = two_classes(1e5, 2)
    peer = neighbors.KNeighborsClassifier(1)
    return Contest(
        lambda: CondensedNearestNeighbors().fit(x, y),
        {"scikit-learn 1-NN": lambda: peer.fit(x, y).predict(x)},
        0.1,
    )
