"""Raw pointers and short vectors of float64 as Numba values.

LLVM will not vectorise a read-modify-write at a computed index, so the loops spell it out.
It splits or joins these vectors to suit the processor. Nothing here checks an index.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

Typed = tuple[Any, Any]  # a signature, and the function that emits its code
_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector({lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.DoubleType(), vector.lanes))


def _address(builder: Any, base: Any, index: Any, lanes: int) -> Any:
    kind = ir.VectorType(ir.DoubleType(), lanes).as_pointer()
    return builder.bitcast(builder.gep(base, [index]), kind)


def _shuffle(builder: Any, vector: Any, order: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(order)), list(order))
    return builder.shuffle_vector(vector, vector, mask)


def _widen(builder: Any, value: Any, lanes: int) -> Any:
    """Repeat a scalar in every lane; leave a vector as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, value, _INT(0)), [0] * lanes)


def _times_plus(builder: Any, lanes: int, *operands: Any) -> Any:
    a, b, c = (_widen(builder, operand, lanes) for operand in operands)
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@intrinsic
def pointer(_: Any, address: Any, kind: Any) -> Typed:
    """A pointer to values of the NumPy type `kind`."""
    result = types.CPointer(kind.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(result))

    return result(types.intp, kind), emit


@intrinsic
def address(_: Any, base: Any) -> Typed:
    return types.intp(base), lambda _, builder, __, args: builder.ptrtoint(args[0], cgutils.intp_t)


@intrinsic
def integers(_: Any, base: Any) -> Typed:
    """The same memory as int32."""
    result = types.CPointer(types.int32)
    return result(base), lambda _, builder, __, args: builder.bitcast(args[0], _INT.as_pointer())


@intrinsic
def at(_: Any, base: Any, index: Any) -> Typed:
    """The pointer `index` values further on."""
    return base(base, types.intp), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@intrinsic
def prefetch(_: Any, address: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [builder.inttoptr(args[0], cgutils.voidptr_t), *map(_INT, (0, 3, 1))])

    return types.void(types.intp), emit


@intrinsic
def fill(_: Any, value: Any, lanes: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _widen(builder, args[0], len(lanes))

    return Vector(len(lanes))(types.float64, lanes), emit


@intrinsic
def ramp(_: Any, lanes: Any) -> Typed:
    """0, 1, 2 and so on."""
    numbers = ir.Constant(
        ir.VectorType(ir.DoubleType(), len(lanes)), [*map(float, range(len(lanes)))]
    )
    return Vector(len(lanes))(lanes), lambda *_: numbers


@intrinsic
def load(_: Any, base: Any, index: Any, lanes: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, args[0], args[1], len(lanes)), align=8)

    return Vector(len(lanes))(base, types.intp, lanes), emit


@intrinsic
def load_every(_: Any, base: Any, index: Any, lanes: Any, stride: Any) -> Typed:
    """Every few float32 or float64 values, by one wide load. LLVM would gather, which is slower."""
    count, step = len(lanes), len(stride)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_value_type(base.dtype), count * step)
        wide = builder.load(
            builder.bitcast(builder.gep(args[0], [args[1]]), kind.as_pointer()), align=4
        )
        picked = _shuffle(builder, wide, range(0, count * step, step))
        return (
            picked
            if base.dtype == types.float64
            else builder.fpext(picked, ir.VectorType(ir.DoubleType(), count))
        )

    return Vector(count)(base, types.intp, lanes, stride), emit


@intrinsic
def interleave(_: Any, one: Any, other: Any) -> Typed:
    order = [lane // 2 + lane % 2 * one.lanes for lane in range(2 * one.lanes)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.shuffle_vector(*args, ir.Constant(ir.VectorType(_INT, len(order)), order))

    return Vector(len(order))(one, other), emit


@intrinsic
def store(_: Any, base: Any, index: Any, vector: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(builder, args[0], args[1], vector.lanes), align=8)

    return types.void(base, types.intp, vector), emit


@intrinsic
def times(_: Any, vector: Any, factor: Any) -> Typed:
    """`vector * factor`, where `factor` may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(args[0], _widen(builder, args[1], vector.lanes))

    return vector(vector, factor), emit


@intrinsic
def times_plus(_: Any, vector: Any, factor: Any, term: Any) -> Typed:
    """`vector * factor + term`, where `factor` and `term` may be scalars."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _times_plus(builder, vector.lanes, *args)

    return vector(vector, factor, term), emit


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


def _lower(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _higher(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _operations(combine: Any) -> tuple[Any, Any]:
    """One that combines two vectors lane by lane, and one that combines the lanes of one."""

    def by_lane(_: Any, vector: Any, other: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return combine(builder, args[0], _widen(builder, args[1], vector.lanes))

        return vector(vector, other), emit

    def of_lanes(_: Any, vector: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, lanes = args[0], vector.lanes  # a power of two
            while lanes > 1:
                halves = range(lanes // 2), range(lanes // 2, lanes)
                value = combine(builder, *(_shuffle(builder, value, half) for half in halves))
                lanes //= 2
            return builder.extract_element(value, _INT(0))

        return types.float64(vector), emit

    return intrinsic(by_lane), intrinsic(of_lanes)


plus, total = _operations(_add)
lower, lowest = _operations(_lower)
higher, highest = _operations(_higher)


@intrinsic
def where_positive(_: Any, test: Any, vector: Any, otherwise: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        positive = builder.fcmp_ordered(">", args[0], ir.Constant(args[0].type, None))
        return builder.select(positive, args[1], _widen(builder, args[2], test.lanes))

    return test(test, test, otherwise), emit


@intrinsic
def load_rows(_: Any, base: Any, rows: Any, lanes: Any) -> Typed:
    """Consecutive vectors as a tuple, which stays in registers whatever is stored meanwhile."""
    result = types.UniTuple(Vector(len(lanes)), len(rows))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = [_INT(row * len(lanes)) for row in range(len(rows))]
        places = [_address(builder, args[0], start, len(lanes)) for start in starts]
        return context.make_tuple(builder, result, [builder.load(p, align=8) for p in places])

    return result(base, rows, lanes), emit


@intrinsic
def horner(_: Any, coefficients: Any, t: Any) -> Typed:
    """The polynomial with this tuple of vectors as coefficients, lowest first, at `t`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        *lower, value = cgutils.unpack_tuple(builder, args[0])
        for term in reversed(lower):
            value = _times_plus(builder, coefficients.dtype.lanes, value, args[1], term)
        return value

    return coefficients.dtype(coefficients, t), emit
