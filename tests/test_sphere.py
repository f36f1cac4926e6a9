"""Longitude and latitude, against sums of SciPy's von Mises-Fisher densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import gpukde

EARTH = 6371.0
RNG = np.random.default_rng(0)


def unit(points):
    lon, lat = np.radians(np.asarray(points, float)).T
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)


def cluster(centre, kappa, n):
    x, y, z = stats.vonmises_fisher(unit(centre), kappa).rvs(n, RNG).T
    return np.degrees([np.arctan2(y, x), np.arcsin(z)]).T


def logpdf(x, h, points, weights):
    kernels = [stats.vonmises_fisher(u, (EARTH / h) ** 2).logpdf(unit(points)) for u in unit(x)]
    shares = weights[:, None] / weights.sum()
    return special.logsumexp(kernels, axis=0, b=shares) - 2 * np.log(EARTH)


def degrees_apart(one, other):
    return np.degrees(np.linalg.norm(unit(one) - unit(other), axis=-1))


CENTRES = [(0, 90), (180, -10), (20, 0)]
X = np.vstack([cluster(centre, 200, n) for centre, n in zip(CENTRES, (150, 100, 50), strict=True)])
WEIGHTS = 1 + RNG.random(len(X))


@pytest.mark.parametrize("h", [400, 5000])
def test_the_sums_are_those_of_the_von_mises_fisher_kernel(backend, h):
    kde = gpukde.KDE(X, sphere=EARTH, bandwidth=h, weights=WEIGHTS, backend=backend)
    grid = kde.grid((37, 19))
    assert_array_equal([axis[[0, -1]] for axis in grid.axes], [[-180, 180], [grid.axes[1][0], 90]])
    points = np.stack(np.meshgrid(*grid.axes, indexing="ij"), axis=-1).reshape(-1, 2)
    logs = logpdf(X, h, points, WEIGHTS)
    top = np.exp(logpdf(X, h, [kde.mode()] * 2, WEIGHTS)[0])
    assert top >= 0.998 * np.exp(max(logs.max(), logpdf(X, h, X, WEIGHTS).max()))
    assert_allclose(grid.values.ravel(), np.exp(logs), rtol=0, atol=1e-3 * top)
    assert_allclose(kde.logpdf(points), logs, atol=1e-2)
    left_out = logpdf(X[1:], h, X[:2], WEIGHTS[1:])[0]
    assert_allclose(kde.logpdf_samples(True)[0], left_out, atol=1e-2)


def test_modes_on_the_pole_and_the_date_line(backend):
    modes = gpukde.KDE(X, sphere=EARTH, bandwidth=500, backend=backend).modes()
    assert degrees_apart(modes.locations, CENTRES).max() < 1.5
    assert (modes.significances > 4).all()
    assert_allclose(modes.masses, [3 / 6, 2 / 6, 1 / 6], atol=0.01)
    assert_array_equal(modes.assign([*CENTRES, (-179, -10), (np.nan, 0)]), [0, 1, 2, 1, -1])


@pytest.mark.parametrize("h", [300, 6000])
def test_draws_levels_and_masses_agree(h):
    kde = gpukde.KDE(X, sphere=EARTH, bandwidth=h)
    draws, grid = kde.sample(20_000, 0), kde.grid(101, [(150, 200), (-20, 30)])
    assert_allclose(np.mean(kde.pdf(draws) > kde.levels(0.8)), 0.8, atol=0.01)
    lon, lat = np.radians(grid.axes)
    integral = EARTH**2 * np.trapezoid(np.trapezoid(grid.values * np.cos(lat), lat), lon)
    inside = ((draws[:, 0] - 150) % 360 < 50) & (abs(draws[:, 1] - 5) < 25)
    assert_allclose([grid.mass, inside.mean()], integral, atol=0.008)


def test_the_default_does_not_depend_on_where_the_poles_are():
    polar = cluster((0, 90), 300, 3000)
    x, y, z = unit(polar).T
    turned = np.degrees([np.arctan2(y, -z), np.arcsin(x)]).T
    found = [gpukde.bandwidth(points, "fixed", sphere=EARTH) for points in (polar, turned)]
    assert_allclose(found, EARTH / 300**0.5 * 3000 ** (-1 / 6), rtol=0.15)
    assert_allclose(*found, rtol=1e-3)
    assert gpukde.mode(polar, sphere=EARTH)[1] > 89
    grid = gpukde.density(turned, sphere=EARTH)
    assert np.ptp(grid.axes[0]) < 50
    assert grid.mass == 1


def test_a_tight_cluster_does_not_break_up_a_wide_one():
    x = np.vstack([cluster((170, 0), 1e5, 200), cluster((-160, 0), 100, 800)])
    fresh = np.vstack([cluster((170, 0), 1e5, 200), cluster((-160, 0), 100, 800)])
    auto, fixed = (gpukde.KDE(x, sphere=EARTH, bandwidth=rule) for rule in ("auto", "fixed"))
    assert auto.logpdf(fresh).mean() > fixed.logpdf(fresh).mean() + 0.5
    assert_allclose(gpukde.KDE(x[::-1], sphere=EARTH).bandwidth, auto.bandwidth)


def test_each_group_gets_its_own_estimate():
    found = gpukde.mode(X, sphere=EARTH, groups=np.repeat([0, 1, 2], (150, 100, 50)))
    assert_allclose(found[1], gpukde.mode(X[150:250], sphere=EARTH), atol=0.05)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X[:, ::-1], {}, "no latitude"),
        (X[:, 0], {}, "two columns"),
        (X, {"sphere": True}, "must be a radius"),
        (X, {"sphere": 1, "bandwidth": 300}, "same units"),
        (X, {"bandwidth": (300, 400)}, "one distance"),
        (X, {"period": [360, None]}, "cannot be combined"),
        ([[5, 90], [50, 90], [9, 90]], {}, "no rule"),
    ],
)
def test_mistakes_are_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        gpukde.density(x, **{"sphere": EARTH, **options})
