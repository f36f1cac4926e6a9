"""Groups by several columns, chains of draws, and options by column name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gpukde

from . import naive

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RNG.normal(size=120),
        "w": RNG.random(120),
        "size": pd.Categorical(np.tile(["small", "large"], 60), ["small", "large"], ordered=True),
        "year": np.tile([2024, 2023, 2023, 2023], 30),
    }
)
KEYS = TABLE[["size", "year"]]
COMBINATIONS = [("small", 2023), ("small", 2024), ("large", 2023)]


def test_each_combination_gets_the_estimate_of_its_rows(backend):
    options = {"bandwidth": 0.4, "backend": backend}
    kde = gpukde.KDE(TABLE["x"], weights=TABLE["w"], groups=KEYS, **options)
    assert kde.groups.tolist() == COMBINATIONS
    for found, (_, rows) in zip(kde.pdf([0, 1]), TABLE.groupby(["size", "year"]), strict=True):
        alone = gpukde.KDE(rows["x"], weights=rows["w"], **options)
        assert_allclose(found, alone.pdf([0, 1]), atol=1e-3)


@pytest.mark.parametrize(
    "groups",
    [
        KEYS[::-1],
        [KEYS["size"][::-1], KEYS["year"].to_numpy()],
        (KEYS["size"], KEYS["year"].tolist()),
        pa.table(KEYS),
        pl.from_pandas(KEYS).cast({"size": pl.Enum(["small", "large"])}),
    ],
    ids=["frame", "list", "tuple", "arrow", "polars"],
)
def test_holders_of_several_columns_of_labels(groups):
    grid = gpukde.density(TABLE["x"], 8, (-2, 2), groups=groups, bandwidth=1)
    assert grid.to_xarray()["group"].values.tolist() == COMBINATIONS
    alone = gpukde.density(TABLE["x"][::4], 8, (-2, 2), bandwidth=1)
    assert_allclose(grid.values[1], alone.values, atol=1e-3)


def test_labels_on_the_device(device):
    groups = [device.put(np.arange(120) % 2), device.put(KEYS["year"].to_numpy())]
    kde = gpukde.KDE(device.put(TABLE["x"].to_numpy()), groups=groups, bandwidth=1)
    assert kde.groups.tolist() == [(0, 2023), (0, 2024), (1, 2023)]


def test_a_row_that_lacks_one_of_its_labels_has_none():
    groups = [["a", None, "a", "b"], [1, 1, np.nan, 2]]
    with pytest.raises(ValueError, match="no label for 2 rows"):
        gpukde.mode([1, 2, 3, 4], groups=groups)
    assert_allclose(gpukde.mode([1, 2, 3, 4], groups=groups, nan_policy="omit"), [1, 4])
    with pytest.raises(ValueError, match="columns of one length"):
        gpukde.mode([1, 2], groups=[[1, 2], [1]])


CHAINS = xr.Dataset(
    {
        "mu": (("chain", "draw"), RNG.normal(size=(3, 40))),
        "theta": (("school", "draw", "chain"), RNG.exponential(size=(2, 40, 3))),
    },
    {"school": ["a", "b"]},
)
POOLED = pd.DataFrame(
    {"mu": CHAINS["mu"].values.ravel()}
    | {f"theta[{s}]": CHAINS["theta"].sel(school=s).values.T.ravel() for s in "ab"}
)


@pytest.mark.parametrize(
    ("chains", "plain"),
    [
        (CHAINS, POOLED),
        (xr.DataTree(CHAINS), POOLED),
        (CHAINS.stack(sample=("chain", "draw")), POOLED),
        (CHAINS["mu"], POOLED["mu"]),
        (CHAINS["theta"], POOLED.iloc[:, 1:].set_axis(["a", "b"], axis=1)),
    ],
    ids=["dataset", "tree", "stacked", "scalar", "vector"],
)
def test_chains_are_pooled(chains, plain):
    weights = xr.DataArray(TABLE["w"].to_numpy().reshape(3, 40).T, dims=("draw", "chain"))
    kde = gpukde.KDE(chains, weights=weights, bandwidth=1)
    expected = gpukde.KDE(plain, weights=TABLE["w"], bandwidth=1)
    assert kde.grid(2).names == expected.grid(2).names
    assert_allclose(kde.pdf(chains).ravel(), expected.pdf(plain))


def test_a_variable_that_is_not_of_the_chains_is_refused():
    with pytest.raises(ValueError, match="'count' lacks the chain or draw"):
        gpukde.marginals(CHAINS.assign(count=("school", [1, 2])))


def test_options_by_name():
    frame = POOLED.iloc[:, :2]
    named = gpukde.KDE(
        frame, bandwidth={"theta[a]": 1, "mu": 2}, bounds={"theta[a]": (0, None)}, period={"mu": 9}
    )
    placed = gpukde.KDE(frame, bandwidth=(2, 1), bounds=[None, (0, None)], period=(9, None))
    grid = named.grid({"theta[a]": 3, "mu": 4}, {"theta[a]": (0, 1), "mu": (2, 3)})
    assert_allclose(grid.values, placed.grid((4, 3), [(2, 3), (0, 1)]).values)
    assert gpukde.density(POOLED.to_numpy(), 4, bandwidth=1, bounds={2: (0, None)}).axes[2][0] == 0
    by_year = gpukde.KDE(TABLE["x"], groups=TABLE["year"], bandwidth={2024: 1, 2023: 2})
    assert by_year.bandwidth.tolist() == [2, 1]
    with pytest.raises(ValueError, match="bounds names 'nu', which is not among"):
        gpukde.density(frame, bounds={"nu": (0, 1)})
    with pytest.raises(ValueError, match="extent has no entry for 'mu'"):
        gpukde.density(frame, extent={"theta[a]": (0, 1)})


def test_each_marginal_has_its_own_bounds(backend):
    draws = POOLED[["theta[a]", "mu", "theta[b]"]].assign(angle=POOLED["mu"] % 3)
    bounds = {"theta[a]": (0, None), "theta[b]": (0, None)}
    widths = dict(zip(draws, [0.3, 0.005, 0.4, 0.2], strict=True))
    shared = {"weights": TABLE["w"], "backend": backend}
    grid = gpukde.marginals(draws, bounds=bounds, period={"angle": 3}, bandwidth=widths, **shared)
    assert grid.labels == tuple(draws)
    assert grid.values.shape[1] > 512
    for j, name in enumerate(draws):
        own = {"bounds": [bounds.get(name)], "period": [3 if name == "angle" else None]}
        exact = naive.Exact(draws[name], widths[name], TABLE["w"].to_numpy(), **own)
        assert_allclose(
            grid.values[j], exact.pdf(grid.axes[0][j]), atol=1e-3 * grid.values[j].max()
        )


def test_marginals_with_their_own_bounds_stay_on_the_device(device):
    grid = gpukde.marginals(device.put(POOLED.to_numpy()), 8, bandwidth=1, bounds={1: (0, None)})
    assert (device.get(grid.axes[0])[:, 0] == 0).tolist() == [False, True, False]


def test_a_constant_column_with_bounds_of_its_own_is_nan():
    with pytest.warns(UserWarning, match="In column 'fixed', x is constant"):
        grid = gpukde.marginals(CHAINS.assign(fixed=CHAINS["mu"] * 0), bounds={"fixed": (0, 1)})
    assert np.isnan(grid.mass).tolist() == [False, False, False, True]
