"""Groups of many rows, which are summarized and binned where they lie."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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


WORDS, INDEX = LABELS["words"], np.arange(len(X))[::-1] * 2.5
HELD = {
    "pandas text": pd.Series(WORDS, INDEX),
    "pandas categories": pd.Series(WORDS, INDEX, "category"),
    "pandas nullable": pd.Series(CODES, INDEX, "Int64"),
    "pandas dates": pd.Series(CODES.astype("M8[D]"), INDEX),
    "pandas index": pd.Index(WORDS),
    "pandas frame": pd.DataFrame({"one": WORDS, "other": CODES}, INDEX),
    "Polars text": pl.Series(WORDS),
    "Polars categories": pl.Series(WORDS).cast(pl.Categorical),
    "Polars frame": pl.DataFrame({"one": WORDS, "other": CODES}),
    "Arrow": pa.chunked_array([WORDS[:1000], WORDS[1000:]]),
    "list": WORDS.tolist(),
}


@pytest.mark.parametrize("held", HELD)
def test_labels_as_users_hold_them(held):
    grid = gpukde.density(X[:, :2], 30, groups=HELD[held], bandwidth=0.4)
    check(grid, X[:, :2], None, [0.4] * 3)


@pytest.mark.parametrize("support", [{"bounds": [(0, 1), None]}, {"period": [1, None]}])
def test_a_narrow_group_is_not_binned_over_the_range_of_the_others(support, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_VALUES", 100_000)
    rng = np.random.default_rng(0)
    x, codes = rng.random((300_000, 2)), rng.integers(6, size=300_000)
    x[codes == 0, 1] *= 1e-7
    grid = gpukde.density(x, 16, groups=codes, bandwidth="scott", adjust=2, **support)
    extent = [(axis[0, 0], axis[0, -1]) for axis in grid.axes]
    alone = gpukde.density(x[codes == 0], 16, extent, bandwidth=grid.bandwidth[0], **support)
    assert_allclose(grid.values[0], alone.values, rtol=0, atol=2e-3 * alone.values.max())
