"""The best of many ascents, for when no search can be complete: many dimensions, or kinks."""

import math
from collections.abc import Callable

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Chunk, Host

from ..._inputs.sample import Window
from ..._plan.extent import Nodes
from ..mixture import Mixture
from ..points.exact import all_rows, exact_logs
from .climb import MOST_STEPS, Best, ascend

STARTS, FINALISTS = 512, 16
THINNED_ROWS = 4096  # on which the starts take their first steps
NEWTON_DIMENSIONS = 16  # above this its d² differences cost more than many mean-shift steps


def mean_shift(
    mixture: Mixture,
    points: Host,
    member: Host,
    steps: int,
    precision: float,
    limits: Window | None,
) -> Host:
    """Move each point to the mean of the samples near it, until it moves under `precision`."""
    backend, points, moving = mixture.sample.backend, points.copy(), np.arange(len(points))
    for _ in range(steps):
        who, before = member[moving], points[moving]
        _, pull = all_rows(mixture, backend.asarray(before), backend.asarray(who), pull=True)
        after = before + backend.to_host(pull) * mixture.width[who]
        points[moving] = after if limits is None else np.clip(after, limits[0][who], limits[1][who])
        moving = moving[(abs(points[moving] - before) > precision * mixture.width[who]).any(axis=1)]
        if not len(moving):
            break
    return points


def polish(
    mixture: Mixture, points: Host, member: Host, limits: Window | None
) -> tuple[Host, Host]:
    """Climb exact sums to the top. Returns the points and their log heights."""
    if mixture.sample.d > NEWTON_DIMENSIONS:
        points = mean_shift(mixture, points, member, 500, mixture.tol / 10, limits)
        return points, exact_logs(mixture)(points[:, None], member)[:, 0]
    own = Mixture(mixture.sample.take(member), mixture.width[member], mixture.tol)
    if limits is not None:
        limits = (limits[0][member] - points) / own.width, (limits[1][member] - points) / own.width
    best = ascend(exact_logs(own, points), np.zeros(points.shape), mixture.tol, limits)
    return points + best.points * own.width, best.logs


def _finalists(points: Host, logs: Host, width: Host) -> tuple[Host, Host]:
    """Each member's highest few of `(members, k, d)` points, and no two at one place."""
    members, chosen, whose = np.arange(len(points)), [], []
    logs = np.nan_to_num(logs, neginf=-1e308)
    for _ in range(FINALISTS):
        top = logs.argmax(axis=1)
        left = logs[members, top] > -np.inf
        chosen.append(points[members, top][left])
        whose.append(members[left])
        same = (abs(points - points[members, top, None]) <= width[:, None] / 2).all(axis=2)
        logs = np.where(same, -np.inf, logs)
    order = np.argsort(np.concatenate(whose), kind="stable")
    return np.concatenate(chosen)[order], np.concatenate(whose)[order]


def best_gaussian_ascent(mixture: Mixture, starts: Host, limits: Window | None) -> Host:
    sample, thinned = mixture.sample, mixture
    if sample.counts.max() > THINNED_ROWS:
        rows = sample.backend.asarray(sample.draw_evenly(THINNED_ROWS).reshape(-1, sample.d))
        member = sample.backend.asarray(np.arange(sample.members).repeat(THINNED_ROWS))
        fewer = sample.collect([Chunk(list(rows.T), None, member)])
        widening = np.maximum(sample.effective_size / THINNED_ROWS, 1) ** (1 / (sample.d + 4))
        thinned = Mixture(fewer, mixture.width * widening[:, None], mixture.tol)
    member = np.arange(sample.members).repeat(starts.shape[1])
    moved = mean_shift(thinned, starts.reshape(-1, sample.d), member, 30, 0.01, limits)
    points = moved.reshape(starts.shape)
    if thinned is not mixture:  # a peak too narrow for the wider kernel still has starts on it
        points = np.concatenate([points, starts], axis=1)
    logs = exact_logs(mixture)(points, np.arange(sample.members))
    points, member = _finalists(points, logs, mixture.width)
    best = Best(np.full(sample.members, -np.inf), sample.d)
    points, logs = polish(mixture, points, member, limits)
    best.offer(member, logs, points)
    return best.points


def best_compass_search(
    mixture: Mixture,
    density: Callable[[Host, Host], Host],
    starts: Host,
    limits: Window | None,
) -> Host:
    """Step along the axes while that helps, then halve the step. It needs no derivative."""
    d = mixture.sample.d
    points, member = _finalists(starts, density(starts, np.arange(len(starts))), mixture.width)
    best, step = Best(np.full(len(starts), -np.inf), d), np.full(len(points), 0.25)
    moves = np.vstack([np.zeros(d), np.eye(d), -np.eye(d)])
    for _ in range(MOST_STEPS * d):
        trials = points[:, None] + (step[:, None] * mixture.width[member])[:, None] * moves
        if limits is not None:
            trials = np.clip(trials, limits[0][member, None], limits[1][member, None])
        values = density(trials, member)
        choice = np.arange(len(points)), values.argmax(axis=1)
        points, step = trials[choice], np.where(choice[1] == 0, step / 2, step)
        best.offer(member, values[choice], points)
        going = step > mixture.tol
        points, member, step = points[going], member[going], step[going]
        if not len(points):
            break
    return best.points


def highest_node(backend: Backend, values: Array, nodes: Nodes) -> Host:
    """The top of a parabola through the highest node and its neighbours, along each axis."""
    flat = values.reshape(len(values), -1)
    top = backend.to_host(flat.argmax(axis=1))
    index = np.column_stack(np.unravel_index(top, nodes.sizes))
    inner = (index > 0) & (index < np.array(nodes.sizes) - 1)
    strides = inner * [math.prod(nodes.sizes[axis + 1 :]) for axis in range(len(nodes.sizes))]
    around = top[:, None, None] + strides[..., None] * np.array([-1, 0, 1])
    member = backend.asarray(np.arange(len(values))[:, None, None])
    left, centre, right = backend.to_host(flat[member, backend.asarray(around)]).transpose(2, 0, 1)
    bend = 2 * centre - left - right
    return nodes.low + (index + (right - left) / np.where(bend > 0, 2 * bend, np.inf)) * nodes.step
