"""From positions to the nodes that a table reaches, and their shares."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..interface import Lattice
from ..rows import Array, Chunk, Host


def horner(coefficients: Host, t: Host) -> Host:
    """The polynomial with `coefficients` along their first axis, lowest first, at `t`."""
    total = coefficients[-1] + np.zeros_like(t) if len(coefficients) == 1 else coefficients[-1] * t
    for power in range(len(coefficients) - 2, -1, -1):
        total += coefficients[power]
        if power:
            total *= t
    return total


def locate(
    chunk: Chunk, lattice: Lattice, shape: tuple[int, ...], table: Array
) -> tuple[Array, Chunk, Array, list[Host]]:
    """Which rows are inside; and for those: themselves, their first cell, and shares per axis."""
    width = table.shape[1]
    inside = np.ones(len(chunk.columns[0]), bool)
    positions = []
    for axis, column in enumerate(chunk.columns):
        position = column - lattice.origin[chunk.member, axis]
        position *= 1 / lattice.step[chunk.member, axis]
        position += 1 - width / 2
        inside &= (position >= 0) & (position < shape[axis] - width + 1)
        positions.append(position)
    chunk = chunk._replace(columns=positions).keep(inside)
    index, shares = chunk.member, []
    for position, size in zip(chunk.columns, shape, strict=True):
        first = np.floor(position)
        index = index * size + first.astype(np.intp)
        shares.append(horner(table[:, :, None], position - first))
    return inside, chunk, index, shares


def patch(
    shares: Sequence[Array], shape: tuple[int, ...], amount: Array | None = None, offset: int = 0
) -> Iterator[tuple[int, Array]]:
    """Each node of a row's patch: its offset from the first, and `amount` times its shares."""
    for k, share in enumerate(shares[0]):
        product = share if amount is None else amount * share
        if len(shares) == 1:
            yield offset * shape[0] + k, product
        else:
            yield from patch(shares[1:], shape[1:], product, offset * shape[0] + k)
