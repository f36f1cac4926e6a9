"""A few of each member's rows, picked by their place or by weight."""

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Host, Rows


def strata(size: int) -> Host:
    """A fraction in each of `size` equal parts, placed so as to miss any period in the rows."""
    return (np.arange(size) + (0.5 + np.arange(size) * 0.618034) % 1) / size


def by_place(backend: Backend, rows: Rows, fractions: Host) -> tuple[Host, Host]:
    """The rows these fractions through each member, `(members, k, d)`, and their weights."""
    return _at(backend, rows, rows.first[:, None] + fractions * rows.counts[:, None])


def by_weight(backend: Backend, rows: Rows, weight: Host, fractions: Host) -> Host:
    """The rows that lie these fractions through each member's whole `weight`."""
    chunk, xp = rows._replace(columns=(rows.weights,)).as_chunk(backend), backend.xp
    after = xp.cumsum(chunk.weights / backend.asarray(weight)[chunk.member])
    ends = rows.counts.cumsum()
    marks = np.r_[0, backend.to_host(after[backend.asarray(ends - 1)])][:, None]
    targets = marks[:-1] + fractions * np.diff(marks, axis=0)
    targets = np.minimum(targets, np.nextafter(marks[1:], 0))
    found = xp.searchsorted(after, backend.asarray(targets), side="right")
    return _at(backend, rows, backend.to_host(found) + (rows.last - ends)[:, None])[0]


def _at(backend: Backend, rows: Rows, places: Host) -> tuple[Host, Host]:
    index, (columns, weights, *_) = places.astype(np.int64), rows
    arrays = columns if weights is None else (*columns, weights)
    xp = np if isinstance(columns[0], np.ndarray) else backend.xp
    picked = xp.stack([array[index].astype(np.float64) for array in arrays], axis=-1)
    picked = backend.to_host(picked)  # in one transfer
    return picked[..., : len(columns)], np.ones(index.shape) if weights is None else picked[..., -1]
