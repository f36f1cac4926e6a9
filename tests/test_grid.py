import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukde
from gpukde._fit import Fit
from gpukde._inputs.options import Options

from . import cases, naive


def default_axes(x, bandwidth):
    nodes = Fit(x, Options(bandwidth=bandwidth)).estimate().nodes(None, None)
    return [nodes.axis(axis)[0] for axis in range(x.shape[1])]


def check(x, size=None, extent=None, *, backend, method="auto", tol=1e-3, **model):
    grid = gpukde.density(x, size, extent, backend=backend, method=method, tol=tol, **model)
    exact = naive.Exact(x, **model)
    expected = exact.grid(grid.axes)
    top = max(expected.max(), exact.pdf(exact.x[:200]).max())
    assert abs(grid.values - expected).max() <= (1e-13 if method == "exact" else tol) * top
    assert grid.values.min() >= 0
    ends = [[axis[end] for axis in grid.axes] for end in (0, -1)]
    assert_allclose(grid.mass, exact.mass(*ends), atol=2 * tol)
    return grid


@pytest.mark.parametrize("kind", cases.KINDS)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_bound_holds_on_hard_samples(backend, d, kind):
    x, weights, h = cases.sample(kind, d)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the samples span")
        size = [None, 150, 30][d - 1]
        check(x, size, backend=backend, bandwidth=h, weights=weights, method="binned")


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-4, 1e-6, 1e-8, 1e-10])
@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_every_tolerance(backend, d, tol):
    x = np.repeat([[0.013, 0.32, -0.21, 0.1], [1.9, 0.8, 0.4, -0.3]], [300, 200], axis=0)[:, :d]
    size = [400, 70, 24, 9][d - 1]
    check(x, size, (-1, 2.5), backend=backend, bandwidth=0.7, tol=tol, method="binned")


@pytest.mark.parametrize("method", ["auto", "binned", "exact"])
@pytest.mark.parametrize(
    "extent", [(-1, 1), (0.5, 0.5001), (-300, 300), (40, 50), [(-3, 3), (-900, 900)]]
)
def test_an_extent_only_crops(backend, extent, method):
    x, _, h = cases.sample("normal", 2)
    grid = check(x, (61, 41), extent, backend=backend, bandwidth=h, method=method)
    for axis, size, ends in zip(grid.axes, (61, 41), np.broadcast_to(extent, (2, 2)), strict=True):
        assert_array_equal(axis, np.linspace(*ends, size))


@pytest.mark.parametrize("kernel", naive.KERNELS[1:])
@pytest.mark.parametrize(
    ("d", "n", "h"), [(1, 2000, 0.1), (2, 2000, 0.1), (2, 40_000, 2), (3, 30, 1)]
)
@pytest.mark.slow_if_simulated(d=2)
def test_compact_kernels_are_exact_on_tied_data(backend, kernel, d, n, h):
    n = n if backend != "cuda" else min(n, 4000)  # the simulator is slow on wide kernels
    rng = np.random.default_rng(0)
    x, weights = (4 * rng.normal(size=(n, d))).round() / 4, rng.random(n)
    h *= 2.5 / naive.HALF_WIDTHS[kernel]  # the windows end exactly on samples
    size = [1025, 129, 17][d - 1]
    check(x, size, (-4, 4), backend=backend, bandwidth=h, kernel=kernel, weights=weights, tol=1e-9)


def test_the_uniform_kernel_counts_a_half_open_window(backend):
    options = {"kernel": "uniform", "bandwidth": 3**-0.5, "backend": backend}
    assert_allclose(gpukde.density([3], 7, (0, 6), **options).values, [0, 0, 0.5, 0.5, 0, 0, 0])


@pytest.mark.parametrize("h", [0.05, 0.4, 3])
def test_a_million_rounded_samples(backend, h):
    x = (170 + 7 * np.random.default_rng(0).normal(size=10**6)).round()
    values, counts = np.unique(x, return_counts=True)
    grid = gpukde.density(x, bandwidth=h, backend=backend)
    expected = naive.Exact(values, h, counts).grid(grid.axes)
    assert abs(grid.values - expected).max() <= 1e-3 * expected.max()


def test_counts_beyond_float32(backend):
    grid = gpukde.density(np.ones(20_000_000, "f4"), 101, (0, 2), bandwidth=0.1, backend=backend)
    assert_allclose([grid.mass, np.trapezoid(grid.values, grid.axes[0])], 1, atol=1e-3)


def test_more_rows_than_int32_can_count():
    x = np.broadcast_to(np.float32(1), 2**31 + 1000)
    grid = gpukde.density(x, 101, (0, 2), bandwidth=0.1, backend="cpu")
    assert_allclose(grid.values[50], 1 / (0.1 * np.sqrt(2 * np.pi)), rtol=1e-3)


@pytest.mark.parametrize("kind", ["normal", "outlier", "heavy"])
def test_the_default_grid_integrates_to_its_mass(backend, kind):
    grid = gpukde.density(cases.sample(kind, 1)[0][:, 0], bandwidth="fixed", backend=backend)
    assert_allclose(np.trapezoid(grid.values, grid.axes[0]), grid.mass, atol=1e-3)
    assert grid.mass > (0.99 if kind == "heavy" else 0.999)
    assert np.diff(grid.axes[0]).max() <= grid.bandwidth


def test_the_default_extent_leaves_out_a_far_straggler(backend):
    x = cases.sample("outlier", 2)[0]
    with_it, without = (gpukde.density(a, bandwidth=0.25, backend=backend) for a in (x, x[:-1]))
    assert_allclose(with_it.axes, without.axes)


@pytest.mark.parametrize("kind", ["normal", "heavy", "far clusters"])
def test_a_small_size_crops_at_most_a_hundredth(backend, kind):
    assert gpukde.density(cases.sample(kind, 2)[0], 8, backend=backend).mass >= 0.99


@pytest.mark.parametrize("bandwidth", ["fixed", "scott", 0.002])
def test_the_default_grid_holds_a_flat_box(bandwidth):
    x = np.random.default_rng(0).random((20_000, 3))
    axes = default_axes(x, bandwidth)
    assert all(axis[0] < 0 and axis[-1] > 1 for axis in axes)


@pytest.mark.parametrize("far", [2000, 40])
def test_the_default_grid_resolves_far_clusters(backend, far):
    z = np.random.default_rng(0).normal(size=2000 + far)
    grid = gpukde.density(z + 2e4 * (np.arange(len(z)) < far), bandwidth="fixed", backend=backend)
    (u,), share = grid.axes, far / len(z)
    assert_allclose(np.trapezoid(grid.values * (u > 1e4), u), share, atol=1e-3)
    assert_allclose(np.trapezoid(grid.values, u), 1, atol=1e-3)


@pytest.mark.filterwarnings("ignore:the samples span")
@pytest.mark.parametrize("holder", ["array", "batch", "groups", "dask", "accumulator"])
@pytest.mark.parametrize(("d", "size"), [(1, None), (1, 512), (2, None)])
def test_clusters_too_far_apart_to_resolve_still_show(holder, d, size):
    z = np.random.default_rng(0).normal(size=(1000, d))
    x, options = z + 1e7 * (np.arange(1000) % 4 == 0)[:, None], {"bandwidth": 0.4}
    if holder == "accumulator":
        grid = gpukde.Accumulator(0.4).update(x).grid(size)
    elif holder == "dask":
        grid = gpukde.density(pytest.importorskip("dask.array").from_array(x, 400), size, **options)
    elif holder == "groups":
        grid = gpukde.density(np.r_[z, x], size, groups=np.arange(2000) // 1000, **options)
    else:
        grid = gpukde.density(np.stack([z, x]) if holder == "batch" else x, size, **options)
    values = grid.values[1] if holder in ("batch", "groups") else grid.values
    half, top = len(values) // 2, (2 * np.pi * 1.16) ** (-d / 2)
    assert np.min(grid.mass) > 0.999
    assert_allclose([values[:half].max(), values[half:].max()], [0.75 * top, 0.25 * top], 0.2)


def test_a_default_grid_too_coarse_for_its_peaks_warns():
    with pytest.warns(UserWarning, match="too many bandwidths") as caught:
        gpukde.density([0, 1e9], bandwidth=1)
    assert caught[0].filename == __file__


def test_an_accumulator_keeps_a_small_far_cluster():
    x = np.random.default_rng(0).normal(size=20_000) + 1e5 * (np.arange(20_000) < 300)
    assert gpukde.Accumulator(0.5).update(x).grid().mass > 0.999


def test_a_classic_mode_is_fine_where_the_default_grid_is_coarse():
    x = np.random.default_rng(0).normal(size=(3000, 2)) + 1e7 * (np.arange(3000) < 900)[:, None]
    expected = gpukde.mode(x, bandwidth=0.5)
    assert_allclose(gpukde.mode(x, bandwidth=0.5, binning="linear"), expected, atol=0.05)


def test_a_heavy_tail_loses_only_stragglers_in_two_dimensions():
    x = np.exp(2.5 * np.random.default_rng(0).normal(size=(5000, 2)))
    ends = np.array([axis[-1] for axis in default_axes(x, 0.01)])
    assert 0.992 <= (x < ends).all(axis=1).mean() < 1


def test_a_lone_row_of_a_small_sample_is_a_straggler():
    x = np.random.default_rng(0).normal(size=(50, 2))
    assert_allclose(default_axes(np.r_[x, [[1e5, 0]]], 0.5), default_axes(x, 0.5))


def test_a_grid_too_large_is_refused_with_one_that_fits():
    with pytest.raises(ValueError, match=r"size \(48, 48.* GB; size=4 would fit"):
        gpukde.density(np.random.default_rng(0).normal(size=(300, 12)))


def test_a_small_grid_in_five_dimensions(backend):
    check(np.random.default_rng(0).normal(size=(50, 5)), 4, (-1, 1), backend=backend, bandwidth=1)


@pytest.mark.parametrize(
    ("options", "error"),
    [({"binning": "linear"}, 0.004), ({"binning": "nearest"}, 0.02), ({"method": "box"}, 0.02)],
)
@pytest.mark.parametrize("d", [1, 2])
def test_classic_estimators(backend, d, options, error):
    x, _, h = cases.sample("normal", d)
    grid = gpukde.density(x, 101, (-2, 2), bandwidth=h, backend=backend, **options)
    exact = naive.Exact(x, h)
    expected = exact.grid(grid.axes)
    assert 0 < abs(grid.values - expected).max() <= error * expected.max()
    assert_allclose(grid.mass, exact.mass([-2] * d, [2] * d), atol=0.003)
    mode = gpukde.mode(x, bandwidth=h, backend=backend, **options)
    assert exact.pdf(mode)[0] >= (1 - 2 * error) * exact.highest()


@pytest.mark.parametrize("h", [0.3, 1.7, 11.3])
def test_box_passes_have_exactly_the_variance_asked_for(backend, h):
    grid = gpukde.density([0.0], 201, (-100, 100), bandwidth=h, method="box", backend=backend)
    assert_allclose([grid.values.sum(), grid.values @ grid.axes[0] ** 2], [1, h * h], rtol=1e-4)


def test_the_plan_says_what_ran(backend):
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    plan = gpukde.density(x, bandwidth="fixed", backend=backend).plan
    assert (plan.backend, plan.method, len(plan.shape)) == (backend, "binned", 2)
