"""The parts of the protocol for which array operations serve, on the host or on a GPU."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .progress import in_steps
from .rows import Array, Rows

Item = TypeVar("Item")


class Plain:
    xp: Any
    to_host: Any

    def each(self, function: Callable[[Item], object], items: Sequence[Item]) -> None:
        for item in in_steps(items):
            function(item)

    def arrange(self, rows: Rows, codes: Array, members: int) -> Rows:
        if members < (1 << 15) - 1:
            codes = codes.astype(np.int16)  # which NumPy sorts by radix
        xp = np if isinstance(codes, np.ndarray) else self.xp
        counts = xp.bincount(codes + 1, minlength=members + 1)
        counts = counts if xp is np else self.to_host(counts)
        order = xp.argsort(codes, kind="stable")[int(counts[0]) :]
        rows = rows.each_array(lambda array: array[order])
        return Rows.of_counts(rows.columns, counts[1:], rows.weights)
