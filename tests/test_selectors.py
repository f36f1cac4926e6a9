"""What all the data-driven rules share, and the fixed rule."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gpukde
from gpukde._inputs.sample import Sample

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RULES = ["fixed", "sj", "isj", "lscv", "mlcv"]
PLUG_INS = RULES[:3]
Z = np.random.default_rng(0).normal(size=2000)


def rtol(rule):
    return 1e-6 if rule in PLUG_INS else 1e-3


def two_bumps(n, seed=1):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(n) < 0.3, 3 + 0.3 * rng.normal(size=n), rng.normal(size=n))


def peaks(values):
    middle = values[1:-1]
    return np.sum((middle > values[:-2]) & (middle >= values[2:]) & (middle > 0.02 * values.max()))


@pytest.mark.parametrize("rule", RULES)
def test_back_ends_agree(rule, backend):
    x, weights = two_bumps(200), np.random.default_rng(2).random(200)
    found = gpukde.bandwidth(x, rule, weights=weights, backend=backend)
    assert_allclose(found, gpukde.bandwidth(x, rule, weights=weights, backend="numpy"), rtol(rule))


def test_device_arrays_with_an_outlier(device):
    x = np.c_[np.r_[Z, 1e5], two_bumps(2001)]
    assert_allclose(device.get(gpukde.bandwidth(device.put(x))), gpukde.bandwidth(x), 1e-6)


@pytest.mark.parametrize("rule", RULES)
def test_units_order_and_absent_rows_do_not_matter(rule):
    x = two_bumps(400)
    h = gpukde.bandwidth(x, rule)
    for scale in (1e-6, 1e6, -1):
        assert_allclose(gpukde.bandwidth(scale * x, rule), abs(scale) * h, rtol(rule))
    assert_allclose(gpukde.bandwidth(1.7e9 + x, rule), h, 1e-2)
    assert_allclose(gpukde.bandwidth(np.sort(x), rule), h, rtol(rule))
    weights = np.r_[np.zeros(2000), np.full(400, 1e-200)]
    assert_allclose(gpukde.bandwidth(np.r_[50 * Z, x], rule, weights=weights), h, rtol(rule))


@pytest.mark.parametrize("rule", RULES)
def test_a_group_gets_what_it_gets_alone(rule):
    parts = [two_bumps(300), 5 + 100 * two_bumps(6000, 2), 1e-3 * two_bumps(150, 3)]
    groups = np.repeat(np.arange(3), [len(part) for part in parts])
    found = gpukde.bandwidth(np.concatenate(parts), rule, groups=groups)
    assert_allclose(found, [gpukde.bandwidth(part, rule) for part in parts], rtol(rule))


def test_fixed_on_unlike_members(backend):
    rng = np.random.default_rng(3)
    parts = [rng.standard_cauchy((n, 2)) for n in (2, 3, 9, 40, 700, 5000)]
    parts += [rng.normal(size=(500, 2)).round(), rng.normal(size=(500, 2))]
    groups = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    found = gpukde.bandwidth(np.concatenate(parts), groups=groups, backend=backend)
    assert_allclose(found, [gpukde.bandwidth(part, backend="numpy") for part in parts], 1e-6)


@pytest.mark.parametrize("d", [1, 2, 3, 30])
def test_fixed_is_near_the_optimum_of_a_normal_sample(d):
    sd = 1000.0 ** (np.arange(d) % 2)
    x = np.random.default_rng(d).normal(size=(20_000, d)) * sd
    ratios = gpukde.bandwidth(x) / (sd * (4 / (d + 2) / len(x)) ** (1 / (d + 4)))
    assert 0.95 < np.median(ratios) < 1.1
    assert ratios.min() > 0.75


@pytest.mark.parametrize("n", [2, 3, 5, 20, 100])
def test_fixed_on_tiny_samples(n):
    x = np.random.default_rng(n).normal(size=(500, n, 1))
    ratios = gpukde.bandwidth(x) / gpukde.bandwidth(x, "scott")
    assert 0.8 < np.median(ratios) < 1.2
    assert 0.02 < ratios.min() <= ratios.max() < 4


@pytest.mark.parametrize("rule", [*PLUG_INS, "lscv"])
def test_outliers_change_little(rule):
    x = two_bumps(2000)
    assert_allclose(gpukde.bandwidth(np.r_[x, 1e5, -1e12], rule), gpukde.bandwidth(x, rule), 0.02)


def test_the_cut_end_of_a_zoomed_stretch_is_not_taken_for_detail():
    x = np.random.default_rng(0).lognormal(0, 1.5, 10**7)
    t = np.linspace(1e-5, 10, 10**6)
    roughness = np.sum(np.diff(stats.lognorm(1.5).pdf(t), 2) ** 2) / (t[1] - t[0]) ** 3
    assert_allclose(gpukde.bandwidth(x), (2 * np.pi**0.5 * roughness * len(x)) ** -0.2, rtol=0.3)


def test_fixed_finds_the_width_of_far_clusters():
    x = Z + 1e6 * (np.arange(2000) % 4)
    assert 0.2 < gpukde.bandwidth(x) < 0.4


def test_fixed_follows_the_peak_of_a_heavy_tail():
    assert gpukde.mode(np.exp(2.5 * Z), bandwidth="fixed") < 0.05  # the true mode is 0.002


@pytest.mark.parametrize("n", [2000, 10**6])
def test_fixed_does_not_resolve_rounding(n):
    x = (170 + 7 * np.random.default_rng(0).normal(size=n)).round()
    assert 0.7 < gpukde.bandwidth(x) < 2
    assert 0.7 < gpukde.bandwidth(np.r_[x, 1e9]) < 2
    assert peaks(gpukde.density(x, 4096, bandwidth="fixed", tol=1e-7).values) == 1


@pytest.mark.parametrize("copies", [2, 5, 30])
def test_fixed_does_not_resolve_repeated_rows(copies):
    assert_allclose(gpukde.bandwidth(Z[:400].repeat(copies)), gpukde.bandwidth(Z[:400]), 0.25)


@pytest.mark.parametrize("x", [np.r_[np.zeros(1700), abs(Z[:300])], Z > 0])
def test_fixed_uses_the_standard_deviation_of_heaped_samples(x):
    assert_allclose(gpukde.bandwidth(x), (4 / 3) ** 0.2 * gpukde.bandwidth(x, "scott"))


@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_fixed_keeps_the_middle_of_a_u_shape(bounds):
    x = special.expit(np.random.default_rng(0).normal(0, 10, (20, 4000, 1)))
    kde = gpukde.KDE(x, bandwidth="fixed", bounds=bounds)
    middles = kde.pdf([0.5])
    assert_allclose(middles.mean(), 0.160, 0.1)
    assert_allclose(middles, 0.160, 0.5)
    assert len(gpukde.KDE(x[0], bandwidth="fixed", bounds=bounds).modes()) == 2


@pytest.mark.parametrize("bounds", [None, (0, None)])
@pytest.mark.parametrize("n", [500, 4000, 100_000])
def test_fixed_does_not_follow_a_pole(n, bounds):
    x, points = np.random.default_rng(0).gamma(0.5, size=n), np.linspace(0.3, 1.5, 50)
    found = gpukde.KDE(x, bandwidth="fixed", bounds=bounds).pdf(points)
    assert np.mean(abs(found / stats.gamma(0.5).pdf(points) - 1)) < 1.2 * n**-0.25


@pytest.mark.parametrize("law", [stats.expon(), stats.uniform(), stats.halfnorm()])
def test_fixed_is_not_far_too_narrow_at_an_undeclared_edge(law):
    x = law.rvs((10, 5000, 1), random_state=0)
    ratios = gpukde.bandwidth(x) / gpukde.bandwidth(x, "silverman")
    assert 0.37 < ratios.min() <= ratios.max() < 0.7


@pytest.mark.parametrize("noise", [0, 1e-15])
@pytest.mark.parametrize("place", [0, 4])
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_fixed_is_that_of_the_rows_beside_a_point_mass(share, place, noise):
    rng = np.random.default_rng(0)
    rest = rng.gamma(5, size=round(5000 * (1 - share)))
    x = np.r_[rest, place + noise * rng.normal(size=5000 - len(rest))]
    assert 0.7 < gpukde.bandwidth(x) / gpukde.bandwidth(rest) < 1.35


def test_singular_members_get_what_they_get_alone(backend):
    rng = np.random.default_rng(0)
    parts = [special.expit(10 * Z), rng.gamma(0.5, size=2000), rng.random(2000), Z * (Z > 0), Z]
    alone = [gpukde.bandwidth(part, backend="numpy") for part in parts]
    x = np.stack(parts)[..., None]
    assert_allclose(gpukde.bandwidth(x, backend=backend)[:, 0], alone, 1e-5)
    assert_allclose(gpukde.bandwidth(-1e6 * x[:, ::-1])[:, 0] / 1e6, alone, 0.02)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("rule", ["fixed", "scott", "silverman", "sj"])
def test_rounding_noise_is_no_spread(rule, dtype):
    x = np.random.default_rng(0).dirichlet(np.ones(7), 2000).astype(dtype).sum(axis=1)
    assert np.ptp(x) > 0
    assert_allclose(gpukde.mode(x, bandwidth=rule), 1, 1e-6)
    with pytest.raises(ValueError, match="is constant"):
        gpukde.density(x, bandwidth=rule)


@pytest.mark.parametrize("d", [2, 3])
def test_fixed_finds_the_narrow_highest_mode(d):
    rng = np.random.default_rng(d)
    x = np.r_[rng.normal(size=(3000, d)), 10 + rng.normal(size=(2500, d))]
    x = np.r_[x, -10 + 0.2 * rng.normal(size=(500, d))]
    assert_allclose(gpukde.mode(x, bandwidth="fixed"), -10, atol=0.15)
    assert_allclose(gpukde.mode(x, bandwidth="silverman"), 0, atol=1)


@pytest.mark.parametrize("rule", ["fixed", "sj"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_bound_is_not_taken_for_detail(rule, sign):
    x, bounds = sign * abs(Z), (0, None)[::sign]
    mirrored = gpukde.bandwidth(x, rule, bounds=bounds)
    assert mirrored > 2 * gpukde.bandwidth(x, rule)
    assert 0.1 < mirrored < 0.35


@pytest.mark.parametrize("rule", ["fixed", "sj", "mlcv"])
def test_the_seam_of_a_period_does_not_matter(rule):
    x = np.random.default_rng(4).vonmises(0, 1, 1000)
    h = gpukde.bandwidth(x, rule, period=2 * np.pi)
    assert 0.15 < h < 0.5
    assert_allclose(gpukde.bandwidth((x + 2) % (2 * np.pi), rule, period=2 * np.pi), h, 1e-3)


@pytest.mark.parametrize("rule", RULES[1:])
def test_a_search_without_an_optimum_names_its_fallback_once(rule):
    x = np.stack([(3 * Z).round() // 3, two_bumps(2000), Z > 0])[..., None]
    with pytest.warns(UserWarning, match=f"{rule}.*2 of 3 members.*falling back on") as caught:
        found = gpukde.bandwidth(x, rule)
    assert len(caught) == 1
    assert_allclose(found[::2], gpukde.bandwidth(x[::2]), 0.01)


@pytest.mark.parametrize("rule", ["isj", "lscv"])
def test_an_optimum_far_beyond_oversmoothed_is_not_taken(rule):
    with pytest.warns(UserWarning, match="without an optimum.*falling back on"):
        found = gpukde.bandwidth(Z[:20], rule)
    assert 0.8 < found / gpukde.bandwidth(Z[:20], "scott") < 1.15


@pytest.mark.parametrize("rule", ["sj", "isj"])
def test_rules_of_one_dimension_refuse_more(rule):
    with pytest.raises(ValueError, match="at most 1 column, but x has 2"):
        gpukde.bandwidth(Z.reshape(-1, 2), rule)


def test_fixed_bins_each_axis_once_and_copies_nothing(monkeypatch):
    passes, spread = [], Sample.spread
    monkeypatch.setattr(Sample, "spread", lambda *args: passes.append(1) or spread(*args))
    for name in ("chunks", "whole", "padded"):
        monkeypatch.delattr(Sample, name)
    gpukde.bandwidth(np.random.default_rng(0).normal(size=(100_000, 3)))
    assert len(passes) == 3


def test_fixed_imports_neither_scipy_nor_numba():
    code = (
        "import sys, numpy, gpukde; gpukde.bandwidth(numpy.arange(1e3) ** 2, backend='numpy');"
        "print({'scipy', 'numba'} & set(sys.modules))"
    )
    prefix = f"import sys; sys.path = {sys.path!r};"
    assert subprocess.check_output([sys.executable, "-c", prefix + code]).strip() == b"set()"
