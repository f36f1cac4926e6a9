"""The only module that imports the compiler: the words that kernels use, and their translation.

Kernels take plain pointers, not Numba arrays, so an index costs no stride and no wrap-around, and
a launch passes one word per array. Casts are written with NumPy's scalar types.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cuda.pathfinder import load_nvidia_dynamic_lib
from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, libdevice, types
from numba.cuda.extending import intrinsic

from .requirements import INSTALL, unusable
from .signatures import Signature, translate

REGISTERS = 16  # entries of a `registers` array
GLOBAL_SPACE, SHARED_SPACE = 1, 3
# Threads that must fit on a processor, which allows each 128 registers. With no such figure, ptxas
# aims higher and spills.
LEAST_RESIDENT = 512

device: Callable[[Callable[..., Any]], Any] = cuda.jit(device=True, forceinline=True)
barrier = cuda.syncthreads
fused = libdevice.fma  # a * b + c, rounded the same wherever it stands
saturated = libdevice.double2int_rz  # to the nearest int32 towards 0; NaN gives any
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


def _block_memory(builder: Any) -> Any:
    memory = builder.module.globals.get("block_memory")
    if memory is None:
        unsized = ir.ArrayType(ir.IntType(8), 0)
        memory = ir.GlobalVariable(builder.module, unsized, "block_memory", SHARED_SPACE)
        memory.linkage, memory.align = "external", 16
    return memory


@intrinsic
def shared(_: Any, dtype: Any) -> Any:
    """A pointer to the start of the block's shared memory, whose size the launch gives."""
    pointer = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.addrspacecast(_block_memory(builder), ir.IntType(8).as_pointer())
        return builder.bitcast(start, context.get_value_type(pointer))

    return pointer(dtype), emit


@intrinsic
def registers(_: Any, dtype: Any) -> Any:
    """A thread's own array. It stays in registers if every loop that indexes it unrolls.

    It ends with the function that made it, so it cannot be returned.
    """
    pointer = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = ir.ArrayType(context.get_value_type(pointer.dtype), REGISTERS)
        return builder.bitcast(cgutils.alloca_once(builder, array), context.get_value_type(pointer))

    return pointer(dtype), emit


@intrinsic
def load(_: Any, dtype: Any, address: Any) -> Any:
    """Read global memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer(GLOBAL_SPACE)
        return builder.load(builder.inttoptr(args[1], pointer))

    return dtype.instance_type(dtype, types.int64), emit


def instruction(text: str, results: tuple[Any, ...], *arguments: Any, pure: bool = True) -> Any:
    """A device function made of PTX as written, whose `$0, $1, ...` are results, then arguments.

    Types are NumPy's. It returns nothing, one value or a tuple. An instruction that touches memory
    or other threads is not `pure`, and stays where it is written.
    """
    outputs, inputs = ([getattr(types, t.__name__) for t in side] for side in (results, arguments))
    letters = [*("=" + _letter(t) for t in outputs), *map(_letter, inputs)]
    constraints = ",".join(letters + ["~{memory}"] * (not pure))
    result = outputs[0] if len(outputs) == 1 else types.Tuple(outputs) if outputs else types.none

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[0], len(inputs))
        pairs = zip(values, signature.args[0], inputs, strict=True)
        values = [context.cast(builder, *pair) for pair in pairs]
        kinds = [context.get_value_type(t) for t in outputs]
        kind = ir.LiteralStructType(kinds) if kinds[1:] else kinds[0] if kinds else ir.VoidType()
        function = ir.FunctionType(kind, [value.type for value in values])
        found = builder.asm(function, text, constraints, values, side_effect=not pure)
        if len(outputs) < 2:
            return found if outputs else context.get_dummy_value()
        parts = [builder.extract_value(found, k) for k in range(len(outputs))]
        return context.make_tuple(builder, result, parts)

    @intrinsic
    def execute(_: Any, *args: Any) -> Any:
        return result(types.StarArgTuple.from_types(args)), emit

    return execute


def _letter(kind: Any) -> str:
    """The constraint for a register of this type."""
    return ("fd" if isinstance(kind, types.Float) else "rl")[kind.bitwidth == 64]


def _ptx(builder: Any, text: str, constraints: str, args: Any) -> Any:
    """An instruction as written. Its result has the type of its first argument."""
    kind = ir.FunctionType(args[0].type, [argument.type for argument in args])
    return builder.asm(kind, text, constraints, args, side_effect=True)


@intrinsic
def opaque(_: Any, value: Any) -> Any:
    """The same integer, which NVVM then keeps in a register instead of deriving it again."""
    constraints = "=l,l" if value.bitwidth == 64 else "=r,r"

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _ptx(builder, f"mov.b{value.bitwidth} $0, $1;", constraints, args)

    return value(value), emit


@intrinsic
def shared_start(_: Any) -> Any:
    """The address, for `add_to_shared`, of the first byte of `shared`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(_block_memory(builder), ir.IntType(32))

    return types.int32(), emit


@intrinsic
def add_to_shared(_: Any, address: Any, units: Any, carries: Any) -> Any:
    """Add atomically to a uint32. Return `carries` shifted left, plus 1 if the sum wrapped."""
    text = (
        "{ .reg .u32 sum; atom.shared.add.u32 sum, [$1], $2;"
        " add.cc.u32 sum, sum, $2; addc.u32 $0, $3, $3; }"
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _ptx(builder, text, "=r,r,r,r,~{memory}", args)

    return types.uint32(types.int32, types.uint32, types.uint32), emit


@intrinsic
def atomic_add(_: Any, pointer: Any, index: Any, amount: Any) -> Any:
    """Add to a float64 in global memory. Unlike `atom`, `red` does not wait for the old value."""
    text = "red.global.add.f64 [$0], $1;"

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.addrspacecast(args[0], ir.DoubleType().as_pointer(GLOBAL_SPACE))
        address = builder.ptrtoint(builder.gep(start, [args[1]]), ir.IntType(64))
        kind = ir.FunctionType(ir.VoidType(), [address.type, args[2].type])
        builder.asm(kind, text, "l,d", [address, args[2]], side_effect=True)

    return types.none(pointer, types.int64, types.float64), emit


@intrinsic
def reinterpret(_: Any, dtype: Any, value: Any) -> Any:
    """The same bits as another type of the same size."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[1], context.get_value_type(signature.return_type))

    return dtype.instance_type(dtype, value), emit


def toolchain() -> str:
    """What, besides the source, decides the machine code."""
    release = subprocess.run([_assembler(), "--version"], capture_output=True, text=True).stdout
    return f"{version('numba')} {version('numba-cuda')} {release}"


def to_ptx(
    function: Callable[..., None], signature: Signature, most_threads: int, arch: tuple[int, int]
) -> str:
    bounds = most_threads, max(1, LEAST_RESIDENT // most_threads)
    arguments = translate(signature, types, types.CPointer)
    ptx, _ = cuda.compile_ptx(function, types.void(*arguments), cc=arch, launch_bounds=bounds)
    return re.sub(r"(?<=\.entry )\w+", function.__name__, ptx)


@cache
def _assembler() -> str:
    """The `ptxas` of the toolkit that writes our PTX. Another's may be too old to read it.

    It runs as a program, because a library such as nvJitLink is loaded once per process, and
    PyTorch may have loaded an older one first.
    """
    nvvm = Path(load_nvidia_dynamic_lib("nvvm").abs_path)
    folders = [*(str(folder / "bin") for folder in nvvm.parents[:3]), *os.get_exec_path()]
    if (found := shutil.which("ptxas", path=os.pathsep.join(folders))) is None:
        raise unusable(f"there is no ptxas beside {nvvm} or on the PATH", INSTALL)
    return found


def assemble(ptx: str, arch: tuple[int, int]) -> tuple[bytes, str]:
    """Machine code and the assembler's report. A driver may be too old to read the PTX itself."""
    with tempfile.TemporaryDirectory(prefix="gpukde-") as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx)
        options = [f"-arch=sm_{arch[0]}{arch[1]}", "-v", "-o", str(cubin), str(source)]
        done = subprocess.run([_assembler(), *options], capture_output=True, text=True)
        report = done.stdout + done.stderr
        if done.returncode:
            raise RuntimeError(f"{_assembler()} could not assemble a kernel:\n{report}")
        return cubin.read_bytes(), report
