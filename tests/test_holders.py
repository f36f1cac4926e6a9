"""Data in any library's holder gives the result of plain arrays, or an error naming the cause."""

import io
from functools import partial

import dask.array as da
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gpukde
from gpukde import sklearn as estimators

from .holders import Sharded, Tensor

RNG = np.random.default_rng(0)
X = (16 * RNG.normal(size=(120, 2)) * [1, 3]).round() / 16  # which bfloat16 holds exactly
Y, W = (16 * np.sin(X[:, 0])).round() / 16, RNG.integers(1, 9, 120) / 2
G = (X[:, 0] > 0).astype(int)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y, "w": W, "g": G})
AB, AT = FRAME[["a", "b"]], X[:7]

# Each takes 2-D samples, a response, weights, integer labels and points.
CALLS = {
    "density": lambda x, y, w, g, at: gpukde.density(x, 8, bandwidth=1, weights=w, groups=g).values,
    "mode": lambda x, y, w, g, at: gpukde.mode(x, bandwidth=1, weights=w),
    "bandwidth": lambda x, y, w, g, at: gpukde.bandwidth(x, "scott", weights=w, groups=g),
    "marginals": lambda x, y, w, g, at: gpukde.marginals(x, 8, bandwidth=1, weights=w).values,
    "KDE": lambda x, y, w, g, at: gpukde.KDE(x, bandwidth=1, weights=w, groups=g).pdf(at),
    "Accumulator": lambda x, y, w, g, at: gpukde.Accumulator(1).update(x, w).pdf(at),
    "histogram": lambda x, y, w, g, at: gpukde.histogram(x, 4, weights=w).values,
    "regressogram": lambda x, y, w, g, at: gpukde.regressogram(x, y, 2, weights=w).values,
    "knn_density": lambda x, y, w, g, at: gpukde.knn_density(x, at, 5),
    "Smoother": lambda x, y, w, g, at: gpukde.Smoother(x, y, bandwidth=1, weights=w)(at),
    "spline": lambda x, y, w, g, at: gpukde.spline(w, y, w)([1, 2, 3]),
}
ESTIMATORS = {
    "KernelDensity": lambda x, y, w, g, at: (
        estimators.KernelDensity(1).fit(x, sample_weight=w).score_samples(at)
    ),
    "KernelRegressor": lambda x, y, w, g, at: np.r_[
        (model := estimators.KernelRegressor(1).fit(x, y, w)).predict(at), model.score(x, y, w)
    ],
    "ModeClustering": lambda x, y, w, g, at: (
        estimators.ModeClustering(1).fit(x, sample_weight=w).cluster_centers_
    ),
    "KernelClassifier": lambda x, y, w, g, at: np.append(
        (model := estimators.KernelClassifier(1).fit(x, g, w)).predict_proba(at),
        model.score(x, g, w),
    ),
    "KNeighborsClassifier": lambda x, y, w, g, at: (
        estimators.KNeighborsClassifier(9).fit(x, g, w).predict_proba(at)
    ),
    "CondensedNearestNeighbors": lambda x, y, w, g, at: (
        estimators.CondensedNearestNeighbors().fit(x, g).predict(at)
    ),
}
EVERY_CALL = CALLS | ESTIMATORS


@pytest.fixture(autouse=True)
def on_numpy(monkeypatch):
    """Holders are read before any back end is chosen."""
    monkeypatch.setenv("GPUKDE_BACKEND", "numpy")


def named(array):
    return {"a": array[:, 0], "b": array[:, 1]}


def data_array(array):
    if array.ndim == 1:
        return xr.DataArray(array, dims="row")
    return xr.DataArray(array, {"column": ["a", "b"]}, ("row", "column"))


def dataset(array):
    return data_array(array).to_dataset("column") if array.ndim == 2 else data_array(array)


HOLDERS = {
    "arrow": lambda a: pa.table(named(a)) if a.ndim == 2 else pa.array(a),
    "arrow chunks": lambda a: (
        pa.record_batch(named(a)) if a.ndim == 2 else pa.chunked_array([a[:3], a[3:]])
    ),
    "polars": lambda a: pl.DataFrame(named(a)) if a.ndim == 2 else pl.Series(a),
    "DataArray": data_array,
    "Dataset": dataset,
    "bfloat16 with gradients": lambda a: Tensor(a, "bfloat16", requires_grad=True),
    "sharded": Sharded,
}


@pytest.mark.parametrize("call", EVERY_CALL.values(), ids=EVERY_CALL)
def test_every_call_takes_every_holder(call):
    expected = call(X, Y, W, G, AT)
    for name, hold in HOLDERS.items():
        assert_allclose(call(*map(hold, (X, Y, W, G, AT))), expected, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("call", EVERY_CALL.values(), ids=EVERY_CALL)
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (pl.DataFrame(named(X)).lazy(), r"LazyFrame.*\.collect\(\)"),
        (csr_array(X), r"sparse.*\.toarray\(\)"),
        (
            xr.Dataset({"a": ("i", Y), "b": ("j", Y)}),
            "Dataset . must share one dimension|of the Dat",
        ),
    ],
)
def test_holders_that_are_refused(call, x, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(x, Y, x if call is CALLS["spline"] else W, G, AT)


@pytest.mark.parametrize("name", [name for name in EVERY_CALL if name != "spline"])
@pytest.mark.parametrize("rows", [{"frac": 1}, {"n": 90, "replace": True}])
def test_series_are_aligned_on_the_index(name, rows):
    call, some = EVERY_CALL[name], FRAME.sample(**rows, random_state=0)
    x = some[["a", "b"]]
    expected = call(x.to_numpy(), *(some[column].to_numpy() for column in "ywg"), AT)
    assert_allclose(call(x, FRAME.y, FRAME.w, FRAME.g, AB[:7]), expected, atol=1e-9)
    in_xarray = xr.DataArray(x), *(xr.DataArray(FRAME[column]) for column in "ywg")
    assert_allclose(call(*in_xarray, AT), expected, atol=1e-9)


def test_a_spline_and_a_batch_are_aligned_too():
    some = FRAME.sample(frac=1, random_state=0)
    assert_allclose(
        gpukde.spline(some.a, FRAME.y, FRAME.w)(AT[:, 0]), gpukde.spline(X[:, 0], Y, W)(AT[:, 0])
    )
    places, weights = {"set": [0, 1], "row": np.arange(60)}, W.reshape(2, 60)
    x = xr.DataArray(X.reshape(2, 60, 2), places, ("set", "row", "column"))
    turned = xr.DataArray(weights, places)[::-1, ::-1].T
    rule = partial(gpukde.bandwidth, rule="scott")
    assert_allclose(rule(x, weights=turned), rule(x.data, weights=weights))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (FRAME.w.set_axis(FRAME.index + 2), "index of weights lacks 2 of the labels of x"),
        (FRAME.w.set_axis(FRAME.index // 2), "index of weights repeats labels"),
    ],
)
def test_an_index_that_cannot_be_aligned(weights, message):
    with pytest.raises(ValueError, match=message):
        gpukde.mode(FRAME.a, weights=weights)
    same = gpukde.bandwidth(FRAME.a.set_axis(weights.index), "scott", weights=weights)
    assert same == pytest.approx(gpukde.bandwidth(X[:, 0], "scott", weights=W))


FITS = {
    "KDE": lambda x, **options: gpukde.KDE(x, **options).pdf,
    "Smoother": lambda x, **options: gpukde.Smoother(x, Y, **options),
    "Accumulator": lambda x, **options: gpukde.Accumulator(**options).update(x).pdf,
    "KernelDensity": lambda x, **options: estimators.KernelDensity(**options).fit(x).score_samples,
    "KernelClassifier": lambda x, **options: (
        estimators.KernelClassifier(**options).fit(x, G).predict_proba
    ),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_columns_are_matched_by_name(fit):
    expected, at = fit(X, bandwidth=[1, 2])(AT), data_array(AT)
    read = fit(data_array(X), bandwidth=pd.Series({"b": 2, "c": 9, "a": 1}))
    for points in (at[:, ::-1], at[:, ::-1].T, dataset(AT)[["b", "a"]], AT):
        assert_allclose(read(points), expected)
    read = fit(pd.DataFrame(X), bandwidth=xr.DataArray([2, 1], {"column": [1, 0]}))
    assert_allclose(read(pd.DataFrame(AT)[[1, 0]]), expected)
    with pytest.raises(ValueError, match=r"labels \['b', 'A'\], but the samples had \['0', '1'\]"):
        read(at.assign_coords(column=["b", "A"]))
    for labels in ("bA", "pq"):
        with pytest.raises(ValueError, match=r"bandwidth has the labels.*had \['a', 'b'\]"):
            fit(AB, bandwidth=pd.Series([2, 1], list(labels)))


def test_duplicate_names_serve_only_in_the_same_order():
    x = pd.DataFrame(np.c_[X, Y], columns=["a", "a", "b"])
    kde, other = gpukde.KDE(x, bandwidth=1), x.iloc[:, [2, 0, 1]]
    assert_allclose(kde.pdf(x), kde.pdf(x.to_numpy()))
    for call in (
        lambda: kde.pdf(other),
        lambda: kde.pdf(other.iloc[0]),
        lambda: gpukde.KDE(x, bandwidth=other.std()),
        lambda: gpukde.KDE(AB, bandwidth=1).pdf(x),
        lambda: gpukde.Accumulator(1).update(x).update(other),
        lambda: kde.grid(4).to_xarray(),
    ):
        with pytest.raises(ValueError, match="duplicate name"):
            call()


def test_limits_and_covariances_as_frames_make_them():
    limits = FRAME[["b", "a"]].agg(["min", "max"])
    for extent in (limits, limits.T, pl.from_pandas(limits)):
        found = gpukde.histogram(AB, 2, extent).edges
        assert_array_equal(found, gpukde.histogram(X, 2).edges)
    levels = FRAME.a.quantile([0.1, 0.5, 0.9])
    assert_array_equal(gpukde.histogram(FRAME.a, levels).edges[0], levels)
    turned = pl.from_pandas(FRAME[["b", "a"]].cov())
    assert_allclose(gpukde.KDE(AB, covariance=turned).covariance, AB.cov())


def test_options_labelled_by_member_or_class():
    days = pd.Series(pd.to_datetime(G, unit="D"))
    for groups in (FRAME.g, days):
        spreads = AB.groupby(groups).std()
        assert_allclose(
            gpukde.KDE(FRAME.a, groups=groups, bandwidth=spreads.a[::-1]).bandwidth, spreads.a
        )
        assert_allclose(
            gpukde.KDE(AB, groups=groups, bandwidth=spreads.iloc[::-1, ::-1]).bandwidth, spreads
        )
    grid = gpukde.marginals(data_array(X), 8, bandwidth=pd.Series({"b": 2, "a": 1}))
    assert (grid.labels, grid.bandwidth.tolist()) == (("a", "b"), [1, 2])
    model = estimators.KernelClassifier(1, priors=pd.Series({1: 0.9, 0: 0.1})).fit(X, G)
    assert_allclose(model.priors_, [0.1, 0.9])


@pytest.mark.parametrize("copies", [1, 100])  # many rows take the quick way in
def test_an_accumulator_takes_its_names_from_the_first_frame(copies):
    x = np.tile(X, (copies, 1))
    frame, plain = pd.DataFrame(named(x)), gpukde.Accumulator(1).update(x)
    stream = gpukde.Accumulator(1).update(x).update(frame).update(frame[["b", "a"]])
    stream.update(pa.array([], pa.float64())).update(dataset(X[:0]))
    assert_allclose(stream.pdf(AB[["b", "a"]]), plain.pdf(X), atol=1e-3 * plain.pdf(X).max())
    with pytest.raises(ValueError, match="cannot add the columns"):
        plain.merge(stream).merge(gpukde.Accumulator(1).update(frame[["b", "a"]]))


def masked(array):
    """With two more rows in front, of which only one value each is masked."""
    longer = np.concatenate([array[:2], array])
    longer.reshape(len(longer), -1)[:2, 0] = -999
    return np.ma.masked_equal(longer, -999)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_leave_out_masked_rows(name):
    call, (x, y, w, g) = ESTIMATORS[name], map(masked, (X, Y, W, G))
    expected = call(X, Y, W, G, AT)
    assert_allclose(call(x, y.data, w.data, g.data, AT), expected)
    frame = pd.DataFrame(named(x.data))
    if name not in ("KernelDensity", "ModeClustering"):
        assert_allclose(call(frame, y, w.data, g, AB[:7]), expected)
    if name != "CondensedNearestNeighbors":
        assert_allclose(call(x.data, y.data, w, g.data, AT), expected)
    if name != "ModeClustering":
        with pytest.raises(ValueError, match="X has masked values"):
            call(X, Y, W, G, x)


def test_fitted_rows_are_numbered_as_the_caller_s_beside_masked_ones():
    clusters, subset = estimators.ModeClustering(0.7), estimators.CondensedNearestNeighbors()
    assert_array_equal(clusters.fit_predict(masked(X)), [-1, -1, *clusters.fit_predict(X)])
    kept = subset.fit(X, G).sample_indices_
    assert_array_equal(subset.fit(masked(X), masked(G).data).sample_indices_, kept + 2)
    density = estimators.KernelDensity(1).fit(X)
    assert density.score(masked(X)) == pytest.approx(density.score(X))


WORDS = ["b", "a", None] * 2


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", np.nan] * 2,
        ("b", "a", pd.NA) * 2,
        np.ma.masked_equal(["b", "a", "?"] * 2, "?"),
        pa.array(WORDS),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (WORDS[:1], WORDS[1:])]),
        pl.Series(WORDS),
        pd.Series(WORDS),
        pd.Series(WORDS, dtype="string"),
        pd.Categorical(WORDS),
        xr.DataArray(np.array(WORDS)),
    ],
)
def test_a_missing_label_is_no_group(labels):
    x = np.array([1.0, 2, 3] * 2)
    for held in (x, da.from_array(x, 2)):
        with pytest.raises(ValueError, match="no label for 2 rows"):
            gpukde.mode(held, groups=labels)
        grid = gpukde.density(held, 3, (1, 3), bandwidth=1, groups=labels, nan_policy="omit")
        assert (grid.groups.tolist(), grid.values.argmax(axis=1).tolist()) == (["a", "b"], [1, 0])
    if not np.ma.isMaskedArray(labels):
        with pytest.raises(ValueError, match="y is missing or NaN in 2 of its rows"):
            estimators.KNeighborsClassifier(1).fit(x[:, None], labels)


def test_masked_weights_beside_a_dask_array():
    x, weights = da.from_array(masked(X).data, 50), masked(W)
    expected = gpukde.bandwidth(X, "scott", weights=W)
    assert_allclose(gpukde.bandwidth(x, "scott", weights=weights), expected)


SIZES = ["small", "unused", "medium", "large"]
ORDERED = pd.Categorical(["large", "small", "medium"] * 2, SIZES, ordered=True)


@pytest.mark.parametrize(
    "labels",
    [
        ORDERED,
        pd.Series(ORDERED),
        pd.CategoricalIndex(ORDERED),
        pl.Series(list(ORDERED), dtype=pl.Enum(SIZES)),
        pa.array(ORDERED),
        pa.chunked_array([pa.array(ORDERED[:1]), pa.array(ORDERED[1:])]),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(ORDERED))),
    ],
)
def test_ordered_categories_keep_their_order(labels):
    x = np.array([2.0, 0, 1] * 2)
    inputs = [(x, labels), (da.from_array(x, 2), labels)]
    if isinstance(labels, pd.Categorical):
        frame = dd.from_pandas(pd.DataFrame({"x": x, "g": labels}), 3)
        inputs.append((frame.x, frame.g))
    for held, groups in inputs:
        grid = gpukde.density(held, 3, (0, 2), bandwidth=1, groups=groups)
        assert grid.groups.tolist() == ["small", "medium", "large"]
        assert grid.values.argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "hold",
    [
        partial(pd.Series, dtype="Int64"),
        partial(pd.Series, dtype="int64[pyarrow]"),
        partial(pd.Series, dtype=object),
        lambda values: pd.DataFrame({"k": values}, dtype="UInt8"),
        lambda values: dd.from_pandas(pd.Series(values, dtype="Int64"), 2),
        lambda values: pa.chunked_array([pa.array(values).dictionary_encode()]),
        pl.Series,
        pa.array,
        list,
    ],
)
@pytest.mark.parametrize("missing", [[], [None]])
def test_nullable_integers_get_the_bins_of_integers(hold, missing):
    values = RNG.integers(0, 5, 500)
    found = gpukde.histogram(hold(values.tolist() + missing), nan_policy="omit")
    counts, edges = np.histogram(values, "auto")
    assert_array_equal(found.edges[0], edges)
    assert_array_equal(found.values, counts)


TIP = "tip $ as % of fare $"


@pytest.mark.parametrize(
    "result",
    [
        lambda x, y: gpukde.density(x, 16, bandwidth=1),
        lambda x, y: gpukde.KDE(x, bandwidth=1).modes(),
        lambda x, y: gpukde.regressogram(x, y, 3),
        lambda x, y: gpukde.Smoother(x, y, bandwidth=1).grid(4),
    ],
)
@pytest.mark.parametrize("d", [1, 2])
def test_names_in_plots_stay_text(result, d):
    x = pd.DataFrame(X[:, :d], columns=[TIP, f"other {TIP}"][:d])
    ax = result(x, FRAME.y.rename(TIP)).plot(plt.Figure().subplots())
    ax.figure.savefig(io.BytesIO(), format="svg")  # which fails on these names as formulas
    assert ax.get_xlabel() == TIP


@pytest.mark.parametrize("d", [1, 2])
def test_every_group_is_in_the_legend(d):
    ax = plt.Figure().subplots()
    ax.plot([0, 1], label="$x^2$")
    for labels in (["_other", TIP], ["a", "b"]):
        gpukde.density(X[:, :d], 32, bandwidth=1, groups=np.array(labels)[G]).plot(ax)
    texts = ax.get_legend().get_texts()
    assert [text.get_text() for text in texts] == ["$x^2$", "_other", TIP, "a", "b"]
    assert texts[0].get_parse_math()
    ax.figure.savefig(io.BytesIO(), format="svg")
    ax.legend().figure.savefig(io.BytesIO(), format="svg")
