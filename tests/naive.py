"""The oracle: every definition by brute force, sharing no code with the library."""

import itertools

import numpy as np
from scipy import optimize, special

HALF_WIDTHS = {"uniform": 3**0.5, "triangular": 6**0.5, "epanechnikov": 5**0.5, "biweight": 7**0.5}
KERNELS = ["gaussian", *HALF_WIDTHS]


def rows(x):
    x = np.asarray(x, float)
    return x.reshape(len(x), -1)


def log_kernel(x, u, h, kernel):
    if kernel == "gaussian":
        return -0.5 * ((u - x) / h) ** 2 - np.log(h * np.sqrt(2 * np.pi))
    a = HALF_WIDTHS[kernel] * h
    if kernel == "uniform":
        a = float(f"{a:.12g}")
        return np.where((u - a < x) & (x <= u + a), -np.log(2 * a), -np.inf)
    t = np.minimum(abs(u - x) / a, 1)
    shapes = {"triangular": 1 - t, "epanechnikov": 0.75 * (1 - t**2)}
    with np.errstate(divide="ignore"):
        return np.log(shapes.get(kernel, 15 / 16 * (1 - t**2) ** 2) / a)


def kernel_cdf(x, u, h, kernel):
    if kernel == "gaussian":
        return special.ndtr((u - x) / h)
    t = np.clip((u - x) / (HALF_WIDTHS[kernel] * h), -1, 1)
    if kernel == "triangular":
        return 0.5 + t - t * abs(t) / 2
    power = {"uniform": 1, "epanechnikov": 2, "biweight": 3}[kernel]
    return special.betainc(power, power, (t + 1) / 2)


class Exact:
    """`bounds` and `period` have one entry per axis, None where there is none."""

    def __init__(self, x, bandwidth, weights=None, kernel="gaussian", bounds=None, period=None):
        self.x, self.kernel = rows(x), kernel
        n, self.d = self.x.shape
        self.h = np.broadcast_to(np.asarray(bandwidth, float), self.d)
        self.w = np.ones(n) if weights is None else np.asarray(weights, float) / np.max(weights)
        self.period = period or [None] * self.d
        pairs = [pair or (None, None) for pair in bounds or [None] * self.d]
        self.low = np.array([-np.inf if lo is None else lo for lo, _ in pairs])
        self.high = np.array([np.inf if hi is None else hi for _, hi in pairs])
        self.images = [self._images(j) for j in range(self.d)]
        inside = [
            1 if self.period[j] else self._below(j, self.high[j]) - self._below(j, self.low[j])
            for j in range(self.d)
        ]
        self.total = np.sum(self.w * np.prod(np.broadcast_arrays(*inside), axis=0))

    def _images(self, j):
        x, h = self.x[:, j], self.h[j]
        if period := self.period[j]:
            return [(x % period + turn * period, 1.0) for turn in range(-6, 7)]
        images = [(x, 1.0)]
        for bound in filter(np.isfinite, (self.low[j], self.high[j])):
            away = abs(x - bound) / h
            mean = np.average(away, weights=self.w * special.softmax(-(away**2) / 2))
            slope = np.clip((mean - np.sqrt(2 / np.pi)) / (1 - 2 / np.pi), -1, 1)
            images.append((2 * bound - x, np.maximum(1 - 2 * slope * away, 0) * (away < 8)))
        return images

    def _below(self, j, u):
        return sum(f * kernel_cdf(x, u, self.h[j], self.kernel) for x, f in self.images[j])

    def _log_axis(self, j, u):
        u = u[:, None]
        with np.errstate(divide="ignore", over="ignore"):
            terms = [
                np.log(f) + log_kernel(x, u, self.h[j], self.kernel) for x, f in self.images[j]
            ]
        logs = terms[0] if len(terms) == 1 else np.logaddexp.reduce(terms, axis=0)
        return np.where((u >= self.low[j]) & (u <= self.high[j]), logs, -np.inf)

    def _log_terms(self, points):
        with np.errstate(divide="ignore"):
            return np.log(self.w) + sum(self._log_axis(j, u) for j, u in enumerate(points.T))

    def logpdf(self, points):
        points = np.asarray(points, float).reshape(-1, self.d)
        pieces = np.array_split(points, 1 + len(points) * len(self.x) // 10**6)
        logs = [special.logsumexp(self._log_terms(piece), axis=1) for piece in pieces]
        return np.concatenate(logs) - np.log(self.total)

    def pdf(self, points):
        return np.exp(self.logpdf(points))

    def left_out(self, which):
        terms = self._log_terms(self.x[which])
        terms[np.arange(len(which)), which] = -np.inf
        others = np.array([np.delete(self.w, i).sum() for i in which]) / self.w.sum()
        return special.logsumexp(terms, axis=1) - np.log(self.total * others)

    def cdf(self, points, start=None):
        start = self.low[0] if start is None else start
        points = np.clip(points, self.low[0], self.high[0])
        return (self._below(0, points[:, None]) - self._below(0, start)) @ self.w / self.total

    def grid(self, axes):
        factors = [np.exp(self._log_axis(j, np.asarray(u))) for j, u in enumerate(axes)]
        lines = factors[0] * self.w / self.total
        for factor in factors[1:-1]:
            lines = lines[..., None, :] * factor
        return lines.sum(axis=-1) if self.d == 1 else lines @ factors[-1].T

    def mass(self, low, high):
        inside = [self._below(j, high[j]) - self._below(j, low[j]) for j in range(self.d)]
        return self.w @ np.prod(inside, axis=0) / self.total

    def highest(self):
        """The best of local searches from the highest samples and the places around them."""
        some = np.unique(self.x[self.w > 0], axis=0)[:: 1 + len(self.x) // 4000]
        some = some[np.argsort(-self.logpdf(some))[:40]]
        around = np.array(list(itertools.product((-0.8, 0, 0.8), repeat=min(self.d, 3))))
        around = np.pad(around, [(0, 0), (0, self.d - around.shape[1])])
        starts = (some[:, None] + around * self.h).reshape(-1, self.d).clip(self.low, self.high)
        logs = self.logpdf(starts)
        best = logs.max()
        for start in starts[np.argsort(-logs)[:8:2]] if self.kernel == "gaussian" else []:
            limits = optimize.Bounds((self.low - start) / self.h, (self.high - start) / self.h)
            found = optimize.minimize(
                lambda t, start=start: (
                    -self.logpdf((start + t * self.h).clip(self.low, self.high))[0]
                ),
                np.zeros(self.d),
                bounds=limits,
                tol=1e-14,
            )
            best = max(best, -found.fun)
        return np.exp(best)


def quantile(x, weights, level):
    """The mean of the inverse distribution function over a stretch of one effective sample."""
    order = np.argsort(x)
    x, weights = x[order], weights[order] / weights.sum()
    stretch = weights @ weights
    edges = np.clip(
        np.r_[0, weights.cumsum()], level * (1 - stretch), level * (1 - stretch) + stretch
    )
    return np.diff(edges) @ x / stretch


def rule(x, name, weights=None):
    x = rows(x)
    weights = np.ones(len(x)) if weights is None else np.asarray(weights, float)
    shrink = (weights.sum() ** 2 / (weights @ weights)) ** (-1 / (x.shape[1] + 4))
    sd = np.sqrt([np.cov(column, aweights=weights) for column in x.T])
    if name == "scott":
        return sd * shrink
    iqr = np.array([quantile(c, weights, 0.75) - quantile(c, weights, 0.25) for c in x.T])
    return 0.9 * np.where(iqr > 1e-9, np.minimum(sd, iqr / 1.34), sd) * shrink
