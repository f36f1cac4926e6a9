"""What work costs on a back end, for the planner."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Costs(NamedTuple):
    """Rough nanoseconds and sizes, by which the planner trades one kind of work for another."""

    row: float  # reading and placing one coordinate
    add: float  # adding to one node
    run: float  # starting on a run of adjacent nodes
    cell: float  # clearing and filtering one cell along one axis
    share: float  # evaluating a table at one node, when it is not aligned with the lattice
    pair: float  # one term of an exact sum
    cached: float  # cells of a lattice whose busy part still fits in fast memory
    miss: float  # how much dearer adding gets for each four times as many, as a multiple
    array_term: float = 10  # one axis of one term, in a sum made of array operations
    chunk: int = 1 << 16  # values for a chain of array operations, which stay in cache on a CPU
    portion: int = 1 << 19  # values for one call of a primitive, which repay the call
    # Where `spread` has several paths: its time, from a member's rows, the lattice's shape, the
    # nodes that a row reaches along each axis, and the noise. Otherwise the figures above give it.
    spread: Callable[[float, Sequence[int], Sequence[int], float], float] | None = None
