"""How the caller's data was shaped and labelled."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array, Host

from .._backends import load
from .arrays import on_host
from .holders import is_xarray
from .labels import by_key, per_column
from .times import Clocks, from_days, option_in_days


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
    clocks: Clocks = ()  # which columns were dates or durations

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
        clocks = [self.clocks[axis] for axis in axes] if self.clocks else []
        integers = tuple(self.integers[axis] for axis in axes) if self.integers else ()
        return self._replace(names=names, integers=integers, clocks=clocks if any(clocks) else ())

    def member(self, member: int) -> str:
        if self.groups is not None:
            return f"group {self.groups.tolist()[member]!r}"
        if self.columns is not None:
            return f"column {self.columns[member]!r}"
        index = tuple(map(int, np.unravel_index(member, self.batch)))
        return f"member {index[0] if len(index) == 1 else index}"

    def shown(self, value: float, axis: int) -> str:
        """A place on an axis, for a message."""
        clock = self.clocks[axis] if self.clocks and np.isfinite(value) else None
        return f"{value:g}" if clock is None else str(clock.deliver(np.array(value))[()])

    def ordered(self, option: Any, what: str = "an option") -> Any:
        """An option with an entry per column, matched by its labels if it has any, and in days."""
        if option is None:
            return None
        if isinstance(option, Mapping) and not is_xarray(option):
            optional = what in ("bounds", "period", "low", "high")
            option = by_key(option, self.names, len(self.integers), what, optional)
        option = per_column(option, self.names, what)
        return option_in_days(option, self.clocks, what)

    def deliver(self, array: Array) -> Array:
        """On a GPU if the samples were, else in NumPy, with a scalar for no dimensions."""
        if self.device:
            return load("cuda").asarray(array)
        return on_host(array)[()]

    def per_member(self, array: Array) -> Array:
        return self.deliver(array.reshape((*self.batch, *array.shape[1:])))

    def per_axis(self, array: Array) -> Array:
        """Places, `(members, ..., d)`, as dates or durations where the samples were."""
        if self.clocks:
            array = from_days(on_host(array), self.clocks)
        return self.per_member(array[..., 0] if self.scalar else array)

    def widths(self, array: Array) -> Array:
        """As `per_axis`, for lengths along the axes, such as bandwidths."""
        lengths = [clock and clock.lengths for clock in self.clocks]
        return (self._replace(clocks=lengths) if lengths else self).per_axis(array)

    def on_axis(self, axis: int, places: Array) -> Array:
        """As `per_axis`, for places along one axis, `(members, ...)`."""
        clock = self.clocks[axis] if self.clocks else None
        return self.per_member(places if clock is None else clock.deliver(on_host(places)))
