"""Float32 arithmetic never shows: moments keep their digits, sums their bound, neighbours order."""

import sys

import numpy as np
import pytest
from comparisons import NUMPY, normal, rows_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gpukde
from gpukde_kernels.interface import Sums
from tests import naive

RNG = np.random.default_rng(0)
Z = RNG.normal(size=(3001, 8))
FLOAT32 = np.finfo(np.float32)

COLUMNS = {
    "normal": lambda z: z,
    "offset": lambda z: 1e6 + z,
    "negative offset": lambda z: z - 3e4,
    "just over a factor of two": lambda z: 1.5 + 0.55 * np.sin(9 * z),
    "sorted": np.sort,
    "outlier first": lambda z: np.r_[1e30, z[1:]],
    "far clusters": lambda z: z + 1e7 * (np.arange(len(z)) % 1000 == 0),
    "heavy tail": lambda z: np.exp(12 * z),
    "widest": lambda z: np.sign(z) * FLOAT32.max,
    "widest, mostly negative": lambda z: np.where(z < 2, 0.01 * abs(z) - 1, 1) * FLOAT32.max,
    "tiny": lambda z: 1e-35 * z,
    "constant": lambda z: np.full(len(z), 3e37),
    "one step apart": lambda z: 1 + FLOAT32.eps * (z > 3),
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_moments_of_float32_rows_have_nearly_all_the_digits_of_float64(gpu, column):
    x = column(normal(50_001, 1)[:, 0]).astype("f4")
    found, wide = gpu.summarize(rows_of(x[:, None], move=gpu.asarray)), x.astype(np.longdouble)
    assert (found.weight, found.low, found.high) == (len(x), x.min(), x.max())
    assert abs(found.mean - wide.mean()) <= 1e-12 * wide.std() + 1e-15 * abs(wide.mean())
    # In both, the second term is float64's own rounding of the means that are merged.
    allowed = 1e-11 * wide.var() + 1e-15 * abs(wide.mean()) * wide.std()
    assert abs(found.scatter / len(x) - wide.var()) <= allowed


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_value_costs_the_same_in_any_number_of_columns(simulated, dtype):
    from simulated_gpu import card

    def instructions(d):
        card.reset_counts()
        gpu = simulated.backend
        gpu.summarize(rows_of(normal((1 << 19) // d, d, dtype), move=gpu.asarray))
        return card.executed().total()

    assert max(instructions(16), instructions(128)) < 1.2 * instructions(2)


def near(x, h):
    """Float64 points from on top of the rows to 100,000 bandwidths away."""
    rng = np.random.default_rng(1)
    away = rng.choice([0, 0.5, 2, 8, 20, 40, 300, 1e5], (200, 1))
    return x[rng.integers(len(x), size=200)] + away * h * rng.normal(size=(200, x.shape[1]))


# Rows, bandwidth and weights.
SAMPLES = {
    "normal": (Z[:, :2], 0.1, None),
    "offset": (1e6 + Z[:, :2], 0.03, None),
    "bandwidth under a step": (1e6 + Z[:, :1], 1e-3, None),
    "far clusters": (Z[:, :2] + 2e5 * (Z[:, 2:3] > 0), 0.2, None),
    "unequal axes": (Z[:, :2] * [1e-20, 1e20], np.array([1e-21, 1e19]), None),
    "differences overflow": (np.sign(Z[:, :1]) * 3e38, 1e29, None),
    "widest": (np.sign(Z[:, :1]) * 3e38, 2e38, None),
    "points beyond float32": (np.sign(Z[:, :1]) * FLOAT32.max, 1e29, None),
    "subnormal": (1e-41 * Z[:, :1], 1e-42, None),
    "tiny weights": (Z[:, :2], 0.01, 10 ** (-100 * abs(Z[:, 2])) * (Z[:, 3] > -1)),
    "huge weights": (Z[:, :2], 0.05, 1e50 * abs(Z[:, 2])),
    "eight columns": (Z, 0.4, None),
}


@pytest.mark.parametrize(("x", "h", "weights"), SAMPLES.values(), ids=SAMPLES)
def test_exact_sums_of_float32_rows_keep_the_promise(gpu, x, h, weights):
    x, some = x.astype("f4")[:600], np.arange(100)
    model = {"bandwidth": h, "weights": None if weights is None else weights[:600]}
    kde = gpukde.KDE(x, method="exact", backend="cuda", **model)
    exact, points = naive.Exact(x.astype(float), **model), near(x, h)
    expected = exact.logpdf(points)
    assert_allclose(kde.logpdf(points), expected, rtol=1e-12, atol=2.5e-3)
    assert_allclose(kde.pdf(points), np.exp(expected), rtol=2.6e-4, atol=1e-300)
    found = kde.logpdf_samples(leave_one_out=True)[some]
    assert_allclose(found, exact.left_out(some), rtol=1e-12, atol=2.5e-3)


@pytest.mark.parametrize("noise", [1e-4, 1e-2])
@pytest.mark.parametrize("weight", [1, 1e-300, 1e300])
def test_every_sum_is_within_the_noise(gpu, monkeypatch, weight, noise):
    """Over ranges of all lengths and places, in several pieces, at every distance."""
    monkeypatch.setattr(sys.modules[f"{type(gpu).__module__}.direct"], "PIECE_BYTES", 24 * 1001)
    rng = np.random.default_rng(2)
    x, weights = (1e3 + Z[:, :2]).astype("f4"), weight * np.exp(Z[:, 2])
    lengths = np.r_[np.arange(2000) % 40, len(x), len(x)]
    first = rng.integers(0, len(x) + 1 - lengths)
    points = 1e3 + rng.normal(size=(len(first), 2)) * 10 ** rng.uniform(0, 3, (len(first), 1))
    sums = Sums(points, np.arange(len(first)) % 2, first, first + lengths, first + 3)
    width = np.array([[0.3, 0.7], [1.1, 0.9]])
    rows = rows_of(x, weights, move=gpu.asarray)
    logs, _ = gpu.direct(rows, Sums(*map(gpu.asarray, sums[:5])), width, noise=noise)
    expected, _ = NUMPY.direct(rows_of(x, weights), sums, width)
    assert_allclose(logs.get(), expected, rtol=1e-13, atol=noise)


@pytest.mark.parametrize(
    ("dtype", "tol", "narrow"), [("f4", 1e-3, True), ("f8", 1e-3, False), ("f4", 1e-6, False)]
)
def test_float64_rows_and_small_tolerances_get_float64_sums(simulated, dtype, tol, narrow):
    from simulated_gpu import card

    x = Z[:300, :2].astype(dtype)
    gpukde.KDE(x, bandwidth=0.3, method="exact", tol=tol, backend="cuda").logpdf(Z[:50, 2:4])
    assert ("add_narrow_terms" in card.launches) == narrow
    assert ("add_terms" in card.launches) != narrow


SPHERE = Z / np.linalg.norm(Z, axis=1, keepdims=True)
# Samples, and points.
SEARCHES = {
    "closer than float32 tells": (SPHERE * (1 + 1e-9 * Z[::-1, :1]), 1e-10 * Z[:5]),
    "far clusters": (Z[:, :3] + 1e7 * np.sign(Z[:, 3:4]), Z[:41, 5:] + 1e7 * np.sign(Z[:41, :1])),
    "cells near the rounding": (
        Z[:, :1] + 1e4 * (Z[:, 1:2] > 0.1),
        Z[:300, 2:3] + 1e4,
    ),
    "outlier": (np.r_[Z[:, :2], [[1e90, 0]]], Z[:40, 2:4]),
    "squares that underflow": (np.r_[Z[:, :2], [[1e37, 0]]], Z[:40, 2:4]),
    "far points": (Z[:, :2], Z[:30, 2:4] * 10.0 ** np.arange(0, 150, 5)[:, None]),
    "all equal": (np.ones((100, 2)), Z[:3, :2]),
    "very many columns": (RNG.normal(size=(20, 7000)), RNG.normal(size=(1, 7000))),
}


@pytest.mark.parametrize(("x", "points"), SEARCHES.values(), ids=SEARCHES)
def test_float32_hides_no_neighbour(gpu, x, points):
    found = gpu.neighbors(gpu.asarray(x)).nearest(gpu.asarray(points), 6)
    (distances, rows), apart = (array.get() for array in found), cdist(points, x)
    assert_allclose(distances, np.sort(apart)[:, :6], rtol=1e-14)
    assert_allclose(distances, np.take_along_axis(apart, rows, 1), rtol=1e-14)
    assert_array_equal(np.diff(np.sort(rows)) > 0, True)


def test_an_offset_or_an_outlier_leaves_the_search_in_float32(simulated):
    from simulated_gpu import card

    gpu, x, points = simulated.backend, 1e9 + np.r_[Z, np.full((1, 8), 1e20)], 1e9 + normal(256, 8)
    gpu.neighbors(gpu.asarray(x)).nearest(gpu.asarray(points), 3)
    wide = sum(hits for (*_, is_float64), hits in card.executed().items() if is_float64)
    assert wide < len(x) * len(points)


@pytest.mark.parametrize("name", ["summarize", "exact-2d", "neighbors-8d"])
def test_instruction_counts_are_under_their_ceilings(simulated, name):
    from bench.gpu_counts import CASES, count

    found = count(CASES[name])
    assert found["instructions"] > 0
    for measure, ceiling in found["ceilings"].items():
        assert found[measure] <= ceiling
