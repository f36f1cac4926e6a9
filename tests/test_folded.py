"""Bounds and periods of many rows, whose images and slopes are taken of the bins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import gpukde
from gpukde._backends import load
from gpukde._inputs import pieces
from gpukde._lattice.folds import folded_axis, mean_distances
from gpukde._lattice.splines import binnings
from gpukde._readers import estimate

from . import naive

RNG = np.random.default_rng(0)
FLAT, FALLING, RISING = RNG.random(600), RNG.exponential(0.2, 600), RNG.beta(2.5, 2.5, 600)
MODELS = {
    "falling": (FALLING, {"bounds": [(0, None)], "bandwidth": 0.1}),
    "kinks": (RISING, {"bounds": [(0, 1)], "bandwidth": 0.1}),
    "on the bound": (np.full(600, 5.0), {"bounds": [(None, 5)], "bandwidth": 0.1}),
    "corners": (
        np.c_[FLAT, RISING],
        {"bounds": [(0, 1)] * 2, "bandwidth": 0.1, "weights": FALLING},
    ),
    "two turns": (np.c_[2 * FLAT, RISING - 0.5], {"period": [1, 1], "bandwidth": [0.05, 0.7]}),
    "many turns": (FALLING + RNG.integers(-50, 50, 600), {"period": [1], "bandwidth": 0.03}),
    "both": (
        np.c_[-FALLING, 3 * FLAT],
        {"bounds": [(None, 0), None], "period": [None, 2], "bandwidth": 0.15},
    ),
}


@pytest.fixture
def folding(monkeypatch):
    """Few rows count as many, and listing all their images fails."""
    monkeypatch.setattr(pieces, "PIECE_VALUES", 1000)
    monkeypatch.setattr(estimate.Estimate, "_few_beside_the_rows", lambda *_: True)
    monkeypatch.delattr(estimate, "with_images")


@pytest.mark.parametrize("name", MODELS)
def test_the_documented_estimator(backend, folding, name):
    compare(name, backend, 1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_a_small_tolerance(folding, name):
    compare(name, "numpy", 1e-9)


def compare(name, backend, tol):
    x, model = MODELS[name]
    exact, options = naive.Exact(x, **model), {**model, "backend": backend, "tol": tol}
    top, whole = exact.pdf(gpukde.mode(x, **options))[0], gpukde.density(x, 70, **options)
    beyond = 0.3 * np.isfinite(exact.high)
    extent = np.array([(u[20], u[-1] + more) for u, more in zip(whole.axes, beyond, strict=True)])
    cropped = gpukde.density(x, 30, extent.tolist(), **options)
    for grid in (whole, cropped):
        assert_allclose(grid.values, exact.grid(grid.axes), rtol=0, atol=tol * top)
    assert top >= (1 - 2 * tol) * exact.grid(whole.axes).max()
    box = np.clip(extent.T, exact.low, exact.high)
    assert_allclose(cropped.mass, exact.mass(*box), atol=tol)


def test_each_group_has_its_own_slopes(backend, folding):
    parts, model = [FLAT, FALLING, RISING, RISING[:40] + 3], {"bounds": [(0, 9)], "bandwidth": 0.1}
    labels = np.arange(4).repeat([*map(len, parts)])
    grid = gpukde.density(np.concatenate(parts), 90, groups=labels, backend=backend, **model)
    for part, axis, values in zip(parts, grid.axes[0], grid.values, strict=True):
        expected = naive.Exact(part, **model).grid([axis])
        assert_allclose(values, expected, rtol=0, atol=1e-3 * expected.max())


def test_slopes_are_summed_exactly_only_where_the_bins_leave_them_unsure(folding, monkeypatch):
    calls, find = [], estimate.find_mirrors
    monkeypatch.setattr(estimate, "find_mirrors", lambda *given: calls.append(1) or find(*given))
    model = {"bounds": [(0, 1)], "bandwidth": 0.05}
    gpukde.density(np.tile(FLAT, 500), backend="cpu", **model)
    assert not calls
    x, weights = np.array([0, 0.25]).repeat(300), np.array([2e-5, 1]).repeat(300)
    grid = gpukde.density(x, weights=weights, **model)
    expected = naive.Exact(x, weights=weights, **model).grid(grid.axes)
    assert calls
    assert_allclose(grid.values, expected, rtol=0, atol=1e-3 * expected.max())


def test_rows_are_checked_as_before(folding):
    with pytest.raises(ValueError, match="outside the bounds"):
        gpukde.mode(FLAT - 1e-9 - FLAT.min(), bounds=(0, 1), bandwidth=0.1)
    spoiled = np.r_[FLAT, np.nan]
    with pytest.raises(ValueError, match="1 row with a NaN"):
        gpukde.density(spoiled, period=1, bandwidth=0.1)
    grid = gpukde.density(spoiled, bounds=(0, 1), bandwidth=0.1, nan_policy="omit")
    expected = naive.Exact(FLAT, 0.1, bounds=[(0, 1)]).grid(grid.axes)
    assert_allclose(grid.values, expected, rtol=0, atol=1e-3 * expected.max())


def one_row_each(binning, x, phase):
    """The bins of rows at `x` bandwidths, a member each, and the node at which 0 lies."""
    zero = binning.order + phase
    nodes = np.arange(int(x[-1] * binning.density) + 2 * binning.order)
    return binning.shares(x[:, None] * binning.density + zero - nodes), np.full((len(x), 1), zero)


def gaussian(t):
    return np.exp(-t * t / 2)


CHOSEN = [b for error in (2e-4, 1e-7) for b in binnings(error, 2) if b.order in (4, 6, 8)]


@pytest.mark.parametrize(("slope", "period"), [(0.07, 0), (-0.4, 0), (-1, 0), (0, 3.1), (0, 7.37)])
def test_no_sample_breaks_the_bound(slope, period):
    """By linear programming, over all weights whose density nowhere exceeds 1."""
    x, u = np.linspace(0, 3 * period or 8, 250), np.arange(0, period or 9, 0.25)[:, None]
    heights = gaussian(u - x) + (1 - 2 * slope * x) * gaussian(u + x)
    if period:
        heights = sum(gaussian(u - x + turn * period) for turn in range(-4, 8))
    for binning in CHOSEN:
        bins, zero = one_row_each(binning, x, 0.3)
        nodes = np.arange(-binning.order, 3 * binning.density + binning.order) // 1
        mirrors = [] if period else [(zero, np.full(zero.shape, 2 * slope))]
        turn = np.full(zero.shape, period * binning.density)
        field = folded_axis(load("numpy"), bins, 1, binning, zero + nodes, turn, mirrors)
        for near in (0, 1, 3, 9):
            error = field @ binning.shares(u[near] * binning.density - nodes) - heights[near]
            for cost in (error / binning.error, -error / binning.error):
                worst = -linprog(
                    cost, heights * (heights > 1e-6), np.ones(len(u)), bounds=(0, 2)
                ).fun
                assert worst <= 0.96 * (1 + abs(slope)), binning


def test_the_mean_distance_lies_in_its_range():
    x = np.linspace(0, 8, 997)
    for binning in CHOSEN:
        bins, zero = one_row_each(binning, x, 0.37)
        distances = (np.arange(bins.shape[1]) - zero) / binning.density
        least, most = mean_distances(binning, bins, distances)
        assert (least <= x + 1e-12).all()
        assert (x <= most).all()
        assert (most - least)[x < 1].max() < 20 * binning.error
