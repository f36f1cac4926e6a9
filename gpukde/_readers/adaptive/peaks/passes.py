"""The passes between a surface's tops.

Neighbouring tops are joined by a way, whose nodes then climb sideways onto the ridge. The lowest
point of any way is no higher than the saddle, so the best way is taken. Normals' means are
stations too: a chain of them follows a ridge that bends too much for one way.
"""

from typing import NamedTuple

import numpy as np

from gpukde_kernels.rows import Host

from .ascents import Tops, ascend, means_of
from .surface import Surface

NEIGHBOURS = 5
WAY_FRACTIONS = (
    1 - np.cos(np.linspace(0, np.pi, 12))
) / 2  # closer at the ends, where a top may be narrow
SAMPLES = 3  # per stretch between nodes
SIDEWAYS_STEPS, SIDEWAYS_SETTLED = 8, 2e-3
ZOOMS = 3


class Passes(NamedTuple):
    pairs: Host  # (passes, 2): the tops that each one joins
    points: Host  # (d, passes)
    logs: Host


def squared_distances(surface: Surface, stations: Host, precisions: Host, z: Host) -> Host:
    """`(stations, m)`, each in the deviations of the kernels at that station."""
    result = np.empty((len(precisions), z.shape[1]))
    for row, station, precision in zip(result, stations.T, precisions, strict=True):
        way = surface.wrap(z - station[:, None])
        np.einsum("jm,jm->m", precision @ way, way, out=row)
    return result


def find_passes(surface: Surface, tops: Tops) -> Passes:
    count, means = len(tops.logs), means_of(surface)
    if count == 1:
        return Passes(np.empty((0, 2), int), tops.points[:, :0], np.empty(0))
    stations = np.hstack([tops.points, means])
    top = np.append(np.arange(count), tops.reached[: means.shape[1]])
    precisions = surface.local(stations)[2]
    ways = _ways(surface, stations, precisions)
    ways = ways[top[ways[:, 0]] != top[ways[:, 1]]]
    start, way = stations[:, ways[:, 0]], surface.wrap(np.diff(stations[:, ways])[..., 0])
    across = np.einsum("kij,jk->ik", precisions[ways].sum(axis=1), way)
    return Passes(top[ways], *lowest_on_ridges(surface, start, way, across))


def _ways(surface: Surface, stations: Host, precisions: Host) -> Host:
    """`(ways, 2)`: to each station's nearest, and along a spanning tree, which joins them all."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    plain = np.broadcast_to(np.eye(surface.d), precisions.shape)
    lengths = np.sqrt(squared_distances(surface, stations, plain, stations))
    joined = minimum_spanning_tree(1 + lengths).toarray() > 0
    near = np.argsort(squared_distances(surface, stations, precisions, stations), kind="stable")
    np.put_along_axis(joined, near[:, : min(NEIGHBOURS, 2 * surface.d) + 1], True, axis=1)
    return np.argwhere(np.triu(joined | joined.T, 1))


def lowest_on_ridges(
    surface: Surface, start: Host, way: Host, across: Host | None = None
) -> tuple[Host, Host]:
    """The lowest point of each way, and its log density. `across` lets its nodes climb sideways."""
    d, each = surface.d, np.arange(start.shape[1])
    straight = start[..., None] + way[..., None] * WAY_FRACTIONS
    points, logs = _lowest(surface, straight)
    if across is not None and d > 1:
        inner = straight[..., 1:-1].reshape(d, -1)
        planes = across.repeat(len(WAY_FRACTIONS) - 2, axis=1)
        moved = ascend(surface, inner, SIDEWAYS_STEPS, SIDEWAYS_SETTLED, planes)[0]
        straight[..., 1:-1] += surface.wrap(moved - inner).reshape(d, len(each), -1)
        bent = _lowest(surface, straight)
        points, logs = np.where(bent[1] > logs, bent[0], points), np.maximum(bent[1], logs)
    return surface.wrap(points), logs


def _lowest(surface: Surface, nodes: Host) -> tuple[Host, Host]:
    """On the lines through `(d, ways, nodes)` points."""
    d, count, size = nodes.shape
    each, spacing = np.arange(count), 1 / SAMPLES
    places = np.tile(np.arange((size - 1) * SAMPLES + 1) * spacing, (count, 1))
    for _ in range(1 + ZOOMS):
        node = np.minimum(places.astype(int), size - 2)
        before, after = nodes[:, each[:, None], node], nodes[:, each[:, None], node + 1]
        points = before + (places - node) * (after - before)
        logs = surface.logs(points.reshape(d, -1)).reshape(count, -1)
        lowest, spacing = logs.argmin(axis=1), spacing / 2
        places = (places[each, lowest, None] + spacing * np.arange(-1, 2)).clip(0, size - 1)
    return points[:, each, lowest], logs[each, lowest]
