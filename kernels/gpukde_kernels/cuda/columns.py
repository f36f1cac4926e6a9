"""Reading the caller's columns in place, whatever their stride."""

import math
from typing import NamedTuple

from numpy import float32, float64

from ..rows import Array
from .compiler import device, load
from .launch import Pointer


class Column(NamedTuple):
    """A float32 or float64 device array. The type is data, so that it makes no more variants."""

    address: int
    stride: int  # in bytes
    size: int  # 0 for weights that were not given
    itemsize: int

    @classmethod
    def of(cls, array: Array | None) -> "Column":
        if array is None:
            return cls(0, 0, 0, 0)
        return cls(array.data.ptr, array.strides[0], len(array), array.itemsize)


@device
def column_at(table: Pointer, axis: int) -> Column:
    """For kernels that take any number of columns, as rows of an array."""
    return Column(table[4 * axis], table[4 * axis + 1], table[4 * axis + 2], table[4 * axis + 3])


@device
def read(column: Column, row: int) -> float64:
    """The column's value at a row; 1 for weights that were not given."""
    if column.itemsize == 4:
        return float64(load(float32, column.address, column.stride, column.size, row))
    if column.itemsize == 8:
        return load(float64, column.address, column.stride, column.size, row)
    return float64(1)


@device
def read_batch(
    column: Column, row: int, step: int, last: int, count: int, out: Pointer, start: int
) -> None:
    """Read `count` rows, `step` apart, into `out[start:]`. Those from `last` on read as `row`.

    No branch separates the loads, so they are all in flight at once.
    """
    address, stride, size, itemsize = column
    if itemsize == 4:
        for k in range(count):
            index = row + k * step
            out[start + k] = load(float32, address, stride, size, index if index < last else row)
    elif itemsize == 8:
        for k in range(count):
            index = row + k * step
            out[start + k] = load(float64, address, stride, size, index if index < last else row)
    else:
        for k in range(count):
            out[start + k] = 1.0


@device
def judge(weight: float, finite: bool) -> tuple[float, float]:
    """What a row adds to the tally's `weight` and `bad`. It counts if the first is positive."""
    if not 0 <= weight < math.inf:
        return math.nan, 0.0
    if finite or weight == 0:
        return weight, 0.0
    return 0.0, 1.0
