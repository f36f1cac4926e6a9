"""Pictures, conversions and reprs."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import gpukde

matplotlib.use("agg")
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["u", "v"])
LABELS = np.tile(["b", "a"], 150)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_curve_per_group_with_a_legend(ax):
    grid = gpukde.density(FRAME["u"], groups=LABELS)
    assert grid.plot(ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "density")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]
    assert_array_equal(ax.lines[1].get_xydata().T, [grid.axes[0][1], grid.values[1]])


def test_contours_enclose_their_masses(ax):
    kde = gpukde.KDE(FRAME)
    kde.grid().plot(ax, masses=(0.5, 0.9))
    assert_allclose(ax.collections[0].levels, kde.levels([0.9, 0.5]), rtol=0.01)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "v")
    with pytest.raises(ValueError, match="too little"):
        gpukde.density(FRAME, extent=(0, 0.5), bandwidth=0.3).plot(ax)
    with pytest.raises(ValueError, match="one or two dimensions"):
        gpukde.density(np.eye(3)).plot(ax)


def test_modes_histograms_and_smoothers(ax):
    modes = gpukde.KDE(FRAME).modes()
    assert_array_equal(modes.plot(ax).lines[-1].get_xydata(), modes.locations)
    counts = gpukde.histogram(FRAME["u"])
    assert_array_equal(counts.plot(ax).patches[-1].get_data().values, counts.values)
    curve = gpukde.Smoother(FRAME["u"], FRAME["v"], bandwidth=1).grid()
    assert_array_equal(curve.plot(ax).lines[-1].get_ydata(), curve.values)
    plane = gpukde.histogram(FRAME, (3, 4))
    assert_array_equal(plane.plot(ax).collections[-1].get_array(), plane.values.T)


def test_device_results_plot_and_convert(ax, device):
    grid = gpukde.density(device.put(FRAME.to_numpy()), 30)
    assert len(grid.plot(ax).collections[0].levels) == 3
    assert_array_equal(grid.to_xarray(), device.get(grid.values))
    assert repr(grid).startswith("Grid(size=(30, 30)")


def test_xarray():
    array = gpukde.density(FRAME, (40, 50), (-6, 6), groups=LABELS).to_xarray()
    assert array.dims == ("group", "u", "v")
    assert_allclose(array.sel(group="b").integrate(["u", "v"]), 1, atol=1e-3)
    grid = gpukde.marginals(FRAME)
    assert_array_equal(grid.to_xarray().sel(member="v")["x"], grid.axes[0][1])


def test_reprs():
    kde = gpukde.KDE([0.0, 10.0], bandwidth=1)
    assert repr(kde) == "KDE(n=2, d=1, kernel='gaussian', bandwidth=1)"
    assert repr(kde.grid()) == "Grid(size=(512,), extent=[(-4, 14)], bandwidth=[1], mass=1.000)"
    assert repr(kde.modes()) == "Modes(2 in 1-D, masses=[0.5, 0.5])"
    assert repr(gpukde.density(FRAME, 9, groups=LABELS)) == "Grid(groups=(2,), size=(9, 9))"


def test_xarray_keeps_columns_named_like_its_own_coordinates():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["mass", "group"])
    grid = gpukde.density(x, 8, (-1, 1), groups=np.arange(50) % 2)
    array = grid.to_xarray()
    assert array.dims == ("group_", "mass", "group")
    assert array["mass_"].values.tolist() == grid.mass.tolist()


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("how", [{"size": 16}, {"bandwidth": "fixed"}])
def test_heavy_tails_do_not_squeeze_the_picture(d, how):
    x = np.random.default_rng(0).standard_t(2, (20_000, d))
    low, high = gpukde.density(x, **how).plot(Figure().add_subplot()).get_xlim()
    assert x.min() / 5 < low < -3
    assert 3 < high < x.max() / 5


def test_a_fit_far_beyond_the_range_of_y_is_not_drawn():
    surface = gpukde.Smoother([0, 1, 2], [0, 1, 2], bandwidth=5).grid(7, (0, 6))
    (line,) = surface.plot(Figure().add_subplot()).lines
    assert_allclose(line.get_ydata(), [0, 1, 2, *[np.nan] * 4], atol=1e-2)


def test_the_value_axis_takes_the_name_of_y():
    x, y = pd.Series([0.0, 1, 2], name="carat"), pd.Series([1.0, 3, 5], name="price")
    results = {"fit": gpukde.Smoother(x, y, bandwidth=1).grid(), "mean": gpukde.regressogram(x, y)}
    for what, result in results.items():
        ax = result.plot(Figure().add_subplot())
        assert (ax.get_xlabel(), ax.get_ylabel()) == ("carat", f"price ({what})")
