"""Data as users hold it gives the same result as clean data; bad data gets a clear error."""

import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukde

from . import naive

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(2000, 2))
WHOLE = (8 * Z + 100).round()


def results(x, backend, **options):
    kde = gpukde.KDE(x, backend=backend, **options)
    grid = gpukde.density(x, 40, backend=backend, **options)
    return grid.values, np.array(grid.axes), kde.bandwidth, kde.pdf(kde.mode())


def assert_same(got, expected):
    for one, other in zip(got, expected, strict=True):
        assert_allclose(one, other, rtol=0, atol=1e-4 * np.max(np.abs(other)))


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


HOLDERS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 3, axis=0)[::-3],
    "read-only": read_only,
    "big-endian": lambda x: x.astype(">f8"),
    "unaligned": lambda x: np.frombuffer(b"0" + x.tobytes(), offset=1).reshape(x.shape),
    "float16": lambda x: x.astype("f2"),
    "float32": lambda x: x.astype("f4"),
    "uint8": lambda x: x.astype("u1"),
    "objects": lambda x: x.astype(object),
    "lists": lambda x: x.tolist(),
    "pandas": lambda x: pd.DataFrame({"a": x[:, 0].astype(int), "b": x[:, 1]}),
    "nullable": lambda x: pd.DataFrame(x).astype("Float64"),
    "arrow": lambda x: pd.DataFrame(x).astype("float64[pyarrow]"),
    "polars": pl.DataFrame,
    "masked": lambda x: np.ma.masked_equal(np.r_[x, [[-999, 100]]], -999),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_any_way_of_holding_the_samples(backend, holder):
    assert_same(results(HOLDERS[holder](WHOLE), backend), results(WHOLE, backend))


def test_long_arrays_of_other_types_and_files(backend, tmp_path):
    x = (20 * RNG.normal(size=600_000) + 128).clip(0, 255).astype("u1")
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_same(results(mapped, backend), results(x.astype(float), backend))


def test_booleans_and_integer_points(backend):
    flags = Z[:, 0] > 0.5
    got, expected = (gpukde.KDE(x, bandwidth=0.3, backend=backend) for x in (flags, 1.0 * flags))
    assert_allclose(got.pdf(np.arange(3, dtype="u1")), expected.pdf([0.0, 1.0, 2.0]), atol=1e-6)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-6, 0), (1e6, 0), (1e-140, 0), (1e140, 0), (1, 1.7e9)]
)
def test_results_shift_and_rescale(backend, scale, offset):
    values, axes, bandwidth, top = results(Z * scale + offset, backend)
    got = values * scale**2, (axes - offset) / scale, bandwidth / scale, top * scale**2
    assert_same(got, results(Z, backend))


def test_float32_with_an_offset(backend):
    x = (1e6 + Z).astype("f4")
    options = {"bandwidth": 0.2, "backend": backend}
    got = gpukde.density(x, 50, (1e6 - 3, 1e6 + 3), **options)
    assert_same(
        [got.values], [gpukde.density(x.astype(float) - 1e6, 50, (-3, 3), **options).values]
    )


@pytest.mark.parametrize(
    "weights",
    [
        np.full(2000, 1e-200),
        np.full(2000, 1e308),
        np.full(2000, 5e-324),
        np.full(2000, 40_000, "u2"),
    ],
)
def test_weights_are_relative(backend, weights):
    assert_same(results(Z, backend, weights=weights), results(Z, backend))
    given = {"size": 30, "extent": (-3, 3), "bandwidth": 0.3, "backend": backend}
    assert_same(
        [gpukde.density(Z, weights=weights, **given).values], [gpukde.density(Z, **given).values]
    )


def test_zero_weights_delete_rows(backend):
    x = np.r_[Z, 1e4 + Z, [[np.nan, np.inf]]]
    assert_same(results(x, backend, weights=np.arange(len(x)) < 2000), results(Z, backend))


MISSING = [
    np.r_[Z, [[np.nan, 500], [0, np.inf]]],
    pd.DataFrame([*Z.tolist(), [None, 500], [0, None]], dtype="Float64"),
    pl.DataFrame([*Z.tolist(), [None, 500.0], [0.0, None]], orient="row"),
    [*Z.tolist(), [None, 500], [0, pd.NA]],
]


@pytest.mark.parametrize("x", MISSING)
def test_missing_values(backend, x):
    for options in ({}, {"extent": (-1, 1), "bandwidth": 0.3, "method": "binned"}):
        with pytest.raises(ValueError, match=r"2 rows with a NaN.*nan_policy='omit'"):
            gpukde.density(x, backend=backend, **options)
    assert_same(results(x, backend, nan_policy="omit"), results(Z, backend))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[-1, np.ones(1999)], "negative"),
        (np.r_[np.nan, np.ones(1999)], "1 NaN or infinite"),
        (np.r_[np.inf, np.ones(1999)], "1 NaN or infinite"),
        (np.zeros(2000), "all zero"),
        (np.ones(5), "wrong length"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"extent": (-1, 1), "bandwidth": 0.3, "method": "binned"}])
def test_bad_weights(backend, weights, message, options):
    with pytest.raises(ValueError, match=message):
        gpukde.density(Z, weights=weights, backend=backend, **options)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (["1", "2"], "text"),
        (pd.DataFrame({"a": [1, 2], "b": ["1", "2"]}), "column 'b' of x holds text"),
        (Z[:, 0] + 1j, "complex"),
        (np.array([]), "empty"),
        (3.0, "single value"),
        ([[1, 2], [3]], "equal length"),
        (Z.T, r"x\.T"),
        (np.c_[Z[:, 0], np.full(2000, 0.1)], "column 1 is constant"),
        (pd.DataFrame({"a": Z[:, 0], "b": 0.1}), "column 'b' is constant"),
        (np.ma.masked_all(4), "masked"),
    ],
)
def test_bad_samples(x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gpukde.density(x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": 0}, "positive"),
        ({"bandwidth": np.nan}, "positive"),
        ({"bandwidth": [1, 2, 3]}, "one per axis"),
        ({"bandwidth": np.eye(2)}, "covariance="),
        ({"bandwidth": "normal"}, "must be one of"),
        ({"bandwidth": 1e-200, "extent": (0, 1)}, "beyond float64"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"tol": 1}, "1e-10 to 0.1"),
        ({"adjust": -1}, "positive"),
        ({"size": 1}, "at least 2"),
        ({"size": 2.5}, "whole number"),
        ({"size": 10**6}, "GB; size=11585 would fit"),
        ({"extent": (1, 0)}, "lo < hi"),
        ({"extent": (0, np.inf)}, "finite"),
        ({"kernel": "box"}, "must be one of"),
        ({"backend": "gpu"}, "must be one of"),
        ({"bounds": (0, None)}, "outside the bounds"),
        ({"period": -1}, "positive"),
        ({"period": 1, "bandwidth": 30}, "wider than the period"),
        ({"covariance": "scott", "bandwidth": 1}, "covariance cannot be combined with bandwidth"),
        ({"covariance": "scott", "bounds": (-9, 9)}, "covariance cannot be combined with bounds"),
        ({"covariance": "scott", "period": 9}, "covariance cannot be combined with period"),
        ({"covariance": "scott", "kernel": "uniform"}, "covariance cannot be combined with kernel"),
        ({"method": "box", "kernel": "uniform"}, "method='box' cannot be combined with kernel"),
        ({"bounds": (-9, 9), "period": 9}, "bounds cannot be combined with a period"),
        ({"bandwidth": "lscv", "period": 9}, "'lscv' cannot be combined with period"),
        ({"binning": "linear", "bandwidth": 1, "extent": (0, 1e-4)}, "working grid"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        gpukde.density(Z, **options)


def test_classic_estimators_give_only_grids_and_modes():
    with pytest.raises(ValueError, match="binning='linear' cannot be combined with pdf"):
        gpukde.KDE(Z, binning="linear").pdf(Z)


def test_the_input_may_change_afterwards(backend):
    x, weights = Z.copy(), np.ones(2000)
    kde = gpukde.KDE(x, weights=weights, backend=backend)
    x += 3
    weights[:1000] = 0
    assert_same([kde.grid(40).values], results(Z, backend)[:1])


def test_device_arrays_give_device_arrays(device):
    weights = RNG.random(2000)
    there = gpukde.KDE(device.put(Z.astype("f4")), weights=device.put(weights))
    here = gpukde.KDE(Z, weights=weights, backend="numpy")
    grid = there.grid(30)
    assert grid.plan.backend == "cuda"
    got = [
        grid.values,
        grid.axes[0],
        there.bandwidth,
        there.logpdf(device.put(Z)),
        there.levels([0.5]),
    ]
    expected = [
        here.grid(30).values,
        here.grid(30).axes[0],
        here.bandwidth,
        here.logpdf(Z),
        here.levels([0.5]),
    ]
    assert_same(map(device.get, got), expected)
    assert_allclose(device.get(there.mode()), here.mode(), atol=0.01)
    assert device.get(there.sample(5)).shape == (5, 2)
    assert_same(
        [device.get(gpukde.density(device.put(Z), 40, backend="numpy").values)],
        results(Z, "numpy")[:1],
    )


def test_pickles(backend):
    kde = gpukde.KDE(Z, backend=backend, method="binned")
    before = kde.pdf(Z)
    assert_same([pickle.loads(pickle.dumps(kde)).pdf(Z)], [before])
    assert_array_equal(pickle.loads(pickle.dumps(grid := kde.grid(9))).values, grid.values)


def large_grid(backend):
    x = np.random.default_rng(0).normal(size=(400_000, 2))
    return gpukde.density(x, 64, bandwidth=0.1, backend=backend).values


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_threads_and_fork(backend):
    kde = gpukde.KDE(RNG.standard_t(3, (200_000, 2)), bandwidth=0.1, backend=backend)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: (kde.logpdf(9 * Z), kde.mode()), range(8)))
    for logs, mode in found:
        assert_allclose(logs, kde.logpdf(9 * Z), atol=1e-2)
        assert_allclose(mode, kde.mode())
    expected = large_grid(backend)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(large_grid, [backend]).get(60), expected)


def test_the_number_of_threads_does_not_matter(monkeypatch):
    expected = large_grid("cpu")
    for threads in "17":
        monkeypatch.setenv("GPUKDE_THREADS", threads)
        assert_allclose(large_grid("cpu"), expected, atol=1e-13)


def test_the_callers_error_state_neither_matters_nor_changes():
    with np.errstate(all="raise"):
        assert np.isfinite(gpukde.KDE(Z).logpdf([500, 500]))
        assert set(np.geterr().values()) == {"raise"}


def test_auto_loads_the_compiler_only_when_that_pays(monkeypatch):
    monkeypatch.delenv("GPUKDE_BACKEND", raising=False)
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    for x in (np.broadcast_to(0.0, 10**8), np.arange(1000.0)):  # so that the loops are on disk
        gpukde.density(x, 50, (-1, 1), bandwidth=0.1, backend="cpu")
    code = """
import sys, numpy as np, gpukde
assert gpukde.density(np.arange(1000.0), bandwidth="fixed").plan.backend == "numpy"
assert not {"numba", "scipy"} & set(sys.modules)
assert gpukde.density(np.arange(1000.0)).plan.backend == "numpy"
assert "numba" not in sys.modules
x = np.broadcast_to(0.0, 10**8)
assert gpukde.density(x, 50, (-1, 1), bandwidth=0.1).plan.backend == "cpu"
assert gpukde.density(np.arange(1000.0), 50, (-1, 1), bandwidth=0.1).plan.backend == "cpu"
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_environment_names_the_back_end(monkeypatch):
    monkeypatch.setenv("GPUKDE_BACKEND", "numpy")
    assert gpukde.density(Z).plan.backend == "numpy"
    monkeypatch.setenv("GPUKDE_BACKEND", "fast")
    with pytest.raises(ValueError, match="GPUKDE_BACKEND must be one of"):
        gpukde.density(Z)


@pytest.mark.parametrize("share", [0.2, 0.8])
@pytest.mark.parametrize("d", [1, 2])
def test_a_heap_of_fill_values(backend, d, share):
    x = Z[:, :d].copy()
    x[: int(2000 * share)] = 1e20
    kde = gpukde.KDE(x, bandwidth=0.1, method="binned", backend=backend)
    assert_array_equal(kde.mode(), [1e20] * d)
    assert_allclose(kde.logpdf(x[::50]), naive.Exact(x, 0.1).logpdf(x[::50]), atol=1e-2)


def test_times_in_nanoseconds(backend):
    x = 1.7e18 + 256 * (10 * Z[:, 0]).round()
    kde, exact = gpukde.KDE(x, bandwidth=600, method="binned", backend=backend), naive.Exact(x, 600)
    grid, top = kde.grid(), exact.pdf(x).max()
    assert_allclose(grid.values, exact.grid(grid.axes), rtol=0, atol=1e-3 * top)
    assert_allclose(kde.pdf(x), exact.pdf(x), rtol=0, atol=1e-3 * top)


def test_values_too_large_for_the_bandwidth_to_show():
    z, top = Z[:, 0], 1 / (0.1 * np.sqrt(2 * np.pi))
    assert abs(gpukde.Accumulator(0.1).update(np.r_[z, 1e20]).mode()) < 1
    assert_allclose(gpukde.Accumulator(0.1).update(np.full(5000, 1e16)).pdf(1e16), top, rtol=1e-3)
    assert gpukde.mode(np.c_[z, np.full(2000, 1.7e18)], bandwidth=0.3)[1] == 1.7e18
    kde = gpukde.KDE(np.full(10, 1e17), bandwidth=0.1, method="binned")
    assert_allclose(kde.grid(11, (1e17, 1e17 + 160)).values[0], top, rtol=1e-3)
    assert_array_equal(kde.modes().locations, [1e17])


def test_a_series_is_matched_to_the_columns_by_its_labels():
    kde = gpukde.KDE(pd.DataFrame(Z, columns=["a", "b"]), bandwidth=pd.Series({"b": 2, "a": 1}))
    assert_array_equal(kde.bandwidth, [1, 2])
    assert kde.pdf(pd.Series({"b": 5, "a": 0})) == kde.pdf([0, 5])


@pytest.mark.parametrize(
    ("labelled", "plain"),
    [
        ({"period": pd.Series({"b": 24, "a": np.nan})}, {"period": (None, 24)}),
        ({"bounds": pd.DataFrame([[-9, 9], [-5, 5]], ["b", "a"])}, {"bounds": [(-5, 5), (-9, 9)]}),
        ({"extent": pd.DataFrame([[0, 2], [0, 1]], ["b", "a"])}, {"extent": [(0, 1), (0, 2)]}),
        (
            {"covariance": pd.DataFrame([[4, 1], [1, 2]], ["b", "a"], ["b", "a"])},
            {"covariance": [[2, 1], [1, 4]]},
        ),
    ],
)
def test_so_is_every_labelled_option(labelled, plain):
    frame = pd.DataFrame(Z, columns=["a", "b"])
    got, expected = (gpukde.density(frame, 16, **options) for options in (labelled, plain))
    assert_allclose(got.values, expected.values, atol=1e-3 * expected.values.max())


def test_an_accumulator_matches_labels_too():
    frame = pd.DataFrame(Z, columns=["a", "b"])
    stream = gpukde.Accumulator(pd.Series({"b": 2, "a": 1})).update(frame)
    stream.update(frame.assign(c=0, d=1)[["d", "b", "c", "a"]]).update(Z + 99)
    assert_array_equal(stream.grid().bandwidth, [1, 2])
    with pytest.raises(ValueError, match="other bandwidths"):
        stream.merge(gpukde.Accumulator([2, 1]).update(frame))


def test_grouped_rows_are_scored_in_their_order_without_a_copy():
    groups = np.arange(len(Z)) % 2
    scores = (gpukde.KDE(Z, groups=groups, copy=copy).logpdf_samples() for copy in (False, True))
    assert_allclose(*scores, atol=1e-2)
