"""Inputs that once misled the adaptive fit, through the public calls."""

import numpy as np
import pytest
from scipy import stats

import gpukde
from gpukde._model.adaptive import condense, search

from .test_adaptive_fit import fitted, sample_of

rng = np.random.default_rng


@pytest.mark.parametrize(
    ("rows", "seed"), [(50, 28), (100, 0), (100, 3), (100, 18), (200, 28), (500, 0)]
)
def test_a_flat_square_has_no_horns(rows, seed):
    x = rng(seed).random((rows, 2))
    (left, bottom), (right, top) = x.min(axis=0), x.max(axis=0)
    assert gpukde.KDE(x).pdf([[left, bottom], [left, top], [right, bottom], [right, top]]).max() < 2


@pytest.mark.parametrize(("rows", "seed"), [(50, 11), (200, 34), (200, 92), (500, 13), (500, 99)])
def test_rows_that_lie_close_by_chance_raise_no_horn_on_a_side(rows, seed):
    x = rng(seed).random((rows, 2))
    assert gpukde.KDE(x).pdf(x).max() < 2


def test_evenly_spaced_rows_are_flat():
    assert gpukde.KDE(np.arange(100.0)).pdf(np.arange(100)) == pytest.approx(0.01, rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_the_value_at_a_declared_bound(seed):
    kde = gpukde.KDE(rng(seed).beta(1, 3, 2000), bounds=(0, 1))
    assert kde.pdf([0.0]) == pytest.approx(3, rel=0.2)
    assert (np.diff(kde.pdf(np.linspace(0.1, 0.95, 200))) < 0).all()


@pytest.mark.parametrize("seed", [6, 18, 28])
def test_the_value_at_a_declared_corner(seed):
    x = np.c_[abs(rng(seed).normal(size=2000)), rng(seed + 50).exponential(size=2000)]
    assert gpukde.KDE(x, bounds=[(0, None)] * 2).pdf([[0, 0]]) == pytest.approx(0.8, rel=0.2)


@pytest.mark.parametrize("seed", [0, 5])
def test_a_row_and_its_image_do_not_vouch_for_each_other(seed):
    kde = gpukde.KDE(rng(seed).random((1000, 2)), bounds=[(0, 1)] * 2)
    assert kde.pdf([[0, 0], [0, 1], [1, 0], [1, 1]]) == pytest.approx(1, rel=0.2)


def test_the_bound_of_a_heavy_tail_is_binned_finely():
    x = stats.lomax(3).rvs(100_000, random_state=rng(4))
    assert gpukde.KDE(x, bounds=(0, None)).pdf([0.0]) == pytest.approx(3, rel=0.05)


def test_heaped_values_make_no_needles():
    r = rng(0)
    x = r.normal(25, 6, 1000)
    x = np.where(r.random(1000) < 0.7, x.round(), x.round(1))
    points = np.linspace(15, 35, 401)
    assert gpukde.KDE(x).pdf(points) == pytest.approx(stats.norm(25, 6).pdf(points), rel=0.2)


@pytest.mark.parametrize("d", [1, 3])
def test_the_mode_of_flags_is_the_commonest_row(d):
    assert gpukde.mode(rng(0).random((500, d)) > 0.7) == pytest.approx(0, abs=1e-3)


def test_the_grid_of_collinear_columns_adds_up():
    z = rng(0).normal(size=2000)
    grid = gpukde.density(np.c_[z, 1.8 * z + 32])
    cell = np.prod([axis[1] - axis[0] for axis in grid.axes])
    assert grid.values.sum() * cell == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("humps", "rows"), [(10, 200), (40, 2000)])
def test_a_row_of_humps_is_not_taken_for_a_flat_stretch(humps, rows):
    r = rng(0)
    kde, tops = gpukde.KDE(r.normal(r.integers(humps, size=rows), 0.2)), np.arange(humps)
    assert kde.pdf(tops).mean() > 3 * kde.pdf(tops + 0.5).mean()


def test_the_valleys_between_forty_humps_are_about_as_deep_as_by_the_fixed_rule():
    r, x = rng(0), np.linspace(-20, 60, 4001)
    rows = r.normal(r.integers(40, size=30_000), 0.2)
    truth = stats.norm(np.arange(40)[:, None], 0.2).pdf(x).mean(axis=0)
    ours, fixed = (
        ((gpukde.KDE(rows, bandwidth=rule).pdf(x) ** 0.5 - truth**0.5) ** 2).sum()
        for rule in ("auto", "fixed")
    )
    assert ours < 1.25 * fixed


def test_a_fine_cycle_shows_on_top_of_two_humps():
    r = rng(0)
    centres = (25 * r.normal(4 * (r.random(3000) < 0.3))).round()
    kde, tops = gpukde.KDE(r.normal(centres, 0.2)), np.arange(-25, 125)
    assert kde.pdf(tops).mean() > 3 * kde.pdf(tops + 0.5).mean()


def test_a_shallow_valley_in_few_rows_is_about_as_well_drawn_as_by_the_fixed_rule():
    x, errors = np.linspace(-5, 5, 501), {"auto": 0, "fixed": 0}
    truth = stats.norm([[-1], [1]], 2 / 3).pdf(x).mean(axis=0)
    for r in map(rng, range(6)):
        rows = r.normal(r.choice([-1, 1], 200), 2 / 3)
        for rule in errors:
            errors[rule] += (
                (gpukde.KDE(rows, bandwidth=rule).pdf(x) ** 0.5 - truth**0.5) ** 2
            ).sum()
    assert errors["auto"] < 1.25 * errors["fixed"]


def test_three_blobs_in_twenty_columns_keep_their_width():
    r = rng(1)
    kde = gpukde.KDE(r.uniform(-10, 10, (3, 20)).repeat(100, axis=0) + r.normal(size=(300, 20)))
    assert len(kde.modes()) == 3
    assert kde.bandwidth == pytest.approx(1, rel=0.3)


def test_more_rows_stand_for_a_larger_wide_sample(monkeypatch):
    monkeypatch.setitem(condense.__globals__, "MOST_WIDE_ROWS", 500)
    table = condense(sample_of(rng(0).normal(size=(32_000, 4))), None)
    assert table.size == pytest.approx(2000, rel=0.1)


def test_rows_that_the_search_skips_still_place_the_normals(monkeypatch):
    monkeypatch.setattr(search, "MOST_MOMENTS", 25 * 300)
    x = rng(0).normal(size=(3000, 4))
    estimate = fitted(x)
    centre = estimate.back(estimate.components[0].normal.centres.T)
    assert centre.ravel() == pytest.approx(x.mean(axis=0), abs=1e-3)
