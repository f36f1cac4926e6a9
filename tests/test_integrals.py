"""Highest-density regions, the mass in a box, and marginals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gpukde

from . import naive

RNG = np.random.default_rng(0)
X = np.c_[RNG.exponential(size=200), RNG.normal(size=200), RNG.vonmises(0, 2, 200)]
WEIGHTS = RNG.integers(0, 4, 200)
CONFINED = {"bounds": [(0, None), (-4, 3.5), None], "period": [None, None, 2 * np.pi]}
TILTED = 0.3 * np.array([[1, 0.8, -0.3], [0.8, 1, -0.5], [-0.3, -0.5, 1]])


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
@pytest.mark.parametrize("support", [{}, CONFINED])
def test_the_mass_in_a_box(backend, support, kernel):
    model = {"bandwidth": 0.4, "weights": WEIGHTS, "kernel": kernel, **support}
    kde, exact = gpukde.KDE(X, tol=1e-8, backend=backend, **model), naive.Exact(X, **model)
    for low, high in (([0.1, -1, -4], [1, 2, 0.5]), ([0, 0, 2.5], [np.inf, 3, 4])):
        assert_allclose(kde.probability(low, high), exact.mass(low, high), atol=1e-8)
    assert_allclose(kde.probability(), 1, atol=1e-8)
    assert_allclose(kde.probability(None, [1, None, None]) + kde.probability([1, None, None]), 1)
    with pytest.raises(ValueError, match="low must not be above high"):
        kde.probability(1, 0)


@pytest.mark.parametrize(("last", "tol"), [(np.inf, 1e-9), (0.5, 1e-4)])
def test_the_mass_of_tilted_kernels_in_a_box(backend, last, tol):
    x, low, high = X[:12], np.array([0.2, -1, -np.inf]), np.array([1.5, 0.7, last])
    found = gpukde.KDE(x, covariance=TILTED, tol=tol, backend=backend).probability(low, high)
    d = 2 + np.isfinite(last)
    expected = stats.multivariate_normal.cdf(
        (high - x)[:, :d], cov=TILTED[:d, :d], lower_limit=(low - x)[:, :d], abseps=tol / 10
    )
    assert_allclose(found, expected.mean(), atol=tol)


def test_each_group_has_its_own_mass():
    kde = gpukde.KDE([0.0, 0.0, 5.0], groups=["a", "b", "b"], bandwidth=1)
    assert_allclose(kde.probability(high=0), [0.5, 0.25], atol=1e-3)


@pytest.mark.parametrize("model", [{"bandwidth": 0.4, **CONFINED}, {"covariance": TILTED}])
def test_a_marginal_is_the_integral_over_the_other_columns(backend, model):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    kde = gpukde.KDE(frame, weights=WEIGHTS, tol=1e-6, backend=backend, **model)
    for column, axis in (("a", 0), (-1, 2)):
        low, high = np.full((2, 3), None)
        low[axis], high[axis] = 0.1, 0.6
        line = kde.marginal(column)
        assert_allclose(np.diff(line.cdf([0.1, 0.6])), kde.probability(low, high), atol=1e-5)
    pair = kde.marginal(["b", "a"])
    assert pair.grid(8).names == ("b", "a")
    expected = kde.probability([0, -1, None], [1, 0, None])
    assert_allclose(pair.probability([-1, 0], [0, 1]), expected, atol=1e-5)
    for wrong in ("d", 3, [0, "a"], []):
        with pytest.raises(ValueError, match="column"):
            kde.marginal(wrong)


def test_the_region_of_normals(backend):
    kde = gpukde.KDE([3.0, 1e4], bandwidth=2, backend=backend)
    half = 2 * stats.norm.ppf(0.95)
    assert_allclose(kde.hdi(0.9), [[3 - half, 3 + half], [1e4 - half, 1e4 + half]], atol=0.02)


@pytest.mark.parametrize("mass", [0.1, 0.68, 0.99])
@pytest.mark.parametrize(
    ("column", "support"), [(0, {"bounds": [(0, None)]}), (1, {}), (2, {"period": [2 * np.pi]})]
)
def test_a_region_holds_its_mass_and_is_higher_than_the_rest(column, support, mass):
    model = {"bandwidth": 0.15, **support}
    x = X[:, 1] if column == 1 else X[:, column] % (2 * np.pi)
    region, exact = gpukde.KDE(x, **model).hdi(mass), naive.Exact(x, **model)
    assert_allclose(sum(exact.mass([a], [b]) for a, b in region), mass, atol=2e-3)
    points = np.linspace(-4 if column == 1 else 0, 2 * np.pi, 2000)
    inside, heights = region.ravel().searchsorted(points, "right") % 2 == 1, exact.pdf(points)
    assert heights[inside].min() > 0.98 * heights[:-1][~inside[:-1]].max()


def test_a_marginal_under_bounds_leaves_out_omitted_rows():
    x = abs(np.random.default_rng(0).normal(size=(50, 2)))
    options = {"bandwidth": 0.3, "bounds": (0, None), "nan_policy": "omit"}
    clean, held = (gpukde.KDE(rows, **options) for rows in (x, np.r_[x, [[np.nan, 1]]]))
    assert held.marginal(1).pdf(0.5) == pytest.approx(clean.marginal(1).pdf(0.5))


def test_a_box_from_late_to_early_crosses_the_seam():
    kde = gpukde.KDE([23.0, 1.0, 12.0], bandwidth=0.1, period=24)
    assert kde.probability(22, 2) == pytest.approx(2 / 3, abs=1e-3)


def test_a_bounded_marginal_leaves_out_one_copy_of_a_counted_row():
    rng = np.random.default_rng(0)
    x, counts = rng.random((40, 2)), rng.integers(1, 4, 40)
    counted = gpukde.KDE(x, counts=counts, bandwidth=0.1, bounds=(0, 1)).marginal(0)
    repeated = gpukde.KDE(x.repeat(counts, 0), bandwidth=0.1, bounds=(0, 1)).marginal(0)
    expected = repeated.logpdf_samples(True)
    assert counted.logpdf_samples(True).repeat(counts) == pytest.approx(expected, abs=0.01)
