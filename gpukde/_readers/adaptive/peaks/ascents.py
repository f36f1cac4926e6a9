"""Ascents of a surface, many at once, and the search for its tops.

A step is mean shift for kernels of several shapes: the gradient, over the mean precision of the
kernels there (Carreira-Perpiñán 2000, IEEE Trans. Pattern Anal. Mach. Intell. 22, 1318-1323). It
is stretched by the inverse of the curvature along the step before (Barzilai and Borwein 1988).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from ..masses import evenly_drawn
from .sketch import cells_of, centroids
from .surface import Surface

ASCENT_STRIDE = 0.7  # kernel deviations; from far away, a step may also go half of the way
SETTLED = 1e-5  # a gain in the log density that is not worth a step, on a sketch
ROUNDS = 3, 5, 10, 40  # of steps, after each of which ascents that have met go on as one
MET, APART = 0.4, 1.0  # kernel deviations, for ascents and for starts
DRAWN_STARTS, PROBE_STARTS, CELL_STARTS = 192, 48, 512  # starts of each kind
HIGH_STARTS = 128  # that climb, if only the highest top is wanted
START_SIDE = 2.0  # kernel deviations
MOST_WORK = 2e7  # starts times the cube of the columns


def _uphill(surface: Surface, z: Host, across: Host | None = None) -> tuple[Host, Host, Host]:
    """The log density, its gradient, and a step that is square to `across`."""
    logs, gradient, precision = surface.local(z)
    sides = np.stack([gradient.T] if across is None else [gradient.T, across.T], axis=2)
    if surface.walled:
        low, high = surface.walls(z)
        free = np.where(gradient < 0, z > low, z < high).T
        sides *= free[..., None]
        precision *= (free[:, None] & free[..., None]) | np.eye(surface.d, dtype=bool)
    steps = (sides / precision if surface.d == 1 else np.linalg.solve(precision, sides)).T
    if across is not None:
        along, unit = np.einsum("kjm,jm->km", steps, across)
        steps[0] -= steps[1] * (along / (unit + 1e-300))
    return logs, gradient, steps[0]


def ascend(
    surface: Surface,
    z: Host,
    steps: int,
    settled: float = SETTLED,
    across: Host | None = None,
    arrived: Callable[[Host], Host] | None = None,
) -> tuple[Host, Host]:
    """Where the points get to, and the log densities there. A step that leads down is taken back.

    With `across`, each stays in the plane that has this normal.
    """

    def uphill(z: Host, each: Host) -> list[Host]:
        planes = [] if across is None else [across[:, each]]
        return surface.in_pieces(lambda *some: _uphill(surface, *some), z, *planes)

    ends, each, stretch = z.copy(), np.arange(z.shape[1]), np.ones(z.shape[1])
    logs, gradient, step = uphill(z, each)
    heights = logs.copy()
    for _ in range(steps):
        square = np.maximum(np.einsum("jm,jm->m", gradient, step), 1e-300)
        stretch = np.minimum(stretch, np.maximum(ASCENT_STRIDE / np.sqrt(square), 0.5))
        going = stretch * square > settled
        going = going if arrived is None else going & ~arrived(z)
        if not going.all():
            state = z, each, stretch, logs, gradient, step
            z, each, stretch, logs, gradient, step = (one[..., going] for one in state)
        if not len(each):
            break
        trial = z + stretch * step
        trial = trial.clip(*surface.walls(z)) if surface.walled else trial
        found = uphill(trial, each)
        before, after = (np.einsum("jm,jm->m", trial - z, one) for one in (gradient, found[1]))
        higher = found[0] > logs
        stretch *= np.where(higher, abs(before) / np.maximum(before - after, 1e-100), 0.25)
        stretch = np.where(higher, np.maximum(stretch, 0.5), stretch)
        pairs = zip((trial, *found), (z, logs, gradient, step), strict=True)
        z, logs, gradient, step = (np.where(higher, new, old) for new, old in pairs)
        ends[:, each], heights[each] = z, logs
    return surface.wrap(ends), heights


class Tops(NamedTuple):
    points: Host  # (d, tops), highest first
    logs: Host
    starts: Host  # (d, starts), of which the first are the normals' means
    reached: Host  # the top that each start climbs to


def find_tops(surface: Surface, closely: bool) -> Tops:
    """`closely` looks for slight ripples too, from four times the starts among the kernels."""
    z = starts = _starts(surface, 4 if closely else 1)
    reached = np.arange(z.shape[1])
    for steps in ROUNDS:
        z, logs, number = _distinct(surface, ascend(surface, z, steps)[0], MET)
        reached = number[reached]
    return Tops(z, logs, starts, reached)


def highest_tops(surface: Surface, margins: tuple[float, ...]) -> Host:
    """`margins` say, round by round, how far under the highest an ascent is given up."""
    z = _distinct(surface, _starts(surface, 1), APART)[0][:, :HIGH_STARTS]
    z = np.hstack([z, means_of(surface)])
    for steps, margin in zip(ROUNDS, margins, strict=True):
        z, logs, _ = _distinct(surface, ascend(surface, z, steps)[0], MET)
        z = z[:, logs >= logs[0] - margin]
    return z


def _distinct(surface: Surface, z: Host, side: float) -> tuple[Host, Host, Host]:
    """The highest point of each cell, in falling order; their logs; and each point's among them."""
    cells, logs = surface.cells(z, side)
    order = np.argsort(-logs, kind="stable")
    _, first, cell = np.unique(cells[order], return_index=True, return_inverse=True)
    kept = order[np.sort(first)]
    return z[:, kept], logs[kept], first.argsort().argsort()[cell][order.argsort()]


def means_of(surface: Surface) -> Host:
    z = np.array([part.kernels.centres[0] for part in surface.parts if part.squares is None]).T
    return surface.wrap(z.clip(*surface.walls(z)))


def _starts(surface: Surface, effort: int) -> Host:
    """The normals' means, even draws, cells of kernels, and places where a warp is steepest."""
    form, share = surface.form, min(MOST_WORK / surface.d**3 / (DRAWN_STARTS + CELL_STARTS), 1)
    x = evenly_drawn(form, max(int(share * DRAWN_STARTS), 4))
    probes, rng = x[:, :: DRAWN_STARTS // PROBE_STARTS].copy(), np.random.default_rng(0)
    for along, warp in zip(probes, form.warps, strict=True):
        anchors = [place for place in (*warp.centres, *warp.edges) if np.isfinite(place)]
        moved = rng.random(len(along)) < 2 / (surface.d + 1)
        along[moved] = rng.choice(anchors, moved.sum())
    starts = [means_of(surface), surface.warped(np.hstack([x, probes]))]

    groups = [part.kernels for part in surface.parts if part.squares is not None]
    most = max(int(share * effort * CELL_STARTS / max(len(groups), 1)), 4)
    side = START_SIDE / effort ** (1 / surface.d)
    for kernels in groups:
        centres, weights = centroids(kernels, cells_of(kernels, side, most // 2))
        if len(weights) > most:
            logs = surface.log_slopes(centres.T)[0]
            centres = centres[np.argsort(-np.log(weights) - logs, kind="stable")[:most]]
        starts.append(surface.wrap(centres.T.clip(*surface.walls(centres.T))))
    return np.hstack(starts)
