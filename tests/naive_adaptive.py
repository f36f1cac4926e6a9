"""The oracle of the adaptive estimate: its formula by brute force, from the fitted parameters."""

import itertools

import numpy as np
from scipy import special, stats


def stretched(warp, x):
    """The first step of a warp, and its slope."""
    angles = [np.arcsinh((x - centre) / warp.scale) for centre in warp.centres]
    v = sum(np.sinh(warp.power * a) for a in angles) / warp.power
    slope = sum(np.cosh(warp.power * a) / np.cosh(a) for a in angles) / warp.scale
    return (v - warp.shift) / warp.unit, slope / warp.unit


def warped(warp, x):
    """`T(x)` and the logarithm of its slope."""
    inside = np.clip(x, *warp.edges)
    v, slope = stretched(warp, inside)
    if not warp.beyond:
        return v, np.log(slope)
    ends = [stretched(warp, edge)[0] if np.isfinite(edge) else edge for edge in warp.edges]
    with np.errstate(divide="ignore"):
        tails = np.log(warp.beyond * np.isfinite(warp.edges))
    cut, log_rest = stats.truncnorm(*ends), np.log1p(-np.exp(tails).sum())
    v = np.clip(v, *ends)
    below = np.logaddexp(tails[0], log_rest + cut.logcdf(v))
    above = np.logaddexp(tails[1], log_rest + cut.logsf(v))
    z = np.where(below < above, special.ndtri_exp(below), -special.ndtri_exp(above))
    slope = slope * np.exp(log_rest + cut.logpdf(v) - stats.norm.logpdf(z))
    past = 1 + slope * abs(x - inside)
    return z + np.sign(x - inside) * np.log(past), np.log(slope / past)


class Exact:
    def __init__(self, form):
        self.form, self.d = form, len(form.warps)
        turns = [range(-6, 7) if period else [0] for period in form.period]
        self.images = np.array(list(itertools.product(*turns))) * form.period

    @classmethod
    def of(cls, kde, member=0):
        return cls(kde._fit.estimate().forms[member])

    def _warped(self, x):
        axes = [warped(warp, along) for warp, along in zip(self.form.warps, x.T, strict=True)]
        return np.transpose([z for z, _ in axes]), sum(slope for _, slope in axes)

    def _terms(self, z, group):
        """`(points, kernels)`."""
        normal = stats.multivariate_normal(
            np.zeros(self.d), stats.Covariance.from_cholesky(np.linalg.cholesky(group.covariance))
        )
        logs = normal.logpdf((z[:, None] - group.centres).reshape(-1, self.d))
        return np.reshape(logs, (len(z), -1)) + np.log(group.weights)

    def logpdf(self, points):
        x, logs = np.reshape(points, (-1, self.d)).astype(float), []
        x = x - self.form.period * np.floor(
            x / np.where(self.form.period, self.form.period, np.inf)
        )
        for image in self.images:
            z, log_slope = self._warped(x + image)
            for group in self.form.groups:
                parts = np.array_split(z, min(len(z), 1 + len(z) * len(group.weights) // 10**6))
                sums = [special.logsumexp(self._terms(part, group), axis=1) for part in parts]
                logs.append(np.concatenate(sums) + log_slope)
        inside = ((x >= self.form.low) & (x <= self.form.high)).all(axis=1)
        return np.where(inside, special.logsumexp(logs, axis=0), -np.inf)

    def pdf(self, points):
        return np.exp(self.logpdf(points))

    def between(self, low, high):
        """The mass from `low` to each of `high`, in one dimension."""
        x, mass = np.append(low, high)[:, None], 0
        for image in self.images:
            z = self._warped(x + image)[0]
            for centres, weights, variance in self.form.groups:
                mass = mass + stats.norm.cdf(z, centres.T, variance**0.5) @ weights
        return mass[1:] - mass[0]

    def left_out(self, row):
        """With no periods. Normals are refitted from their moments, less the row's part."""
        (z,), (log_slope,) = self._warped(np.reshape(row, (1, -1)))
        parts, logs = self.form.components, []
        claims = [
            self._terms(z[None], part.normal).item()
            + np.log1p(part.detail.weights.sum() / part.normal.weights[0] if part.detail else 0)
            if part.normal
            else -np.inf
            for part in parts
        ]
        for part, share in zip(parts, special.softmax(claims), strict=True):
            mean = part.normal.centres[0] if part.normal else 0
            if part.normal:
                own = share / part.size if part.size else 0
                moved = (mean - own * z) / (1 - own)
                second = part.normal.covariance + np.outer(mean, mean) - own * np.outer(z, z)
                normal = stats.multivariate_normal(
                    moved, second / (1 - own) - np.outer(moved, moved)
                )
                logs.append(normal.logpdf(z) + np.log(part.normal.weights[0] * (1 - own)))
            if part.detail:
                pulled = (mean + part.pull * (z - mean))[None]
                nearest = (
                    self._terms(pulled, part.detail)[0] - np.log(part.detail.weights)
                ).argmax()
                kept = np.ones(len(part.one_draw))
                kept[nearest] -= part.one_draw[nearest]
                logs.append(special.logsumexp(self._terms(z[None], part.detail)[0], b=kept))
        return special.logsumexp(logs) + log_slope - np.log1p(-1 / self.form.size)
