"""How the caller's data was shaped and labelled."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._backends import load
from .arrays import on_host
from .labels import per_column


class Layout(NamedTuple):
    """How the caller's data was shaped, so that results can be shaped like it."""

    batch: tuple[int, ...] = ()  # () for a single estimate
    scalar: bool = False  # the samples had no `d` axis
    device: bool = False
    names: tuple[str, ...] | None = None
    masked: Host | None = None  # per row
    groups: Host | None = None
    codes: Array = None  # with groups: the member of each of the caller's rows
    columns: tuple[str, ...] | None = None  # with marginals: the name of each member
    y_name: str | None = None
    integers: tuple[bool, ...] = ()  # which columns were of an integer type

    def column(self, axis: int) -> str:
        if self.names is None:
            return "x" if self.scalar else f"column {axis}"
        return f"column {self.names[axis]!r}"

    def axis_of(self, column: Any, d: int) -> int:
        """The place of a column that is given by its name or its place."""
        if isinstance(column, str) and self.names and self.names.count(column) == 1:
            return self.names.index(column)
        if isinstance(column, Integral) and -d <= int(column) < d:
            return int(column) % d
        raise ValueError(f"x has no single column {column!r}; it has {self.names or d}")

    def along(self, axes: list[int]) -> "Layout":
        """Of these columns alone."""
        names = self.names and tuple(self.names[axis] for axis in axes)
        return self._replace(names=names, integers=())

    def member(self, member: int) -> str:
        if self.groups is not None:
            return f"group {self.groups.tolist()[member]!r}"
        if self.columns is not None:
            return f"column {self.columns[member]!r}"
        index = tuple(map(int, np.unravel_index(member, self.batch)))
        return f"member {index[0] if len(index) == 1 else index}"

    def ordered(self, option: Any, what: str = "an option") -> Any:
        """An option with an entry per column, matched by its labels if it has any."""
        return per_column(option, self.names, what)

    def deliver(self, array: Array) -> Array:
        """On a GPU if the samples were, else in NumPy, with a scalar for no dimensions."""
        if self.device:
            return load("cuda").asarray(array)
        return on_host(array)[()]

    def per_member(self, array: Array) -> Array:
        return self.deliver(array.reshape((*self.batch, *array.shape[1:])))

    def per_axis(self, array: Array) -> Array:
        return self.per_member(array[..., 0] if self.scalar else array)
