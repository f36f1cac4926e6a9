"""Groups of many rows, which are summarized and binned where they lie."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukde
from gpukde._backends import load
from gpukde._inputs import pieces
from gpukde_kernels.rows import Rows

from . import naive

RNG = np.random.default_rng(0)
X, CODES, WEIGHTS = RNG.normal(size=(3001, 3)), RNG.integers(3, size=3001), RNG.random(3001)
APART = X * (1 + CODES[:, None]) + 40 * CODES[:, None]
LABELS = {
    "from zero": CODES.astype(np.int8),
    "across a type's range": np.array([-128, 0, 127], np.int8)[CODES],
    "with gaps": np.array([3, 5, 11], np.uint64)[CODES] + (1 << 40),
    "words": np.array(["a", "b", "c"])[CODES],
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_VALUES", 4000)


def check(grid, x, weights, bandwidths, present=slice(None)):
    for code, bandwidth in enumerate(bandwidths):
        own = np.arange(len(x))[present][CODES[present] == code]
        exact = naive.Exact(x[own], bandwidth, None if weights is None else weights[own])
        expected = exact.grid([axis[code] for axis in grid.axes])
        assert_allclose(grid.values[code], expected, rtol=0, atol=1e-3 * expected.max())


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("kind", ["alike", "apart"])
def test_each_group_gets_its_own_estimate(backend, labels, kind):
    x, weights = (X[:, :2], None) if kind == "alike" else (APART[:, :2].astype("f4"), WEIGHTS)
    options = {"bandwidth": 0.4 if kind == "alike" else "scott", "method": "binned"}
    grid = gpukde.density(x, 60, groups=LABELS[labels], weights=weights, backend=backend, **options)
    assert_array_equal(grid.groups, np.unique(LABELS[labels]))
    check(grid, x, weights, grid.bandwidth)


def test_groups_that_are_binned_apart(backend):
    x = X[:, 0] * 20.0**CODES
    grid = gpukde.density(x, 500, groups=CODES, bandwidth=0.5, backend=backend, method="binned")
    check(grid, x, None, [0.5] * 3)


def test_bad_rows_and_weights(backend):
    x, options = X[:, :2].copy(), {"groups": CODES, "bandwidth": 0.4, "backend": backend}
    x[5, 0], x[2000, 1] = np.nan, np.inf
    with pytest.raises(ValueError, match="2 rows with a NaN"):
        gpukde.density(x, **options)
    with pytest.raises(ValueError, match="must not be negative"):
        gpukde.density(X[:, :2], weights=WEIGHTS - 0.01, **options)
    good = np.isfinite(x).all(axis=1)
    check(gpukde.density(x, 60, nan_policy="omit", **options), x, None, [0.4] * 3, good)
    for weights in (1.0 * good, 1e-200 * good):
        check(gpukde.density(x, 60, weights=weights, **options), x, None, [0.4] * 3, good)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("weights", [None, WEIGHTS.round(1)])
@pytest.mark.parametrize("far", [0, 1e9])
def test_the_summary_is_that_of_the_sorted_rows(d, weights, far):
    """The last code's first row comes too late to be its pivot."""
    codes = np.r_[CODES[:2000], np.full(1001, 4)].astype(np.int32)
    x = X[:, :d] + 5 + far * (codes[:, None] == 4)
    piece = Rows.of_counts(x.T, [len(x)], weights), codes
    found, expected = (load(name).summarize_coded(piece, 5) for name in ("cpu", "numpy"))
    for name, part in found._asdict().items():
        assert_allclose(part, getattr(expected, name), rtol=1e-6 if far else 1e-11, err_msg=name)
