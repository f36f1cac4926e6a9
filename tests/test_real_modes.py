"""The adaptive estimate's peaks: against its formula, and against the truth."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import find_peaks, peak_prominences
from scipy.special import expit
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import gpukde
from gpukde.sklearn import ModeClustering

from .naive_adaptive import Exact

r = np.random.default_rng(0)
z, z2 = r.normal(size=(2, 2000))
U_SHAPE = expit(r.normal(0, 10, 4000))
ZEROS = r.gamma(5, size=5000) * (r.random(5000) > 0.6)
ANGLES = np.r_[r.vonmises(0, 6, (1200, 2)), r.vonmises(2.5, 6, (800, 2))] % (2 * np.pi)
CLAW = np.r_[z, (0.1 * z2.reshape(5, -1) + np.linspace(-1, 1, 5)[:, None]).ravel()]
CORNER = np.c_[abs(z), r.exponential(size=2000)]
CASES = {  # rows, options and the number of real peaks
    "U-shape": (U_SHAPE, {}, 2),
    "bounded U-shape": (U_SHAPE, {"bounds": (0, 1)}, 2),
    "pole": (r.gamma(0.5, size=4000), {"bounds": (0, None)}, 1),
    "exponential": (r.exponential(size=5000), {}, 1),
    "uniform": (r.random(5000), {}, 1),
    "skew": (np.exp(2 * z), {}, 1),
    "point mass": (ZEROS, {}, 2),
    "point mass past an edge": (np.r_[CORNER[:, 1], [-1.0] * 300], {}, 2),
    "far clusters": (np.r_[z, z2 + 2e4], {}, 2),
    "far outlier": (np.r_[z, 1e5], {}, 1),
    "rounded": ((170 + 7 * z).round(), {}, 1),
    "claw": (CLAW, {}, 5),
    "faint line": (np.r_[r.gamma(4, size=4900), r.normal(9, 0.1, 100)], {}, 2),
    "narrow kernels": (np.r_[z, z2 + 5], {"adjust": 0.3}, 2),
    "few rows": (np.r_[z[:20], z2[:20] + 8], {}, 2),
    "circle": (ANGLES[:, 0], {"period": 2 * np.pi}, 2),
    "torus": (ANGLES[::10], {"period": 2 * np.pi}, 2),
    "curved ridge": (np.c_[z, z**2 + 0.1 * z2], {}, 1),
    "corner": (CORNER, {"bounds": (0, None)}, 1),
    "copies": (np.c_[z, z2][r.integers(300, size=3000)], {}, 1),
    "skewed 3-D": (np.c_[r.gamma(3, size=2000), z, z2**3], {}, 1),
}


@pytest.mark.parametrize("name", CASES)
def test_the_peaks_are_the_real_ones_and_the_first_is_the_highest(name):
    x, options, count = CASES[name]
    kde = gpukde.KDE(x, backend="numpy", **options)
    modes, exact = kde.modes(), Exact.of(kde)
    assert len(modes) == count
    assert (modes.significances >= 4).all()
    assert_array_equal(modes.assign(modes.locations), np.arange(count))
    assert_allclose(modes.masses, np.bincount(modes.assign(x)) / len(x), atol=0.03)
    assert_allclose(modes.densities, exact.pdf(modes.locations), rtol=1e-3)
    assert_array_equal(modes.densities, np.sort(modes.densities)[::-1])
    rivals = np.concatenate([x, kde.sample(2000, 0)])
    top = exact.pdf(rivals[np.argsort(kde.pdf(rivals))[-5:]]).max()
    assert min(exact.pdf(kde.mode())[0], modes.densities[0]) >= (1 - 2e-3) * top


@pytest.mark.parametrize("name", ["claw", "curved ridge", "corner"])
def test_the_mode_is_a_top_to_a_fine_tolerance(name):
    x, options, _ = CASES[name]
    kde = gpukde.KDE(x, tol=1e-8, backend="numpy", **options)
    mode, exact = kde.mode(), Exact.of(kde)
    steps = np.geomspace(1e-5, 0.1, 60)[:, None] * np.random.default_rng(0).normal(
        size=(60, exact.d)
    )
    assert exact.pdf(mode + steps).max() <= (1 + 2e-8) * exact.pdf(mode)[0]


@pytest.mark.parametrize("prominence", [0.002, 0.03, 0.3])
def test_a_given_prominence_means_what_it_does_for_a_plain_estimate(prominence):
    kde = gpukde.KDE(CLAW[::4], adjust=0.3, tol=1e-5, backend="numpy")
    nodes = np.linspace(-5, 5, 40001)
    heights = np.pad(kde.pdf(nodes), 1)
    tops = find_peaks(heights)[0]
    tops = tops[peak_prominences(heights, tops)[0] >= prominence * heights.max()]
    assert_allclose(np.sort(kde.modes(prominence).locations), nodes[tops - 1], atol=0.003)


def test_on_a_line_basins_meet_at_the_lowest_points():
    kde = gpukde.KDE(CLAW, backend="numpy")
    modes, nodes = kde.modes(), np.linspace(-1, 1, 2001)
    heights, order = Exact.of(kde).pdf(nodes), np.argsort(modes.locations)
    gap = modes.locations[order].searchsorted(nodes)
    lowest = [nodes[gap == k][heights[gap == k].argmin()] for k in range(1, 5)]
    assert_allclose(nodes[np.flatnonzero(np.diff(modes.assign(nodes)))], lowest, atol=0.005)
    assert_allclose(modes.masses[order], np.diff(np.r_[0, kde.cdf(lowest), 1]), atol=0.005)
    assert_array_equal(modes.assign([-np.inf, np.nan, 1e300]), [order[0], -1, order[-1]])


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.3}])
def test_significance_grows_as_the_root_of_the_counts(options):
    values = np.arange(-50, 90) / 10
    shape = 2 * np.exp(-(values**2) / 2) + np.exp(-((values - 4) ** 2) / 2)
    once, often = (
        gpukde.KDE(values, counts=np.rint(k * shape), **options).modes() for k in (40, 160)
    )
    assert len(once) == len(often) == 2
    assert once.significances.min() > 8
    assert often.significances.min() / once.significances.min() == pytest.approx(2, rel=0.25)


def test_a_plain_estimates_noise_has_little_significance():
    modes = gpukde.KDE(np.c_[z, z2], bandwidth=0.1, backend="numpy").modes()
    assert len(modes) > 20
    assert np.sort(modes.significances)[-2] < 4 < modes.significances.max()


@pytest.mark.parametrize("d", [2, 3, 6])
def test_particles_give_the_mode_closely_and_a_narrow_one_that_is_higher(d):
    rng = np.random.default_rng(d)
    x, weights = rng.normal(size=(2, 2000, d)), rng.random((2, 2000))
    x[1, :100] = 1.5 + 0.6 * 0.03 ** (1 / d) * x[1, :100]
    modes = gpukde.mode(x, weights=weights, backend="numpy")
    assert_allclose(modes, [[0] * d, [1.5] * d], atol=0.15)
    assert_allclose(modes[1], gpukde.mode(x[1], weights=weights[1], backend="numpy"), atol=1e-6)


def test_a_stray_particle_does_not_move_the_mode():
    x, weights = np.r_[np.c_[z, z2], [[1e3, 1e3]]], np.r_[np.ones(2000), 1e-300]
    assert_allclose(gpukde.mode(x, weights=weights), gpukde.mode(x[:-1]), atol=1e-3)


def test_moons_are_two_clusters_on_every_back_end(backend):
    x, labels = make_moons(600, noise=0.07, random_state=0)
    model = pickle.loads(pickle.dumps(ModeClustering(backend=backend).fit(x)))
    assert adjusted_rand_score(labels, model.labels_) > 0.98
    assert_array_equal(model.predict(x[:7]), model.labels_[:7])
    assert model.modes_.assign([[np.nan, 0], [np.inf, -np.inf]]).tolist() in ([-1, 0], [-1, 1])


@pytest.mark.parametrize(("d", "apart"), [(2, 2), (15, 15), (60, 60), (50, 1)])
def test_separated_blobs_are_the_clusters(d, apart):
    labels = np.arange(3).repeat(100)
    centres = np.outer(range(3), np.arange(d) < apart) * max(5, 12 / apart)
    x = np.random.default_rng(0).normal(size=(300, d)) + centres[labels]
    model = ModeClustering(backend="numpy").fit(x)
    assert adjusted_rand_score(labels, model.labels_) == 1
    assert_allclose(model.cluster_centers_[model.predict(centres)], centres, atol=0.5)


def test_clusters_pass_over_a_constant_column_and_count_whole_weights():
    x = np.c_[np.r_[z[:60], z2[:60] + 9], np.full(120, 7.0), z2[60:180]]
    counts = np.arange(120) % 3
    counted = ModeClustering().fit(x, sample_weight=counts)
    repeated = ModeClustering().fit(x.repeat(counts, axis=0))
    assert_allclose(counted.cluster_centers_, repeated.cluster_centers_, atol=1e-4)
    assert_array_equal(counted.cluster_centers_[:, 1], [7, 7])
    assert_array_equal(counted.labels_, repeated.predict(x))
