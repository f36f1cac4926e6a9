"""Confidence bands of densities cover known truths, and are not much wider than that needs."""

import numpy as np
import pytest
from scipy import stats

import gpukde


@pytest.mark.parametrize("bandwidth", ["auto", "fixed"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_band_covers_the_truth(bandwidth, weighted):
    rng, truth = np.random.default_rng(0), stats.gamma(6)
    source = stats.gamma(3, scale=2.4) if weighted else truth
    x = source.rvs((24, 1500), random_state=rng)
    weights = truth.pdf(x) / source.pdf(x) if weighted else None
    options = {"weights": weights, "bandwidth": bandwidth}
    grid = gpukde.density(x[..., None], 50, truth.ppf([0.05, 0.95]), confidence=0.95, **options)
    true = truth.pdf(grid.axes[0])
    assert ((grid.lower < true) & (true < grid.upper)).mean() > 0.9
    # The adaptive band allows for a bias that a gamma, nearly normal after a warp, does not have.
    needed = 2 * 1.96 * (grid.values - true).std()
    assert (grid.upper - grid.lower).mean() < (2.5 if bandwidth == "auto" else 1.5) * needed


def test_at_a_bound():
    x = np.random.default_rng(0).random((200, 1000, 1))
    grid = gpukde.density(x, 3, (-1, 1), bounds=(0, 1), bandwidth=0.05, confidence=0.9)
    assert (grid.upper[:, 0] == 0).all()
    assert 0.86 < ((grid.lower < 1) & (grid.upper > 1))[:, 1:].mean() < 0.97


@pytest.mark.parametrize(
    "options",
    [{}, {"adjust": 0.7}, {"covariance": "scott"}, {"sphere": 1.0}, {"kernel": "biweight"}],
    ids=str,
)
def test_every_kind_of_estimate_has_a_band_that_narrows_with_counts(options):
    x = np.random.default_rng(0).normal(size=(4000, 2)).round(1)
    kde, (rows, counts) = gpukde.KDE(x[:400], **options), np.unique(x, axis=0, return_counts=True)
    grid = kde.grid(9, (-2, 2), confidence=0.95)
    assert kde.grid(9).lower is None
    assert ((grid.lower >= 0) & (grid.lower < grid.values) & (grid.values < grid.upper)).all()
    more = gpukde.density(rows, 9, (-2, 2), counts=counts, confidence=0.95, **options)
    assert (more.upper - more.lower).mean() < (grid.upper - grid.lower).mean()
    with pytest.raises(ValueError, match="confidence"):
        kde.grid(confidence=95)
