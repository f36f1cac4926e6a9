import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukde
from gpukde._lattice import stream

from . import cases, naive


@pytest.fixture(autouse=True)
def tiles_for_small_samples(monkeypatch):
    monkeypatch.setattr(stream, "CELLS_PER_ROW", 3000)
    monkeypatch.setattr(stream, "LEAST_ROWS_TO_TIDY", 100)


def check(accumulator, x, h, weights=None, tol=1e-3):
    exact = naive.Exact(x, h, weights)
    top = exact.highest()
    points = x[:200] + h * np.random.default_rng(0).normal(size=x[:200].shape)
    assert_allclose(accumulator.pdf(points), exact.pdf(points), rtol=0, atol=tol * top)
    grid = accumulator.grid([300, 50, 16][exact.d - 1])
    assert_allclose(grid.values, exact.grid(grid.axes), rtol=0, atol=tol * top)
    assert grid.mass > 0.99
    assert exact.pdf(accumulator.mode())[0] >= (1 - 2 * tol) * top


@pytest.mark.parametrize(
    "kind", ["normal", "single", "tied", "outlier", "heavy", "far clusters", "weighted"]
)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_sorted_chunks_keep_the_promise(backend, d, kind):
    x, weights, h = cases.sample(kind, d, 900)
    accumulator = gpukde.Accumulator(2 * h, backend=backend)
    for rows in np.array_split(np.argsort(x[:, 0]), 5):
        accumulator.update(x[rows], None if weights is None else weights[rows])
    check(accumulator, x, 2 * h, weights)


@pytest.mark.parametrize(("d", "tol"), [(1, 1e-1), (3, 1e-1), (1, 1e-10), (2, 1e-6), (2, 1e-10)])
def test_every_tolerance(d, tol):
    x = cases.sample("tied", d, 900)[0] + 0.37
    check(gpukde.Accumulator(0.4, tol=tol, backend="numpy").update(x), x, 0.4, tol=tol)


def test_merging_in_any_order_with_any_scale_of_weights(backend):
    x = cases.sample("outlier", 2)[0]
    scales = 1e-200, 3e-200, 1e-203
    parts = [
        gpukde.Accumulator(0.3, backend=backend).update(rows, np.full(500, scale))
        for rows, scale in zip(np.split(x, 3), scales, strict=True)
    ]
    before = parts[1].pdf(x)
    for order in ([0, 1, 2], [2, 1, 0]):
        total = gpukde.Accumulator(0.3, backend=backend)
        for index in order:
            total.merge(pickle.loads(pickle.dumps(parts[index])))
        check(total, x, 0.3, np.repeat(scales, 500))
    copy.copy(parts[0]).merge(parts[1]).update(x)
    assert_allclose(parts[1].pdf(x), before)


@pytest.mark.parametrize("size", [50, 50_000])
def test_memory_follows_the_region_and_not_the_rows(size, monkeypatch):
    monkeypatch.undo()
    rng, accumulator = np.random.default_rng(0), gpukde.Accumulator(0.2, backend="numpy")
    for _ in range(200_000 // size):
        accumulator.update(rng.standard_t(3, size))
    accumulator.update(np.full(100_000, 1e300))
    assert len(pickle.dumps(accumulator)) < 1.2e6


def test_a_rejected_chunk_changes_nothing():
    accumulator = gpukde.Accumulator(1, backend="numpy").update(np.eye(2))
    before = accumulator.grid().values
    for chunk, weights in [
        ([[0, 0], [np.nan, 1]], None),
        ([[0, 0]], [-1]),
        ([[0, 0, 0]], None),
        ([0, 0], None),
    ]:
        with pytest.raises(ValueError, match=r"NaN|negative|dimensions"):
            accumulator.update(chunk, weights)
    accumulator.update(np.empty((0, 2))).update([[5, 5]], [0])
    assert_array_equal(accumulator.grid().values, before)


def test_what_is_refused():
    one = gpukde.Accumulator(1).update([0.0])
    for other in (
        gpukde.Accumulator(2),
        gpukde.Accumulator(1, tol=0.01),
        gpukde.Accumulator(1).update([[0, 0]]),
    ):
        with pytest.raises(ValueError, match=r"cannot (merge|add)"):
            one.merge(other)
    with pytest.raises(ValueError, match="Accumulator cannot be combined with kernel"):
        gpukde.Accumulator(1, kernel="uniform")
    with pytest.raises(TypeError, match="needs a number"):
        gpukde.Accumulator("scott")
    with pytest.raises(ValueError, match="no samples yet"):
        gpukde.Accumulator(1).grid()


def test_frames_are_matched_by_name():
    frame = pd.DataFrame({"a": [1.0], "b": [9.0]})
    assert_allclose(
        gpukde.Accumulator(1).update(frame).update(frame[["b", "a"]]).mode(), [1, 9], atol=0.01
    )


def test_threads_may_share_one():
    x, accumulator = cases.sample("normal", 1)[0], gpukde.Accumulator(0.2)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(accumulator.update, np.split(x, 30)))
    check(accumulator, x, 0.2)


def test_device_and_host_chunks(device):
    x = cases.sample("outlier", 2)[0]
    accumulator = gpukde.Accumulator(0.3).update(device.put(x[::2])).update(x[1::2])
    assert_allclose(
        device.get(accumulator.pdf(x[:50])), naive.Exact(x, 0.3).pdf(x[:50]), atol=1.5e-4
    )
    assert device.get(accumulator.grid().mass) > 0.99
