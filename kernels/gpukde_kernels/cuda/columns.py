"""Reading the caller's columns in place, whatever their stride."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, float64, int32, int64, uint32

from ..rows import Array, Host, Rows
from .compiler import device, load, opaque, reinterpret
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


def column_table(rows: Rows) -> Host:
    """For kernels that take any number of columns."""
    return np.array([Column.of(column) for column in rows.columns], int64)


@device
def column_at(table: Pointer, axis: int) -> Column:
    return Column(table[4 * axis], table[4 * axis + 1], table[4 * axis + 2], table[4 * axis + 3])


@device
def read(column: Column, row: int) -> float64:
    """The column's value at a row; 1 for weights that were not given."""
    place = column.address + row * column.stride
    if column.itemsize == 4:
        return float64(load(float32, place))
    if column.itemsize == 8:
        return load(float64, place)
    return float64(1)


@device
def fetch(
    column: Column, row: int, step: int, left: int32, count: int, out: Pointer, start: int
) -> None:
    """Load the bits of `count` rows, `step` apart, into `out[start:]`. Row `left` - 1 repeats.

    Nothing here waits for a load, so those of several columns are in flight together.
    """
    if column.itemsize == 4:
        fetch_as(uint32, column, row, step, left, count, out, start)
    else:
        fetch_as(int64, column, row, step, left, count, out, start)


@device
def fetch_as(
    bits: Any, column: Column, row: int, step: int, left: int32, count: int, out: Pointer, at: int
) -> None:
    place, jump = column.address + row * column.stride, opaque(step * column.stride)
    for k in range(count):
        out[at + k] = load(bits, place)
        if k + 1 < left:
            place += jump


@device
def decode(column: Column, bits: int) -> float64:
    """The value of what `fetch` loaded."""
    if column.itemsize == 4:
        return float64(reinterpret(float32, uint32(bits)))
    return reinterpret(float64, bits)


@device
def judge(weight: float, finite: bool) -> tuple[float, float]:
    """What a row adds to the tally's `weight` and `bad`. It counts if the first is positive."""
    if not 0 <= weight < math.inf:
        return math.nan, 0.0
    if finite or weight == 0:
        return weight, 0.0
    return 0.0, 1.0
