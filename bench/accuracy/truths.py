"""Known densities, and the squared Hellinger distance of an estimate from them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

Array = Any
Density = Callable[[Array], Array]  # of (m, d) points


class Truth(NamedTuple):
    draw: Callable[[int, np.random.Generator], Array]  # (n, d) rows
    pdf: Density
    parts: tuple[tuple[float, Any], ...] = ()  # on a line: weights and SciPy distributions


def mixed(*parts: tuple[float, Any]) -> Truth:
    """Of weighted SciPy distributions, on a line or in space."""

    def draw(n: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(n, [weight for weight, _ in parts])
        drawn = [part.rvs(k, random_state=rng) for k, (_, part) in zip(counts, parts, strict=True)]
        d = getattr(parts[0][1], "dim", 1)
        return rng.permutation(np.concatenate([np.reshape(rows, (-1, d)) for rows in drawn]))

    return Truth(draw, lambda x: sum(w * part.pdf(x).ravel() for w, part in parts), parts)


def single(distribution: Any) -> Truth:
    return mixed((1, distribution))


def normals(*parts: tuple[float, float, float]) -> Truth:
    return mixed(*((weight, stats.norm(mean, width)) for weight, mean, width in parts))


def chained(*columns: Any) -> Truth:
    """Each column is a distribution, or a function from the earlier columns to one."""

    def given(j: int, earlier: Any) -> Any:
        return columns[j](*earlier[:j]) if callable(columns[j]) else columns[j]

    def draw(n: int, rng: np.random.Generator) -> Array:
        drawn: list[Array] = []
        for j in range(len(columns)):
            drawn.append(given(j, drawn).rvs(n, random_state=rng))
        return np.stack(drawn, axis=1)

    @np.errstate(all="ignore")
    def pdf(x: Array) -> Array:
        return np.nan_to_num(np.prod([given(j, x.T).pdf(y) for j, y in enumerate(x.T)], axis=0))

    return Truth(draw, pdf)


def ring(width: float) -> Truth:
    radius = stats.lognorm(width)

    def draw(n: int, rng: np.random.Generator) -> Array:
        point = np.exp(1j * rng.uniform(0, 2 * np.pi, n)) * radius.rvs(n, random_state=rng)
        return np.stack([point.real, point.imag], axis=1)

    return Truth(draw, lambda x: radius.pdf(np.hypot(*x.T)) / (2 * np.pi * np.hypot(*x.T)))


def cloud(mean: Any, widths: Any, correlation: float = 0.0) -> Any:
    widths = np.broadcast_to(widths, len(mean))
    shape = np.where(np.eye(len(mean)), 1, correlation)
    return stats.multivariate_normal(mean, shape * np.outer(widths, widths))


def exponentiated(distribution: Any) -> Truth:
    @np.errstate(all="ignore")
    def pdf(x: Array) -> Array:
        return np.nan_to_num(distribution.pdf(np.log(abs(x))) / x.prod(axis=1)) * (x > 0).all(
            axis=1
        )

    return Truth(lambda n, rng: np.exp(distribution.rvs(n, random_state=rng)), pdf)


def scattered(count: int, seed: int) -> Truth:
    """Towns on a map: many clusters of unequal size."""
    rng = np.random.default_rng(seed)
    weights, widths = rng.dirichlet(np.ones(count)), rng.lognormal(-2.5, 0.6, (count, 2))
    places = zip(weights, rng.normal(size=(count, 2)), widths, strict=True)
    return mixed(*((w, cloud(mean, width, rng.uniform(-0.8, 0.8))) for w, mean, width in places))


norm, gamma, lognorm, uniform, expon = (
    stats.norm,
    stats.gamma,
    stats.lognorm,
    stats.uniform,
    stats.expon,
)

# The combs, the claws and the skewed mixtures are from Marron and Wand (1992).
LINE = {
    "normal": single(norm()),
    "gamma 3": single(gamma(3)),
    "lognormal 1": single(lognorm(1)),
    "lognormal 2": single(lognorm(2)),
    "student 3": single(stats.t(3)),
    "cauchy": single(stats.cauchy()),
    "laplace": single(stats.laplace()),
    "exponential": single(expon()),
    "uniform": single(uniform()),
    "pareto 2": single(stats.pareto(2)),
    "chi-square 1": single(stats.chi2(1)),
    "arcsine": single(stats.beta(0.5, 0.5)),
    "two humps": normals((0.5, -1.5, 0.6), (0.5, 1.5, 0.6)),
    "spike on a hill": normals((0.85, 0, 1), (0.15, 1.5, 0.02)),
    "faint line": mixed((0.98, gamma(4)), (0.02, norm(9, 0.1))),
    "claw": normals((0.5, 0, 1), *((0.1, k / 2 - 1, 0.1) for k in range(5))),
    "latency": mixed((0.8, lognorm(0.15, scale=2)), (0.2, lognorm(0.5, scale=80))),
}
MORE_LINE = {
    "beta 2 5": single(stats.beta(2, 5)),
    "triangle": single(stats.triang(0.3)),
    "half normal": single(stats.halfnorm()),
    "weibull 0.7": single(stats.weibull_min(0.7)),
    "gumbel": single(stats.gumbel_l()),
    "logistic": single(stats.logistic()),
    "semicircle": single(stats.semicircular()),
    "flat top": single(stats.gennorm(5)),
    "cut normal": single(stats.truncnorm(-1, 2)),
    "steps": mixed((0.6, uniform(0, 1)), (0.4, uniform(0, 3))),
    "decay and bump": mixed((0.75, expon()), (0.25, norm(3, 0.4))),
    "line on a floor": mixed((0.9, uniform()), (0.1, norm(0.3, 0.01))),
    "skewed pair": normals((0.75, 0, 1), (0.25, 1.5, 1 / 3)),
    "three humps": normals((0.45, -1.2, 0.6), (0.45, 1.2, 0.6), (0.1, 0, 0.25)),
    "strong skew": normals(*((1 / 8, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8))),
    "smooth comb": normals(
        *((2 ** (5 - k) / 63, (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6))
    ),
    "shallow valley": normals((0.5, -1, 2 / 3), (0.5, 1, 2 / 3)),
    "ten humps": normals(*((0.1, k, 0.2) for k in range(10))),
    "two gammas": mixed((0.6, gamma(2)), (0.4, gamma(4, loc=8))),
    "heavy pair": mixed((0.5, stats.t(2, -3)), (0.5, stats.laplace(3, 0.5))),
}
SPACE = {
    "normal 2-D": single(cloud([0, 0], [1, 30])),
    "ridge 0.99": single(cloud([0, 0], 1, 0.99)),
    "banana": chained(norm(), lambda x: norm(x**2, 0.3)),
    "funnel": chained(norm(), lambda x: norm(0, np.exp(x))),
    "lognormal 2-D": chained(lognorm(1), lognorm(1)),
    "corner": chained(expon(), stats.halfnorm()),
    "student 2-D": single(stats.multivariate_t([0, 0], df=3)),
    "three scales": mixed(
        (0.5, cloud([0, 0], 1, 0.6)), (0.3, cloud([4, 0], 0.3, -0.5)), (0.2, cloud([0, 4], 0.05))
    ),
    "ring": ring(0.1),
    "skewed 3-D": chained(gamma(2), stats.t(4), norm()),
    "two clouds 5-D": mixed((0.6, cloud([0] * 5, 1, 0.5)), (0.4, cloud([5, -3, 0, 0, 0], 0.5))),
}
MORE_SPACE = {
    "wave": chained(uniform(0, 6), lambda x: norm(np.sin(x), 0.3)),
    "noisy line": chained(expon(), lambda x: norm(x, 0.3)),
    "fan": chained(gamma(3), lambda x: gamma(5, scale=x)),
    "triangle 2-D": chained(stats.beta(2, 1), lambda x: uniform(0, x)),
    "humps by skew": chained(stats.dweibull(3), lognorm(0.7)),
    "towns": scattered(25, 1),
    "orchard": mixed(*((1 / 64, cloud(divmod(k, 8), 0.2)) for k in range(64))),
    "cube": chained(uniform(), uniform(), uniform()),
    "twist 3-D": chained(norm(), norm(), lambda x, y: norm(x * y, 0.5)),
    "incomes 4-D": exponentiated(cloud([0] * 4, 0.7, 0.6)),
    "posterior 6-D": chained(
        norm(), stats.halfnorm(), lambda a, b: norm(a, 0.5), gamma(3), stats.beta(2, 2), stats.t(5)
    ),
}


def distance(truth: Truth, pdf: Density) -> float:
    """`½ ∫ (√f - √g)²`. It has no unit, and a tall peak cannot hide a ruined bulk."""
    x, volumes, masses = _probes(truth)
    return float(((masses**0.5 - (pdf(x) * volumes) ** 0.5) ** 2).sum() / 2)


@cache
def _probes(truth: Truth) -> tuple[Array, Array, Array]:
    """Points, the volume that each stands for, and the true mass in it."""
    rng = np.random.default_rng(1)
    x = truth.draw(10_000, rng)
    if x.shape[1] > 1:  # half of the points come from far and wide, where only `pdf` may have mass
        wide = stats.multivariate_t(x.mean(axis=0), np.cov(x.T), df=3)
        x = np.concatenate([x, wide.rvs(len(x), random_state=rng)])
        true = truth.pdf(x)
        volumes = 2 / (len(x) * (true + wide.pdf(x)))
        return x, volumes, true * volumes
    levels = stats.logistic.cdf(np.linspace(-14, 14, 1500))
    inner = np.concatenate([part.ppf(levels) for _, part in truth.parts])
    outer = np.ptp(inner) * np.geomspace(1e-7, 10, 200)
    even = np.linspace(*np.quantile(x, [0.001, 0.999]), 1000)
    edges = np.unique(np.concatenate([inner.min() - outer, inner, even, inner.max() + outer]))
    masses = np.diff(sum(weight * part.cdf(edges) for weight, part in truth.parts)).clip(0)
    return (edges[1:, None] + edges[:-1, None]) / 2, np.diff(edges), masses
