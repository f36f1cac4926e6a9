"""`Accumulator()` with no bandwidth, against `KDE` of all the rows and against known truths."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpukde
from gpukde._model.adaptive import pool
from gpukde._model.adaptive.condense import MOST_ROWS

r = np.random.default_rng(0)
z, z2 = r.normal(size=(2, 600))


def in_parts(x, parts=5, weights=None, counts=None, **options):
    """Sorted chunks, so that no early one shows the final range, in two accumulators."""
    both = [gpukde.Accumulator(**options) for _ in range(2)]
    for number, rows in enumerate(np.array_split(np.argsort(x.reshape(len(x), -1)[:, 0]), parts)):
        own, copies = (None if given is None else given[rows] for given in (weights, counts))
        both[number % 2].update(x[rows], own, counts=copies)
    return both[0].merge(pickle.loads(pickle.dumps(both[1])))


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (np.exp(z), {"adjust": 0.7}),
        (abs(z), {"bounds": (0, None), "weights": 1e-200 * np.exp(z2)}),
        (r.vonmises(3, 2, 600), {"period": 2 * np.pi}),
        (z.round(1), {"counts": r.integers(0, 5, 600)}),
        (np.c_[z, z**2 + z2], {"counts": r.integers(1, 3, 600), "weights": np.exp(z)}),
    ],
)
def test_rows_that_are_kept_give_the_estimate_of_all_of_them(x, options):
    stream, kde = in_parts(x, **options), gpukde.KDE(x, **options)
    assert stream.pdf(x) == pytest.approx(kde.pdf(x), abs=2e-3 * kde.pdf(x).max())
    assert stream.grid(20).axes[0] == pytest.approx(kde.grid(20).axes[0])
    assert kde.pdf(stream.mode()) == pytest.approx(kde.pdf(kde.mode()), rel=0.01)


@pytest.mark.parametrize("parts", [3, 40])
def test_the_error_falls_past_the_rows_that_are_kept(parts):
    truth = stats.lognorm(1)
    stream = in_parts(truth.rvs(500_000, random_state=1), parts)
    x = np.geomspace(1e-3, 100, 2000)
    assert np.trapezoid((stream.pdf(x) ** 0.5 - truth.pdf(x) ** 0.5) ** 2, x) / 2 < 1e-5
    assert len(pickle.dumps(stream)) < 2e6


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setitem(MOST_ROWS, 2, 2000)
    monkeypatch.setitem(pool.CELLS, 2, 48)


@pytest.mark.parametrize("thickness", [0.5, 0.005])
def test_a_ridge_keeps_its_thickness_in_the_pool(little_room, thickness):
    a, b = np.random.default_rng(1).normal(size=(2, 31_000))
    x = np.c_[a, a + thickness * b]
    stream = in_parts(x[1000:], 20)
    truth = stats.norm.logpdf([a, b]).sum(axis=0)[:1000] - np.log(thickness)
    assert np.log(stream.pdf(x[:1000])).mean() == pytest.approx(truth.mean(), abs=0.02)
    assert len(pickle.dumps(stream)) < 4e5


def test_point_masses_rounding_and_a_constant_stretch_survive_the_pool():
    rng = np.random.default_rng(1)
    stream = gpukde.Accumulator().update(np.zeros(70_000))
    for _ in range(5):
        stream.update(rng.gamma(5, size=14_000))
    x = np.arange(1.0, 12)
    assert stream.pdf(x) == pytest.approx(stats.gamma(5).pdf(x) / 2, abs=0.003)
    assert stream.pdf(0) > 10
    heights, x = in_parts(rng.normal(170, 7, 200_000).round(), 9), np.linspace(160, 180, 99)
    assert heights.pdf(x) == pytest.approx(stats.norm(170, 7).pdf(x), rel=0.03)


def test_counts_with_a_bandwidth_and_bad_input():
    table = gpukde.Accumulator(0.3).update([0.0, 1, 2], [4, 1, 9], counts=[2, 3, 0]).update([3.0])
    plain = gpukde.KDE([0.0, 1, 3], weights=[8, 3, 1], bandwidth=0.3)
    assert table.pdf([0, 1, 2, 3]) == pytest.approx(plain.pdf([0, 1, 2, 3]), abs=2e-3)
    stream = gpukde.Accumulator().update(pd.DataFrame({"a": z, "b": 1.0}))
    stream.update([[5.0, 5.0]], counts=[0])
    assert repr(stream) == "Accumulator(bandwidth='auto', tol=0.001, rows=600)"
    with pytest.raises(ValueError, match="'b' is constant so far"):
        stream.grid()
    with pytest.raises(ValueError, match="whole numbers"):
        stream.update([[1.0, 2.0]], counts=[0.5])
    with pytest.raises(ValueError, match="other bandwidths"):
        stream.merge(gpukde.Accumulator(1).update([[1.0, 2.0]]))
    with pytest.raises(ValueError, match="three periodic axes"):
        gpukde.Accumulator(period=1).update(r.random((9, 3)))
