"""The adaptive estimate of one member: a finite sum of normal kernels on warped axes.

With `z = (T₁(x₁), ..., T_d(x_d))` from the warps,

    f(x) = Π T_j'(x_j) · Σ_groups Σ_i weights[i] N(z; centres[i], covariance)

inside the bounds, and 0 outside. On a periodic axis, whose warp is linear, the sum also runs over
all shifts of `x_j` by whole periods. The weights add up to a little over 1 where bounds cut off
some of the kernels' mass.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .warp import Warp

TERMS_AT_ONCE = 1 << 18


class Kernels(NamedTuple):
    """A group of kernels with one shape: a plain estimate in the warped space."""

    centres: Host  # (kernels, d)
    weights: Host
    covariance: Host  # (d, d)

    def log_density(self, z: Host) -> Host:
        factor = np.linalg.cholesky(self.covariance)
        whiten, middle = np.linalg.inv(factor).T, self.centres[self.weights.argmax()]
        t, centres = (z - middle) @ whiten, (self.centres - middle) @ whiten
        heights = np.log(self.weights) - (centres**2).sum(axis=1) / 2
        parts = np.array_split(t, 1 + len(t) * len(centres) // TERMS_AT_ONCE)
        sums = np.concatenate([_log_sum(part @ centres.T + heights) for part in parts])
        return sums - (t**2).sum(axis=1) / 2 - np.log(math.tau**0.5 * factor.diagonal()).sum()


class Component(NamedTuple):
    """One region's part of the estimate: its normal, and the kernels on its rows if it has any."""

    normal: Kernels | None  # a single one; a small sample's plain estimate has none
    detail: Kernels | None = None  # centred at `mean + pull * (row - mean)`
    pull: float = 0.0
    size: float = 0.0  # the effective number of rows that it was fitted to


class Adaptive(NamedTuple):
    warps: tuple[Warp, ...]
    components: tuple[Component, ...]  # the last is one faint, wide normal for stray rows
    low: Host  # (d,): the bounds, or infinite
    high: Host
    period: Host  # (d,): 0 on an axis with none
    size: float  # the effective number of rows
    atoms: tuple[Host, ...]  # per axis, the values that are point masses

    @property
    def groups(self) -> list[Kernels]:
        return [group for part in self.components for group in part[:2] if group is not None]

    def logpdf(self, x: Host) -> Host:
        """The formula, summed directly on the host, at finite `(m, d)` points."""
        middle, periodic = np.array([warp.centres[0] for warp in self.warps]), self.period > 0
        x = x - self.period * np.rint((x - middle) / np.where(periodic, self.period, np.inf))
        mapped = [warp.forward(axis) for warp, axis in zip(self.warps, x.T, strict=True)]
        z, log_slopes = np.transpose(mapped, (1, 2, 0))
        turn = self.period / [warp.scale for warp in self.warps]
        result = np.full(len(x), -np.inf)
        for group in self.groups:
            reach = abs(group.centres).max(axis=0) + 7 * np.sqrt(group.covariance.diagonal())
            turns = np.ceil(reach / np.where(periodic, turn, np.inf)).astype(int)
            for image in itertools.product(*(range(-k, k + 1) for k in turns)):
                result = np.logaddexp(result, group.log_density(z + turn * image))
        inside = ((x >= self.low) & (x <= self.high)).all(axis=1)
        return np.where(inside, result + log_slopes.sum(axis=1), -np.inf)


def _log_sum(terms: Host) -> Host:
    top = terms.max(axis=1)
    return top + np.log(np.exp(np.maximum(terms - top[:, None], -60)).sum(axis=1))
