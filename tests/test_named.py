"""Groups by several columns, chains of draws, and options by column name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gpukde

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
