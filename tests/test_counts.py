"""`counts=` is the same as repeating rows, under every rule."""

import numpy as np
import pytest

import gpukde


@pytest.mark.filterwarnings("ignore:the search")
@pytest.mark.parametrize("n", [1500, 8000])
@pytest.mark.parametrize(
    "options",
    [
        {"bandwidth": "lscv"},
        {"bandwidth": "mlcv"},
        {"covariance": "plugin"},
        {"sphere": 1.0},
        {"bandwidth": "fixed", "period": (5, None)},
        {"bandwidth": "fixed", "bounds": (-9, None)},
    ],
    ids=str,
)
def test_rules_see_repeated_rows(options, n):
    x = np.random.default_rng(0).normal(size=(n, 2)).round(1)
    rows, counts = np.unique(x, axis=0, return_counts=True)
    table, raw = (
        gpukde.KDE(rows, counts=counts, **options),
        gpukde.KDE(rows.repeat(counts, 0), **options),
    )
    assert table.bandwidth == pytest.approx(raw.bandwidth, rel=2e-3)
    assert table.logpdf_samples(True).repeat(counts) == pytest.approx(
        raw.logpdf_samples(True), abs=0.03, rel=0.01
    )
