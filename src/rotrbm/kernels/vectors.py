"""A SIMD vector of 16 float32 lanes for Numba, which LLVM maps onto whatever registers a processor has.

Left to itself, Numba vectorises only the plainest loops, and none that takes an exponential. Vectors have
``+ - * /``, with each other and with numbers, and the functions below.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

from .compiling import inlined, intrinsic

Vector: TypeAlias = Any
LANES = 16
#: Whether a vector is one register, of which AVX-512 has 32. Numba keeps a cache for each kind of processor.
WIDE = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, _FLOATS)


_VECTOR = _VectorType("float32x16")


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    first_lane = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first_lane, empty, _INTEGERS(None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator that repeats numbers into vectors, and hands ``emit`` the builder and those."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value if kind == _VECTOR else _repeat(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _unary(emit: Callable[..., Any], result: Any = _VECTOR) -> Any:
    return intrinsic(lambda typing, a: (result(a), _lowered(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typing, a, b: (_VECTOR(a, b), _lowered(emit)))


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    # Contraction makes fused multiply-adds. Nothing is reordered, which `exp` relies on.
    generate = _lowered(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for function in operators:
        type_callable(function)(lambda context: lambda a, b: _VECTOR if _VECTOR in (a, b) else None)
        for pair in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
            lower_builtin(function, *pair)(generate)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv, operator.itruediv)


def _sum(builder: Any, vector: Any) -> Any:
    for half in (8, 4, 2, 1):
        partners = _INTEGERS([lane ^ half for lane in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _nonzero(builder: Any, vector: Any) -> Any:
    flags = builder.fcmp_unordered("!=", vector, _FLOATS(None))
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


def _bits(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, _INTEGERS)


splat = _unary(lambda builder, a: a)
sqrt = _unary(lambda builder, a: _call(builder, "llvm.sqrt.v16f32", _FLOATS, a))
absolute = _unary(lambda builder, a: _call(builder, "llvm.fabs.v16f32", _FLOATS, a))
#: Both pass on a NaN in their first argument.
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
reverse = _unary(lambda builder, a: builder.shuffle_vector(a, a, _INTEGERS(list(range(LANES))[::-1])))
sum_of_lanes = _unary(_sum, types.float32)
#: A word whose bit k is set if lane k is not 0.
nonzero_lanes = _unary(_nonzero, types.uint64)

# Adding this rounds to a whole number n, and leaves the float's last bits holding the exponent field of 2ⁿ.
_ROUNDER = 1.5 * 2**23 + 127
_power_of_two = _unary(
    lambda builder, rounded: builder.bitcast(builder.shl(_bits(builder, rounded), _INTEGERS(23)), _FLOATS)
)
# The n for which x / 2ⁿ lies between √½, whose bits these are, and √2.
_nearest_exponent = _unary(
    lambda builder, x: builder.sitofp(
        builder.ashr(builder.sub(_bits(builder, x), _INTEGERS(0x3F3504F3)), _INTEGERS(23)), _FLOATS
    )
)


def _access(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, Any, Any]:
    """The address of ``matrix[row, column]``, whether all lanes lie within the row, and which do."""
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[k], kinds[k], types.intp) for k in (1, 2))
    stride = builder.extract_value(matrix.strides, 0)
    start = builder.gep(builder.bitcast(matrix.data, cgutils.voidptr_t), [builder.mul(row, stride)])
    address = builder.gep(builder.bitcast(start, ir.FloatType().as_pointer()), [column])
    room = builder.sub(builder.extract_value(matrix.shape, 1), column)
    lanes = _INTEGERS(list(range(LANES)))
    return (
        builder.bitcast(address, _FLOATS.as_pointer()),
        builder.icmp_signed(">=", room, room.type(LANES)),
        builder.icmp_signed("<", lanes, _repeat(builder, builder.trunc(room, ir.IntType(32)))),
    )


def _is_matrix(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.ndim == 2 and kind.dtype == types.float32


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """``matrix[row, column : column + 16]``, with 0 past the row's end. Rows must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, whole, mask = _access(context, builder, signature.args, values)
        result = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(whole, likely=True) as (then, otherwise):
            with then:
                builder.store(builder.load(address, align=4), result)
            with otherwise:
                masked = address, ir.IntType(32)(4), mask, _FLOATS(None)
                builder.store(_call(builder, "llvm.masked.load.v16f32.p0", _FLOATS, *masked), result)
        return builder.load(result)

    return (_VECTOR(matrix, row, column), generate) if _is_matrix(matrix) else None


@intrinsic
def load_whole(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """``load`` for an innermost loop, whose caller knows that all lanes lie within the row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_access(context, builder, signature.args, values)[0], align=4)

    return (_VECTOR(matrix, row, column), generate) if _is_matrix(matrix) else None


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """The inverse of ``load``. Lanes past the row's end are dropped."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, whole, mask = _access(context, builder, signature.args, values)
        with builder.if_else(whole, likely=True) as (then, otherwise):
            with then:
                builder.store(values[3], address, align=4)
            with otherwise:
                masked = values[3], address, ir.IntType(32)(4), mask
                _call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), *masked)
        return context.get_dummy_value()

    return (types.void(matrix, row, column, vector), generate) if _is_matrix(matrix) else None


def _line(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The addresses of the four vectors in a row of a contiguous matrix that is 64 wide."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = builder.gep(builder.bitcast(data, ir.ArrayType(_FLOATS, 4).as_pointer()), [values[1]])
    # An empty instruction hides the sum from LLVM. Intel splits a multiply-add whose address is a sum in two.
    row = builder.asm(ir.FunctionType(row.type, [row.type]), "", "=r,0", [row], side_effect=False)
    return [cgutils.gep_inbounds(builder, row, 0, k) for k in range(4)]


@intrinsic
def load_line(typing: Any, panel: Any, row: Any) -> Any:
    """The four vectors of a row of a panel: a contiguous matrix that is 64 wide."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [builder.load(address, align=4) for address in _line(context, builder, signature, values)]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(_VECTOR, 4)(panel, types.uintp), generate


@intrinsic
def store_line(typing: Any, panel: Any, row: Any, vectors: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for k, address in enumerate(_line(context, builder, signature, values)):
            builder.store(builder.extract_value(values[2], k), address, align=4)
        return context.get_dummy_value()

    return types.void(panel, types.uintp, vectors), generate


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring an entry into the second-level cache. It is harmless if that lies past the matrix."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_access(context, builder, signature.args, values)[0], cgutils.voidptr_t)
        options = [ir.IntType(32)(option) for option in (0, 2, 1)]  # to read, second level, data
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *options)
        return context.get_dummy_value()

    return types.void(matrix, row, column), generate


# Three rounds that mix pairs of rows: how far apart the two are, and the lanes that each of them then takes.
_TRANSPOSING = (
    (1, [0, 8, 2, 10, 4, 12, 6, 14], [1, 9, 3, 11, 5, 13, 7, 15]),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
)


@intrinsic
def transpose_eight(typing: Any, matrix: Any, row: Any, column: Any, out: Any) -> Any:
    """Copy the 8 × 8 block at ``matrix[row, column]`` to ``out[column, row]``, transposed."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        eight = ir.VectorType(ir.FloatType(), 8).as_pointer()
        order = ir.VectorType(ir.IntType(32), 8)

        def lines(kind: Any, array: Any, i: Any, j: Any) -> list[Any]:
            kinds = (kind, types.intp, types.intp)
            places = [(array, builder.add(i, i.type(k)), j) for k in range(8)]
            return [builder.bitcast(_access(context, builder, kinds, at)[0], eight) for at in places]

        rows = [builder.load(line, align=4) for line in lines(matrix, *values[:3])]
        for apart, low, high in _TRANSPOSING:
            rows = [
                builder.shuffle_vector(rows[k & ~apart], rows[k | apart], order(high if k & apart else low))
                for k in range(8)
            ]
        for line, vector in zip(lines(out, values[3], values[2], values[1]), rows, strict=True):
            builder.store(vector, line, align=4)
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp, out), generate


@inlined
def exp(x: Vector) -> Vector:
    """eˣ to about 2 units in the last place, for x within ±80. It is level beyond."""
    x = minimum(maximum(x, -80), 80)
    rounded = x * 1.4426950408889634 + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * 0.693359375 + n * 2.12194440e-4  # ln 2 in two parts, of which the first multiplies exactly
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _power_of_two(rounded)


@inlined
def log(x: Vector) -> Vector:
    """ln x of positive, normal numbers, by the series of 2 artanh."""
    n = _nearest_exponent(x)
    mantissa = x * _power_of_two(_ROUNDER - n)
    s = (mantissa - 1) / (mantissa + 1)
    square = s * s
    return n * 0.6931471805599453 + s * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inlined
def power(x: Vector, exponent: float) -> Vector:
    return exp(exponent * log(x))


@inlined
def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(0 - x))


@inlined
def padded(count: int) -> int:
    """The next multiple of the number of lanes."""
    return -(-count // LANES) * LANES
