"""Shapes of work that the protocol's small tests do not reach: many members, pieces, devices."""

import sys

import numpy as np
import pytest
from comparisons import (
    NOISE,
    SPLINES,
    check_direct,
    check_gather,
    check_passes,
    check_spread,
    check_stretched,
    check_summarize,
    lattice_over,
    normal,
    rows_of,
)
from numpy.testing import assert_array_equal

from gpukde_kernels import progress


@pytest.fixture
def small_pieces(gpu, monkeypatch):
    package = type(gpu).__module__
    for module in ("pieces", "direct"):
        monkeypatch.setattr(sys.modules[f"{package}.{module}"], "PIECE_BYTES", 200_000)
    monkeypatch.setattr(sys.modules[f"{package}.gpu"], "UPLOAD_BYTES", 200_000)


def check_all(gpu, x, weights, counts, resident=True):
    check_spread(gpu, x, (12, 14), 3, weights, counts, resident=resident)
    check_summarize(gpu, x, weights, counts, resident)
    check_gather(gpu, x, (12, 14), 4, counts, resident)
    check_direct(gpu, x, np.array([0, 5, 9000]), np.array([len(x), 5, 30_000]), resident=resident)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("dtype", [">f8", "f4", "f2", "i1", "u8", "?", "g"])
def test_any_real_type_in_pieces(gpu, dtype, resident):
    x = abs(normal(120_000, 2) * 2).astype(dtype)[::-1]
    weights = (np.arange(len(x)) % 5).astype(dtype)
    check_all(gpu, x, weights, [70_000, 0, 3, 49_997], resident)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("dtype", ["f4", ">f8", "i2"])
@pytest.mark.parametrize("columns", [2, 3])
def test_a_matrix_is_streamed_beside_weights_of_another_type(gpu, dtype, columns):
    x = (normal(90_001, columns) * 2).astype(dtype)[:, :2]
    check_all(gpu, x, np.arange(len(x)) % 5 / 3, [70_000, 0, 20_001], resident=False)


def test_members_of_every_length_at_once(gpu):
    counts = np.r_[np.arange(20_000) % 4, 90_000, 300]
    check_all(gpu, normal(counts.sum(), 2), None, counts)


@pytest.mark.parametrize("counts", [[], [0, 0]])
def test_no_rows(gpu, counts):
    rows = rows_of(np.zeros((0, 1)), None, counts, gpu.asarray)
    values, tally = gpu.spread(rows, lattice_over((9,), len(counts)), (9,), [SPLINES[2]], NOISE)
    assert_array_equal(values.get(), np.zeros((len(counts), 9)))
    assert_array_equal([tally.weight, gpu.summarize(rows).weight], [counts, counts])


def test_a_far_light_row_does_not_round_the_moments(gpu):
    x, weights = normal(5000, 1), np.ones(5000)
    x[0], weights[0] = 1e30, 1e-300
    check_summarize(gpu, x, weights)


@pytest.mark.parametrize("profile", [None, np.array([1.0, 0, -1])])
def test_exact_sums_of_very_different_lengths(gpu, profile):
    lengths = np.r_[np.arange(30_000) % 9, np.full(40, 1500), 200_000]
    first = np.random.default_rng(0).integers(0, 200_001 - lengths)
    check_direct(gpu, normal(200_000, 2), first, first + lengths, profile)


def test_the_launch_sizes_of_an_h100(simulated):
    from simulated_gpu.card import HOPPER

    gpu = simulated.backend
    with gpu.xp.cuda.Device(HOPPER):
        check_all(gpu, normal(90_000, 2), None, [80_000, 10_000])
        check_spread(gpu, normal(90_000, 1), (3000,), 2)
        check_spread(gpu, normal(90_000, 2), (600, 600), 4)
        check_stretched(gpu, normal(5000, 2), (20, 30))
        check_passes(gpu, (2, 50, 60))


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("work", ["stream", "sums"])
def test_long_work_reports_and_can_be_interrupted(gpu, work):
    x, seen = normal(200_000, 1), []
    with gpu.scope(x):

        def interrupt(fraction):
            seen.append(fraction)
            if fraction > 0.3:
                raise KeyboardInterrupt

        token = progress.listener.set(interrupt)
        try:
            with pytest.raises(KeyboardInterrupt):
                if work == "stream":
                    gpu.summarize(rows_of(x))
                else:
                    count = 64 if "simulated" in type(gpu).__module__ else 100_000
                    check_direct(gpu, x, np.zeros(count, int), np.full(count, len(x)))
        finally:
            progress.listener.reset(token)
    assert seen == sorted(seen)
    assert seen[-1] < 0.7
    check_summarize(gpu, x, resident=False)


class Foreign:
    """Another library's device array."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        self.stream = options["stream"]
        return self.array.__dlpack__(**options)


def test_dlpack_arrays_are_used_in_place(gpu, device):
    x = Foreign(device.put(normal(10, 2)))
    with gpu.scope(x):
        assert gpu.asarray(x).data.ptr == x.array.data.ptr
    assert x.stream is not None


def test_work_happens_on_the_array_s_device(simulated):
    gpu = simulated.backend
    with gpu.xp.cuda.Device(1):
        x = Foreign(gpu.asarray(np.arange(5.0)))
    with gpu.scope(x):
        assert gpu.summarize(rows_of(x, None, [5], lambda a: gpu.asarray(a)[:, None])).mean == 2
        assert gpu.xp.zeros(1).device.id == 1
    assert gpu.xp.zeros(1).device.id == 0


def test_running_out_of_memory_says_what_to_do(simulated, monkeypatch):
    from simulated_gpu import card

    monkeypatch.setattr(card, "largest_allocation", 1 << 20)
    gpu = simulated.backend
    with pytest.raises(MemoryError, match=r"GPU 0 is out of memory.*smaller size"), gpu.scope(None):
        check_spread(gpu, normal(10, 2), (1000, 1000), 2)
