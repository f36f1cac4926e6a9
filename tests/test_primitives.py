"""Every primitive of every back end against plain loops written from the protocol's words."""

import itertools

import numpy as np
import pytest
from numpy.polynomial.polynomial import polyval
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline
from scipy.special import logsumexp

from gpukde._backends import load
from gpukde_kernels.interface import Lattice, Sums
from gpukde_kernels.rows import Rows

FIRST, LAST = np.array([0, 300, 300, 100, 699]), np.array([300, 300, 650, 420, 700])


@pytest.fixture
def engine(backend):
    return load(backend)


def spline_table(width):
    curve = BSpline.basis_element(np.arange(width + 1))
    t = np.linspace(0.05, 0.95, width)
    return np.linalg.solve(
        np.vander(t, increasing=True), curve(t[:, None] + np.arange(width)[::-1])
    )


def shares(table, position, nodes):
    """The share of each of `nodes` nodes, and whether all the shares landed inside."""
    width = table.shape[1]
    first = int(np.floor(position + 1 - width / 2))
    result = np.zeros(nodes)
    for k in range(width):
        if 0 <= first + k < nodes:
            result[first + k] = polyval(position + 1 - width / 2 - first, table[:, k])
    return result, 0 <= first <= nodes - width


def outer(vectors):
    return vectors[0] if len(vectors) == 1 else np.multiply.outer(vectors[0], outer(vectors[1:]))


def messy(d, weighted, dtype=np.float64):
    rng = np.random.default_rng(d)
    x = rng.normal(size=(700, d)).astype(dtype)
    x[[5, 310], [0, -1]] = np.nan, np.inf
    x[[7, 8]] = np.nan
    x[20:60] = x[19]
    x[70, 0] = 1e30
    w = rng.exponential(size=700) if weighted else None
    if weighted:
        w[[7, 70, 200]] = 0
    return x, w


def as_rows(engine, x, w, resident=True):
    move = engine.asarray if resident else np.asarray
    return Rows(tuple(move(x).T), None if w is None else move(w), FIRST, LAST)


def members(x, w):
    """Per member: the rows that count, their weights, and the number of bad rows."""
    w = np.ones(len(x)) if w is None else w
    for first, last in zip(FIRST, LAST, strict=True):
        part, weights = x[first:last].astype(float), w[first:last]
        finite = np.isfinite(part).all(axis=1)
        live = finite & (weights > 0)
        yield part[live], weights[live], np.sum(~finite & (weights > 0))


def lattice_for(shape):
    rng = np.random.default_rng(0)
    size = (len(FIRST), len(shape))
    return Lattice(rng.uniform(-3, -2, size), rng.uniform(4, 6, size) / shape)


@pytest.mark.parametrize("windowed", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("d", "weighted"), [(1, False), (2, True), (3, False), (7, True), (35, False), (35, True)]
)
def test_summarize(engine, d, weighted, dtype, windowed):
    x, w = messy(d, weighted, dtype)
    x += 1e6
    # The sides round outwards to values that float32 rows take.
    window = (np.full((5, d), 1e6 - 1.49), np.full((5, d), 1e6 + 1.99)) if windowed else None
    got = engine.summarize(as_rows(engine, x, w), window)
    for m, (part, weights, bad) in enumerate(members(x, w)):
        if windowed:
            inside = ((part >= window[0][m]) & (part <= window[1][m])).all(axis=1)
            part, weights = part[inside], weights[inside]
        assert got.bad[m] == bad
        assert_allclose([got.weight[m], got.squared_weight[m]], [weights.sum(), weights @ weights])
        assert_array_equal(got.low[m], part.min(axis=0, initial=np.inf))
        assert_array_equal(got.high[m], part.max(axis=0, initial=-np.inf))
        if len(part):
            mean = np.average(part, axis=0, weights=weights)
            assert_allclose(got.mean[m], mean, rtol=1e-13)
            assert_allclose(got.scatter[m], weights @ (part - mean) ** 2, rtol=1e-8, atol=1e-15)


@pytest.mark.parametrize("wrong", [-1.0, np.nan, np.inf])
def test_a_bad_weight_spoils_its_member_alone(engine, wrong):
    x, w = messy(1, True)
    w[600] = wrong
    rows = as_rows(engine, x, w)
    _, tally = engine.spread(rows, lattice_for((9,)), (9,), [spline_table(2)], 1e-5)
    for weight in (tally.weight, engine.summarize(rows).weight):
        assert_array_equal(np.isfinite(weight), [True, True, False, True, True])


CASES = [((40,), 1), ((40,), 2), ((50,), 10), ((21, 30), 3), ((21, 30), 4), ((14, 15, 16), 6)]
CASES += [((7, 8, 9, 8), 2)]


@pytest.mark.parametrize(
    ("weighted", "dtype", "noise", "resident"),
    [(False, "f4", 1e-5, True), (True, "f8", 1e-5, False), (True, "f8", 0, True)],
)
@pytest.mark.parametrize(("shape", "width"), CASES)
def test_spread(engine, shape, width, weighted, dtype, noise, resident):
    x, w = messy(len(shape), weighted, dtype)
    lattice, table = lattice_for(shape), spline_table(width)
    rows = as_rows(engine, x, w, resident)
    values, tally = engine.spread(rows, lattice, shape, [table] * len(shape), noise)
    for m, (part, weights, bad) in enumerate(members(x, w)):
        expected = np.zeros(shape)
        for row, weight in zip((part - lattice.origin[m]) / lattice.step[m], weights, strict=True):
            vectors, inside = zip(*map(shares, itertools.repeat(table), row, shape), strict=True)
            expected += all(inside) * weight * outer(vectors)
        assert_allclose(engine.to_host(values)[m], expected, atol=(noise + 1e-13) * 50)
        assert_allclose([tally.weight[m], tally.bad[m]], [weights.sum(), bad], rtol=noise + 1e-13)


@pytest.mark.parametrize("shape", [(30,), (9, 12), (5, 6, 7), (3, 4, 5, 4)])
def test_spread_with_stretched_tables(engine, shape):
    x, w = messy(len(shape), len(shape) != 2)
    lattice = lattice_for(shape)
    tables = [spline_table(width) for width in (4, 1, 3, 2)[: len(shape)]]
    unit = lattice.step * np.array([0.1, 1, 2.7, 40, 0.6])[:, None]
    values, tally = engine.spread(as_rows(engine, x, w), lattice, shape, tables, 0, unit)
    for m, (part, weights, bad) in enumerate(members(x, w)):
        expected = np.zeros(shape)
        for row, weight in zip(part, weights, strict=True):
            vectors = []
            for j, table in enumerate(tables):
                nodes = lattice.origin[m, j] + np.arange(shape[j]) * lattice.step[m, j]
                vectors.append(
                    np.array([shares(table, p, 1)[0][0] for p in (row[j] - nodes) / unit[m, j]])
                )
            expected += weight * outer(vectors)
        assert_allclose(engine.to_host(values)[m], expected, atol=1e-11)
        assert_allclose([tally.weight[m], tally.bad[m]], [weights.sum(), bad])


def test_a_stretched_window_is_closed_on_the_right(engine):
    rows = Rows.of_counts([engine.asarray(np.array([3.0]))], [1])
    lattice = Lattice(np.zeros((1, 1)), np.ones((1, 1)))
    values, _ = engine.spread(rows, lattice, (7,), [np.ones((1, 1))], 0, np.full((1, 1), 2.0))
    assert_array_equal(engine.to_host(values)[0], [0, 0, 1, 1, 0, 0, 0])


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 1, 50), 2), *(((3, 5, 40, 37), a) for a in (1, 2, 3))]
)
def test_filter(engine, shape, axis, shared):
    rng = np.random.default_rng(0)
    values = rng.normal(size=shape)
    tables = rng.normal(size=(1 if shared else 3, 3, 11))
    positions = np.sort(rng.uniform(-9, shape[axis] + 9, (3 if shared else 1, 45)))
    positions[:, [0, -1]] = -1e25, 1e25
    gain = rng.uniform(1, 2, 3) if shared else None
    got = engine.to_host(engine.filter(engine.asarray(values), axis, tables, positions, gain))
    for m in range(3):
        table, where = tables[m % len(tables)], positions[m % len(positions)]
        matrix = np.array([shares(table, p, shape[axis])[0] for p in where])
        expected = np.moveaxis(np.tensordot(matrix, values[m], (1, axis - 1)), 0, axis - 1)
        expected = np.maximum(gain[m] * expected, 0) if shared else expected
        assert_allclose(got[m], expected, atol=1e-12)


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_box(engine, axis):
    values = np.random.default_rng(0).random((3, 6, 20, 700))
    radius, edge = np.array([0, 3, 30]), np.array([0.2, 0.0, 0.7])
    got = engine.to_host(engine.box(engine.asarray(values), axis, radius, edge))
    apart = abs(np.subtract.outer(*[np.arange(values.shape[axis])] * 2))
    for m in range(3):
        matrix = (apart <= radius[m]) + edge[m] * (apart == radius[m] + 1)
        matrix /= 2 * radius[m] + 1 + 2 * edge[m]
        expected = np.moveaxis(np.tensordot(matrix, values[m], (1, axis - 1)), 0, axis - 1)
        assert_allclose(got[m], expected, atol=1e-12)


@pytest.mark.parametrize(("shape", "width"), CASES[2:])
def test_gather(engine, shape, width):
    x, _ = messy(len(shape), False)
    values = np.random.default_rng(0).normal(size=(len(FIRST), *shape))
    lattice, table = lattice_for(shape), spline_table(width)
    got = engine.gather(
        engine.asarray(values), lattice, table, as_rows(engine, x, None, width != 4)
    )
    expected = []
    for m, (first, last) in enumerate(zip(FIRST, LAST, strict=True)):
        for row in (x[first:last] - lattice.origin[m]) / lattice.step[m]:
            if np.isfinite(row).all():
                vectors, inside = zip(
                    *map(shares, itertools.repeat(table), row, shape), strict=True
                )
                expected.append(all(inside) * np.sum(values[m] * outer(vectors)))
            else:
                expected.append(np.nan if np.isnan(row).any() else 0)
    assert_allclose(engine.to_host(got), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["plain", "pull", "slack", "skip", "compact"])
@pytest.mark.parametrize(("d", "weighted"), [(1, True), (3, False), (9, True)])
@pytest.mark.parametrize(("dtype", "noise"), [("f8", 0), ("f4", 0), ("f4", 2e-4)])
def test_direct(engine, dtype, noise, d, weighted, kind):
    rng = np.random.default_rng(1)
    x, w = messy(d, weighted, dtype)
    points = rng.normal(size=(60, d))
    points[0] = 300
    member = np.sort(rng.integers(0, 5, 60))
    width = rng.uniform(0.5, 4, (5, d))
    skip = FIRST[member] + 1 if kind == "skip" else None
    slack = rng.random(60) if kind == "slack" else None
    profile = np.array([1.0, 0, -1]) if kind == "compact" else None
    parts = (points, member, FIRST[member], LAST[member], skip, slack)
    sums = Sums(*(None if part is None else engine.asarray(part) for part in parts))
    rows = as_rows(engine, x, w, d != 3)
    logs, pulls = engine.direct(rows, sums, width, profile, kind == "pull", noise)
    logs = engine.to_host(logs)
    weights = np.ones(700) if w is None else w
    for i, m in enumerate(member):
        index = np.arange(FIRST[m], LAST[m])
        index = index[np.isfinite(x[index]).all(axis=1) & (weights[index] > 0)]
        index = index if skip is None else index[index != skip[i]]
        t = (x[index] - points[i]) / width[m]
        if kind == "compact":
            expected = weights[index] @ np.maximum(1 - t**2, 0).prod(axis=1)
            assert_allclose(np.exp(logs[i]), expected, atol=1e-12)
        elif len(index):
            gaps = t if slack is None else np.maximum(abs(t) - slack[i], 0)
            terms = np.log(weights[index]) - (gaps**2).sum(axis=1) / 2
            assert_allclose(logs[i], logsumexp(terms), rtol=1e-12, atol=noise + 1e-12)
            if kind == "pull":
                expected = np.exp(terms - logsumexp(terms)) @ t
                assert_allclose(engine.to_host(pulls)[i], expected, rtol=1e-9, atol=1e-12)
        else:
            assert logs[i] == -np.inf
