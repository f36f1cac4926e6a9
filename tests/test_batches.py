"""Each member of a batch or of groups equals the call on that member alone."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukde

from . import cases, naive


def members(d):
    kinds = ["normal", "heavy", "tied", "outlier", "far clusters", "flat"]
    sizes = [3000, 700, 90, 400, 30, 2]
    return [
        cases.sample(kind, d, n)[0] * 10.0**k
        for k, (kind, n) in enumerate(zip(kinds, sizes, strict=True))
    ]


@pytest.mark.filterwarnings("ignore:the samples span")
@pytest.mark.parametrize(
    ("d", "kernel"), [(1, "gaussian"), (2, "gaussian"), (1, "triangular"), (2, "uniform")]
)
@pytest.mark.slow_if_simulated(kernel="uniform")
def test_groups_of_unequal_size(backend, d, kernel):
    parts, rng = members(d), np.random.default_rng(0)
    labels = np.repeat(list("fedcba"), [len(part) for part in parts])
    order = rng.permutation(len(labels))
    x, labels, weights = np.concatenate(parts)[order], labels[order], rng.random(len(order))
    options = {"kernel": kernel, "backend": backend, "bandwidth": "silverman", "method": "binned"}
    kde = gpukde.KDE(x, groups=labels, weights=weights, **options)
    assert kde.groups.tolist() == list("abcdef")
    points = np.stack([part[rng.integers(len(part), size=40)] * 1.01 for part in parts[::-1]])
    grid, modes, scores = kde.grid(60), kde.mode(), kde.logpdf_samples(True)
    pdf, logpdf, shared, levels = (
        kde.pdf(points),
        kde.logpdf(points),
        kde.logpdf(points[5]),
        kde.levels(0.5),
    )
    for m, label in enumerate(kde.groups):
        own = labels == label
        assert_allclose(kde.bandwidth[m], naive.rule(x[own], "silverman", weights[own]))
        exact = naive.Exact(x[own], kde.bandwidth[m], weights[own], kernel)
        expected = exact.grid([axis[m] for axis in grid.axes])
        top = max(exact.highest(), expected.max())
        assert_allclose(grid.values[m], expected, rtol=0, atol=1e-3 * top)
        assert_allclose(pdf[m], exact.pdf(points[m]), rtol=0, atol=1e-3 * top)
        assert_allclose(logpdf[m], exact.logpdf(points[m]), atol=1e-2)
        assert_allclose(shared[m], exact.logpdf(points[5]), atol=1e-2)
        assert_allclose(scores[own][:50], exact.left_out(np.arange(own.sum())[:50]), atol=1e-2)
        assert exact.pdf(modes[m])[0] >= (0.998 if kernel == "gaussian" else 0.95) * top
        if kernel != "uniform":
            alone = gpukde.KDE(x[own], weights=weights[own], **options)
            assert_allclose(levels[m], alone.levels(0.5), rtol=0.02)
        if d == 1:
            assert_allclose(kde.cdf(points)[m], exact.cdf(points[m, :, 0]), atol=1e-3)
    if d == 1:
        assert_allclose(kde.cdf(kde.ppf([0.1, 0.6])[..., None]), [[0.1, 0.6]] * 6, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bounds": (-9, 9)},
        {"period": (20, None)},
        {"covariance": "scott"},
        {"method": "box"},
        {"method": "exact"},
    ],
)
def test_a_batch_with_two_leading_axes(backend, options):
    rng = np.random.default_rng(0)
    x, weights = (
        rng.normal(size=(2, 3, 300, 2)) * rng.uniform(0.5, 2, (2, 3, 1, 2)),
        rng.random(300),
    )
    options = {"weights": weights, "backend": backend, **options}
    kde = gpukde.KDE(x, **options)
    grid, modes = kde.grid((30, 20), (-2, 2)), kde.mode()
    assert (grid.values.shape, grid.axes[1].shape, modes.shape) == (
        (2, 3, 30, 20),
        (20,),
        (2, 3, 2),
    )
    assert kde.grid(16).axes[0].shape == (2, 3, 16)
    for index in [(0, 1), (1, 2)]:
        alone = gpukde.KDE(x[index], **options)
        expected = alone.grid((30, 20), (-2, 2))
        assert_allclose(grid.values[index], expected.values, atol=2e-3 * expected.values.max())
        assert_allclose(
            [grid.mass[index], *grid.bandwidth[index]],
            [expected.mass, *expected.bandwidth],
            rtol=4e-3,
        )
        assert_allclose(modes[index], alone.mode(), atol=0.03)


@pytest.mark.parametrize("hold", [np.asarray, np.asfortranarray, pd.DataFrame, pl.DataFrame])
def test_marginals(backend, hold):
    draws = np.random.default_rng(0).normal(size=(500, 7)) * np.arange(1, 8)
    grid = gpukde.marginals(hold(draws), bandwidth="fixed", backend=backend)
    assert (grid.values.shape, grid.axes[0].shape, grid.bandwidth.shape) == (
        (7, 512),
        (7, 512),
        (7,),
    )
    expected = naive.Exact(draws[:, 4], gpukde.bandwidth(draws[:, 4])).grid([grid.axes[0][4]])
    assert_allclose(grid.values[4], expected, atol=1e-3 * expected.max())
    given = gpukde.marginals(hold(draws), bandwidth=grid.bandwidth, backend=backend)
    assert_allclose(given.values, grid.values, atol=1e-3)


def test_members_without_a_density_are_nan_with_one_warning(backend):
    x = np.random.default_rng(0).normal(size=(4, 100, 1))
    x[1], x[3] = 0.1, np.nan
    options = {"nan_policy": "omit", "backend": backend}
    with pytest.warns(
        UserWarning, match="2 of 4 members.*member 1, column 0 is constant"
    ) as caught:
        kde = gpukde.KDE(x, **options)
        results = kde.grid().values, kde.pdf([[0.0]]), kde.logpdf_samples(), kde.levels([0.5])
    assert len(caught) == 1
    for result in results:
        assert_array_equal(np.isnan(result).all(axis=1), [False, True, False, True])
        assert np.isfinite(result[[0, 2]]).all()
    assert_allclose(kde.mode()[1:, 0], [0.1, gpukde.mode(x[2, :, 0], **options), np.nan], atol=0.01)


LABELS = {
    "integers": lambda v: v * 7 - 3,
    "huge integers": lambda v: v * 10**15,
    "floats": lambda v: v / 2,
    "text": lambda v: v.astype(str),
    "objects": lambda v: v.astype(str).astype(object),
    "dates": lambda v: v.astype("M8[D]"),
    "pandas text": lambda v: pd.Series(v.astype(str)),
    "categorical": lambda v: pd.Series(pd.Categorical(v.astype(str), ["2", "9", "1", "0"])),
    "polars text": lambda v: pl.Series(v.astype(str)),
    "polars categorical": lambda v: pl.Series(v.astype(str), dtype=pl.Categorical),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_usual_type(kind):
    codes = np.tile([2, 0, 1], 5)
    labels = LABELS[kind](codes)
    kde = gpukde.KDE(10.0 * codes, groups=labels, bandwidth=1)
    assert_allclose(kde.mode(), [0, 10, 20])
    assert_array_equal(kde.groups, np.asarray(labels)[[1, 2, 0]])


@pytest.mark.parametrize(
    "labels",
    [
        [1, None, 2],
        [1, np.nan, 2],
        pd.Series(["a", None, "b"]),
        pd.array([1, None, 2]),
        pl.Series([1, None, 2]),
    ],
)
def test_missing_labels(labels):
    with pytest.raises(ValueError, match="no label for 1 row"):
        gpukde.mode([5, 6, 7], groups=labels)
    assert_array_equal(gpukde.mode([5, 6, 7], groups=labels, nan_policy="omit"), [5, 7])


def test_groups_on_the_device(device):
    x, labels = np.arange(12.0), np.arange(12) % 3
    kde = gpukde.KDE(device.put(x), groups=device.put(labels), bandwidth=4)
    assert_allclose(device.get(kde.mode()), [4.5, 5.5, 6.5], atol=0.05)
    expected = gpukde.KDE(x, groups=labels, bandwidth=4, backend="numpy").logpdf_samples()
    assert_allclose(device.get(kde.logpdf_samples()), expected)


def test_what_a_batch_refuses():
    x = np.random.default_rng(0).normal(size=(3, 20, 2))
    with pytest.raises(ValueError, match="groups cannot be combined with a batch"):
        gpukde.density(x, groups=np.zeros(20))
    with pytest.raises(ValueError, match="sample cannot be combined with a batch"):
        gpukde.KDE(x).sample(3)
    with pytest.raises(ValueError, match="modes cannot be combined with groups"):
        gpukde.KDE(x[0], groups=np.arange(20) % 2).modes()
    with pytest.raises(ValueError, match="one list of points for all"):
        gpukde.KDE(x).pdf(x[:2])


@pytest.mark.parametrize("hold", [pl.Series, lambda values: pd.Series(values, dtype="Int64")])
def test_large_integer_labels_beside_missing_ones(hold):
    kde = gpukde.KDE(
        [1, 2, 3], groups=hold([2**62, 2**62 + 1, None]), bandwidth=1, nan_policy="omit"
    )
    assert kde.groups.tolist() == [2**62, 2**62 + 1]
