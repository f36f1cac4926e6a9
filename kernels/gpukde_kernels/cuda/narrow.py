"""Float32 as the kernels use it: single instructions, and rows packed in strips.

A *strip* holds `STRIP` consecutive rows, column after column. A thread takes a column of a strip
into its registers with four vector loads. Where a warp's threads want the same strip, each load is
one broadcast from the cache, so there is no need for shared memory or barriers.
"""

import math

from numpy import finfo, float32, int32, int64, uint32

from .compiler import device, instruction
from .launch import Pointer

STRIP = 16
STRIP_BYTES = 4 * STRIP  # of one column
ROUNDING = 2.0**-24  # the most that one float32 operation is off, relatively
FINITE = float(finfo(float32).max)  # the greatest float32

fma = instruction("fma.rn.f32 $0, $1, $2, $3;", (float32,), float32, float32, float32)
# These two pass over a NaN.
lesser = instruction("min.f32 $0, $1, $2;", (float32,), float32, float32)
greater = instruction("max.f32 $0, $1, $2;", (float32,), float32, float32)
# The PTX manual allows it 2 units in the last place. Results under 2⁻¹²⁶ become 0.
exp2 = instruction("ex2.approx.ftz.f32 $0, $1;", (float32,), float32)
count_ones = instruction("popc.b32 $0, $1;", (int32,), uint32)

load_two = instruction("ld.global.nc.v2.f32 {$0, $1}, [$2];", (float32,) * 2, int64, pure=False)
load_four = instruction(
    "ld.global.nc.v4.f32 {$0, $1, $2, $3}, [$4];", (float32,) * 4, int64, pure=False
)


@device
def load_strip(address: int, out: Pointer) -> None:
    """One column of a strip."""
    for k in range(0, STRIP, 4):
        out[k], out[k + 1], out[k + 2], out[k + 3] = load_four(address + 4 * k)


@device
def least(values: Pointer) -> float32:
    """Of `STRIP` values, without their NaNs."""
    found = float32(math.inf)
    for k in range(STRIP):
        found = lesser(found, values[k])
    return found


@device
def greatest(values: Pointer) -> float32:
    found = float32(-math.inf)
    for k in range(STRIP):
        found = greater(found, values[k])
    return found
