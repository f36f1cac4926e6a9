"""Histograms and regressograms, against NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binned_statistic_dd

import gpukde

Z = np.random.default_rng(0).standard_normal((5000, 3))
WEIGHTS = np.random.default_rng(1).uniform(0.1, 2, 5000)
SAMPLES = {
    "normal": Z[:, 0],
    "on the edges": np.arange(101.0),
    "tenths": np.arange(3001) % 101 * 0.1,
    "rounded": (170 + 7 * Z[:, 0]).round(),
    "integers": (3 * Z[:, 0]).astype(np.int16),
    "offset": 1.7e9 + Z[:, 0],
    "tiny": 1e-30 * Z[:, 0],
    "outlier": np.r_[Z[:, 0], 1e3],
    "no quartile range": np.r_[np.zeros(1700), abs(Z[:300, 0])],
    "constant": np.full(100, 0.1),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_edges_and_counts_are_numpys(name, backend):
    x = SAMPLES[name]
    for bins in (1, 100, "auto", "fd", "scott", "rice", "sqrt", "sturges"):
        if (name, bins) == ("constant", "scott"):  # NumPy takes rounding for a spread
            continue
        counts, edges = np.histogram(x, bins)
        found = gpukde.histogram(x, bins, backend=backend)
        assert_array_equal(found.edges[0], edges, err_msg=str(bins))
        assert_array_equal(found.values, counts, err_msg=str(bins))


@pytest.mark.parametrize("bins", [7, "auto", "scott", [-np.inf, -1, 0, 0, 0.3, 1], [-1, 0.5]])
def test_extents_and_given_edges(bins, backend):
    x = np.r_[Z[:, 0].round(1), 1e300]
    counts, edges = np.histogram(x, bins, (-1, 1))
    found = gpukde.histogram(x, bins, (-1, 1), backend=backend)
    assert_array_equal(found.edges[0], edges)
    assert_array_equal(found.values, counts)


def test_many_rows_at_the_edges_and_one_float_away(backend):
    edges = np.linspace(-0.3, 0.77, 1001)
    x = np.tile(np.r_[edges, np.nextafter(edges, 9), np.nextafter(edges, -9), Z[:, 0]], 60)
    for dtype in ("f8", "f4", ">f8"):
        found = gpukde.histogram(x.astype(dtype), 1000, (-0.3, 0.77), backend=backend)
        assert_array_equal(found.values, np.histogram(x.astype(dtype).astype(float), edges)[0])


@pytest.mark.parametrize("density", [False, True])
@pytest.mark.parametrize("scale", [None, 1, 1e-200])
def test_several_dimensions(density, scale, backend):
    bins, weights = [4, np.array([-2, -1, 0.5, 3]), 9], scale and scale * WEIGHTS
    values, edges = np.histogramdd(Z, bins, weights=weights, density=density)
    found = gpukde.histogram(Z, bins, weights=weights, density=density, backend=backend)
    assert_allclose(found.values, values, rtol=1e-12)
    for ours, theirs in zip(found.edges, edges, strict=True):
        assert_array_equal(ours, theirs)


def test_zero_weights_masks_and_omitted_rows_are_deleted(backend):
    x, wanted = np.r_[Z[:, 0], np.nan, np.inf], gpukde.histogram(Z[:, 0], backend=backend)
    for found in (
        gpukde.histogram(x, nan_policy="omit", backend=backend),
        gpukde.histogram(np.ma.masked_invalid(x), backend=backend),
        gpukde.histogram(np.nan_to_num(x, posinf=50), weights=np.isfinite(x), backend=backend),
    ):
        assert_array_equal(found.edges, wanted.edges)
        assert_array_equal(found.values, wanted.values)


@pytest.mark.parametrize("extent", [None, (-1, 1)])
def test_bad_rows_are_refused(extent, backend):
    for bad in (np.nan, np.inf, -np.inf):
        with pytest.raises(ValueError, match="x has 1 row"):
            gpukde.histogram(np.r_[Z[:, 0] / 9, bad], 5, extent, backend=backend)
        with pytest.raises(ValueError, match="y has 1 row"):
            gpukde.regressogram(Z[:, 0] / 9, np.r_[Z[1:, 1], bad], 5, extent, backend=backend)
    with pytest.raises(ValueError, match="negative"):
        gpukde.histogram(Z[:, 0], 5, extent, Z[:, 1], backend=backend)


@pytest.mark.parametrize("bins", [0, 2.5, "best", [3, 2, 1, 0], 10**4])
def test_bad_bins_are_refused(bins):
    with pytest.raises(ValueError, match="bins"):
        gpukde.histogram(Z, bins)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("weights", [None, WEIGHTS, 1e-200 * WEIGHTS])
def test_regressogram_is_the_mean_in_each_bin(d, weights, backend):
    w = np.ones(len(Z)) if weights is None else weights
    sums = binned_statistic_dd(Z[:, :d], [w * Z[:, 2], w], "sum", 40, [(-5, 3)] * d).statistic
    found = gpukde.regressogram(Z[:, :d], Z[:, 2], 40, (-5, 3), weights, backend=backend)
    assert_allclose(found.values, sums[0] / np.where(sums[1] > 0, sums[1], np.nan), atol=1e-12)


def test_frames_name_the_result():
    frame = pd.DataFrame(Z, columns=["a", "b", "c"])
    found = gpukde.regressogram(frame[["a", "b"]], frame["c"])
    assert found.names == ("a", "b")
    assert "mean" in repr(found)


def test_device_arrays_stay_on_the_device(device):
    found = gpukde.regressogram(device.put(Z[:, :2]), Z[:, 2])
    wanted = gpukde.regressogram(Z[:, :2], Z[:, 2], backend="numpy")
    assert_allclose(device.get(found.values), wanted.values)
    assert_array_equal(device.get(found.edges[1]), wanted.edges[1])


@pytest.mark.parametrize("extent", [None, (-1, 1)])
def test_dask_arrays_are_counted_block_by_block(extent):
    x = pytest.importorskip("dask.array").from_array(Z[:, 0], chunks=((1000, 0, 4000),))
    counts, edges = np.histogram(Z[:, 0], "auto", extent)
    found = gpukde.histogram(x, extent=extent)
    assert_array_equal(found.edges[0], edges)
    assert_array_equal(found.values, counts)


def test_quartiles_are_found_beside_a_fill_value(backend):
    x = np.r_[np.random.default_rng(0).normal(size=40_000), 9.97e36]
    with pytest.raises(ValueError, match="too many to hold"):
        gpukde.histogram(x, "fd", backend=backend)
