"""Steps that spare work: bands of a filter's outputs, and boxes that are known without a pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpukde
from gpukde._backends import load
from gpukde._fit import Fit
from gpukde._inputs import pieces
from gpukde._inputs.options import Options
from gpukde._inputs.sample import Sample


@pytest.mark.parametrize("spacing", [0.07, 1, 9, 60, 200])
@pytest.mark.parametrize("others", [1, 3, 4, 5, 16, 17, 259])
def test_the_compiled_filter_takes_any_spacing_and_any_number_of_lines(spacing, others):
    rng = np.random.default_rng(0)
    table, positions = rng.normal(size=(1, 3, 13)), np.arange(-20, 320, spacing, float)[None, :500]
    for axis, shape in ((1, (2, 300, others)), (2, (2, others, 300))):
        values = rng.normal(size=shape)
        for gain in (None, np.array([1.0, 3.0])):
            cpu, numpy = (
                load(name).filter(values, axis, table, positions, gain) for name in ("cpu", "numpy")
            )
            assert_allclose(cpu, numpy, atol=1e-12)


MAPS = [
    {"bandwidth": 0.3, "bounds": [(0, 3), (None, 1e3)]},
    {"bandwidth": 0.3, "period": [2, None]},
    {"bandwidth": 0.3, "bounds": [(0, None), None], "period": [None, 1.5]},
    {"covariance": [[0.1, -0.08], [-0.08, 0.1]]},
]


@pytest.fixture
def rows(monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_VALUES", 4000)
    return np.random.default_rng(0).random((3000, 2)) * [3, 2] + [0, -40]


@pytest.mark.parametrize("options", MAPS)
def test_a_box_holds_the_mapped_rows_of_each_member(rows, options):
    fit = Fit(np.stack([rows, rows / 2]), Options(backend="numpy", **options))
    with fit.working():
        sample = fit.estimate().heights().sample
        low, high = sample.box()
        assert sample.known_summary is None
        summary = sample.summary()
    assert (low <= summary.low + 1e-12).all() and (summary.high <= high + 1e-12).all()


@pytest.mark.parametrize("options", MAPS)
def test_a_mode_summarizes_no_mapped_rows(rows, options, monkeypatch):
    summarized, summarize = [], Sample._summarize

    def counting(sample, window):
        summarized.append(sample.size)
        return summarize(sample, window)

    monkeypatch.setattr(Sample, "_summarize", counting)
    gpukde.mode(rows, backend="numpy", **options)
    assert sum(summarized) == len(rows)
