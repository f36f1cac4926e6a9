"""Each method is offered only what the others left, and what it leaves reaches no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukde
from gpukde._backends import load
from gpukde._readers.answers import Answers
from gpukde._smoothers import local


def test_methods_take_turns_until_all_is_settled():
    offered = []

    def multiples(of):
        def method(left):
            offered.append(left.tolist())
            return Answers(np.full(len(left), of), left % of == 0)

        return method

    found = Answers.none(np, 6).offer(np, *map(multiples, (2, 3, 1, 5)))
    assert offered == [[0, 1, 2, 3, 4, 5], [1, 3, 5], [1, 5]]
    assert_array_equal(found.values, [2, 1, 2, 3, 2, 1])


def test_a_settled_nan_is_an_answer():
    for settled in (True, np.ones(1, bool)):
        assert np.isnan(Answers(np.array([np.nan]), settled).offer(np, pytest.fail).values).all()


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_a_smoother_has_no_fit_in_a_gap_that_its_fast_method_covered(kernel, monkeypatch):
    def spoilt(*arguments):
        if (found := fit_fast(*arguments)) is not None:
            found.values[0][~found.settled] = 7
            left.append(len(found.left(np)))
        return found

    engine, fit_fast, left = load("numpy"), local._fit_fast, []
    monkeypatch.setattr(local, "_fit_fast", spoilt)
    monkeypatch.setattr(engine, "costs", engine.costs._replace(array_term=3000))
    x = np.random.default_rng(0).random(2000) + 4 * (np.arange(2000) % 2)
    gap = np.linspace(2.9, 3.1, 50)
    smoother = gpukde.Smoother(x, 2 * x, bandwidth=0.1, kernel=kernel, backend="numpy")
    assert_allclose(smoother(np.r_[x, gap]), np.r_[2 * x, gap * np.nan], atol=1e-2)
    assert left[0] >= len(gap)
