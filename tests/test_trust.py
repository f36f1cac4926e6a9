"""The envelope that tells `logpdf` where its field may be believed: wide enough, and no wider."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpukde
from gpukde._backends import load
from gpukde._lattice import field
from gpukde._lattice.splines import Binning, binnings
from gpukde._model.kernels import GAUSSIAN, KERNELS
from gpukde._readers.points import kinked, trust
from gpukde._readers.points.density import PointDensity
from gpukde._readers.points.queries import Queries

from . import naive

TOLS = [1e-3, 1e-5, 1e-7, 1e-8, 1e-9, 1e-10]


def every_binning(monkeypatch, tol, d):
    """Make the planner choose each in turn."""
    for binning in binnings(trust.BINNING_SHARE * tol / d, 2):
        if binning.order >= 4:
            monkeypatch.setattr(field, "plan_field", lambda *_, binning=binning: (0, binning))
            yield binning


def settled_heights(density, points, relative, backend):
    """NaN where a point is left to the exact sums."""
    engine = load(backend)
    with density.mixture.sample.working():
        found = density.heights(Queries.of_points(engine, points), relative)
    values, settled = map(engine.to_host, found)
    assert np.isfinite(values[settled]).all()
    return np.where(settled, values, np.nan)


def heights(x, points, tol, weights=None):
    kde = gpukde.KDE(x, bandwidth=1, weights=weights, tol=tol, method="binned", backend="numpy")
    return settled_heights(kde._fit.estimate().points(), points, True, "numpy")


def reach_among(rows, tol):
    """More rows put the filter's end further out, and leave less to spare before it."""
    return GAUSSIAN.reach(0.002 * tol / rows)


@pytest.mark.parametrize("tol", [1e-1, *TOLS])
@pytest.mark.parametrize("rows", [1, 1e9])
@pytest.mark.parametrize("d", [1, 2])
def test_the_envelope_covers_the_error_of_one_row_everywhere(monkeypatch, d, rows, tol):
    """Errors and envelopes add up over rows, so this bounds every sample."""
    backend, rng = load("numpy"), np.random.default_rng(0)
    points = rng.normal(size=(1500, d))
    points *= rng.uniform(0, 19, (len(points), 1)) / np.linalg.norm(points, axis=1, keepdims=True)
    for binning in every_binning(monkeypatch, tol, d):
        for x in rng.random((3 if binning.density**d < 100 else 0, 1, d)):
            mixture = gpukde.KDE(x, bandwidth=1, backend="numpy")._fit.estimate().points().mixture
            window = np.full((1, d), -16.0), np.full((1, d), 17.0)
            ((_, tiles, _),) = field.binned_windows(mixture, window, binning.error)
            built, error = trust.field_and_error(
                backend, tiles, binning, reach_among(rows, tol), np.ones(1), 20
            )
            where = Queries.of_points(backend, x + points).rows
            exact = np.exp(-0.5 * (points**2).sum(axis=1))
            allowed = built._replace(coefficients=error).at(backend, where)
            errors = abs(built.at(backend, where) - exact)
            assert (errors <= allowed)[allowed > 0].all(), binning.order  # 0 is off the lattice


@pytest.mark.parametrize("tol", [1e-1, *TOLS])
@pytest.mark.parametrize("d", [1, 2])
def test_what_a_field_answers_beside_a_heavy_row_is_right(monkeypatch, d, tol):
    """The worst case: the row's error is all that there is, against a background of any level."""
    line, along = np.arange(-20.0, 21), np.arange(0, 18, 0.03)
    points = np.outer(along, np.eye(d)[0])
    monkeypatch.setattr(PointDensity, "_reach", lambda *_: reach_among(1e9, tol))
    answered = 0
    for binning in every_binning(monkeypatch, tol, d):
        for level in np.geomspace(1e-1, 1e-19, 19 if d == 1 else 7):
            x = np.outer(np.r_[level**0.03, line], np.eye(d)[0])
            weights = np.r_[1, np.full(len(line), level)]
            expected = naive.Exact(x, 1, weights).pdf(points) * (2 * np.pi) ** (d / 2)
            errors = abs(expected * weights.sum() / heights(x, points, tol, weights) - 1)
            worst = np.nan_to_num(errors).max() / tol
            assert worst <= trust.RELATIVE_ERROR <= 2.7, (binning.order, level)
            answered += np.isfinite(errors).mean()
    assert answered > 1


@pytest.mark.parametrize("tol", TOLS)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_every_binning_answers_among_the_samples(monkeypatch, d, tol):
    x = np.random.default_rng(0).uniform(-4, 4, (1000, d))
    for binning in every_binning(monkeypatch, tol, d):
        if binning.density**d < 100:  # the others are too large to be quick, or to be chosen
            assert np.isfinite(heights(x, x / 4, tol)).all(), binning


@pytest.mark.parametrize("tol", TOLS)
@pytest.mark.parametrize(
    ("d", "n", "h", "offset"), [(1, 50_000, 0.06, 0), (1, 50_000, 0.06, 1.7e9), (2, 20_000, 0.2, 0)]
)
def test_no_tolerance_falls_back_on_exact_sums(monkeypatch, d, n, h, offset, tol):
    def few_only(self, queries, *arguments):
        assert queries.counts.sum() < n / 200
        return exact_logs(self, queries, *arguments)

    exact_logs = PointDensity.exact_logs
    monkeypatch.setattr(PointDensity, "exact_logs", few_only)
    x = np.random.default_rng(0).normal(size=(n, d)) + offset
    got = gpukde.KDE(x, bandwidth=h, tol=tol, backend="numpy").logpdf(x)
    some = np.argsort(got)[np.geomspace(1, n - 1, 12).astype(int)]
    assert_allclose(got[some], naive.Exact(x, h).logpdf(x[some]), atol=10 * tol, rtol=0)


KINKED = ["triangular", "epanechnikov", "biweight"]


@pytest.mark.parametrize("kernel", KINKED)
def test_the_error_of_one_row_of_a_kinked_kernel_is_covered(kernel):
    rng, backend = np.random.default_rng(0), load("numpy")
    binning, box = Binning(2, 9, 2, 0.0, KERNELS[kernel]), np.array([[-3.0, -3], [3, 3]])
    h, offsets = 1 / binning.kernel.scale, rng.uniform(-1.3, 1.3, (20_000, 2))
    for x in rng.uniform(0, 1 / 9, (8, 1, 2)):
        kde = gpukde.KDE(x, bandwidth=h, kernel=kernel, backend="numpy")
        mixture = kde._fit.estimate().points().mixture
        built, error = kinked.field_and_error(mixture, box, binning)
        where = Queries.of_points(backend, x + offsets).rows
        exact = naive.Exact(x, h, kernel=kernel).pdf(x + offsets) / mixture.gain()
        errors = abs(built.at(backend, where) - exact)
        allowed = built._replace(coefficients=error).at(backend, where)
        assert (errors <= allowed + 1e-15).all()
        assert (errors > allowed / 3).any()


@pytest.mark.parametrize(
    ("backend", "kind", "kernel"),
    [
        *itertools.product(["numpy"], ["smooth", "on the kinks", "offset and outlier"], KINKED),
        *itertools.product(["cpu", "cuda"], ["smooth"], ["epanechnikov"]),
    ],
    indirect=["backend"],
)
def test_kinked_fields_answer_in_the_bulk_and_keep_the_promise(monkeypatch, kind, kernel, backend):
    rng, tol, h = np.random.default_rng(0), 0.02, 1 / KERNELS[kernel].scale
    x, weights = rng.normal(size=(4000, 2)), rng.random(4000)
    kinds = {"on the kinks": x.round(), "offset and outlier": np.r_[x[1:], [[1e5, 0]]] + 1e6}
    x = kinds.get(kind, x)
    points = x[:300] + rng.normal(size=(300, 2)) * np.geomspace(1e-3, 1, 300)[:, None]
    monkeypatch.setattr(kinked, "ROW_PAIRS", 1e4)
    options = {"weights": weights, "kernel": kernel}
    kde = gpukde.KDE(x, bandwidth=h, tol=tol, method="binned", backend=backend, **options)
    density = kde._fit.estimate().points()
    exact = naive.Exact(x, h, **options).pdf(points) / density.mixture.gain()
    for relative, allowed in ((False, tol * exact.max()), (True, 3 * tol * exact)):
        got = settled_heights(density, points, relative, backend)
        assert not (abs(got - exact) > allowed).any()
        assert kind == "on the kinks" or np.isfinite(got).mean() > 0.7
    assert_allclose(kde.pdf(points) / density.mixture.gain(), exact, atol=tol * exact.max())


@pytest.mark.parametrize("kernel", [*KINKED, "uniform"])
def test_running_sums_serve_at_the_least_tolerance(kernel, backend):
    rng = np.random.default_rng(0)
    x, options = rng.normal(size=5000), {"weights": rng.lognormal(size=5000), "kernel": kernel}
    kde = gpukde.KDE(x, bandwidth=0.01, tol=1e-10, method="binned", backend=backend, **options)
    density, points = kde._fit.estimate().points(), x[:200, None]
    got = settled_heights(density, points, True, backend)
    exact = naive.Exact(x, 0.01, **options).pdf(points) / density.mixture.gain()
    assert np.isfinite(got).mean() > 0.95
    assert not (abs(got / exact - 1) > 1e-10).any()
