"""Many columns: matrix products find the same neighbours and sums as direct differences."""

import pickle

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import gpukde
from gpukde._backends import load, working
from gpukde._inputs.matrix import side_by_side
from gpukde._neighbors.search import ProductSearch
from gpukde._readers.points import density, products, wide
from gpukde.sklearn import KNeighborsClassifier
from gpukde_kernels.settings import blas_threads

from . import naive

Z = np.random.default_rng(0).standard_normal((1560, 20))
HALVES = np.arange(len(Z))[:, None] % 2
KINDS = {
    "normal": Z,
    "offset": 1e9 + Z,
    "tiny": 1e-40 * Z,
    "huge": 1e40 * Z,
    "sorted": Z[np.argsort(Z[:, 0])] * np.r_[30, np.ones(19)],
    "whole numbers": (Z > 0.5) * 1.0,
    "outliers": Z * np.where(np.arange(len(Z)) % 311, 1, 1e25)[:, None],
    "heavy tails": Z / Z[::-1, :1] ** 2,
    "clusters for float64": Z + 1e3 * HALVES,
    "clusters for neither": Z + 1e9 * HALVES,
}


def rows_and_points(kind):
    chosen = np.arange(len(Z)) % 31 == 1
    return KINDS[kind][~chosen], KINDS[kind][chosen]


@pytest.fixture(autouse=True)
def small_jobs_take_products(monkeypatch):
    """In several blocks and parts, on the host."""
    monkeypatch.setattr(wide, "LEAST_PAIRS", 0)
    monkeypatch.setattr(wide, "MOST_VALUES", 20_000)
    monkeypatch.setattr(products, "PRODUCT_POINTS", 32)
    engine = load("numpy")
    monkeypatch.setattr(engine, "costs", engine.costs._replace(portion=32 * 400))


@pytest.fixture
def summed_directly(monkeypatch):
    counts, all_rows = [], density.all_rows

    def counting(mixture, points, *arguments, **options):
        counts.append(len(points))
        return all_rows(mixture, points, *arguments, **options)

    monkeypatch.setattr(density, "all_rows", counting)
    return counts


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["normal", "heavy tails", "clusters for float64"])
def test_scores_are_within_their_bound(kind, dtype):
    x, points = rows_and_points(kind)
    made = products.Products("numpy", x[:400], np.ones(20))
    factors, own = made.place_points(points, dtype)
    ((block, scores),) = made.scores(factors, None)
    rows, points = (array.astype(np.longdouble) - made._centre for array in (x[:400], points))
    true = rows @ points.T - (rows**2).sum(axis=1)[:, None] / 2
    gamma, excess = made.gamma(dtype), scores[:400] - true
    assert (excess >= -gamma * own / 2).all()
    assert (excess <= gamma * own / 2 + 2 * gamma * block.squares[:400, None]).all()


@pytest.mark.parametrize("kind", KINDS)
def test_neighbours_are_exact(kind, backend):
    engine, (x, points) = load(backend), rows_and_points(kind)
    search, apart = ProductSearch(backend, engine.asarray(x)), cdist(points, x)
    for k in (1, 7, 300, len(x))[: 2 if backend == "cuda" else 4]:
        with working(backend):
            distances, index = map(engine.to_host, search.nearest(engine.asarray(points), k))
        assert_allclose(distances, np.sort(apart)[:, :k], rtol=1e-14)
        assert_allclose(distances, np.take_along_axis(apart, index, 1), rtol=1e-14)
        assert (np.diff(np.sort(index)) > 0).all()
    if kind not in ("outliers", "heavy tails"):
        assert (search._plain is not None) == (kind == "clusters for neither")


def test_rows_that_float32_cannot_tell_apart_are_ranked_rightly():
    radii = 1 + 1e-9 * np.arange(200)
    x = np.r_[Z[:200] / np.linalg.norm(Z[:200], axis=1)[:, None] * radii[:, None], 3 + Z[200:]]
    with working("numpy"):
        assert_array_equal(ProductSearch("numpy", x).nearest(np.zeros((1, 20)), 5)[1], [range(5)])


def test_ties_are_shared_whatever_the_order_of_the_rows():
    x, points = rows_and_points("whole numbers")
    y, apart = Z[: len(x), 0] > 0, cdist(points, x)
    radius = np.sort(apart)[:, 4:5]
    nearer, tied = apart < radius, apart == radius
    votes = nearer @ (y * 1.0) + (5 - nearer.sum(axis=1)) * (tied @ (y * 1.0)) / tied.sum(axis=1)
    for order in (slice(None), slice(None, None, -1)):
        model = pickle.loads(
            pickle.dumps(KNeighborsClassifier(5, backend="numpy").fit(x[order], y[order]))
        )
        assert_allclose(model.predict_proba(points)[:, 1], votes / 5, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_logs_keep_the_promise(kind, backend, summed_directly):
    x, points = rows_and_points(kind)
    unit = {"tiny": 1e-40, "huge": 1e40}.get(kind, 1)
    for h in (0.03, 0.5, 3)[backend == "cuda" :: 1 + (backend == "cuda")]:
        expected = logsumexp(-cdist(points, x, "sqeuclidean") / (2 * (h * unit) ** 2), axis=1)
        expected -= np.log(len(x)) + 20 * np.log(h * unit * np.sqrt(2 * np.pi))
        for tol in (1e-3, 1e-8):
            got = gpukde.KDE(x, bandwidth=h * unit, tol=tol, backend=backend).logpdf(points)
            assert_allclose(got, expected, atol=2.5 * tol, rtol=1e-14)
    if kind in ("normal", "offset", "tiny", "huge", "sorted", "whole numbers"):
        assert not summed_directly


@pytest.mark.parametrize("h", [0.1, 1])
def test_weights_absent_rows_and_leaving_one_out(h, backend, summed_directly):
    x, weights = Z[:1200].copy(), np.exp(30 * Z[:1200, 0]) * (Z[:1200, 1] > -1)
    weights[np.argsort(weights)[-2:]] = weights.max()
    x[np.flatnonzero(weights == 0)[:5]] = np.nan
    h, present = h * np.linspace(1, 2, 20), weights > 0
    kde = gpukde.KDE(x, bandwidth=h, weights=weights, backend=backend)
    exact = naive.Exact(x[present], h, weights[present])
    assert_allclose(kde.logpdf(Z[-50:]), exact.logpdf(Z[-50:]), atol=2.5e-3, rtol=0)

    x, weights = x[present], weights[present]
    terms = np.log(weights) - cdist(x / h, x / h, "sqeuclidean") / 2
    np.fill_diagonal(terms, -np.inf)
    expected = logsumexp(terms, axis=1) - np.log((weights.sum() - weights) * h.prod())
    got = kde.logpdf_samples(True)[present] + 10 * np.log(2 * np.pi)
    assert_allclose(got, expected, atol=2.5e-3, rtol=0)
    assert not summed_directly


def test_each_member_has_its_own_rows(backend, summed_directly):
    x, points = Z[:1500].reshape(3, 500, 20), np.r_[Z[-50:], Z[:2]]
    got = gpukde.KDE(x, bandwidth=0.7, backend=backend).pdf(points)
    assert_allclose(got, [naive.Exact(one, 0.7).pdf(points) for one in x], rtol=2.5e-4)
    assert not summed_directly


def test_a_gpu_that_cuts_float32_short_gets_float64(gpu, monkeypatch):
    monkeypatch.setenv("CUPY_TF32", "1")
    assert products.Products("cuda", gpu.asarray(Z)).precisions == (np.float64,)


@pytest.mark.parametrize(
    "table",
    [
        Z,
        Z[::-2],
        Z[:, ::-1],
        Z[:, 2:17],
        np.asfortranarray(Z),
        Z.astype(">f4"),
        (9 * Z).astype("i1"),
    ],
)
def test_any_layout_gives_the_same_matrix(table):
    assert_array_equal(side_by_side(load("numpy"), list(table.T)), table)
    order = np.r_[1, 0, 2 : table.shape[1]]
    assert_array_equal(side_by_side(load("numpy"), [table[:, j] for j in order]), table[:, order])


def test_later_changes_to_the_input_change_nothing():
    x, y = Z.copy(), Z[:, 0] > 0
    kde = gpukde.KDE(x, bandwidth=1, backend="numpy")
    model = KNeighborsClassifier(1, backend="numpy").fit(x, y)
    x[:] = 0
    assert_allclose(kde.logpdf(Z[:50]), naive.Exact(Z, 1).logpdf(Z[:50]), atol=2.5e-3)
    assert_array_equal(model.predict(Z[:50]), y[:50])


def test_overlapping_calls_leave_the_threads_of_blas_as_they_were():
    def threads():
        found = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        return [library["num_threads"] for library in found]

    with threadpoolctl.threadpool_limits(2, "blas"):
        before, one, other = threads(), blas_threads(1), blas_threads(8)
        one.__enter__(), other.__enter__()
        assert min(threads(), default=1) == 1
        one.__exit__(None, None, None), other.__exit__(None, None, None)
        assert threads() == before
