"""Eight floats that compiled code treats as one value, in vector instructions.

A table's rows are too short for the compiler to vectorise their loops. Parts that must be fast on
them keep arrays whose last axis has eight lanes, and write arithmetic and comparisons on those as
on NumPy arrays. Each function's body here is its definition, and is what runs in plain Python.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.core.parts import kernel

WIDTH = 8
type Lanes = Any
type Matrix = tuple[Lanes, ...]  # eight of them
_LOG_2 = 0.693145751953125, 1.4286068203094173e-06  # the first is short, so its multiples are exact
_TAYLOR = tuple((1 / math.factorial(n), 1 / math.factorial(n + 1)) for n in range(12, -1, -2))


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.llvm = ir.VectorType(element, WIDTH)
        super().__init__(f"lanes({element})")


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))
_LANES, _MASK = _Vector(ir.DoubleType()), _Vector(ir.IntType(1))


def _lower_as[Function: Callable[..., Any]](
    result: Any, generate: Callable[..., Any], *, needs_lanes: bool = False
) -> Callable[[Function], Function]:
    """Have compiled calls of a function run `generate(builder, *arguments)`, which emits LLVM."""

    def register(function: Function) -> Function:
        class Typing(AbstractTemplate):  # type: ignore[misc]
            key = function

            def generic(self, kinds: Any, keywords: Any) -> Any:
                applies = not needs_lanes or any(isinstance(kind, _Vector) for kind in kinds)
                return result(*map(types.unliteral, kinds)) if applies else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = []
            for kind, value in zip(signature.args, values, strict=True):
                if isinstance(kind, types.Array):
                    value = context.make_array(kind)(context, builder, value)
                elif isinstance(kind, types.Integer):
                    value = context.cast(builder, value, kind, types.intp)
                arguments.append(value)
            if config.BOUNDSCHECK and function.__name__ in ("load", "store"):
                lengths = cgutils.unpack_tuple(builder, arguments[0].shape)[:-1]
                for step, length in zip(arguments[1:], lengths, strict=False):
                    cgutils.do_boundscheck(context, builder, step, length)
            generated = generate(builder, *arguments)
            return context.get_dummy_value() if result == types.none else generated

        infer_global(function, types.Function(Typing))
        pairs = [(_Vector,), (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]
        for pattern in pairs if needs_lanes else [(types.VarArg(types.Any),)]:
            lower_builtin(function, *pattern)(lower)
        return function

    return register


def _pack(builder: Any, *numbers: Any) -> Any:
    vector = ir.Constant(_LANES.llvm, None)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, cgutils.int32_t(lane))
    return vector


def _broadcast(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.IntType):
        value = builder.sitofp(value, ir.DoubleType())
    return value if isinstance(value.type, ir.VectorType) else _pack(builder, *[value] * WIDTH)


def _broadcast_arguments(generate: Callable[..., Any]) -> Callable[..., Any]:
    """Broadcast scalar arguments to every lane."""
    return lambda builder, *values: generate(builder, *(_broadcast(builder, v) for v in values))


def _get_address(builder: Any, array: Any, *index: Any) -> Any:
    offset = cgutils.intp_t(0)
    for length, step in zip(cgutils.unpack_tuple(builder, array.shape)[:-1], index, strict=True):
        offset = builder.add(builder.mul(offset, length), step)
    start = builder.gep(array.data, [builder.mul(offset, offset.type(WIDTH))])
    return builder.bitcast(start, _LANES.llvm.as_pointer())


def _store(builder: Any, array: Any, *index_and_value: Any) -> None:
    *index, value = index_and_value
    builder.store(_broadcast(builder, value), _get_address(builder, array, *index), align=8)


def _prefetch(builder: Any, array: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(array.data, [index]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, keep, as data


def _call_intrinsic(name: str) -> Callable[..., Any]:
    def call(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_LANES.llvm, [_LANES.llvm] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v8f64")
        return builder.call(function, values)

    return call


def _shuffle_alternate(start: int) -> Callable[..., Any]:
    lanes = ir.VectorType(cgutils.int32_t, WIDTH)([*range(start, 2 * WIDTH, 2)])
    return lambda builder, first, second: builder.shuffle_vector(first, second, lanes)


def _select_by(test: str) -> Callable[..., Any]:
    return _broadcast_arguments(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(test, a, b), a, b)
    )


def _sum_lanes(builder: Any, vector: Any) -> Any:
    for half in (4, 2, 1):
        swap = ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), [i ^ half for i in range(WIDTH)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, swap))
    return builder.extract_element(vector, cgutils.int32_t(0))


def _power_of_two(builder: Any, exponent: Any) -> Any:
    # After adding 2 ** 52, the lowest bits hold the exponent's field.
    bits = ir.VectorType(ir.IntType(64), WIDTH)
    biased = builder.bitcast(builder.fadd(exponent, _LANES.llvm([2.0**52 + 1023] * WIDTH)), bits)
    return builder.bitcast(builder.shl(biased, bits([52] * WIDTH)), _LANES.llvm)


def _any(builder: Any, mask: Any) -> Any:
    return cgutils.is_not_null(builder, builder.bitcast(mask, ir.IntType(WIDTH)))


_operator: Any
for _operator, _instruction in {
    operator.add: ir.IRBuilder.fadd,
    operator.iadd: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
    abs: _call_intrinsic("fabs"),
}.items():
    _lower_as(_LANES, _broadcast_arguments(_instruction), needs_lanes=True)(_operator)

for _operator, _instruction in {
    operator.lt: lambda builder, a, b: builder.fcmp_ordered("<", a, b),
    operator.gt: lambda builder, a, b: builder.fcmp_ordered(">", a, b),
    operator.eq: lambda builder, a, b: builder.fcmp_ordered("==", a, b),
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    operator.invert: ir.IRBuilder.not_,
}.items():
    _lower_as(_MASK, _broadcast_arguments(_instruction), needs_lanes=True)(_operator)


@_lower_as(_LANES, lambda builder, *index: builder.load(_get_address(builder, *index), align=8))
def load(array: Floats, *index: Any) -> Lanes:
    """Return ``array[index]``. Indices are not counted from the end."""
    return array[index].copy()


@_lower_as(types.none, _store)
def store(array: Floats, *index_and_value: Any) -> None:
    array[index_and_value[:-1]] = index_and_value[-1]


@_lower_as(types.none, _prefetch)
def prefetch(array: NDArray[Any], index: int) -> None:
    """Start to bring ``array.flat[index]`` into the cache. Any index is harmless."""


@_lower_as(_LANES, _pack)
def pack(*numbers: float) -> Lanes:
    """Return these floats as lanes, with zeros after them."""
    return np.pad(numbers, (0, WIDTH - len(numbers)))


@_lower_as(_LANES, lambda builder: ir.Constant(_LANES.llvm, [float(i) for i in range(WIDTH)]))
def get_lane_indices() -> Lanes:
    return np.arange(WIDTH, dtype=float)


@_lower_as(_LANES, _broadcast_arguments(ir.IRBuilder.select))
def where(mask: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    return np.where(mask, yes, no)


@_lower_as(_LANES, _select_by("<"))
def minimum(first: Lanes, second: Lanes) -> Lanes:
    return np.where(first < second, first, second)


@_lower_as(_LANES, _select_by(">"))
def maximum(first: Lanes, second: Lanes) -> Lanes:
    return np.where(first > second, first, second)


@_lower_as(_LANES, _broadcast_arguments(_call_intrinsic("fmuladd")))
def multiply_add(first: Lanes, second: Lanes, added: Lanes) -> Lanes:
    """One instruction, where the machine has it."""
    return first * second + added


@_lower_as(_LANES, _shuffle_alternate(0))
def _take_even(first: Lanes, second: Lanes) -> Lanes:
    return np.r_[first, second][::2]


@_lower_as(_LANES, _shuffle_alternate(1))
def _take_odd(first: Lanes, second: Lanes) -> Lanes:
    return np.r_[first, second][1::2]


@kernel
def _unzip_rows(matrix: Matrix) -> Matrix:
    a, b, c, d, e, f, g, h = matrix
    evens = _take_even(a, b), _take_even(c, d), _take_even(e, f), _take_even(g, h)
    return (*evens, _take_odd(a, b), _take_odd(c, d), _take_odd(e, f), _take_odd(g, h))


@kernel
def transpose(matrix: Matrix) -> Matrix:
    return _unzip_rows(_unzip_rows(_unzip_rows(matrix)))


@_lower_as(_LANES, _call_intrinsic("rint"))
def _round_lanes(lanes: Lanes) -> Lanes:
    return np.rint(lanes)


@_lower_as(_LANES, _power_of_two)
def _exp2(exponent: Lanes) -> Lanes:
    return 2.0**exponent


@kernel
def exp(lanes: Lanes) -> Lanes:
    """Return ``e`` to each power, clipped to +-700. LLVM's intrinsic is not vectorized."""
    x = minimum(maximum(lanes, -700.0), 700.0)
    twos = _round_lanes(x * (1 / math.log(2)))
    r = x - twos * _LOG_2[0] - twos * _LOG_2[1]
    square, even, odd = r * r, pack(), pack()
    for pair in _TAYLOR:  # two short chains of sums, not one long one
        even, odd = even * square + pair[0], odd * square + pair[1]
    return (even + r * odd) * _exp2(twos)


@_lower_as(types.float64, _sum_lanes)
def sum_lanes(lanes: Lanes) -> float:
    return float(lanes.sum())


@_lower_as(types.boolean, _any)
def any_lane(mask: Lanes) -> bool:
    return bool(mask.any())


def zeros(*shape: int) -> Floats:
    """Return zeros of shape ``(*shape, 8)``, aligned so that no lanes straddle two cache lines."""
    size = math.prod(shape) * WIDTH
    buffer = np.zeros(size + WIDTH)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size].reshape(*shape, WIDTH)
