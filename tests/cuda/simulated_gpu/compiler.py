"""The back end's `compiler` module again, for the CPU, with every access checked."""

import itertools
import operator
from functools import cache

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from gpukde_kernels.cuda.signatures import translate

from . import fibers
from .fibers import Slot

WORD = ir.IntType(64)
REGISTERS = 16
SHARED_START = 1024
_barriers = itertools.count(1)

device = numba.njit(
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
    forceinline=True,
)


class Span(types.Type):
    """A pointer that knows how far it may reach."""

    def __init__(self, dtype):
        self.dtype = dtype
        super().__init__(f"Span({dtype})")


@register_model(Span)
class SpanModel(models.StructModel):
    def __init__(self, manager, span):
        super().__init__(manager, span, [("address", types.int64), ("size", types.int64)])


def _slot(builder, slot):
    return builder.inttoptr(WORD(fibers.state.ctypes.data + 8 * slot), WORD.as_pointer())


def _call_libc(builder, name, *addresses):
    kind = ir.FunctionType(ir.IntType(32), [WORD] * len(addresses))
    builder.call(cgutils.get_or_insert_function(builder.module, kind, name), addresses)


def _check(builder, index, size):
    """End the launch unless `0 <= index < size`."""
    with builder.if_then(builder.icmp_unsigned(">=", index, size), likely=False):
        builder.store(WORD(fibers.OUT_OF_BOUNDS), _slot(builder, Slot.FAULT))
        _call_libc(builder, "setcontext", WORD(fibers.SCHEDULER))
        builder.unreachable()


def _element(context, builder, signature, args):
    span, index_type = signature.args[:2]
    index = context.cast(builder, args[1], index_type, types.int64)
    _check(builder, index, builder.extract_value(args[0], 1))
    pointer = context.get_value_type(span.dtype).as_pointer()
    return builder.gep(builder.inttoptr(builder.extract_value(args[0], 0), pointer), [index])


@infer_global(operator.getitem)
class GetItem(AbstractTemplate):
    def generic(self, args, _):
        return args[0].dtype(*args) if isinstance(args[0], Span) else None


@infer_global(operator.setitem)
class SetItem(AbstractTemplate):
    def generic(self, args, _):
        return types.none(*args[:2], args[0].dtype) if isinstance(args[0], Span) else None


@lower_builtin(operator.getitem, Span, types.Integer)
def _get(context, builder, signature, args):
    return builder.load(_element(context, builder, signature, args))


@lower_builtin(operator.setitem, Span, types.Integer, types.Any)
def _set(context, builder, signature, args):
    builder.store(args[2], _element(context, builder, signature, args))


def _reader(slot):
    @intrinsic
    def read(_):
        return types.int64(), lambda context, builder, *_: builder.load(_slot(builder, slot))

    return read


thread, threads = _reader(Slot.THREAD), _reader(Slot.THREADS)
block, blocks = _reader(Slot.BLOCK), _reader(Slot.BLOCKS)


@intrinsic
def barrier(_):
    def emit(context, builder, signature, args):
        builder.store(WORD(next(_barriers)), _slot(builder, Slot.BARRIER))
        own = builder.load(_slot(builder, Slot.CONTEXT))
        _call_libc(builder, "swapcontext", own, WORD(fibers.SCHEDULER))

    return types.none(), emit


@intrinsic
def shared(_, dtype):
    def emit(context, builder, signature, args):
        itemsize = WORD(dtype.instance_type.bitwidth // 8)
        size = builder.udiv(builder.load(_slot(builder, Slot.SHARED_BYTES)), itemsize)
        return cgutils.make_anonymous_struct(builder, [WORD(fibers.shared.ctypes.data), size])

    return Span(dtype.instance_type)(dtype), emit


@intrinsic
def registers(_, dtype):
    def emit(context, builder, signature, args):
        array = ir.ArrayType(context.get_value_type(dtype.instance_type), REGISTERS)
        address = builder.ptrtoint(cgutils.alloca_once(builder, array), WORD)
        return cgutils.make_anonymous_struct(builder, [address, WORD(REGISTERS)])

    return Span(dtype.instance_type)(dtype), emit


@intrinsic
def load(_, dtype, address, row, rows):
    def emit(context, builder, signature, args):
        _check(builder, args[2], args[3])
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(args[1], pointer))

    return dtype.instance_type(dtype, *[types.int64] * 3), emit


def _counter(slot):
    @intrinsic
    def count(_):
        def emit(context, builder, *_):
            counter = _slot(builder, slot)
            builder.store(builder.add(builder.load(counter), WORD(1)), counter)

        return types.none(), emit

    return count


_count_global, _count_shared = _counter(Slot.GLOBAL_ADDS), _counter(Slot.SHARED_ADDS)


@device
def atomic_add(pointer, index, amount):
    pointer[index] += amount
    _count_global()


@device
def shared_start():
    return np.int32(SHARED_START)


@device
def add_to_shared(address, units, carries):
    words, (word, misaligned) = shared(np.uint32), divmod(np.int32(address) - SHARED_START, 4)
    total = np.int64(words[-1 if misaligned else word]) + np.uint32(units)
    words[word] = total
    _count_shared()
    return np.uint32(2 * np.int64(carries) + (total >> 32))


@device
def opaque(value):
    return value


@device
def saturated(x):
    return np.int32(min(x, 2**31 - 1) if x > -(2**31) else -(2**31))


@device
def fused(a, b, c):
    return a * b + c


@intrinsic
def reinterpret(_, dtype, value):
    def emit(context, builder, signature, args):
        return builder.bitcast(args[1], context.get_value_type(signature.return_type))

    return dtype.instance_type(dtype, value), emit


@device
def unfused_product(a, b):
    return a * b


def toolchain():
    return "simulated"


def _unpack(context, builder, kind, words):
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(
            builder, kind, [_unpack(context, builder, k, words) for k in kind]
        )
    if isinstance(kind, Span):
        parts = [_unpack(context, builder, types.int64, words) for _ in range(2)]
        return cgutils.make_anonymous_struct(builder, parts)
    pointer = context.get_value_type(kind).as_pointer()
    return builder.load(builder.inttoptr(WORD(next(words)), pointer))


@cache
def entry_point(function, signature):
    """A C function that runs one thread, on the arguments in `fibers.arguments`."""
    kernel, kinds = device(function), types.Tuple(translate(signature, types, Span))

    @intrinsic
    def arguments(_):
        words = itertools.count(fibers.arguments.ctypes.data, 8)
        return kinds(), lambda context, builder, *_: _unpack(context, builder, kinds, words)

    return numba.cfunc("void()", _nrt=False)(lambda: kernel(*arguments()))
