"""Finding modes waits for the device a few times, however many steps the ascents take."""

import numpy as np
import pytest
from comparisons import normal

import gpukde

MOST_WAITS = 15


@pytest.fixture
def waits(simulated):
    from simulated_gpu.card import card

    def count(call, x, **options):
        if "weights" in options:
            options["weights"] = simulated.backend.asarray(options["weights"])
        x = simulated.backend.asarray(x)
        card.reset_counts()
        call(x, **options)
        return card.waits

    return count


def modes(x, **options):
    return gpukde.KDE(x, **options).modes()


@pytest.mark.parametrize("call", [gpukde.mode, modes])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("d", [1, 2, 3, 5, 20])
def test_in_any_dimension(waits, call, weighted, d):
    options = {"weights": np.linspace(1, 2, 60)} if weighted else {}
    assert waits(call, normal(60, d), **options) <= MOST_WAITS


@pytest.mark.parametrize("shape", [(40, 200, 2), (4, 30, 6)])
def test_a_batch(waits, shape):
    assert waits(gpukde.mode, np.random.default_rng(0).normal(size=shape)) <= MOST_WAITS


@pytest.mark.parametrize("options", [{"kernel": "epanechnikov"}, {"method": "exact"}])
def test_other_ascents(waits, options):
    assert waits(gpukde.mode, normal(200, 2), **options) <= MOST_WAITS


@pytest.mark.parametrize("call", [gpukde.mode, modes])
def test_widely_spread_samples(waits, call):
    assert waits(call, np.exp(2 * normal(1500, 2)), bandwidth=0.05) <= MOST_WAITS
