"""Bounds, periods, covariances and groups on rows that are made a piece at a time."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpukde
from gpukde._inputs import pieces

RNG = np.random.default_rng(0)
X = np.c_[RNG.exponential(size=3000), RNG.normal(size=3000)]
LABELS = RNG.integers(3, 7, 3000)
OPTIONS = {
    "bounds": {"bounds": [(0, None), (-5, 5)], "bandwidth": 0.2},
    "period": {"period": [None, 3], "bandwidth": "scott"},
    "both": {"bounds": [(0, None), None], "period": [None, 3], "weights": X[:, 0].round()},
    "covariance": {"covariance": "scott"},
    "groups": {"groups": LABELS, "bandwidth": "silverman"},
    "all": {"groups": LABELS, "bounds": [(0, None), None], "period": [None, 3], "bandwidth": 0.3},
}
OPTIONS["both"]["bandwidth"] = 0.25


def answers(x, options):
    kde, points = gpukde.KDE(x, **options), x[:40] + 0.1
    found = {
        "default grid": gpukde.density(x, 64, **options).values,
        "cropped grid": gpukde.density(x, 32, (0.25, 1.25), **options).values,
        "mass": gpukde.density(x, 32, (0.25, 1.25), **options).mass,
        "height of the mode": kde.pdf(np.asarray(gpukde.mode(x, **options))[..., None, :]),
        "pdf": kde.pdf(points),
        "left out": np.exp(kde.logpdf_samples(True)),
        "levels": kde.levels([0.5]),
    }
    if "groups" not in options:
        found["draws"] = kde.sample(5, 0)
        found["modes"] = pickle.loads(pickle.dumps(kde.modes(0.2))).densities
    return found


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.slow_if_simulated(name="both")
def test_pieces_give_what_a_copy_gives(backend, monkeypatch, name):
    options = {**OPTIONS[name], "backend": backend}
    whole = answers(X, options)
    monkeypatch.setattr(pieces, "PIECE_VALUES", 4000)
    for call, found in answers(X, options).items():
        assert_allclose(found, whole[call], atol=3e-3 * whole[call].max(), err_msg=call)


@pytest.mark.parametrize("kernel", ["gaussian", "uniform", "epanechnikov"])
def test_pieces_in_one_dimension(monkeypatch, kernel):
    def distribution():
        kde = gpukde.KDE(X[:, 0], bounds=(0, None), bandwidth=0.1, kernel=kernel, method="binned")
        return np.r_[kde.cdf(X[:20, 0]), kde.pdf(X[:20, 0]), kde.grid(20).values]

    whole = distribution()
    monkeypatch.setattr(pieces, "PIECE_VALUES", 1000)
    assert_allclose(distribution(), whole, atol=2e-3)


@pytest.mark.parametrize("call", [gpukde.density, gpukde.mode])
@pytest.mark.parametrize("name", ["bounds", "period", "covariance", "groups"])
def test_the_samples_are_not_copied(monkeypatch, call, name):
    x = np.random.default_rng(0).random((1_000_000, 2))
    options = {
        "bounds": {"bounds": (0, 1), "bandwidth": 0.05},
        "period": {"period": 0.7, "bandwidth": 0.05},
        "covariance": {"covariance": [[0.004, 0.002], [0.002, 0.004]]},
        "groups": {"groups": np.arange(len(x)) % 3 + 1, "bandwidth": 0.05},
    }[name]
    monkeypatch.setattr(pieces, "PIECE_VALUES", 1 << 17)
    tracemalloc.start()
    call(x, backend="numpy", tol=0.03, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2
