"""The neighbour search, and the density that it gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import gpukde
from gpukde._backends import load

Z = np.random.default_rng(0).standard_normal((2500, 40))


@pytest.mark.parametrize(("n", "m", "d", "k"), [(2500, 3, 3, 7), (300, 300, 40, 1), (9, 5, 1, 9)])
def test_the_search_is_exact(n, m, d, k, backend):
    engine, x, points = load(backend), 1e9 + Z[:n, :d], 1e9 + Z[-m:, -d:]
    found = engine.neighbors(engine.asarray(x)).nearest(engine.asarray(points), k)
    distances, index = map(engine.to_host, found)
    assert_allclose(distances, np.sort(cdist(points, x))[:, :k])
    assert_allclose(distances, np.take_along_axis(cdist(points, x), index, 1))


@pytest.mark.parametrize(("d", "ball"), [(1, 2), (2, np.pi), (3, 4 * np.pi / 3)])
@pytest.mark.parametrize("digits", [0, 9])
def test_density_is_k_over_the_volume(d, ball, digits, backend):
    x, points = Z[:500, :d].round(digits), Z[:20, -d:]
    radius = np.sort(cdist(points, x))[:, 9]
    assert_allclose(
        gpukde.knn_density(x, points, 10, backend=backend), 10 / (500 * ball * radius**d)
    )


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_zero_radius_and_missing_values(scale, backend):
    x, points = scale * np.array([1, 1, 3, np.nan]), scale * np.array([1, 3, np.nan, np.inf])
    found = gpukde.knn_density(x, points, 2, nan_policy="omit", backend=backend)
    assert_allclose(found * scale, [np.inf, 1 / 6, np.nan, 0])


@pytest.mark.parametrize("k", [0, 4, 1.5, "cv"])
def test_bad_k_is_refused(k):
    with pytest.raises(ValueError, match="k must be"):
        gpukde.knn_density([1, 2, 3], [0], k)


def test_device_arrays_stay_on_the_device(device):
    assert_allclose(device.get(gpukde.knn_density(device.put(np.arange(4.0)), [0], 2)), [0.25])


def test_rows_that_look_alike_from_far_away_are_not_all_tied(backend):
    x = np.linspace(0, 1, 2000)
    assert gpukde.Smoother(x, x, degree=0, k=5, backend=backend)(1e7) > 0.99


def test_a_large_tree_answers_points_in_their_own_order(monkeypatch):
    monkeypatch.setattr("gpukde_kernels.numpy.neighbors.CACHED_ROWS", 0)
    distances, index = load("numpy").neighbors(Z[:, :2]).nearest(Z[:50, 2:4], 3)
    apart = cdist(Z[:50, 2:4], Z[:, :2])
    assert_allclose(distances, np.sort(apart)[:, :3])
    assert_allclose(distances, np.take_along_axis(apart, index, 1))
