"""Points at which to evaluate, member after member."""

from typing import NamedTuple

import numpy as np

from gpukde_kernels.interface import Backend
from gpukde_kernels.rows import Array, Host, Rows

from ..._inputs.members import Members


class Queries(NamedTuple):
    columns: tuple[Array, ...]  # float64, where the back end computes
    counts: Host  # per member

    @classmethod
    def of_points(cls, backend: Backend, points: Array) -> "Queries":
        """`(m, d)` points, for a single member."""
        return cls(tuple(backend.asarray(points).T), np.array([len(points)]))

    @property
    def size(self) -> int:
        return len(self.columns[0])

    @property
    def rows(self) -> Rows:
        return Rows.of_counts(self.columns, self.counts)

    def member(self, backend: Backend) -> Array:
        if len(self.counts) == 1:
            return backend.xp.zeros(self.size, np.int64)
        return backend.asarray(np.arange(len(self.counts)).repeat(self.counts))

    def points(self, backend: Backend) -> Array:
        return backend.xp.stack(self.columns, axis=1)

    def at(self, backend: Backend, index: Array) -> "Queries":
        """Those at these ascending places."""
        columns = tuple(column[index] for column in self.columns)
        if len(self.counts) == 1:
            return Queries(columns, np.array([len(index)]))
        ends = backend.xp.searchsorted(index, backend.asarray(self.counts.cumsum()))
        return Queries(columns, np.diff(backend.to_host(ends), prepend=0))

    def places(self, backend: Backend, members: Members) -> Array:
        """Where these members' points lie."""
        if isinstance(members, slice):
            return members
        counts = self.counts[members]
        starts = self.counts.cumsum()[members] - counts.cumsum()
        return backend.asarray(np.arange(counts.sum()) + starts.repeat(counts))
