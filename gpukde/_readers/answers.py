"""What a method gives where it can keep the promise at only some points.

Cheap methods go first, and each is offered the points that those before it left.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpukde_kernels.rows import Array


class Answers(NamedTuple):
    """A value for each point. Those that are not `settled` mean nothing."""

    values: Array
    settled: Array = True  # a mask; or True for all, which spares a GPU the wait to find that out

    @classmethod
    def none(cls, xp: Any, size: int) -> "Answers":
        return cls(xp.zeros(size), xp.zeros(size, bool))

    def left(self, xp: Any) -> Array:
        """The places that are not settled."""
        return () if self.settled is True else xp.flatnonzero(~self.settled)

    def put(self, places: Array, found: "Answers") -> None:
        self.values[places], self.settled[places] = found

    def offer(self, xp: Any, *methods: Callable[[Array], "Answers"]) -> "Answers":
        """Fill in from each method in turn. It is given the places that are left, if any are."""
        for method in methods:
            if not len(left := self.left(xp)):
                break
            self.put(left, method(left))
        return self


def blank(nodes: Array, unsure: Array) -> None:
    """Mark these nodes of a lattice, so that no point that is read from one of them is settled.

    The mark is a NaN in the node itself, since a lattice of marks would double each reading.
    """
    nodes[unsure] = np.nan


def not_blank(gathered: Array) -> Array:
    """Which of these values were read from no `blank` node."""
    return gathered == gathered
