"""Binning."""

from collections.abc import Sequence

import numpy as np

from ..interface import Lattice, Tally
from ..rows import Chunk, Host, Rows
from .chunks import SIZE, add_by_member, chunks, present
from .shares import horner, locate, patch


@np.errstate(over="ignore", invalid="ignore")
def spread(
    rows: Rows,
    lattice: Lattice,
    shape: tuple[int, ...],
    tables: Sequence[Host],
    noise: float,
    unit: Host | None = None,
) -> tuple[Host, Tally]:
    values = np.zeros((len(rows.first), *shape))
    cells = values.reshape(-1)
    weight, bad = np.zeros((2, len(rows.first)))
    size = SIZE
    if unit is not None:
        reached = [
            int(min(nodes, (unit[:, axis] * table.shape[1] / lattice.step[:, axis]).max() + 2))
            for axis, (nodes, table) in enumerate(zip(shape, tables, strict=True))
        ]
        size = max(1, min(SIZE, 16 * SIZE // int(np.prod(reached))))
    for chunk in chunks(rows, size):
        chunk = present(chunk, weight, bad)
        amounts = np.ones(len(chunk.columns[0]), bool) if chunk.weights is None else chunk.weights
        add_by_member(weight, chunk.member, amounts)
        if unit is None:
            _, chunk, index, shares = locate(chunk, lattice, shape, tables[0])
            for offset, amount in patch(shares, shape, chunk.weights):
                np.add.at(cells[offset:], index, amount)
        else:
            _add_stretched(values, chunk, lattice, tables, unit, reached)
    return values, Tally(weight, bad)


def _add_stretched(
    values: Host,
    chunk: Chunk,
    lattice: Lattice,
    tables: Sequence[Host],
    unit: Host,
    reached: list[int],
) -> None:
    near = np.ones(len(chunk.columns[0]), bool)
    for axis, column in enumerate(chunk.columns):
        origin, step, piece = (a[chunk.member, axis] for a in (*lattice, unit))
        end = origin + step * (values.shape[axis + 1] - 1)
        reach = piece * tables[axis].shape[1] / 2
        near &= (column > origin - reach) & (column <= end + reach)
    chunk = chunk.keep(near)
    index = np.broadcast_to(chunk.member, len(chunk.columns[0]))
    amount = np.ones(len(index)) if chunk.weights is None else chunk.weights
    for axis, column in enumerate(chunk.columns):
        origin, step, piece = (a[chunk.member, axis] for a in (*lattice, unit))
        nodes, width = values.shape[axis + 1], tables[axis].shape[1]
        reach = piece * width / 2
        first = np.clip(np.floor((column - reach - origin) / step), 0, nodes - reached[axis])
        k = first + np.arange(reached[axis])[:, None]
        node = origin + k * step
        place = (column - node) / piece + width / 2
        whole = np.clip(np.floor(place), 0, width - 1)
        share = horner(tables[axis][:, ::-1][:, whole.astype(np.intp)], place - whole)
        share = np.where((node - reach < column) & (column <= node + reach), share, 0)
        index = index[..., None, :] * nodes + k.astype(np.intp)
        amount = amount[..., None, :] * share
    np.add.at(values.reshape(-1), index.reshape(-1), amount.reshape(-1))
