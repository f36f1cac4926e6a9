"""The columns of one table, alone or in pairs, as the members of batches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array

from .._backends import choose, load
from .arrays import Table, batch_and_length, numbers, read_table
from .chains import pooled
from .holders import Names, frame_columns
from .labels import column_names


class Batch(NamedTuple):
    """Samples that have been read already. `read_sample` takes it in place of `x`."""

    table: Table  # of shape (members, n, d)
    labels: Names | None  # of the members


class Draws(NamedTuple):
    """All the columns end to end, so that any run of them is a batch with no further copy."""

    values: Array
    masked: Array | None
    names: Names | None
    n: int
    p: int

    @classmethod
    def read(cls, draws: Any, backend: str) -> "Draws":
        draws = pooled(draws)
        if frame_columns(draws, "draws") is not None:
            table = read_table(draws, "draws")
            return cls(np.concatenate(table.columns), None, table.names, *table.shape)
        array = draws if np.ma.isMaskedArray(draws) else numbers(draws, "draws")
        if array.ndim != 2:
            raise ValueError(f"draws must have shape (n, p), not {array.shape}")
        batch_and_length(array.shape)
        table = read_table(_turned(array, backend)[..., None], "draws")
        return cls(table.columns[0], table.masked, column_names(draws, "draws"), *array.shape)

    def batch(self, members: Sequence[Sequence[int]]) -> Batch:
        """Each member is given by the places of its columns."""
        axes = np.array(members).T
        columns = tuple(self._of(self.values, places) for places in axes)
        masked = None
        if self.masked is not None:
            masked = np.any([self._of(self.masked, places) for places in axes], axis=0)
        table = Table(columns, (len(members), self.n, len(axes)), masked, None)
        if self.names is None and len(axes) == 1 and len(members) == self.p:
            return Batch(table, None)
        names = self.names or tuple(map(str, range(self.p)))
        return Batch(table, tuple(" and ".join(names[j] for j in own) for own in members))

    def _of(self, values: Array, places: Sequence[int]) -> Array:
        if (np.diff(places) == 1).all():
            return values[places[0] * self.n : (places[-1] + 1) * self.n]
        return np.concatenate([values[j * self.n : (j + 1) * self.n] for j in places])


def _turned(array: Array, backend: str) -> Array:
    if type(array) is not np.ndarray or array.flags.f_contiguous:
        return array.T
    turned = np.empty(array.shape[::-1], array.dtype)
    step = max(256, (1 << 16) // len(turned))  # rows whose cache lines stay while they are read

    def turn(start: int) -> None:
        turned[:, start : start + step] = array[start : start + step].T

    engine = load(choose(backend, False, array.size, 1).replace("cuda", "numpy"))
    engine.each(turn, range(0, len(array), step))
    return turned
