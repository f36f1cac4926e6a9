"""Dask input gives the in-memory result, on any scheduler, without gathering the samples."""

import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from dask.sizeof import sizeof
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import gpukde
from gpukde_kernels.cpu import threads

RNG = np.random.default_rng(0)
X = np.r_[
    np.sort(RNG.normal(size=(99_999, 2)), axis=0) * [1, -1] + 0.3 * RNG.normal(size=(99_999, 2)),
    [[1e6, 0]],
]
WEIGHTS, LABELS = RNG.random(len(X)), np.repeat(["a", "c", "b"], [70_000, 29_000, 1000])


def assert_same(got, expected):
    assert_allclose(got.axes, expected.axes, rtol=1e-6)
    assert_allclose(got.values, expected.values, rtol=0, atol=1e-3 * expected.values.max())
    assert_allclose([got.mass], [expected.mass], atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bandwidth": "silverman", "weights": 1e-200 * WEIGHTS},
        {"bandwidth": 0.1, "extent": (-1, 1)},
        {"bandwidth": 0.1, "extent": (-1, 1), "method": "exact"},
        {"bandwidth": 0.1, "kernel": "biweight"},
        {"bandwidth": "scott", "period": (3, None), "bounds": [None, (-9, 9)]},
        {"bandwidth": "silverman", "groups": LABELS},
    ],
)
def test_arrays(options):
    blocks = da.from_array(X, chunks=((30_000, 0, 69_990, 10), (1, 1)))
    assert_same(gpukde.density(blocks, 40, **options), gpukde.density(X, 40, **options))
    if "extent" not in options and "kernel" not in options:
        kde = gpukde.KDE(X, **options)
        found, best = (
            kde.pdf(mode[..., None, :]) for mode in (gpukde.mode(blocks, **options), kde.mode())
        )
        assert_allclose(found, best, rtol=3e-3)


def test_frames_with_weights_groups_and_missing_values():
    frame = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "w": WEIGHTS, "g": LABELS})
    frame.loc[5, "u"], frame.loc[7, "g"] = np.nan, None
    results = []
    for table in (dd.from_pandas(frame, npartitions=5), frame):
        table = table[table["w"] > 0.1]
        options = {"weights": table["w"], "groups": table["g"], "bandwidth": "silverman"}
        results.append(gpukde.density(table[["u", "v"]], 40, nan_policy="omit", **options))
        with pytest.raises(ValueError, match="1 row with a NaN"):
            gpukde.bandwidth(table["u"], "scott")
    assert_same(*results)
    assert (results[0].groups.tolist(), results[0].names) == (["a", "b", "c"], ("u", "v"))


def test_histograms():
    x, weights = X[:-1, 0], WEIGHTS[:-1]
    assert_array_equal(
        gpukde.histogram(da.from_array(x, chunks=9000), 50).values, np.histogram(x, 50)[0]
    )
    got = gpukde.histogram(
        da.from_array(x, chunks=9000), 9, weights=da.from_array(weights, chunks=777)
    )
    assert_allclose(got.values, np.histogram(x, 9, weights=weights)[0])


def test_device_chunks(device):
    blocks = da.from_array(X, chunks=40_000).map_blocks(device.put, meta=np.empty((0, 2)))
    with dask.config.set(scheduler="sync"):
        got = gpukde.density(blocks, 40, bandwidth="silverman", backend="cuda")
    assert_same(got, gpukde.density(X, 40, bandwidth="silverman", backend="numpy"))


def test_no_task_returns_the_samples_and_none_starts_threads(monkeypatch):
    sizes, counts = [], []
    threads_for = threads.threads_for

    def counted(nanoseconds):
        if threading.current_thread() is not threading.main_thread():
            counts.append(threads_for(1e12))
        return threads_for(nanoseconds)

    monkeypatch.setattr("gpukde_kernels.cpu.source.threads_for", counted)
    x = da.random.default_rng(0).normal(size=2_000_000, chunks=500_000)
    with Callback(
        posttask=lambda key, result, *_: "gpukde" in str(key) and sizes.append(sizeof(result))
    ):
        gpukde.density(x, backend="cpu")
        gpukde.mode(x, backend="cpu")
    assert 0 < max(sizes) < x.nbytes / 16
    assert set(counts) == {1}


@pytest.mark.parametrize(
    "call",
    [gpukde.KDE, gpukde.marginals, lambda x: gpukde.KDE(X).pdf(x), gpukde.Accumulator(1).update],
)
def test_calls_that_would_load_everything_say_so(call):
    with pytest.raises(TypeError, match="would have to load whole"):
        call(da.from_array(X))


def test_a_method_that_needs_all_the_rows_says_so(monkeypatch):
    monkeypatch.setattr("gpukde._inputs.pieces.MOST_GATHERED", 1000)
    with pytest.raises(ValueError, match="does not take Dask input"):
        gpukde.mode(da.from_array(X), kernel="uniform", bandwidth=0.1)


@pytest.mark.filterwarnings("ignore")
def test_worker_processes_and_the_loss_of_one():
    def slowly(block):
        time.sleep(0.05)
        return block

    blocks = da.from_array(X, chunks=(2500, 2)).map_blocks(slowly, meta=np.empty((0, 2)))
    options = {"bandwidth": 0.1, "extent": (-3, 3), "backend": "numpy"}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        expected = gpukde.density(X, 40, **options)
        assert_same(gpukde.density(blocks, 40, **options), expected)
        lost = []

        def close_one_mid_run():
            while not any(client.processing().values()):
                time.sleep(0.01)
            time.sleep(0.3)
            lost.append(cluster.workers[0].worker_address)
            cluster.sync(cluster.workers[0].close)

        closer = threading.Thread(target=close_one_mid_run, daemon=True)
        closer.start()
        got = gpukde.density(blocks, 40, **options)
        assert lost
        closer.join()
        assert lost[0] not in client.nthreads()
    assert_same(got, expected)


def test_a_given_covariance_in_a_cropped_extent():
    x, options = X[:-1:10], {"extent": (-1, 1), "covariance": [[0.1, 0.05], [0.05, 0.1]]}
    assert_same(
        gpukde.density(da.from_array(x, chunks=3000), 40, **options),
        gpukde.density(x, 40, **options),
    )


def test_a_covariance_matrix_reaches_into_heavy_tails():
    x = np.random.default_rng(0).standard_cauchy((50_000, 2))
    options = {"size": 100, "extent": (-500, 500), "covariance": [[0.04, 0.01], [0.01, 0.04]]}
    got, expected = (gpukde.density(one, **options) for one in (da.from_array(x, (9000, 2)), x))
    assert_allclose(got.values, expected.values, atol=1e-4)
