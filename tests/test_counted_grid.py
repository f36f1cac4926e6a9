"""The uniform kernel's 1-D grid, which is made of two histograms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpukde
from gpukde._readers.grids import binned, separable

from . import naive


@pytest.mark.parametrize("weighted", [False, True])
def test_rows_on_the_ends_of_windows_count_as_in_the_exact_sum(monkeypatch, backend, weighted):
    """Rows, nodes and the half-width are all multiples of a quarter. Some rows lie outside."""
    monkeypatch.setattr(separable, "LEAST_COUNTED", 0)
    monkeypatch.setitem(binned._UNBINNED, "counts", lambda *job: used.append(job) or counted(*job))
    rng, counted, used = np.random.default_rng(0), separable.counted_grid, []
    x = np.round(4 * rng.normal(0, 2, 3000)) / 4
    weights = rng.random(len(x)) * (rng.random(len(x)) > 0.2) if weighted else None
    options = {"kernel": "uniform", "bandwidth": 1.5 / np.sqrt(3), "weights": weights}
    grid = gpukde.density(x, extent=(-3, 3), size=25, backend=backend, **options)
    assert used
    exact = naive.Exact(x, options["bandwidth"], weights, kernel="uniform")
    assert_allclose(grid.values, exact.pdf(grid.axes[0]), atol=1e-12)
