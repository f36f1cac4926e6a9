"""The calls of the sweep. Each contender gets the samples and a response."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from KDEpy import FFTKDE
from scipy import interpolate, spatial, stats
from sklearn import cluster, neighbors
from statsmodels.nonparametric.smoothers_lowess import lowess

import gpukde
from gpukde import sklearn as ours

POINTS = 1000  # queries
START = np.datetime64("2020-01-01")


class Call(NamedTuple):
    d: int
    ours: Callable
    peer: Callable | None = None
    same_job: bool = True  # False if ours chooses from the data what the peer is given
    form: Callable = lambda x: x  # makes the samples suit the call, before the timing


def kdepy(x):
    return FFTKDE(bw="silverman" if x.ndim == 1 else 0.2 * x.std()).fit(x).evaluate()


def kdepy_mode(x):
    nodes, values = kdepy(x)
    return nodes[values.argmax()]


def streamed(x):
    return gpukde.Accumulator(0.2 * float(np.std(np.asarray(x[:100])))).update(x).grid(64)


def scipy_kde(x):
    return stats.gaussian_kde(x.T)


def fit_predict(model, target=None, method="predict"):
    def call(x, y):
        return getattr(model.fit(x, None if target is None else target(y)), method)(x[:POINTS])

    return call


def above(y):
    return y > np.median(y[:1000])


def drop_in(x, y):
    return gpukde.gaussian_kde(np.asarray(x).T)(np.asarray(x[:POINTS]).T)


def nearest(x, y):
    return neighbors.NearestNeighbors(n_neighbors=10).fit(x).kneighbors(x[:POINTS])


def repeats(y):
    return 1 + (y > 0)


def angles(x):
    return np.arctan(x / np.std(x[:50], axis=0)) * 2


def degrees(x):
    return np.degrees(angles(x)) * [1, 0.5]


def dates(x):
    return START + (x * 86_400_000).astype("m8[ms]")


def mirrored(x, y):
    return kdepy(np.r_[x, -x])


def wrapped(x, y):
    h = 0.2 * x.std()
    return FFTKDE(bw=h).fit(np.r_[x - 2 * np.pi, x, x + 2 * np.pi]).evaluate()


def haversine(x, y):
    places = np.radians(x[:, ::-1])
    model = neighbors.KernelDensity(bandwidth=0.1, metric="haversine").fit(places)
    return model.score_samples(places[:POINTS])


def calls(rule):
    """By name. The plain estimates take their bandwidth from this rule."""
    density, mode, marginals, kde = (
        partial(call, bandwidth=rule)
        for call in (gpukde.density, gpukde.mode, gpukde.marginals, gpukde.KDE)
    )
    thumb = rule in ("scott", "silverman")  # as the peers take

    def plain(d, call, peer=None, **more):
        return Call(d, call, peer, thumb, **more)

    def scipy_pdf(x, y):
        return scipy_kde(x)(x[:POINTS].T)

    def scipy_logpdf(x, y):
        return scipy_kde(x).logpdf(x[:POINTS].T)

    def mean_shift(x, y):
        return cluster.MeanShift(bin_seeding=True).fit(x)

    estimates = {
        "density-1d": plain(1, lambda x, y: density(x), lambda x, y: kdepy(x)),
        "density-2d": plain(2, lambda x, y: density(x), lambda x, y: kdepy(x)),
        "mode": plain(2, lambda x, y: mode(x), lambda x, y: kdepy_mode(x)),
        "marginals": plain(2, lambda x, y: marginals(x), lambda x, y: [kdepy(c) for c in x.T]),
        "bandwidth": Call(
            1, lambda x, y: gpukde.bandwidth(x), lambda x, y: FFTKDE(bw="ISJ").fit(x)
        ),
        "pdf": plain(2, lambda x, y: kde(x).pdf(x[:POINTS]), scipy_pdf),
        "logpdf": plain(2, lambda x, y: kde(x).logpdf(x[:POINTS]), scipy_logpdf),
        "logpdf-8d": plain(8, lambda x, y: kde(x).logpdf(x[:POINTS]), scipy_logpdf),
        "logpdf-64d": plain(64, lambda x, y: kde(x).logpdf(x[:POINTS]), scipy_logpdf),
        "logpdf_samples": plain(
            2, lambda x, y: kde(x).logpdf_samples(), lambda x, y: scipy_kde(x).logpdf(x.T)
        ),
        "cdf": plain(
            1,
            lambda x, y: kde(x).cdf(x[:100]),
            lambda x, y: list(map(scipy_kde(x).integrate_box_1d, [-np.inf] * 100, x[:100])),
        ),
        "ppf": plain(1, lambda x, y: kde(x).ppf([0.05, 0.5, 0.95])),
        "sample": plain(
            2, lambda x, y: kde(x).sample(len(x)), lambda x, y: scipy_kde(x).resample()
        ),
        "levels": plain(2, lambda x, y: kde(x).levels([0.68, 0.95])),
        "modes": plain(2, lambda x, y: kde(x).modes(), mean_shift),
        "hdi": plain(1, lambda x, y: kde(x).hdi()),
        "probability": plain(
            2,
            lambda x, y: kde(x).probability(0, 1),
            lambda x, y: scipy_kde(x).integrate_box([0, 0], [1, 1]),
        ),
        "marginal": plain(
            2,
            lambda x, y: kde(x).marginal([0]).pdf(np.c_[y[:POINTS]]),
            lambda x, y: scipy_kde(x).marginal(0)(y[:POINTS]),
        ),
        "counts": plain(
            1, lambda x, y: density(x, counts=repeats(y)), lambda x, y: kdepy(x.repeat(repeats(y)))
        ),
        "dates": plain(
            1,
            lambda x, y: density(x),
            lambda x, y: kdepy((x - START) / np.timedelta64(1, "D")),
            form=dates,
        ),
        "bounds": plain(1, lambda x, y: density(x, bounds=(0, None)), mirrored, form=abs),
        "period": plain(1, lambda x, y: density(x, period=2 * np.pi), wrapped, form=angles),
        "covariance": Call(
            2, lambda x, y: gpukde.KDE(x, covariance="scott").pdf(x[:POINTS]), scipy_pdf
        ),
        "gaussian_kde": Call(2, drop_in, scipy_pdf),
        "sphere": Call(
            2,
            lambda x, y: gpukde.KDE(x, sphere=1, bandwidth=0.1).logpdf(x[:POINTS]),
            haversine,
            form=degrees,
        ),
        "adaptive-density-1d": Call(
            1, lambda x, y: gpukde.density(x), lambda x, y: kdepy(x), False
        ),
        "adaptive-density-2d": Call(
            2, lambda x, y: gpukde.density(x), lambda x, y: kdepy(x), False
        ),
        "adaptive-mode": Call(2, lambda x, y: gpukde.mode(x), lambda x, y: kdepy_mode(x), False),
        "adaptive-modes": Call(2, lambda x, y: gpukde.KDE(x).modes(), mean_shift, False),
        "adaptive-logpdf": Call(
            2, lambda x, y: gpukde.KDE(x).logpdf(x[:POINTS]), scipy_logpdf, False
        ),
        "adaptive-logpdf-8d": Call(
            8, lambda x, y: gpukde.KDE(x).logpdf(x[:POINTS]), scipy_logpdf, False
        ),
    }
    return estimates | {
        "Accumulator": Call(2, lambda x, y: streamed(x)),
        "histogram": Call(
            1, lambda x, y: gpukde.histogram(x), lambda x, y: np.histogram(x, "auto")
        ),
        "knn_density": Call(
            2,
            lambda x, y: gpukde.knn_density(x, x[:POINTS], 10),
            lambda x, y: spatial.KDTree(x).query(x[:POINTS], 10),
        ),
        "knn_density-64d": Call(64, lambda x, y: gpukde.knn_density(x, x[:POINTS], 10), nearest),
        "regressogram": Call(
            1, gpukde.regressogram, lambda x, y: stats.binned_statistic(x, y, bins=50)
        ),
        "Smoother": Call(
            1,
            lambda x, y: gpukde.Smoother(x, y)(x),
            lambda x, y: lowess(y, x, delta=0.01 * np.ptp(x)),
            False,
        ),
        "spline": Call(
            1,
            gpukde.spline,
            lambda x, y: interpolate.make_smoothing_spline(
                *(lambda u, i: (u, y[i]))(*np.unique(x, True))
            ),
        ),
        "KernelDensity": plain(
            2,
            fit_predict(ours.KernelDensity(bandwidth=rule), None, "score_samples"),
            fit_predict(neighbors.KernelDensity(), None, "score_samples"),
        ),
        "KernelClassifier": Call(2, fit_predict(ours.KernelClassifier(), above)),
        "KNeighborsClassifier": Call(
            2,
            fit_predict(ours.KNeighborsClassifier(), above),
            fit_predict(neighbors.KNeighborsClassifier(), above),
            False,
        ),
        "KNeighborsClassifier-k5": Call(  # the peer's default, where ours cross-validates
            2,
            fit_predict(ours.KNeighborsClassifier(5), above),
            fit_predict(neighbors.KNeighborsClassifier(5), above),
        ),
        "CondensedNearestNeighbors": Call(2, fit_predict(ours.CondensedNearestNeighbors(), above)),
        "KernelRegressor": Call(2, fit_predict(ours.KernelRegressor(), np.asarray)),
        "ModeClustering": plain(
            2,
            fit_predict(ours.ModeClustering(bandwidth=rule)),
            fit_predict(cluster.MeanShift(bin_seeding=True)),
        ),
    }
