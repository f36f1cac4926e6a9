"""The only module that imports the compiler: the words that kernels use, and their translation.

Kernels take plain pointers, not Numba arrays, so an index costs no stride and no wrap-around, and
a launch passes one word per array. Casts are written with NumPy's scalar types.
"""

import re
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from cuda.bindings import nvjitlink
from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, libdevice, nvvmutils, types
from numba.cuda.extending import intrinsic

from .signatures import Signature, translate

REGISTERS = 16  # entries of a `registers` array
GLOBAL_SPACE, SHARED_SPACE = 1, 3

device: Callable[[Callable[..., Any]], Any] = cuda.jit(device=True, forceinline=True)
barrier = cuda.syncthreads
unfused_product = libdevice.dmul_rn  # never merged with an addition into one rounding


@device
def thread() -> int:
    return types.int64(cuda.threadIdx.x)


@device
def threads() -> int:
    return types.int64(cuda.blockDim.x)


@device
def block() -> int:
    return types.int64(cuda.blockIdx.x)


@device
def blocks() -> int:
    return types.int64(cuda.gridDim.x)


@intrinsic
def shared(_: Any, dtype: Any) -> Any:
    """A pointer to the start of the block's shared memory, whose size the launch gives."""
    pointer = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = builder.module.globals.get("block_memory")
        if memory is None:
            unsized = ir.ArrayType(ir.IntType(8), 0)
            memory = ir.GlobalVariable(builder.module, unsized, "block_memory", SHARED_SPACE)
            memory.linkage, memory.align = "external", 16
        start = builder.addrspacecast(memory, ir.IntType(8).as_pointer())
        return builder.bitcast(start, context.get_value_type(pointer))

    return pointer(dtype), emit


@intrinsic
def registers(_: Any, dtype: Any) -> Any:
    """A thread's own array. It stays in registers if every loop that indexes it unrolls."""
    pointer = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = ir.ArrayType(context.get_value_type(pointer.dtype), REGISTERS)
        return builder.bitcast(cgutils.alloca_once(builder, array), context.get_value_type(pointer))

    return pointer(dtype), emit


@intrinsic
def load(_: Any, dtype: Any, address: Any, stride: Any, size: Any, index: Any) -> Any:
    """Entry `index` of the `size` that lie `stride` bytes apart, from a global address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer(GLOBAL_SPACE)
        place = builder.add(args[1], builder.mul(args[2], args[4]))
        return builder.load(builder.inttoptr(place, pointer))

    return dtype.instance_type(dtype, *[types.int64] * 4), emit


@intrinsic
def atomic_add(_: Any, pointer: Any, index: Any, amount: Any) -> Any:
    """Add to an integer or a float64, and return what was there."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.gep(args[0], [args[1]])
        if pointer.dtype == types.float64:
            add = nvvmutils.declare_atomic_add_float64(builder.module)
            return builder.call(add, (place, args[2]))
        return builder.atomic_rmw("add", place, args[2], "monotonic")

    return pointer.dtype(pointer, types.int64, pointer.dtype), emit


@intrinsic
def reinterpret(_: Any, dtype: Any, value: Any) -> Any:
    """The same bits as another type of the same size."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[1], context.get_value_type(signature.return_type))

    return dtype.instance_type(dtype, value), emit


def toolchain() -> str:
    """What, besides the source, decides the machine code."""
    return f"{version('numba')} {version('numba-cuda')} {nvjitlink.version()}"


def to_ptx(
    function: Callable[..., None], signature: Signature, most_threads: int, arch: tuple[int, int]
) -> str:
    arguments = translate(signature, types, types.CPointer)
    ptx, _ = cuda.compile_ptx(function, types.void(*arguments), cc=arch, launch_bounds=most_threads)
    return re.sub(r"(?<=\.entry )\w+", function.__name__, ptx)


def assemble(ptx: str, arch: tuple[int, int]) -> tuple[bytes, str]:
    """Machine code and the assembler's report. A driver may be too old to read the PTX itself."""
    options = [f"-arch=sm_{arch[0]}{arch[1]}", "-verbose", "-Xptxas=-v", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    try:
        text = ptx.encode()
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        report = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, report)
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin), report.decode()
