"""The best of many ascents, for when no search can be complete: many dimensions, or kinks.

The points stay where the back end computes. A GPU is given many steps between two looks at them.
"""

import math
from collections.abc import Callable

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Host, Rows

from ..._inputs.sample import Sample, Window
from ..._model.mixture import Mixture
from ..grids.extent import Nodes
from ..points.exact import all_rows, exact_logs
from .climb import Best, LogHeights

STARTS, FINALISTS = 512, 16
COMPASS_STEPS = 60  # at most, per axis
THINNED_ROWS = 4096  # on which the starts take their first steps
FIRST_LOOK, LATER_LOOKS = 32, 4  # on a GPU: after this many steps, then this many times as many
EXACT_STEP_NANOSECONDS = 1e6  # that a GPU may spend on all pairs, to spare a tree and its waits

# From the `(k, c)` states of the ascents with these numbers to their next, and which still move.
Advance = Callable[[Array, Host], tuple[Array, Array]]


def _until_still(backend: Backend, advance: Advance, starts: Host, most_steps: int) -> Host:
    """The last states. Each look at them drops the ascents that have ended."""
    on_host, result = backend.xp is np, starts.copy()
    states, each, look = backend.asarray(starts), np.arange(len(starts)), FIRST_LOOK
    for step in range(1, most_steps + 1):
        states, moving = advance(states, each)
        if on_host or step in (look, most_steps):
            seen = backend.to_host(backend.xp.column_stack([states, moving]))
            result[each], going = seen[:, :-1], np.flatnonzero(seen[:, -1])
            if not len(going):
                break
            states, each, look = states[going], each[going], step * LATER_LOOKS
    return result


def _within(backend: Backend, points: Array, member: Host, limits: Window | None) -> Array:
    """`(k, ..., d)` points, moved inside their members' limits."""
    if limits is None:
        return points
    shape = (len(points), *[1] * (points.ndim - 2), -1)
    return points.clip(*(backend.asarray(side[member].reshape(shape)) for side in limits))


def _shift(
    mixture: Mixture, points: Array, member: Host, limits: Window | None
) -> tuple[Array, Array]:
    """The log heights, and the means of the samples near the points."""
    backend = mixture.sample.backend
    logs, pull = all_rows(mixture, backend.xp.ascontiguousarray(points), member, pull=True)
    means = points + pull * backend.asarray(mixture.width[member])
    return logs, _within(backend, means, member, limits)


def mean_shift(
    mixture: Mixture,
    points: Host,
    member: Host,
    steps: int,
    precision: float,
    limits: Window | None,
) -> Host:
    """Move each point to the mean of the samples near it, until it moves under `precision`.

    Fukunaga and Hostetler (1975), IEEE Trans. Inf. Theory 21, 32-40.
    """
    backend = mixture.sample.backend

    def advance(before: Array, each: Host) -> tuple[Array, Array]:
        after = _shift(mixture, before, member[each], limits)[1]
        least = backend.asarray(precision * mixture.width[member[each]])
        return after, (abs(after - before) > least).any(axis=1)

    return _until_still(backend, advance, points, steps)


def polish(
    mixture: Mixture, points: Host, member: Host, limits: Window | None
) -> tuple[Host, Host]:
    """Climb exact sums to the top. Returns the points and their log heights.

    Each mean-shift step is stretched by the inverse of the curvature along the step before:
    Barzilai and Borwein (1988), IMA J. Numer. Anal. 8, 141-148. One that leads down is taken back.
    """
    backend, xp, d = mixture.sample.backend, mixture.sample.xp, mixture.sample.d

    def advance(states: Array, each: Host) -> tuple[Array, Array]:
        here, slope, logs, stretch = states[:, :d], states[:, d:-2], states[:, -2], states[:, -1]
        width = backend.asarray(mixture.width[member[each]])
        trial = _within(backend, here + stretch[:, None] * slope * width, member[each], limits)
        new_logs, means = _shift(mixture, trial, member[each], limits)
        step, new_slope = (trial - here) / width, (means - trial) / width
        squared_slope = (new_slope * new_slope).sum(axis=1)
        bend = xp.maximum((step * (slope - new_slope)).sum(axis=1), 1e-300)
        longest = 0.5 / xp.sqrt(squared_slope + 1e-300)  # which goes half a bandwidth
        new_stretch = xp.maximum(xp.minimum((step * step).sum(axis=1) / bend, longest), 1)
        higher = new_logs > logs
        taken = xp.column_stack([trial, new_slope, new_logs, new_stretch])
        undone = xp.column_stack([states[:, :-1], xp.maximum(stretch / 4, 1)])
        moving = xp.where(higher, squared_slope > 1e-5 * mixture.tol, stretch > 1)
        return xp.where(higher[:, None], taken, undone), moving

    starts = np.hstack([points, np.tile([0.0] * d + [-np.inf, 1.0], (len(points), 1))])
    ends = _until_still(backend, advance, starts, 500)
    return ends[:, :d], ends[:, -2]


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
        fewer = Sample(Rows.of_counts(rows.T, [THINNED_ROWS] * sample.members), sample.backend_name)
        widening = np.maximum(sample.effective_size() / THINNED_ROWS, 1) ** (1 / (sample.d + 4))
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
    mixture: Mixture, density: LogHeights, starts: Host, limits: Window | None
) -> Host:
    """Step along the axes while that helps, then halve the step. It needs no derivative.

    Kolda, Lewis and Torczon (2003), SIAM Review 45, 385-482.
    """
    sample, backend, xp = mixture.sample, mixture.sample.backend, mixture.sample.xp
    d = sample.d
    moves = backend.asarray(np.vstack([np.zeros(d), np.eye(d), -np.eye(d)]))
    pairs = float(sample.counts.sum()) * FINALISTS * len(moves)
    exact = xp is not np and pairs * backend.costs.pair < EXACT_STEP_NANOSECONDS

    def log_heights(trials: Array, member: Host) -> Array:
        if not exact:
            return backend.asarray(density(backend.to_host(trials), member))
        logs = all_rows(mixture, trials.reshape(-1, d), member.repeat(trials.shape[1]))[0]
        return logs.reshape(trials.shape[:2])

    logs = backend.to_host(log_heights(backend.asarray(starts), np.arange(len(starts))))
    points, member = _finalists(starts, logs, mixture.width)

    def advance(states: Array, each: Host) -> tuple[Array, Array]:
        step, width = states[:, -1], backend.asarray(mixture.width[member[each]])
        trials = states[:, None, :d] + (step[:, None] * width)[:, None] * moves
        trials = _within(backend, trials, member[each], limits)
        logs = log_heights(trials, member[each])
        choice = xp.arange(len(each)), logs.argmax(axis=1)
        step = xp.where(choice[1] == 0, step / 2, step)
        return xp.column_stack([trials[choice], logs[choice], step]), step > mixture.tol

    states = np.hstack([points, np.tile([-np.inf, 0.25], (len(points), 1))])
    ends = _until_still(backend, advance, states, COMPASS_STEPS * d)
    best = Best(np.full(len(starts), -np.inf), d)
    best.offer(member, ends[:, d], ends[:, :d])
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
