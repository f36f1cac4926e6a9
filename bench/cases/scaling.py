"""Many columns, heavy tails, and work that must grow no faster than its input."""

import itertools

import numpy as np
from scipy.special import gammaln
from sklearn import neighbors

import gpukde
from gpukde.sklearn import CondensedNearestNeighbors, KNeighborsClassifier

from ..harness import Contest, case, normal
from .startup import process

ROWS, POINTS, K = 20_000, 1000, 10


def for_each(name, *values):
    def register(make):
        for value in values:
            case(f"{name}-{value}", value)(make)
        return make

    return register


@for_each("wide-knn-density", 32, 128, 512)
def knn_density(d):
    x, points = normal(ROWS, d) / 4, normal(POINTS, d, 1) / 4  # at which densities fit in float64

    def scikit_learn():
        radius = neighbors.NearestNeighbors(n_neighbors=K).fit(x).kneighbors(points)[0][:, -1]
        log_ball = d / 2 * np.log(np.pi) - gammaln(d / 2 + 1)
        return K / ROWS * np.exp(-log_ball - d * np.log(radius))

    expected = scikit_learn()
    return Contest(
        lambda: gpukde.knn_density(x, points, K),
        {"scikit-learn": scikit_learn},
        1.5,
        lambda values: abs(values / expected - 1).max(),
        x,
    )


@for_each("wide-classifier", 32, 128, 512)
def classifier(d):
    x, points = normal(ROWS, d), normal(POINTS, d, 1)
    y = x[:, :4].sum(axis=1) > 0

    def predict(model):
        return lambda: model(K + 1).fit(x, y).predict(points)

    peer = predict(neighbors.KNeighborsClassifier)
    expected = peer()
    return Contest(
        predict(KNeighborsClassifier),
        {"scikit-learn": peer},
        1.5,
        lambda labels: np.mean(labels != expected),
        x,
    )


@for_each("wide-logpdf", 32, 64, 128, 512)
def logpdf(d):
    x, points = normal(ROWS, d), normal(POINTS, d, 1)
    exact = gpukde.KDE(x, bandwidth=1, method="exact").logpdf(points[:50])

    def product():
        rows, where = x.astype(np.float32), points.astype(np.float32)
        terms = where @ rows.T
        terms -= np.einsum("ij,ij->i", rows, rows) / 2
        top = terms.max(axis=1)
        terms -= top[:, None]
        logs = np.log(np.exp(terms, out=terms).sum(axis=1)) + top
        return logs - (points**2).sum(axis=1) / 2 - np.log(ROWS) - d / 2 * np.log(2 * np.pi)

    return Contest(
        lambda: gpukde.KDE(x, bandwidth=1).logpdf(points),
        {"float32 product in NumPy": product},
        2 if d <= 64 else 1,
        lambda values: abs(values[:50] - exact).max(),
        x,
    )


def awkward(kind, d):
    rng, shape = np.random.default_rng(0), (10**6, d)
    if kind == "outlier":
        return np.r_[rng.normal(size=shape)[1:], np.full((1, d), 1e5)]
    return rng.standard_t(3, shape) if kind == "t3" else rng.lognormal(0, 1.5, shape)


def tails(method, kind, d):
    x, plain, h = awkward(kind, d), normal(1e6, d), (0.06, 0.1, 0.14)[d - 1]

    def at_the_samples(rows):
        return lambda: getattr(gpukde.KDE(rows, bandwidth=h), method)(rows)

    return Contest(at_the_samples(x), {"a normal sample": at_the_samples(plain)}, 1 / 3, data=x)


for job in itertools.product(("pdf", "logpdf"), ("outlier", "t3", "lognormal"), (1, 2, 3)):
    case("tails-{}-{}-{}d".format(*job), *job)(tails)


def against_a_tenth(call, n):
    """Linear growth gives a ratio of 1."""
    tenth = {"a tenth of the rows, ten times": lambda: [call(n // 10) for _ in range(10)]}
    return Contest(lambda: call(n), tenth, 0.67)


@for_each("growth-epanechnikov", 2, 3)
def compact_kernel(d):
    x = normal(1e6, d)
    return against_a_tenth(
        lambda n: gpukde.KDE(x[:n], bandwidth="scott", kernel="epanechnikov").pdf(x[:n]), len(x)
    )


@case("growth-condensing")
def condensing():
    x = normal(1e6, 2)
    y = x[:, 0] + normal(1e6, seed=1) / 2 > 0
    return against_a_tenth(lambda n: CondensedNearestNeighbors().fit(x[:n], y[:n]), len(x))


@case("startup-large-first-call")
def first_call():
    """Each turn starts with no cache, and leaves a compiler running at the lowest priority."""
    code = "import numpy as np, gpukde; x = np.random.default_rng(0).normal(size=(4 * 10**7, 2));"
    numpy = process(code + "gpukde.density(x, bandwidth='fixed', backend='numpy')")
    ours = process(code + "gpukde.density(x, bandwidth='fixed')")
    return Contest(ours, {'backend="numpy"': numpy}, 1 / 1.5)
