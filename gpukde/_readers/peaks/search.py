"""Complete searches for the highest point of a sum of Gaussians, given a field of it.

The logarithm of such a sum curves down no faster than one Gaussian's. So a point at distance `r`
from the highest has at least `exp(-r² / 2)` of its height, and climbing from every node that high
finds it. Points are in bandwidths, in the field's own coordinates.
"""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from gpukde_kernels.progress import in_steps
from gpukde_kernels.rows import Host

from ..._backends import load
from ..._inputs.cells import distinct_cells
from ..._inputs.sample import Window
from ..._lattice.field import NEGLECTED_SHARE, Field
from ..._lattice.sparse import SparseField
from .climb import Best, climb

STARTS_AT_ONCE = 1 << 15
STRAYED_CELLS = 4  # from its start: `climb` allows 1.5, and one more step of up to √3
LEADS = 16  # the heaviest sites per member, whose heights rule out most others
BOX_SIDES = 2.0, 1.0, 0.5  # the last is within a cell of `LEAST_DENSITY`


def _least_share(cell: float, d: int, tol: float) -> float:
    """Of the highest height, at the centre of its cell, after the error of both."""
    return math.exp(-d * cell**2 / 8) - 2 * tol


def search_field(
    field: Field, backend_name: str, spans: Host, best: Best, tol: float, limits: Window | None
) -> None:
    """Offer `best` each member's highest point from 0 to its `spans`."""
    backend, density, (members, d) = load(backend_name), field.binning.density, spans.shape
    low, high = np.zeros(spans.shape), spans
    if limits is not None:  # nodes lie on the limits, where the gradient need not vanish
        inside: Any = ((low <= limits[1]) & (high >= limits[0])).all(axis=1)
        low, high = (np.clip(side, *limits) for side in (low, high))
        high = np.where(inside[:, None], high, low)
    sizes = [int(span * density) + 2 for span in (high - low).max(axis=0).tolist()]
    step = (high - low) / (np.array(sizes) - 1)
    axes = [low[:, j, None] + step[:, j, None] * np.arange(size) for j, size in enumerate(sizes)]
    heights = field.on_axes(backend, axes).reshape(members, -1)
    top = backend.xp.maximum(heights.max(axis=1), backend.asarray(np.exp(best.logs)))
    floor = top * _least_share(1 / density, d, tol)
    found = backend.to_host(backend.xp.flatnonzero(heights > floor[:, None]))
    if not len(found):
        return
    member, index = np.divmod(found, math.prod(sizes))
    starts = low[member] + step[member] * np.array(np.unravel_index(index, sizes)).T
    if backend.xp is not np:  # only the surroundings of the starts come to the host
        present, heads = np.unique(member, return_index=True)
        nodes, box = (starts - field.lattice.origin[member]) * density, np.zeros((2, members, d))
        box[0, present] = np.minimum.reduceat(nodes, heads) - STRAYED_CELLS
        box[1, present] = np.maximum.reduceat(nodes, heads) + STRAYED_CELLS
        field = field.cropped(backend, *box).on_host(backend)
    log_heights = partial(field.log_heights, backend_name)
    for start in in_steps(range(0, len(found), STARTS_AT_ONCE)):
        some = slice(start, start + STARTS_AT_ONCE)
        climb(log_heights, starts[some], member[some], 1 / density, best, tol, limits)


def search_sparse(field: SparseField, best: Best, limits: Window | None) -> None:
    """Offer `best` each member's highest point, by halving the boxes that could hold it.

    At a peak, the rows' weighted mean squared distance is at most `d`. So the peak lies within
    `√d + 1` of a site, and in an occupied box of side 2 or beside one.
    """
    sites = field.sites()
    d = sites.points.shape[1]
    ceilings = field.log_heights(sites.points[:, None], sites.member, math.sqrt(d) + 1)[:, 0]
    ceilings -= NEGLECTED_SHARE * field.tol
    leads = sites.take(np.argsort(-sites.weights)[: LEADS * len(best.logs)])
    _offer(field, leads.points, leads.member, best, limits)

    hopeful = np.flatnonzero(ceilings > best.logs[sites.member])
    # Neighbours are taken together, as they share most of their boxes.
    hopeful = hopeful[np.lexsort((sites.points[hopeful, 0], sites.member[hopeful]))]
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=d)))
    for start in in_steps(range(0, len(hopeful), STARTS_AT_ONCE)):
        some = hopeful[start : start + STARTS_AT_ONCE]
        _offer(field, sites.points[some], sites.member[some], best, limits)
        some = some[ceilings[some] > best.logs[sites.member[some]]]
        boxes, member = np.floor(sites.points[some] / BOX_SIDES[0]), sites.member[some]
        for steps in np.eye(d)[:, None] * [[-1], [0], [1]]:
            boxes, member = (boxes[:, None] + steps).reshape(-1, d), member.repeat(3)
            places = distinct_cells(member, boxes)[1]
            boxes, member = boxes[places], member[places]
        order = np.lexsort((*boxes.T, member))
        centres, member = (boxes[order] + 0.5) * BOX_SIDES[0], member[order]
        for side in BOX_SIDES:
            if side < BOX_SIDES[0]:
                centres = (centres[:, None] + side * corners).reshape(-1, d)
                member = member.repeat(len(corners))
            logs = _offer(field, centres, member, best, limits)
            kept = logs > best.logs[member] + math.log(_least_share(side, d, field.tol))
            if limits is not None:  # a box on a limit is kept, as the gradient need not vanish
                beyond = np.maximum(limits[0][member] - centres, centres - limits[1][member])
                kept = np.where(
                    beyond.max(axis=1) < -side / 2, kept, beyond.max(axis=1) <= side / 2
                )
            centres, member = centres[kept], member[kept]
        if len(member):
            # Without the points offered so far, since `climb` leaves their cells to their climbers.
            climbed, starts = Best(best.logs.copy(), d), _inside(centres, member, limits)
            climb(field.log_heights, starts, member, BOX_SIDES[-1], climbed, field.tol, limits)
            best.offer(climbed.found, climbed.logs[climbed.found], climbed.points[climbed.found])


def _inside(points: Host, member: Host, limits: Window | None) -> Host:
    return points if limits is None else np.clip(points, limits[0][member], limits[1][member])


def _offer(
    field: SparseField, points: Host, member: Host, best: Best, limits: Window | None
) -> Host:
    points = _inside(points, member, limits)
    logs = field.log_heights(points[:, None], member)[:, 0]
    best.offer(member, logs, points)
    return logs
