import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukde

from . import cases, naive


def check(x, backend, tol=1e-3, method="auto", **model):
    mode = gpukde.mode(x, backend=backend, tol=tol, method=method, **model)
    exact = naive.Exact(x, **model)
    assert exact.pdf(mode)[0] >= (1 - 2 * tol) * exact.highest()
    return mode


@pytest.mark.parametrize("kind", cases.KINDS)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_bound_holds_on_hard_samples(backend, d, kind):
    x, weights, h = cases.sample(kind, d, 700)
    check(x, backend, bandwidth=h, weights=weights)


@pytest.mark.parametrize("tol", [1e-1, 1e-6, 1e-10])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_every_tolerance(backend, d, tol):
    check(cases.sample("normal", d, 300)[0], backend, tol, bandwidth=0.6)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_one_slightly_heavier_point_among_many_lone_ones(backend, d):
    rng = np.random.default_rng(0)
    x, weights = rng.permutation(900)[:, None] * 9.37 + rng.random((900, d)), np.ones(900)
    weights[417] = 1.005
    assert_allclose(
        gpukde.mode(x, weights=weights, bandwidth=1, backend=backend), x[417], atol=0.05
    )


@pytest.mark.parametrize("far", [0, 1e7])
def test_a_peak_that_no_ascent_from_a_sample_reaches(backend, far):
    angles = 2 * np.pi * np.arange(3) / 3
    x = np.c_[np.cos(angles), np.sin(angles)]
    stragglers = far * np.random.default_rng(0).normal(size=(40 if far else 0, 2))
    mode = gpukde.mode(np.r_[x, stragglers], bandwidth=0.73, tol=1e-5, backend=backend)
    exact = naive.Exact(x, 0.73)
    assert exact.pdf(mode)[0] >= (1 - 2e-5) * max(exact.pdf([0, 0])[0], exact.highest())


def test_a_ridge(backend):
    angles = np.linspace(0, 2 * np.pi, 600, endpoint=False)
    x, weights = np.c_[np.cos(angles), np.sin(angles)], 1 + 0.004 * np.cos(angles - 0.1)
    check(x, backend, bandwidth=0.05, weights=weights)


def test_a_stray_particle_does_not_move_the_mode(backend):
    x = cases.sample("normal", 2)[0]
    stray = gpukde.mode(
        np.r_[x, [[1e9, -1e9]]], weights=np.r_[np.ones(len(x)), 1e-300], backend=backend
    )
    assert_allclose(stray, gpukde.mode(x, backend=backend), atol=5e-3)


@pytest.mark.parametrize(("d", "n"), [(4, 500), (4, 6000), (12, 300), (30, 100)])
def test_many_dimensions(backend, d, n):
    x = np.random.default_rng(0).normal(size=(n, d))
    x[: n // 5] = 4 + 0.2 * x[: n // 5]
    mode = gpukde.mode(x, bandwidth=0.6, backend=backend)
    exact = naive.Exact(x, 0.6)
    assert exact.pdf(mode)[0] >= 0.998 * exact.pdf(np.r_[x[:50], [x[: n // 5].mean(axis=0)]]).max()


def test_the_exact_method_reaches_the_top_itself(backend):
    x = cases.sample("normal", 2)[0]
    exact = naive.Exact(x, 0.3)
    mode = gpukde.mode(x, bandwidth=0.3, method="exact", backend=backend)
    assert_allclose(exact.pdf(mode), exact.highest(), rtol=1e-7)


@pytest.mark.parametrize("kernel", naive.KERNELS[1:])
@pytest.mark.parametrize("d", [1, 2, 5])
def test_other_kernels_beat_every_sample(backend, kernel, d):
    x = np.random.default_rng(0).normal(size=(300, d))
    exact = naive.Exact(x, 0.5, kernel=kernel)
    mode = gpukde.mode(x, bandwidth=0.5, kernel=kernel, backend=backend)
    assert exact.pdf(mode)[0] >= 0.998 * exact.pdf(x).max()


def test_under_a_rule_a_constant_is_its_own_mode(backend):
    z = cases.sample("normal", 1)[0][:, 0]
    assert gpukde.mode(np.full(100, 0.1), backend=backend) == 0.1
    assert gpukde.KDE(np.full(100, 0.1), backend=backend).mode() == 0.1
    assert gpukde.mode(z, weights=np.r_[1, np.full(len(z) - 1, 1e-20)], backend=backend) == z[0]
    mode = gpukde.mode(np.c_[z, np.full(len(z), 7.0)], backend=backend)
    assert mode[1] == 7
    assert abs(mode[0]) < 0.5
    assert_array_equal(gpukde.mode([[1, 2]], backend=backend), [1, 2])


def test_a_thin_ridge_at_the_edge_of_the_samples(backend):
    covariance = [[1, 0.9999], [0.9999, 1]]
    kde = gpukde.KDE(
        [[3, 1], [3, 1], [0, 2], [4, 5]], covariance=covariance, tol=0.01, backend=backend
    )
    assert kde.pdf(kde.mode()) >= 0.98 * kde.pdf([3, 1])


def test_ascents_start_from_the_samples_and_not_their_images(backend):
    x = [[7, 4, 0, 6], [0, 5, 6, 4]]
    kde = gpukde.KDE(x, bandwidth=1, bounds=(0, None), backend=backend)
    assert kde.pdf(kde.mode()) >= 0.998 * kde.pdf(x).max()


def test_a_batch_of_widely_spread_members(backend):
    x = np.random.default_rng(0).uniform(0, 3000, size=(3, 600, 2))
    x[:, :250] = 0.01 * x[:, :250] + 1e5  # crowded tiles, and the busiest region
    x[:, 250:450] = 0.001 * x[:, 250:450] * [[[1]], [[300]], [[1000]]] - 1e5
    for member, mode in zip(x, gpukde.mode(x, bandwidth=1, backend=backend), strict=True):
        exact = naive.Exact(member, 1)
        assert exact.pdf(mode)[0] >= 0.998 * exact.highest()
