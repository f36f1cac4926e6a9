"""The planner, with the costs and limits that it really has."""

import math

import numpy as np
import pytest

import gpukde
from gpukde._backends import load
from gpukde._lattice import lattices
from gpukde._model.kernels import GAUSSIAN


def plans_made():
    return lattices._plan_grid.cache_info().misses + lattices._plan_field.cache_info().misses


def test_a_loop_of_like_calls_plans_once():
    rng = np.random.default_rng(0)
    x = rng.random((5000, 2))

    def bootstrap():
        again = x[rng.integers(len(x), size=len(x))]
        gpukde.mode(again, weights=rng.random(len(x)), bandwidth=0.03, backend="numpy")
        gpukde.density(again, 64, (0, 1), bandwidth=0.03, backend="numpy")

    bootstrap()
    before = plans_made()
    for _ in range(10):
        bootstrap()
    assert plans_made() == before


@pytest.mark.parametrize("name", ["numpy", "cpu"])
def test_every_plan_holds_its_span_and_fits_in_memory(name):
    rng, costs = np.random.default_rng(0), load(name).costs
    for _ in range(200):
        d = rng.integers(1, 5)
        spans, rows = (10 ** rng.uniform(0, 8 / d, d)).tolist(), 10 ** rng.uniform(0, 10)
        sizes, tol = (int(2 ** (16 / d)),) * d, rng.choice([1e-1, 1e-3, 1e-6, 1e-10])
        steps = [span / size for span, size in zip(spans, sizes, strict=True)]
        plan = lattices.plan_grid(costs, rows, spans, steps, sizes, GAUSSIAN, tol)
        assert math.prod(plan.shape) <= lattices.MOST_CELLS
        for direct, nodes, span in zip(plan.direct, plan.shape, spans, strict=True):
            assert direct or nodes >= span * plan.binning.density + plan.binning.order


@pytest.mark.parametrize(
    ("shape", "size", "bandwidth", "method", "orders"),
    [
        ((5,), 8, 0.3, {"exact", "direct"}, {None}),
        ((1_000_000,), 1024, 0.05, {"binned"}, {2, 3}),
        ((300_000, 2), 256, 0.1, {"binned"}, {3, 4}),
        ((20_000, 2), 16, 1e-3, {"direct"}, {None}),
    ],
)
def test_ordinary_jobs_take_the_cheap_way(shape, size, bandwidth, method, orders):
    x = np.random.default_rng(0).normal(size=shape)
    plan = gpukde.density(x, size, (-5, 5), bandwidth=bandwidth, backend="cpu").plan
    assert plan.method in method
    assert plan.order in orders
