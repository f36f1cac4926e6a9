"""How close each bandwidth rule comes to known densities: `python -m bench.selector_accuracy`.

Every rule's bandwidth goes into the same Gaussian estimate, so only the choice is compared.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from KDEpy import bw_selection
from scipy import stats
from statsmodels.nonparametric import bandwidths
from statsmodels.nonparametric.kernel_density import KDEMultivariate

import gpukde

# Marron and Wand (1992), table 1: the weight, mean and standard deviation of each component.
MARRON_WAND = {
    "Gaussian": [(1, 0, 1)],
    "skewed": [(1 / 5, 0, 1), (1 / 5, 1 / 2, 2 / 3), (3 / 5, 13 / 12, 5 / 9)],
    "strongly skewed": [(1 / 8, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8)],
    "kurtotic": [(2 / 3, 0, 1), (1 / 3, 0, 1 / 10)],
    "outlier": [(1 / 10, 0, 1), (9 / 10, 0, 1 / 10)],
    "bimodal": [(1 / 2, -1, 2 / 3), (1 / 2, 1, 2 / 3)],
    "separated": [(1 / 2, -3 / 2, 1 / 2), (1 / 2, 3 / 2, 1 / 2)],
    "skewed bimodal": [(3 / 4, 0, 1), (1 / 4, 3 / 2, 1 / 3)],
    "trimodal": [(9 / 20, -6 / 5, 3 / 5), (9 / 20, 6 / 5, 3 / 5), (1 / 10, 0, 1 / 4)],
    "claw": [(1 / 2, 0, 1)] + [(1 / 10, k / 2 - 1, 1 / 10) for k in range(5)],
    "double claw": [(49 / 100, -1, 2 / 3), (49 / 100, 1, 2 / 3)]
    + [(1 / 350, (k - 3) / 2, 1 / 100) for k in range(7)],
    "asymmetric claw": [(1 / 2, 0, 1)]
    + [(2.0 ** (1 - k) / 31, k + 1 / 2, 2.0**-k / 10) for k in range(-2, 3)],
    "asymmetric double claw": [(46 / 100, 2 * k - 1, 2 / 3) for k in range(2)]
    + [(1 / 300, -k / 2, 1 / 100) for k in (1, 2, 3)]
    + [(7 / 300, k / 2, 7 / 100) for k in (1, 2, 3)],
    "smooth comb": [(2 ** (5 - k) / 63, (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6)],
    "discrete comb": [(2 / 7, (12 * k - 15) / 7, 2 / 7) for k in range(3)]
    + [(1 / 21, 2 * k / 7, 1 / 21) for k in (8, 9, 10)],
}
# The last is the narrowest and lightest, and has the highest mode.
CLUSTERS = [(0.55, (0, 0, 0), 1.0), (0.35, (12, 5, -9), 0.7), (0.1, (-8, 14, 10), 0.2)]
# Each law, the share of rows that are replaced by zeros, and a stretch away from its singularities.
SINGULAR = {
    "U-shape": (stats.johnsonsb(0, 0.1), 0, (0.2, 0.8)),
    "Arcsine": (stats.arcsine(), 0, (0.2, 0.8)),
    "Pole": (stats.gamma(0.5), 0, (0.3, 2)),
    "Exponential": (stats.expon(), 0, (0.4, 3)),
    "Uniform": (stats.uniform(), 0, (0.15, 0.85)),
    "60% zeros": (stats.gamma(5), 0.6, (2, 9)),
}
NODES, EXTENT = 8192, (-6, 6)
MOST_FOR_ALL_PAIRS = 1000


def statsmodels_search(x, rule):
    return KDEMultivariate(x, "c", bw=rule).bw[0] if len(x) <= MOST_FOR_ALL_PAIRS else np.nan


RULES = {
    rule: partial(gpukde.bandwidth, rule=rule)
    for rule in ("fixed", "isj", "sj", "lscv", "mlcv", "silverman", "scott")
} | {
    "KDEpy ISJ": lambda x: bw_selection.improved_sheather_jones(x[:, None]),
    "KDEpy silverman": lambda x: bw_selection.silvermans_rule(x[:, None]),
    "KDEpy scott": lambda x: bw_selection.scotts_rule(x[:, None]),
    "statsmodels normal_reference": bandwidths.bw_normal_reference,
    "statsmodels silverman": bandwidths.bw_silverman,
    "statsmodels scott": bandwidths.bw_scott,
}
SLOW_RULES = {f"statsmodels {r}": partial(statsmodels_search, rule=r) for r in ("cv_ls", "cv_ml")}


def draw(components, n, rng):
    weights, means, sds = (np.array(part, float) for part in zip(*components, strict=True))
    which = rng.choice(len(weights), n, p=weights)
    return means[which] + (rng.normal(size=means[which].shape).T * sds[which]).T


def squared_error(components, x, h):
    if not abs(h) > 0:
        return np.nan
    grid = gpukde.density(x, NODES, EXTENT, bandwidth=abs(h), tol=1e-5)
    (u,) = grid.axes
    true = sum(w / s * np.exp(-(((u - m) / s) ** 2) / 2) for w, m, s in components)
    return np.trapezoid((grid.values - true / np.sqrt(2 * np.pi)) ** 2, u)


def mean_errors(rules, n, repeats):
    """`(densities, rules)`: the geometric mean over the repeats of the integrated squared error."""
    logs = np.zeros((len(MARRON_WAND), len(rules)))
    for number, components in enumerate(MARRON_WAND.values()):
        for repeat in range(repeats):
            x = draw(components, n, np.random.default_rng([number, repeat]))
            logs[number] += np.log([squared_error(components, x, f(x)) for f in rules.values()])
    return np.exp(logs / repeats)


def modes_found(rule, d, n, repeats):
    """In how many samples the mode lies within the narrowest cluster's standard deviation."""
    clusters = [(weight, centre[:d], sd) for weight, centre, sd in CLUSTERS]
    x = np.stack([draw(clusters, n, np.random.default_rng(seed)) for seed in range(repeats)])
    _, centre, sd = clusters[-1]
    return int(np.sum(np.linalg.norm(gpukde.mode(x, bandwidth=rule) - centre, axis=1) < sd))


def error_beside_singularity(law, zeros, stretch, rule, repeats=20, n=4000):
    """The mean relative error of the density over the stretch."""
    rng, points = np.random.default_rng(0), np.linspace(*stretch, 50)
    x = law.rvs((repeats, n, 1), random_state=rng) * (rng.random((repeats, n, 1)) >= zeros)
    found = gpukde.KDE(x, bandwidth=rule, method="exact").pdf(points)
    return np.mean(abs(found / ((1 - zeros) * law.pdf(points)) - 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--slow", action="store_true", help="add statsmodels' O(n²) searches")
    args = parser.parse_args()
    rules = RULES | SLOW_RULES if args.slow else RULES
    warnings.simplefilter("ignore")  # a rule is judged with its fallback
    for n in args.sizes:
        errors = mean_errors(rules, n, args.repeats)
        overall = np.exp(np.log(errors).mean(axis=0))
        worst = (errors / np.nanmin(errors, axis=1, keepdims=True)).max(axis=0)
        print(f"\n| Rule, n = {n:,} | Error | Against the best | On its worst density |")
        print("|---|---|---|---|")
        for name, error, ratio in zip(rules, overall, worst, strict=True):
            print(f"| {name} | {error:.3g} | {error / np.nanmin(overall):.3f} | {ratio:.2f} |")
    print("\n| Highest mode found, of 20 | fixed | silverman |\n|---|---|---|")
    for d, n in ((2, 1000), (2, 20_000), (3, 1000), (3, 20_000)):
        found = [str(modes_found(rule, d, n, 20)) for rule in ("fixed", "silverman")]
        print(f"| {d}-D, n = {n:,} | {' | '.join(found)} |", flush=True)
    print("\n| Relative error | fixed | isj | silverman |\n|---|---|---|---|")
    for name, case in SINGULAR.items():
        errors = [error_beside_singularity(*case, r) for r in ("fixed", "isj", "silverman")]
        print(f"| {name} | {' | '.join(f'{error:.0%}' for error in errors)} |")


if __name__ == "__main__":
    main()
