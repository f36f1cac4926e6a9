import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukde
from gpukde._lattice import sparse, stream

from . import cases, naive


@pytest.fixture(autouse=True)
def tiles_for_small_samples(monkeypatch):
    monkeypatch.setattr(stream, "HOT_CELLS_PER_ROW", 3000)
    monkeypatch.setattr(stream, "LEAST_ROWS_TO_TIDY", 100)


def check(accumulator, x, h, weights=None, tol=1e-3, **support):
    exact = naive.Exact(x, h, weights, **support)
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


def in_parts(x, weights, *width, **options):
    """Sorted chunks, so that no early slope at a bound is the final one, in two accumulators."""
    parts = [gpukde.Accumulator(*width, **options) for _ in range(2)]
    for number, rows in enumerate(np.array_split(np.argsort(x[:, 0]), 5)):
        parts[number % 2].update(x[rows], None if weights is None else weights[rows])
    return parts[0].merge(pickle.loads(pickle.dumps(parts[1])))


@pytest.fixture(params=["binned", "loose"])
def stored(request, monkeypatch):
    if request.param == "binned":
        tidied = stream.Stream.tidied
        monkeypatch.setattr(stream.Stream, "tidied", lambda self, crowd: tidied(self, 1))
    else:
        monkeypatch.undo()


SUPPORTS = {
    "rising": (lambda z: abs(z[:, :1] + 2), {"bounds": [(0, None)]}),
    "falling": (lambda z: -(z[:, :1] ** 2), {"bounds": [(None, 0)]}),
    "narrow": (lambda z: 0.05 * z[:, :1] % 0.1, {"bounds": [(0, 0.1)]}),
    "rounded": (lambda z: np.c_[abs(z[:, 0] + 2).round(1), z[:, 1]], {"bounds": [(0, None), None]}),
    "corner": (lambda z: 7 + abs(z[:, :2] + [1, 0]), {"bounds": [(7, None), (7, 12)]}),
    "centred": (lambda z: (z[:, :1] + 6) % 6 - 3, {"period": [6]}),
    "torus": (lambda z: z[:, :2] + 0.2, {"period": [2, 8]}),
    "cylinder": (
        lambda z: np.c_[z[:, :2], abs(z[:, 2] + 1)],
        {"period": [None, 4, None], "bounds": [None, None, (0, None)]},
    ),
}


@pytest.mark.parametrize(("change", "support"), SUPPORTS.values(), ids=SUPPORTS)
def test_bounds_and_periods(stored, change, support):
    z, weights, _ = cases.sample("weighted", 3, 300)
    x = change(z)
    accumulator = in_parts(x, weights, 0.4, **support, backend="numpy")
    check(accumulator, x, 0.4, weights, **support)
    whole = gpukde.KDE(x, weights=weights, bandwidth=0.4, **support, backend="numpy")
    for grid in ((), (9, (x.mean() - 0.7, x.mean() + 0.6))):
        ours, theirs = accumulator.grid(*grid), whole.grid(*grid)
        assert_allclose(ours.mass, theirs.mass, atol=1e-3)
        assert_allclose(np.hstack(ours.axes), np.hstack(theirs.axes))
        assert_allclose(ours.values, theirs.values, atol=2e-3 * theirs.values.max())


@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-7])
@pytest.mark.parametrize("kink", [0.5, 0.62, 1.0, 1.9])
def test_ties_on_the_kink_of_the_image_weights(stored, kink, tol):
    # Rows at 0, on the kink and at 2.5 bandwidths, of which the last set the slope to 1 / (2 kink).
    x, mean = np.array([0, kink, 2.5]), np.sqrt(2 / np.pi) + (1 - 2 / np.pi) / (2 * kink)
    pulls = np.array([0.3, 1, 0]) * np.exp(-(x**2) / 2) * (x - mean)
    weights = np.array([0.3, 1, -pulls.sum() / np.exp(-3.125) / (2.5 - mean)])
    if weights[2] < 0:
        weights = np.array([np.exp(-(kink**2) / 2) * (kink - mean) / mean, 1, 0])
    x, weights = x.repeat(100)[:, None], weights.repeat(100)
    accumulator = in_parts(x, weights, 1, bounds=(0, None), tol=tol, backend="numpy")
    check(accumulator, x, 1, weights, tol, bounds=[(0, None)])


def test_the_options_on_every_back_end(backend):
    x = abs(cases.sample("normal", 2, 300)[0] + 1)
    support = {"bounds": [(0, None), None], "period": [None, 3]}
    check(in_parts(x, None, 0.4, **support, backend=backend), x, 0.4, **support)
    sheared = in_parts(x, None, covariance=0.16 * np.eye(2), backend=backend)
    check(sheared, x, 0.4)


def test_memory_near_a_bound_does_not_follow_the_rows(monkeypatch):
    monkeypatch.setattr(stream, "LEAST_ROWS_TO_TIDY", 10_000)
    x, bounds = np.random.default_rng(0).triangular(0, 1, 1, (100_000, 2)), [(0, None), None]
    accumulator = gpukde.Accumulator(0.4, bounds=bounds, backend="numpy")
    for chunk in np.split(x, 10):
        assert len(pickle.dumps(accumulator.update(chunk))) < x.nbytes / 4
    grid = accumulator.grid(6, (0, 1))
    exact = naive.Exact(x, 0.4, bounds=bounds).grid(grid.axes)
    assert_allclose(grid.values, exact, atol=1e-3 * exact.max())


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_covariance(d):
    x = 1e4 + cases.sample("outlier", d, 400)[0] @ np.tril(np.ones((d, d))).T
    covariance = (0.08 * np.eye(d) + 0.12) / 4
    accumulator = in_parts(x, None, covariance=covariance, adjust=2, backend="numpy")
    lower = np.linalg.cholesky(4 * covariance)
    exact = naive.Exact(np.linalg.solve(lower, x.T).T, 1)

    def pdf(points):
        return exact.pdf(np.linalg.solve(lower, points.reshape(-1, d).T).T) / np.linalg.det(lower)

    top, grid = exact.highest() / np.linalg.det(lower), accumulator.grid(8, (9998, 10002))
    nodes = np.stack(np.meshgrid(*grid.axes, indexing="ij"), axis=-1)
    assert_allclose(grid.values.ravel(), pdf(nodes), atol=1e-3 * top)
    assert_allclose(accumulator.pdf(x), pdf(x), atol=1e-3 * top)
    assert pdf(accumulator.mode())[0] >= (1 - 2e-3) * top
    whole = gpukde.density(x, 8, (9998, 10002), covariance=4 * covariance, backend="numpy")
    assert_allclose(grid.mass, whole.mass, atol=0.01)


def test_more_tiles_than_fields_can_be_kept_for(monkeypatch):
    monkeypatch.setattr(sparse, "fields_that_fit", lambda *_: 2)
    x = cases.sample("flat", 2, 600)[0]
    check(gpukde.Accumulator(0.25, backend="numpy").update(x), x, 0.25)


@pytest.mark.parametrize("options", [{}, {"bounds": (0, None)}, {"covariance": np.eye(2) + 1}])
def test_points_that_are_missing_or_endless(options):
    accumulator = gpukde.Accumulator(
        **options, **{} if "covariance" in options else {"bandwidth": 1}
    )
    found = accumulator.update(np.eye(2)).pdf([[np.nan, -1], [np.inf, 1], [1, -np.inf]])
    assert_array_equal(found, [np.nan, 0, 0])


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
        gpukde.Accumulator(2).update([0.0]),
        gpukde.Accumulator(1, tol=0.01).update([0.0]),
        gpukde.Accumulator(1, bounds=(0, None)).update([0.0]),
        gpukde.Accumulator(1, period=9).update([0.0]),
        gpukde.Accumulator(1).update([[0, 0]]),
    ):
        with pytest.raises(ValueError, match=r"cannot (merge|add)"):
            one.merge(other)
    with pytest.raises(ValueError, match="other bounds or periods"):
        gpukde.Accumulator(1, bounds=(0, 5)).merge(one)
    with pytest.raises(ValueError, match="outside the bounds"):
        gpukde.Accumulator(1, bounds=(0, 5)).update([6.0])
    with pytest.raises(ValueError, match="positive definite"):
        gpukde.Accumulator(covariance=[[1, 2], [2, 1]])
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


@pytest.mark.parametrize(("d", "chunks"), [(1, 2), (1, 200), (2, 20)])
def test_copies_are_recognised_across_chunks(d, chunks):
    rng, accumulator = np.random.default_rng(0), gpukde.Accumulator()
    rows = rng.normal(size=(300, d))
    index = rng.integers(300, size=200_000)
    for chunk in np.array_split(rows[index], chunks):
        accumulator.update(chunk)
    whole = gpukde.KDE(rows, counts=np.bincount(index))
    assert_allclose(accumulator.pdf(rows), whole.pdf(rows), atol=1e-3)


def test_bandwidths_by_name():
    accumulator = gpukde.Accumulator({"b": 3, "a": 0.2})
    assert "{'b': 3.0, 'a': 0.2}" in repr(accumulator)
    with pytest.raises(ValueError, match="names 'b'"):
        accumulator.update(pd.DataFrame({"a": [1.0], "c": [9.0]}))
    accumulator.update(pd.DataFrame({"a": [1.0], "b": [9.0]}))
    assert_allclose(accumulator.grid().bandwidth, [0.2, 3])
    with pytest.raises(ValueError, match="positive"):
        gpukde.Accumulator({"a": -1})
