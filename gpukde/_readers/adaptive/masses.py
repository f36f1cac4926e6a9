"""One member's adaptive estimate as a distribution. Warps keep masses, so all is done in `z`."""

import itertools
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from gpukde_kernels.rows import Host

from ..._model.adaptive.form import Adaptive, warped_box
from ..._model.boxes import normals_inside
from ..distribution import inverted
from ..points.cdf import WeightBelow
from .group import as_queries
from .sums import WarpedSum

REACH = 8.5  # standard deviations, beyond which lies less than float64 resolves beside 1
LEVEL_DRAWS = 1 << 15  # evenly spread ones; a level's mass is then off by about 0.001


class Line:
    """The distribution function in one dimension, from `low` to `high`."""

    def __init__(self, sums: WarpedSum, low: float, high: float) -> None:
        self._sums, self._ends, (self._warp,) = sums, (low, high), sums.form.warps
        self._below = {g: WeightBelow(g.mixture(sums.tol / 8)) for g in sums.details.values()}
        groups = [(g.centres, g.covariance.item() ** 0.5) for g in sums.form.groups]
        self._narrowest = min(sd for _, sd in groups)
        self._reach = (
            min(centres.min() - REACH * sd for centres, sd in groups),
            max(centres.max() + REACH * sd for centres, sd in groups),
        )
        self._span = self._warp.place(np.array(self._ends))
        if not sums.form.turn.any():
            self._span = self._span.clip(*self._reach)

    def _weight_below(self, z: Host) -> Host:
        total = np.zeros(len(z))
        for shift in _turns(self._sums.form.turn[0], self._span, self._reach):
            for group in (*self._sums.normals.values(), *self._below):
                t = group.whitened(z[None] + shift)
                below = self._below[group](as_queries(t)) if group in self._below else ndtr(t[0])
                total += group.weight * below
        return total

    @cached_property
    def _limits(self) -> Host:
        return self._weight_below(self._span)

    def _share_below(self, z: Host) -> Host:
        start, stop = self._limits
        return ((self._weight_below(z.clip(*self._span)) - start) / (stop - start)).clip(0, 1)

    def cdf(self, x: Host) -> Host:
        low, high = self._ends
        shares = self._share_below(self._warp.place(x))
        return np.where(x <= low, 0.0, np.where(x >= high, 1.0, shares))

    def ppf(self, q: Host) -> Host:
        low, high = self._span[:, None].repeat(len(q), axis=1)
        close = 0.01 * self._sums.tol * self._narrowest
        z = inverted(np, lambda z, _: self._share_below(np.asarray(z)), q, low, high, close)
        x, (low, high) = self._warp.back(np.asarray(z)).clip(*self._ends), self._ends
        return np.where(q == 0, low, np.where(q == 1, high, np.where(np.isnan(q), np.nan, x)))


def _turns(turn: float, one: Host, other: Host | tuple[float, float]) -> Host:
    """The shifts by whole turns that make one interval overlap the other."""
    (low, high), (first, last) = one, other
    if not turn:
        return np.zeros(1)
    return turn * np.arange(np.ceil((first - high) / turn), np.floor((last - low) / turn) + 1)


def probability(form: Adaptive, low: Host, high: Host, tol: float) -> float:
    """Of a box within the bounds, and at most a period long."""
    box, mass, groups = warped_box(form.warps, low, high), 0.0, form.groups
    for centres, weights, covariance in groups:
        sd, images = np.sqrt(covariance.diagonal()), [box]
        if form.period.any():
            ends = np.array([centres.min(axis=0) - REACH * sd, centres.max(axis=0) + REACH * sd])
            turns = itertools.product(*map(_turns, form.turn, box.T, ends.T))
            images = [box + shift for shift in turns]
        for first, last in images:
            along = ndtr((last[:, None] - centres.T) / sd[:, None])
            along -= ndtr((first[:, None] - centres.T) / sd[:, None])
            # Whatever the correlations, a share lies between Fréchet's bounds. So does the product.
            doubt = along.min(axis=0) - np.maximum(along.sum(axis=0) - (len(sd) - 1), 0)
            tilted = np.count_nonzero(covariance) > len(sd)
            if tilted and weights @ doubt > tol / 4 / len(groups) / len(images):
                mass += weights @ normals_inside(centres, covariance, first, last, tol / 4)
            else:
                mass += weights @ along.prod(axis=0)
    return mass


def draw(form: Adaptive, count: int, rng: np.random.Generator) -> Host:
    """`(count, d)`; not wrapped into a period. Draws beyond a bound are made again."""
    d = len(form.warps)
    points, left = np.empty((count, d)), np.arange(count)
    while len(left):
        z = scattered(form, rng.random(len(left)), rng.standard_normal((len(left), d)))
        points[left] = x = form.back(z.T).T
        left = left[((x < form.low) | (x > form.high)).any(axis=1)]
    return points


def scattered(form: Adaptive, fractions: Host, noise: Host) -> Host:
    """`(m, d)` warped points: standard `noise` about the kernels so far through the weight."""
    group, z = form.kernels_at(fractions)
    for number, kernels in enumerate(form.groups):
        own = group == number
        z[own] += noise[own] @ np.linalg.cholesky(kernels.covariance).T
    return z


def evenly_drawn(form: Adaptive, count: int) -> Host:
    """`(d, up to count)` points, by the R sequence (Roberts 2018), which fills a cube evenly."""
    d, root = len(form.warps), 2.0
    for _ in range(30):
        root = (1 + root) ** (1 / (d + 1))
    # Above a few columns the sequence is no better than chance, and its axes run together.
    noise = (
        ndtri((0.5 + np.outer(np.arange(count), root ** -np.arange(1.0, d + 1))) % 1)
        if d <= 4
        else np.random.default_rng(0).standard_normal((count, d))
    )
    x = form.back(scattered(form, (np.arange(count) + 0.5) / count, noise).T)
    return x[:, ((form.low <= x.T) & (form.high >= x.T)).all(axis=1)]


def levels(sums: WarpedSum, masses: Host) -> Host:
    """A level's mass is the chance that a draw has a higher density (Hyndman 1996, section 3.2)."""
    return np.exp(np.quantile(sums.logpdf(evenly_drawn(sums.form, LEVEL_DRAWS)), 1 - masses))
