"""Launches and waits per call are few, and do not grow with the rows or the members.

Launches are those of the back end's own kernels; CuPy's array operations are not counted.
"""

from importlib import import_module

import numpy as np
import pytest
from comparisons import NOISE, SPLINES, lattice_over, normal, rows_of

import gpukde
from gpukde._lattice.lattices import plan_grid
from gpukde._model.kernels import GAUSSIAN
from gpukde_kernels.interface import Sums


@pytest.fixture
def cost(simulated):
    """Runs a call with an H100's limits, and gives its launches and waits."""
    from simulated_gpu.card import HOPPER, card

    def measure(call):
        card.reset_counts()
        call()
        return len(card.launches), card.waits

    with simulated.backend.xp.cuda.Device(HOPPER):
        yield measure


@pytest.mark.parametrize(("members", "each"), [(1, 2_000_000_000), (1_000_000, 3), (1000, 10**5)])
def test_primitives(simulated, cost, monkeypatch, members, each):
    monkeypatch.setattr("simulated_gpu.card.dry", True)
    gpu, xp = simulated.backend, simulated.backend.xp
    x = xp.broadcast_to(xp.zeros((1, 1), "f4"), (members * each, 1))
    rows, lattice = rows_of(x, None, [each] * members, gpu.asarray), lattice_over((8,), members)
    values, one = xp.zeros((members, 8)), np.ones(members)
    assert cost(lambda: gpu.summarize(rows)) == (1, 1)
    assert cost(lambda: gpu.spread(rows, lattice, (8,), [SPLINES[2]], NOISE)) == (1, 1)
    assert cost(lambda: gpu.filter(values, 1, SPLINES[2][None], np.ones((1, 4)), one)) == (1, 0)
    assert cost(lambda: gpu.box(values, 1, one.astype(int), one)) == (1, 0)
    if each == 3:
        assert cost(lambda: gpu.gather(values, lattice, SPLINES[2], rows)) == (1, 0)
        ends = xp.arange(members), xp.asarray(rows.first), xp.asarray(rows.last)
        sums = Sums(xp.zeros((members, 1)), *ends)
        assert cost(lambda: gpu.direct(rows, sums, one[:, None])) == (2, 1)


@pytest.mark.parametrize("d", [1, 2])
def test_a_density_with_bandwidth_and_extent_given(simulated, cost, d):
    x = simulated.backend.asarray(normal(200_000, d, "f4"))
    launches, waits = cost(lambda: gpukde.density(x, 64, (-6, 6), bandwidth=0.3))
    assert launches <= 1 + d
    assert waits <= 2


@pytest.mark.parametrize("call", ["density", "mode"])
@pytest.mark.parametrize("shape", [(200_000,), (100_000, 2), (3, 500, 1), (300, 500, 1)])
def test_a_call_with_every_default(simulated, cost, call, shape):
    x = simulated.backend.asarray(np.random.default_rng(0).normal(size=shape))
    launches, waits = cost(lambda: getattr(gpukde, call)(x))
    assert launches <= 20
    assert waits <= 20


@pytest.mark.parametrize("device", ["HOPPER", "ADA", "TURING"])
@pytest.mark.parametrize("rows", [10**7, 10**9])
@pytest.mark.parametrize(
    ("d", "size", "bandwidth"),
    [(1, 1024, 0.05), (2, 512, 0.07), (2, 512, 0.03), (2, 512, 0.015), (3, 128, 0.15)],
)
def test_large_samples_are_planned_for_fixed_point(simulated, device, rows, d, size, bandwidth):
    gpu, tiling = simulated.backend, simulated.module("tiling")
    with gpu.xp.cuda.Device(getattr(import_module("simulated_gpu.card"), device)):
        spacing = [12 / bandwidth + 9] * d, [12 / size / bandwidth] * d
        _, binning, direct, shape = plan_grid(
            gpu.costs, rows, *spacing, (size,) * d, GAUSSIAN, 1e-3
        )
        tiles = tiling.choose(shape, [binning.order] * d, binning.noise, tiling.shared_bytes(True))
    assert not any(direct)
    assert tiles.units
    assert tiles.repays(rows, binning.order**d)
