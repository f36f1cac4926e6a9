"""The drop-in, against SciPy's own class."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gpukde
from gpukde import gaussian_kde

RNG = np.random.default_rng(0)


def dataset(d, n=1500):
    return (np.tri(d) @ RNG.standard_t(5, (d, n)) + 1e4).squeeze()


@pytest.mark.parametrize(("d", "method"), [(1, None), (2, "silverman"), (3, 0.3), (6, None)])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_result_is_scipys(d, method, weighted):
    x, weights = dataset(d), RNG.random(1500) if weighted else None
    ours, theirs = gaussian_kde(x, method, weights), stats.gaussian_kde(x, method, weights)
    points = (dataset(d, 400) - 1e4) * 2 + 1e4
    assert ours._logs(points) is not None
    assert_allclose(ours(points), theirs(points), rtol=2e-7, atol=1e-300)
    assert_allclose(ours.logpdf(points), theirs.logpdf(points), rtol=1e-10, atol=2e-7)
    other = stats.gaussian_kde(points)
    assert_allclose(ours.integrate_kde(other), theirs.integrate_kde(other), rtol=2e-7)
    assert_array_equal(ours.resample(5, 1), theirs.resample(5, 1))
    last, line = ours.marginal([-1]), np.atleast_2d(points)[-1]
    assert type(last) is gaussian_kde
    assert_allclose(last.pdf(line), theirs.marginal([-1]).pdf(line), rtol=2e-7, atol=1e-300)
    for kde in (ours, theirs):
        kde.set_bandwidth(lambda kde: kde.scotts_factor() * 2)
    assert_allclose(ours.evaluate(points), theirs.evaluate(points), rtol=2e-7, atol=1e-300)


@pytest.mark.parametrize(
    "points", [[1e4, 1e4], [[1e4, 1e4]], np.zeros((3, 9)), 1.0, [np.nan, 1], np.zeros((2, 0))]
)
def test_shapes_and_errors_are_scipys(points):
    def outcome(kind):
        try:
            return kind(dataset(2, 20_000))(points).shape
        except ValueError as error:
            return str(error)

    assert outcome(gaussian_kde) == outcome(stats.gaussian_kde)


def test_subclasses_and_pickles():
    class Narrow(gaussian_kde):
        def covariance_factor(self):
            return 0.05

    x = dataset(1)
    assert_allclose(Narrow(x)(x), stats.gaussian_kde(x, 0.05)(x), rtol=2e-7)
    kde = gaussian_kde(x)
    assert_allclose(kde(x), pickle.loads(pickle.dumps(kde))(x), rtol=2e-7)


def test_a_device_array_is_summed_on_its_device(gpu):
    x = dataset(2, 200)
    found = gaussian_kde(gpu.asarray(x), weights=gpu.asarray(np.arange(200.0)))(x[:, :20])
    assert isinstance(found, gpu.xp.ndarray)
    assert_allclose(found.get(), stats.gaussian_kde(x, weights=range(200))(x[:, :20]), rtol=2e-7)


def test_only_its_users_wait_for_scipy_to_load():
    assert "gaussian_kde" in dir(gpukde)
    code = "import sys, gpukde; assert 'scipy.stats' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
