"""Damped Newton ascents on the logarithm of a sum of Gaussians, many at once.

Positions are in bandwidths. There the logarithm's curvature is never below -1, so a step of one
gradient, which is mean shift, always leads uphill. For the Hessian of a sum of Gaussians, see
Carreira-Perpiñán (2000), IEEE Trans. Pattern Anal. Mach. Intell. 22, 1318-1323.
"""

import itertools
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gpukde_kernels.rows import Host

from ..._inputs.sample import Window

DIFFERENCE = 1e-3
MOST_STEPS = 60

LogHeights = Callable[[Host, Host], Host]  # at (k, s, d) points of (k,) ascending members


class Best:
    """The highest point found so far, per member."""

    def __init__(self, logs: Host, d: int) -> None:
        self.logs, self.points = logs, np.full((len(logs), d), np.nan)
        self._reached = np.zeros(len(logs), bool)

    @property
    def found(self) -> Host:
        """The members for which a point has reached the height to beat."""
        return self._reached.nonzero()[0]

    def offer(self, member: Host, logs: Host, points: Host) -> None:
        np.fmax.at(self.logs, member, logs)
        won = logs == self.logs[member]
        winners = member[won]
        self.points[winners], self._reached[winners] = points[won], True


_identity = lru_cache(maxsize=16)(np.eye)


@lru_cache(maxsize=16)
def _differences(d: int) -> tuple[Host, Host]:
    """Offsets, and the matrix from values there to the value, gradient and negated Hessian."""
    axes = np.eye(d)
    pairs = [s * (a + b) for a, b in itertools.combinations(axes, 2) for s in (1, -1)]
    offsets = np.array([np.zeros(d), *axes, *-axes, *pairs])
    squares = -0.5 * (offsets[:, :, None] * offsets[:, None]).reshape(len(offsets), -1)
    fit = np.linalg.pinv(np.hstack([offsets, squares])).T
    fit[0] = -fit.sum(axis=0)
    fit[:, :d] /= DIFFERENCE
    fit[:, d:] /= DIFFERENCE**2
    return offsets * DIFFERENCE, fit


def derivatives(log_heights: LogHeights, points: Host, member: Host) -> tuple[Host, Host, Host]:
    """The log height, its gradient and its negated Hessian."""
    count, d = points.shape
    offsets, fit = _differences(d)
    logs = log_heights(points[:, None] + offsets, member)
    found = np.einsum("ks,sj->kj", logs - logs[:, :1], fit)
    found[~np.isfinite(found)] = 0
    return logs[:, 0], found[:, :d], found[:, d:].reshape(count, d, d)


def newton_step(
    log_heights: LogHeights, points: Host, member: Host, trust: float, limits: Window | None
) -> tuple[Host, Host, Host]:
    """The log height, the length of its gradient, and an uphill step no longer than `trust`."""
    logs, gradient, bend = derivatives(log_heights, points, member)
    if limits is not None:
        held = np.where(gradient < 0, points <= limits[0][member], points >= limits[1][member])
        gradient, bend = gradient * ~held, bend * ~(held[:, None] | held[:, :, None])
    slope = np.sqrt(np.vecdot(gradient, gradient))
    bend += (slope / trust + 1e-9)[:, None, None] * _identity(points.shape[1])
    step = np.linalg.solve(bend, gradient[..., None])[..., 0]
    convex = (np.vecdot(step, step) > trust**2) | (np.vecdot(step, gradient) < 0)
    if convex.any():
        step[convex] = gradient[convex] * np.maximum(1, trust / 4 / slope[convex, None])
    return logs, slope, step


def ascend(log_heights: LogHeights, starts: Host, tol: float, limits: Window | None) -> Best:
    """The peak above each start, however far. Each start is a member of its own."""
    points, each = starts, np.arange(len(starts))
    best = Best(np.full(len(starts), -np.inf), starts.shape[1])
    for _ in range(MOST_STEPS):
        logs, slope, step = newton_step(log_heights, points, each, 0.5, limits)
        best.offer(each, logs, points)
        going = slope * abs(step).max(axis=1) > 1e-4 * tol
        points, each = (points + step)[going], each[going]
        if not len(each):
            break
        if limits is not None:
            points = np.clip(points, limits[0][each], limits[1][each])
    return best


def climb(
    log_heights: LogHeights,
    starts: Host,
    member: Host,
    cell: float,
    best: Best,
    tol: float,
    limits: Window | None = None,
) -> None:
    """Offer `best` the highest point in the cell, of side `cell`, around each start."""
    points, radius = starts, cell * starts.shape[1] ** 0.5
    leading = np.zeros(len(starts), bool)
    for _ in range(MOST_STEPS):
        logs, slope, step = newton_step(log_heights, points, member, radius, limits)
        before = best.logs[member]
        best.offer(member, logs, points)
        gaining = slope * abs(step).max(axis=1) > 1e-3 * tol
        if not gaining.any():
            return
        points = points + step
        if limits is not None:
            points = np.clip(points, limits[0][member], limits[1][member])
        top = best.logs[member]
        leading = (logs == top) | (leading & (top == before))
        # A cell holds one peak, so the leader does the climbing for all that come near it.
        going = ~(abs(points - best.points[member]).max(axis=1) < cell)
        going &= (logs + slope * radius >= top) & (abs(points - starts).max(axis=1) <= 1.5 * cell)
        going = ((going | leading) & gaining).nonzero()[0]
        if not len(going):
            return
        if len(going) < len(points):
            points, starts, member, leading = (a[going] for a in (points, starts, member, leading))
