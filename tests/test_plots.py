"""What the pictures of a grid show, and corner plots."""

import io
from dataclasses import replace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.path import Path
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gpukde
from gpukde._model.adaptive import pairs

matplotlib.use("agg")
Z, Z2 = np.random.default_rng(0).normal(size=(2, 2000))
FRAME = pd.DataFrame({"u": Z, "v": np.exp(Z2)})
LABELS = np.tile(["b", "a"], 1000)


@pytest.fixture
def ax():
    yield Figure().subplots()
    plt.close("all")


def inside(contours, level, points):
    rings = contours.allsegs[level]
    return np.logical_xor.reduce([Path(ring).contains_points(points) for ring in rings]).mean()


def test_a_filled_curve_takes_its_style(ax):
    gpukde.density(Z).plot(ax, kind="fill", c="red", lw=3, alpha=0.5, hatch="/")
    (line,), (fill,) = ax.lines, ax.collections
    assert (line.get_color(), line.get_linewidth(), line.get_alpha()) == ("red", 3, None)
    assert (tuple(fill.get_facecolor()[0]), fill.get_hatch()) == ((1, 0, 0, 0.5), "/")
    assert ax.get_ylim()[0] == 0


@pytest.mark.parametrize(("d", "kind"), [(1, "line"), (1, "fill"), (2, "fill"), (2, "heat")])
def test_overlays_widen_the_view_but_keep_set_limits(ax, d, kind):
    x = np.c_[Z, Z2][:, :d]
    near, far = gpukde.density(x), gpukde.density(10 + x / 4)
    assert 2 < near.plot(ax, kind=kind).get_xlim()[1] < 5
    low, high = far.plot(ax, kind=kind).get_xlim()
    assert -5 < low < -2 < 10.5 < high < 12
    assert ax.get_ylim()[1] > (1.5 if d == 1 else 10.5)
    ax.set_xlim(0, 1)
    assert near.plot(ax, kind=kind).get_xlim() == (0, 1)


def test_a_given_extent_is_shown_whole_and_its_contours_are_the_whole_density_s(ax):
    assert gpukde.density(Z, extent=(-20, 20)).plot(ax).get_xlim() == pytest.approx((-22, 22))
    kde = gpukde.KDE(FRAME)
    contours = kde.grid(8, extent=(0, 0.5)).plot(Figure().subplots(), (0.5, 0.9)).collections[0]
    assert_allclose(contours.levels, kde.levels([0.9, 0.5]), rtol=0.02)


@pytest.mark.parametrize("bandwidth", ["auto", 0.05])
def test_a_logarithmic_axis_shows_the_density_per_decade(ax, bandwidth):
    kde = gpukde.KDE(np.exp(Z), bandwidth=bandwidth)
    x, y = kde.grid().plot(ax, log=True).lines[0].get_data()
    assert (ax.get_xscale(), ax.get_ylabel()) == ("log", "density per decade")
    assert np.trapezoid(y, np.log10(x)) == pytest.approx(1, abs=0.02)
    assert_allclose(y, kde.pdf(x) * x * np.log(10), atol=0.03)
    assert_array_equal(kde.grid().plot(ax).lines[1].get_ydata(), y)  # an overlay follows


def test_modes_lie_on_a_logarithmic_curve_and_lost_mass_is_told(ax):
    kde = gpukde.KDE(np.exp(Z / 2), bandwidth=0.2)
    curve, marks = kde.modes().plot(kde.grid().plot(ax, log=True)).lines
    assert_allclose(marks.get_ydata(), np.interp(marks.get_xdata(), *curve.get_data()), rtol=0.01)
    with pytest.warns(UserWarning, match="5.% of the density is not above 0"):
        gpukde.density(Z).plot(ax)
    with pytest.raises(ValueError, match="needs positive values"):
        gpukde.density(Z - 100).plot(ax)


def test_a_point_mass_and_a_pole_do_not_flatten_the_picture(ax):
    rng = np.random.default_rng(0)
    grid = gpukde.density(rng.gamma(5, size=3000) * (rng.random(3000) > 0.6))
    x, y = grid.plot(ax).lines[0].get_data()
    assert ax.get_ylim()[1] == pytest.approx(0.4 * stats.gamma(5).pdf(4), rel=0.25)
    assert np.trapezoid(y[x < 0.3], x[x < 0.3]) == pytest.approx(0.6, abs=0.03)
    pole = gpukde.density(rng.gamma(0.5, size=3000)).plot(Figure().subplots())
    assert 1 < pole.get_ylim()[1] < 5 < pole.lines[0].get_ydata().max()


def test_the_curve_beside_a_point_mass_is_accurate_on_its_own_scale(ax):
    rng = np.random.default_rng(0)
    kde = gpukde.KDE(np.r_[np.zeros(9000), rng.laplace(5, size=2000), rng.normal(9, 2, 1000)])
    x, y = kde.grid().plot(ax).lines[0].get_data()
    assert_allclose(y, np.exp(kde.logpdf(x)), rtol=0.015)


def test_far_clusters_both_show(ax):
    with pytest.warns(UserWarning, match="too many bandwidths"):
        grid = gpukde.density(np.r_[Z, Z2 + 2e6])
    x, y = grid.plot(ax).lines[0].get_data()
    assert_allclose([y[x < 10].max(), y[x > 10].max(), ax.get_ylim()[1]], 0.2, rtol=0.12)
    assert ax.get_xlim()[1] > 2e6


def test_changed_values_are_drawn_as_they_are(ax):
    grid = gpukde.density(np.exp(Z), 50)
    counts = replace(grid, values=2000 * grid.values)
    assert_array_equal(counts.plot(ax).lines[0].get_ydata(), counts.values)


@pytest.mark.parametrize("bandwidth", ["auto", "fixed"])
def test_a_band_is_shaded(ax, bandwidth):
    grid = gpukde.density(Z, bandwidth=bandwidth, confidence=0.95)
    (shade,) = grid.plot(ax).collections
    assert shade.get_paths()[0].vertices[:, 1].max() == pytest.approx(grid.upper.max(), rel=0.01)
    assert ax.get_ylim()[1] > grid.upper.max()


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates(ax, zone):
    dates = pd.Series(pd.Timestamp("2024-03-01", tz=zone) + pd.to_timedelta(np.exp(Z / 2), "D"))
    kde = gpukde.KDE(dates)
    x, y = kde.grid(16).plot(ax, kind="fill").lines[0].get_data()
    assert x[y.argmax()] - date2num(dates.min()) == pytest.approx(
        0.78 - np.exp(Z.min() / 2), abs=0.1
    )
    assert (np.trapezoid(y, x), ax.get_ylabel()) == (pytest.approx(1, abs=0.01), "density per day")
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert "Mar" in ax.xaxis.get_offset_text().get_text()
    both = gpukde.KDE(pd.DataFrame({"u": Z2, "when": dates}), bandwidth="scott")
    plane = both.modes().plot(both.grid().plot(Figure().subplots(), kind="fill"))
    assert plane.get_ylim()[0] < plane.lines[-1].get_ydata()[0] < plane.get_ylim()[1] < x[-1]
    assert plane.get_ylabel() == "when"
    with pytest.raises(ValueError, match="dates cannot"):
        kde.grid().plot(ax, log=True)


def test_durations_keep_the_first_plot_s_unit(ax):
    for minutes in (30, 600):
        gpukde.density(pd.Series(pd.to_timedelta(minutes + Z, "m"), name="wait")).plot(ax)
        x, y = ax.lines[-1].get_data()
        assert_allclose([x[y.argmax()] - minutes, y.max()], [0, 0.4], atol=0.05)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("wait (minutes)", "density per minute")


def test_ridges_and_violins_put_each_group_at_its_label(ax):
    grid = gpukde.density(pd.Series(Z + 10 * (LABELS == "b"), name="u"), groups=LABELS)
    grid.plot(ax, kind="ridge", cmap="viridis")
    assert ([text.get_text() for text in ax.get_yticklabels()], ax.get_xlabel()) == (
        ["a", "b"],
        "u",
    )
    for line, row, centre in zip(ax.lines, ax.get_yticks(), (0, 10), strict=True):
        x, y = line.get_data()
        assert_allclose([x[y.argmax()], y.min()], [centre, row], atol=0.1)
    ax = grid.plot(Figure().subplots(), kind="violin", color="red")
    assert ([text.get_text() for text in ax.get_xticklabels()], ax.get_ylabel()) == (
        ["a", "b"],
        "u",
    )
    assert_allclose(ax.lines[2].get_xydata(), [[1, 9.33], [1, 10.67]], atol=0.1)
    assert tuple(ax.collections[0].get_facecolor()[0][:3]) == to_rgb("red")


def test_a_panel_per_member(ax):
    panels = gpukde.marginals(FRAME).plot(kind="panels", log="v")
    assert [(p.get_xlabel(), p.get_xscale()) for p in panels] == [("u", "linear"), ("v", "log")]
    grid, panels = gpukde.density(FRAME, 20, groups=LABELS), Figure().subplots(1, 2)
    assert [panel.get_title() for panel in grid.plot(panels, kind="heat")] == ["a", "b"]
    for call, cause in [
        (lambda: grid.plot(panels[:1]), "a panel for each of 2"),
        (lambda: grid.plot(ax, kind="heat"), "hide each other"),
        (lambda: grid.plot(ax, kind="ridge"), "in 2-D, must be one of"),
        (lambda: grid.plot(ax, log="w"), "log names 'w'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_heat_map_shows_the_density(ax):
    kde = gpukde.KDE(np.c_[np.exp(Z / 2), Z**2 + Z2])
    (mesh,) = kde.grid(8).plot(ax, kind="heat", cmap="magma").collections
    expected = kde.pdf(mesh.get_coordinates()[::5, ::5].reshape(-1, 2))
    assert_allclose(mesh.get_array()[::5, ::5].ravel(), expected, atol=4e-3 * expected.max())
    assert mesh.get_cmap().name == "magma"


def test_contours_on_a_sphere_enclose_their_masses(ax):
    kde = gpukde.KDE(np.c_[10 * Z, 50 + 9 * Z2.clip(max=4)], sphere=6371, bandwidth=500)
    levels = kde.grid().plot(ax, (0.5, 0.9)).collections[0].levels
    assert_allclose(levels, kde.levels([0.9, 0.5]), rtol=0.02)


def test_corner_contours_hold_their_masses():
    def draw(n, seed):
        z = np.random.default_rng(seed).normal(size=(3, n))
        return pd.DataFrame({"mu": z[0], "tau": np.exp(z[1]), "bent": z[0] ** 2 + z[2] / 2})

    figure, fresh = gpukde.corner(draw(10_000, 0), figure=Figure(), log="tau"), draw(40_000, 1)
    assert [ax.get_xlabel() for ax in figure.axes[3:]] == list(fresh)
    for place, pair in {1: ["mu", "tau"], 3: ["mu", "bent"], 4: ["tau", "bent"]}.items():
        held = [inside(figure.axes[place].collections[1], k, fresh[pair]) for k in (0, 1)]
        assert_allclose(held, [0.95, 0.68], atol=0.01)
    assert_allclose(figure.axes[1].get_ylim(), figure.axes[2].get_xlim())
    assert figure.axes[1].get_yscale() == figure.axes[4].get_xscale() == "log"


def test_a_large_corner_reads_each_column_once(backend, monkeypatch):
    def draw(n, rng):
        z = rng.normal(size=(3, n))
        return np.c_[z[0], np.exp((z[0] + z[1]) / 3), z[0] + z[2] / 20]  # ends with a thin ridge

    tables, paired = [], pairs.paired
    monkeypatch.setattr(pairs, "paired", lambda *both: tables.append(paired(*both)) or tables[-1])
    monkeypatch.setitem(pairs.MOST_ROWS, 2, 1 << 15)
    rng = np.random.default_rng(0)
    draws, fresh = draw(40_000, rng), draw(40_000, rng)
    weights, fresh = rng.random(40_000) * (draws[:, 0] < 1), fresh[fresh[:, 0] < 1]
    figure = gpukde.corner(draws, figure=Figure(), weights=weights, backend=backend)
    assert [table is not None for table in tables] == [True, True, False]
    for place, pair in {1: [0, 1], 3: [0, 2], 4: [1, 2]}.items():
        held = [inside(figure.axes[place].collections[1], k, fresh[:, pair]) for k in (0, 1)]
        assert_allclose(held, [0.95, 0.68], atol=0.01)


def test_corner_takes_chains_counts_and_bounds_and_draws_over_itself():
    xarray = pytest.importorskip("xarray")
    u, v, counts = Z[:400], abs(Z2[:400]), 1 + (Z[:400] > 0)
    chains = xarray.Dataset(
        {k: (("chain", "draw"), x.reshape(4, -1)) for k, x in [("u", u), ("v", v)]}
    )
    how = {"bounds": {"v": (0, None)}, "bandwidth": 0.3}
    figure = gpukde.corner(chains, figure=Figure(), counts=counts, label="one", **how)
    repeated = pd.DataFrame({"u": u, "v": v}).iloc[np.arange(400).repeat(counts)]
    assert gpukde.corner(repeated, figure=figure, kind="line", label="two", **how) is figure
    first, second = figure.axes[2].lines
    assert_allclose(first.get_xydata(), second.get_xydata(), atol=2e-3)
    assert first.get_xdata()[0] == 0
    assert first.get_color() != second.get_color() == figure.axes[1].lines[1].get_color()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["one", "two"]
    with pytest.raises(ValueError, match="same columns"):
        gpukde.corner(repeated[["v", "u"]], figure=figure)


def test_corner_leaves_a_constant_column_blank_and_wraps_a_period(ax):
    draws = np.c_[Z, np.ones(2000), Z2 % (2 * np.pi)]
    with pytest.warns(UserWarning, match="constant") as told:
        figure = gpukde.corner(draws, period={2: 2 * np.pi}, weights=1 + abs(Z2))
    assert len(told) == 1
    assert [bool(panel.collections) for panel in figure.axes] == [1, 0, 0, 1, 0, 1]
    y = figure.axes[5].lines[0].get_ydata()
    assert y[0] == pytest.approx(y[-1], rel=0.01)
    with pytest.raises(ValueError, match="too many"):
        gpukde.corner(np.ones((100, 40)))
