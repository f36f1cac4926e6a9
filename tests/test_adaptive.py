"""Every reader of the adaptive estimate, against its formula."""

import pickle
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpukde

from .naive_adaptive import Exact

r = np.random.default_rng(0)
z, z2, z3 = r.normal(size=(3, 1500))
uniform = r.random(1500)
CASES = {
    "skewed": (np.exp(2 * z), {}),
    "tiny": (z[:12], {}),
    "flat": (uniform, {}),
    "lumps": (np.where(uniform < 0.3, 0.2 * z + 2, np.sin(3 * z) + z), {"weights": abs(z2)}),
    "narrowed": (r.exponential(size=1500), {"bounds": (0, None), "adjust": 0.5}),
    "pole": (r.beta(0.5, 0.5, 1500), {"bounds": (0, 1)}),
    "atom": (r.gamma(5, size=1500) * (uniform > 0.6), {}),
    "outlier": (np.r_[z, 1e5], {}),
    "offset": (1.7e9 + z**3, {}),
    "circle": (r.vonmises(3, 1, 1500), {"period": 2 * np.pi, "adjust": 0.8}),
    "banana": (np.c_[z, z**2 + 0.3 * z2], {}),
    "corner": (np.c_[abs(z), abs(z) * uniform], {"bounds": (0, None), "adjust": 0.9}),
    "cylinder": (np.c_[z + z2, z2][:300], {"period": (3, None), "adjust": 0.9}),
    "3-D": (np.c_[z, np.exp(z2), z * z2 + z3], {}),
    "6-D": (np.c_[z, z2, z3, z * z2, uniform, z3**2 + z][:400], {}),
}
LINES = [name for name, (x, _) in CASES.items() if x.ndim == 1]


@cache
def fitted(name, **more):
    x, options = CASES[name]
    kde = gpukde.KDE(x, **options, **more)
    return x, kde, Exact.of(kde)


def points_about(x):
    noise = np.random.default_rng(1).standard_t(2, size=x[:150].shape)
    return np.concatenate([x[:150], x[:150] + noise * stats.iqr(x, axis=0)])


@pytest.mark.parametrize(
    ("name", "how"),
    [(name, how) for name in CASES for how in ({}, {"method": "exact"})]
    + [(name, {"method": "binned", "backend": "numpy"}) for name in ("lumps", "circle", "banana")]
    + [(name, {"tol": 1e-7, "method": "binned", "backend": "numpy"}) for name in LINES],
    ids=str,
)
def test_points_keep_the_bound(name, how):
    x, kde, exact = fitted(name, **how)
    points, tol = points_about(x), 1e-8 if how == {"method": "exact"} else how.get("tol", 1e-3)
    logs = exact.logpdf(points)
    assert kde.logpdf(points) == pytest.approx(logs, abs=10 * tol, rel=1e-9)
    assert kde.pdf(points) == pytest.approx(np.exp(logs), abs=tol * np.exp(logs.max()))


@pytest.mark.parametrize("name", ["lumps", "banana"])
def test_every_back_end_gives_the_same_estimate(name, backend):
    x, options = CASES[name]
    grid = gpukde.density(x, 12, backend=backend, **options)
    truth = fitted(name)[2].pdf(np.stack(np.meshgrid(*grid.axes, indexing="ij"), axis=-1))
    assert grid.values.ravel() == pytest.approx(truth, abs=1e-3 * truth.max())


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("pole", "6-D")])
def test_the_default_grid_holds_its_mass(name):
    x, kde, _ = fitted(name)
    grid = kde.grid()
    total = grid.values
    for axis in grid.axes:
        total = np.trapezoid(total, axis, axis=0)
    assert grid.mass > (0.95 if len(x) < 100 else 0.99)
    assert total == pytest.approx(grid.mass, abs=0.02)


@pytest.mark.parametrize("name", LINES)
def test_cdf_ppf_and_probability(name):
    x, kde, exact = fitted(name)
    low, high = (side[0, 0] for side in kde._fit.estimate().domain()[0])
    points = points_about(x).clip(low, high)
    truth = exact.between(max(low, -1e30), points)
    assert kde.cdf(points) == pytest.approx(truth, abs=1e-3)
    q = np.array([0.001, 0.1, 0.5, 0.97])
    assert exact.between(max(low, -1e30), kde.ppf(q)) == pytest.approx(q, abs=1e-3)
    assert kde.probability(high=points[0]) == pytest.approx(truth[0], abs=1e-3)
    assert kde.probability() == pytest.approx(1, abs=1e-3)
    assert stats.kstest(kde.sample(4000, 0), kde.cdf).pvalue > 1e-3


@pytest.mark.parametrize("name", ["skewed", "circle", "banana", "corner", "cylinder", "6-D"])
def test_levels_and_boxes_hold_their_share_of_the_draws(name):
    x, kde, _ = fitted(name)
    draws, masses = kde.sample(10_000, 0), np.array([0.3, 0.68, 0.95])
    above = (kde.pdf(draws)[:, None] > kde.levels(masses)).mean(axis=0)
    assert above == pytest.approx(masses, abs=0.015)
    low, high = np.quantile(draws, [0.1, 0.9], axis=0)
    if x.ndim == 2:
        low[2:], high[2:] = -np.inf, np.inf
    inside = ((draws > low) & (draws < high)).reshape(len(draws), -1).all(axis=1)
    assert kde.probability(low, high) == pytest.approx(inside.mean(), abs=0.015)


@pytest.mark.parametrize("name", ["banana", "corner", "cylinder"])
def test_a_marginal_is_the_integral_over_the_other_columns(name):
    x, kde, _ = fitted(name)
    cuts = np.quantile(x[:, 1], [0.1, 0.5, 0.9])
    truth = [kde.probability(high=(None, cut)) for cut in cuts]
    assert kde.marginal(1).cdf(cuts) == pytest.approx(truth, abs=2e-3)


@pytest.mark.parametrize("name", ["tiny", "lumps", "narrowed", "banana", "6-D"])
@pytest.mark.parametrize("method", ["binned", "exact"])
def test_leaving_one_out(name, method):
    x, kde, exact = fitted(name, method=method)
    found = kde.logpdf_samples(leave_one_out=True)
    some = np.r_[np.argsort(found)[2:6], 0:8]
    assert found[some] == pytest.approx([exact.left_out(x[i]) for i in some], abs=0.01)
    assert found.mean() < kde.logpdf_samples().mean()


@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"groups": np.arange(90) % 2}, {"bandwidth": 0.5}, {"bandwidth": 0.5, "bounds": (-3, 3)}],
)
def test_a_marginal_scores_no_row_that_another_column_had_omitted(options, leave_one_out, backend):
    x = np.random.default_rng(0).uniform(-3, 3, (90, 3))
    x[[5, 3, 8], [0, 1, 2]] = np.inf, np.nan, np.nan
    kde = gpukde.KDE(x, nan_policy="omit", backend=backend, **options)
    for marginal in (kde.marginal(0), kde.marginal([0, 1]).marginal(1)):
        scores = marginal.logpdf_samples(leave_one_out)
        assert np.flatnonzero(~np.isfinite(scores)).tolist() == [3, 5, 8]
        assert np.isnan(scores[[3, 5, 8]]).all()


def test_points_that_are_not_finite_or_are_far_away():
    _, kde, _ = fitted("narrowed")
    found = kde.logpdf([np.nan, np.inf, -1, 1e30])
    assert np.isnan(found[0]) and (found[1:3] == -np.inf).all() and np.isfinite(found[3])
    assert kde.cdf([-np.inf, np.inf, np.nan]) == pytest.approx([0, 1, np.nan], nan_ok=True)
    assert kde.ppf([0, 1]).tolist() == [0, np.inf]


def test_a_member_gets_the_estimate_that_it_would_get_alone():
    parts = [np.exp(z), np.full(20, 3.0), uniform[:200]]
    labels = np.repeat(list("abc"), list(map(len, parts)))
    with pytest.warns(UserWarning, match="group 'b'"):
        kde = gpukde.KDE(np.concatenate(parts), groups=labels)
    points = np.linspace(0, 2, 9)
    assert np.isnan(kde.pdf(points)[1]).all() and kde.mode()[1] == 3
    for member in (0, 2):
        alone = gpukde.KDE(parts[member])
        assert kde.pdf(points)[member] == pytest.approx(alone.pdf(points), rel=1e-3)
        assert kde.bandwidth[member] == pytest.approx(alone.bandwidth)
        assert kde.mode()[member] == pytest.approx(alone.mode())


def test_the_bandwidth_of_a_normal_sample_is_its_spread_and_a_pickle_keeps_the_estimate():
    kde = gpukde.KDE(np.c_[z, 5 * z2])
    assert kde.bandwidth == pytest.approx([1, 5], rel=0.05)
    assert kde.pdf([0, 1]) == pickle.loads(pickle.dumps(kde)).pdf([0, 1])
    assert gpukde.bandwidth(z) == gpukde.bandwidth(z, "fixed")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("bandwidth", ["auto", "fixed", "scott", "silverman", "sj", 0.3])
def test_counts_are_repeated_rows(bandwidth, weighted):
    rng = np.random.default_rng(2)
    values, counts = np.unique(np.r_[z, 4 + z2 / 2, 30].round(1), return_counts=True)
    weights = 1e-200 * (0.5 + rng.random(len(values))) if weighted else None
    table = gpukde.KDE(values, counts=counts, weights=weights, bandwidth=bandwidth)
    raw = gpukde.KDE(
        values.repeat(counts),
        weights=weights.repeat(counts) if weighted else None,
        bandwidth=bandwidth,
    )
    assert table.pdf(values) == pytest.approx(raw.pdf(values), abs=1e-3)
    left_out = table.logpdf_samples(True).repeat(counts)
    assert left_out == pytest.approx(raw.logpdf_samples(True), abs=0.02, rel=0.01)


def test_counts_as_users_hold_them():
    values, counts = np.unique(np.r_[z, 4 + z2 / 2].round(1), return_counts=True)
    frame, truth = pd.DataFrame({"x": values, "n": counts}), gpukde.density(values.repeat(counts))
    for x, held in [
        (frame.x, frame.n.sample(frac=1, random_state=0)),
        (np.r_[values, 99], np.r_[counts, 0].tolist()),
        (da.from_array(values, 30), da.from_array(counts, 30)),
    ]:
        assert gpukde.density(x, counts=held).values == pytest.approx(truth.values, abs=1e-3)
    both = gpukde.density(
        np.tile(values, 2), counts=np.tile(counts, 2), groups=np.repeat([0, 1], len(values))
    )
    assert both.values[1] == pytest.approx(truth.values, abs=1e-3)
    for bad in (counts + 0.5, -counts, counts * np.nan, 0 * counts, counts[1:]):
        with pytest.raises(ValueError, match="counts"):
            gpukde.density(values, counts=bad)
