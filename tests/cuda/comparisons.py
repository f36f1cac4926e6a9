"""The CUDA back end beside the NumPy one, at sizes that reach its tuned paths."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gpukde_kernels.interface import Lattice, Sums
from gpukde_kernels.numpy import NumpyBackend
from gpukde_kernels.rows import Rows

NUMPY = NumpyBackend()
NOISE = 2e-5
SPLINES = {
    1: np.array([[1.0]]),
    2: np.array([[1.0, 0], [-1, 1]]),
    3: np.array([[1, 1, 0], [-2, 2, 0], [1, -2, 1]]) / 2,
    4: np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6,
}


def normal(n, d, dtype=float):
    return np.random.default_rng(d).normal(size=(n, d)).astype(dtype)


def rows_of(x, weights=None, counts=None, move=np.asarray):
    weights = None if weights is None else move(weights)
    return Rows.of_counts(tuple(move(x).T), [len(x)] if counts is None else counts, weights)


def lattice_over(shape, members=1, centre=0.0):
    """From 6 below `centre` to 6 above."""
    step = np.tile(12 / (np.array(shape) - 1), (members, 1))
    return Lattice(np.full(step.shape, centre - 6.0), step)


def check_spread(
    gpu, x, shape, width, weights=None, counts=None, noise=NOISE, centre=0.0, resident=True
):
    rows = rows_of(x, weights, counts)
    job = lattice_over(shape, len(rows.first), centre), shape, [SPLINES[width]] * len(shape), noise
    expected, expected_tally = NUMPY.spread(rows, *job)
    values, tally = gpu.spread(rows_of(x, weights, counts, gpu.asarray) if resident else rows, *job)
    values = values.get()
    assert_allclose(values, expected, rtol=0, atol=(noise + 1e-11) * expected.max())
    assert_allclose(values.sum(), expected.sum(), rtol=noise + 1e-11)
    assert_allclose(tally, expected_tally, rtol=1e-11)
    return values, expected


def check_stretched(gpu, x, shape):
    lattice = lattice_over(shape)
    job = lattice, shape, [SPLINES[3]] * len(shape), 0, 0.7 * lattice.step
    values, _ = gpu.spread(rows_of(x, move=gpu.asarray), *job)
    assert_allclose(values.get(), NUMPY.spread(rows_of(x), *job)[0], atol=1e-9)


def check_summarize(gpu, x, weights=None, counts=None, resident=True):
    rows = rows_of(x, weights, counts)
    got = gpu.summarize(rows_of(x, weights, counts, gpu.asarray) if resident else rows)
    expected = NUMPY.summarize(rows)
    assert_array_equal([got.low, got.high], [expected.low, expected.high])
    for field, expected_field in zip(got, expected, strict=True):
        assert_allclose(field, expected_field, rtol=1e-9, atol=1e-12)


def check_gather(gpu, x, shape, width, counts=None, resident=True):
    rows = rows_of(x, None, counts)
    values = np.random.default_rng(0).random((len(rows.first), *shape))
    job = lattice_over(shape, len(rows.first)), SPLINES[width]
    points = rows_of(x, None, counts, gpu.asarray) if resident else rows
    got = gpu.gather(gpu.asarray(values), *job, points)
    assert_allclose(got.get(), NUMPY.gather(values, *job, rows), atol=1e-11)


def check_direct(gpu, x, first, last, profile=None, resident=True):
    count, d = len(first), x.shape[1]
    sums = Sums(normal(count, d) * 2, np.zeros(count, int), first, last, first + 1)
    job = np.full((1, d), 0.5), profile, profile is None
    on_device = Sums(*map(gpu.asarray, sums[:5]))
    rows = rows_of(x, move=gpu.asarray if resident else np.asarray)
    logs, pulls = gpu.direct(rows, on_device, *job)
    expected_logs, expected_pulls = NUMPY.direct(rows_of(x), sums, *job)
    assert_allclose(logs.get(), expected_logs, rtol=1e-10, atol=1e-10)
    if profile is None:
        assert_allclose(pulls.get(), expected_pulls, rtol=1e-8, atol=1e-10)


def check_passes(gpu, shape):
    rng = np.random.default_rng(0)
    values = rng.random(shape)
    for axis in range(1, len(shape)):
        positions = np.linspace(-3, shape[axis] + 3, 2 * shape[axis])[None]
        job = axis, rng.random((shape[0], 5, 21)), positions, rng.random(shape[0])
        assert_allclose(gpu.filter(gpu.asarray(values), *job).get(), NUMPY.filter(values, *job))
        job = axis, np.full(shape[0], 4), rng.random(shape[0])
        assert_allclose(gpu.box(gpu.asarray(values), *job).get(), NUMPY.box(values, *job))


def check_count(gpu, x, edges):
    got, _ = gpu.count(rows_of(x, move=gpu.asarray), edges)
    assert_array_equal(got.get(), NUMPY.count(rows_of(x), edges)[0])


def check_neighbors(gpu, x, points, k):
    distances, rows = gpu.neighbors(gpu.asarray(x)).nearest(gpu.asarray(points), k)
    expected_distances, expected_rows = NUMPY.neighbors(x).nearest(points, k)
    assert_allclose(distances.get(), expected_distances)
    assert_array_equal(rows.get(), expected_rows)
