"""Passes along one axis."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..rows import Host
from .shares import horner

BLOCK = 32  # outputs in one block of the banded matrix
ENTRIES = 1 << 16  # shares held at once
FEW_LINES = 4  # that do not repay building that matrix


def filter(
    values: Host, axis: int, tables: Host, positions: Host, gain: Host | None = None
) -> Host:
    members, nodes, size = len(values), values.shape[axis], positions.shape[1]
    lines = values.reshape(members, math.prod(values.shape[1:axis]), nodes, -1)
    result = np.empty((*lines.shape[:2], size, lines.shape[3]))
    width = tables.shape[2]
    if few := lines.shape[1] <= FEW_LINES and lines.shape[3] == 1:
        padded = np.zeros((*lines.shape[:2], nodes + 2 * width))
        padded[..., width:-width] = lines[..., 0]
        windows = sliding_window_view(padded, width, axis=2)
    outputs = max(1, min(size, ENTRIES // width))
    together = max(1, ENTRIES // (width * outputs))
    for member in range(0, members, together):
        some = slice(member, member + together)
        table, position = (a if len(a) == 1 else a[some] for a in (tables, positions))
        for start in range(0, size, outputs):
            part = slice(start, start + outputs)
            place = np.clip(position[:, part] + (1 - width / 2), -width, nodes)
            first = np.floor(place)
            t, first = place - first, first.astype(np.intp)
            if few:
                result[some, :, part, 0] = _sum_windows(windows[some], first + width, table, t)
                continue
            shares = horner(table.transpose(1, 0, 2)[:, :, None], t[..., None])
            index = first[..., None] + np.arange(width)
            shares *= (index >= 0) & (index < nodes)
            index = np.broadcast_to(index.clip(0, nodes - 1), shares.shape)
            _apply(lines[some], index, shares, result[some, :, part])
    if gain is not None:
        result *= gain[:, None, None, None]
        np.maximum(result, 0, out=result)
    return result.reshape(*values.shape[:axis], size, *values.shape[axis + 1 :])


def _sum_windows(windows: Host, first: Host, table: Host, t: Host) -> Host:
    """Each window times the table is a polynomial in `t`."""
    near = windows[np.arange(len(windows))[:, None], :, first].transpose(0, 2, 1, 3)
    return horner((table[:, None] @ near.mT).transpose(2, 0, 1, 3), t[:, None])


def _apply(lines: Host, index: Host, shares: Host, out: Host) -> None:
    after = lines.shape[3]
    for start in range(0, index.shape[1], BLOCK):
        part = slice(start, start + BLOCK)
        low, high = index[:, part].min(), index[:, part].max() + 1
        count = index[:, part].shape[1]
        row = np.arange(len(index) * count).reshape(-1, count, 1) * (high - low)
        entries = (row + index[:, part] - low).ravel()
        band = np.bincount(entries, shares[:, part].ravel(), row.size * (high - low))
        band = band.reshape(-1, count, high - low)
        if after == 1:
            np.matmul(lines[:, :, low:high, 0], band.mT, out=out[:, :, part, 0])
        else:
            np.matmul(band[:, None], lines[:, :, low:high], out=out[:, :, part])


def box(values: Host, axis: int, radius: Host, edge: Host) -> Host:
    nodes = values.shape[axis]
    lines = values.reshape(len(values), math.prod(values.shape[1:axis]), nodes, -1)
    sums = np.zeros((*lines.shape[:2], nodes + 1, lines.shape[3]))
    np.cumsum(lines, axis=2, out=sums[:, :, 1:])

    def window(half: Host) -> Host:
        centre, half = np.arange(nodes)[:, None], half[:, None, None, None]
        upper = np.take_along_axis(sums, np.minimum(centre + half + 1, nodes), 2)
        return upper - np.take_along_axis(sums, np.maximum(centre - half, 0), 2)

    outer = (edge / (2 * radius + 1 + 2 * edge))[:, None, None, None]
    inner = ((1 - edge) / (2 * radius + 1 + 2 * edge))[:, None, None, None]
    return (inner * window(radius) + outer * window(radius + 1)).reshape(values.shape)
