"""SIMD vectors for Numba: a type that fills one register, and the few instructions we need.

The rest of the package can be read without this file. A vector holds `lanes(array)` numbers;
`+ - * / < <= >` work lane by lane, also with a plain number on one side, and `a * b + c`
becomes one fused instruction.

Each intrinsic below is called at compile time with its arguments' *types*. It returns a
signature and a function that emits LLVM instructions.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .host import VECTOR_BITS
from .jit import CHECK_BOUNDS

Vector = Any  # in annotations: a value of VectorType, which exists only in compiled code
Emitter = Callable[[Any, Any, Any, Any], Any]

INT32, INT64 = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):
    """One register of floats, or the lane-by-lane answers of a comparison between two."""

    def __init__(self, dtype: Any, is_mask: bool = False) -> None:
        self.dtype, self.lanes = dtype, VECTOR_BITS // dtype.bitwidth
        number = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm = ir.VectorType(ir.IntType(1) if is_mask else number, self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"
        name = f"{'mask' if is_mask else 'vector'}_{self.suffix}"
        super().__init__(name)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)  # type: ignore[no-untyped-call]


def instruction(typer: Callable[..., tuple[Any, Emitter]]) -> Any:
    """Declare a function that compiled code can call, from the LLVM instructions that it emits."""
    return intrinsic(typer)


def _call(builder: Any, name: str, result: Any, arguments: list[Any], **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, lanes), None)
    first = builder.insert_element(blank, value, INT32(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(INT32, lanes), None))


def _pick(builder: Any, first: Any, second: Any, chosen: Sequence[int]) -> Any:
    """Return a vector of the chosen lanes, which count through `first` and then `second`."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(chosen))(list(chosen)))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    return _repeat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _address(context: Any, builder: Any, kind: Any, values: Any, count: Any) -> Any:
    """Point at `array[index]`, the first two values, where `count` numbers are read or written."""
    array, index = values[:2]
    view = context.make_array(kind)(context, builder, array)
    if CHECK_BOUNDS:
        with builder.if_then(builder.icmp_signed("!=", count, INT64(0))):
            for end in (index, builder.add(index, builder.sub(count, INT64(1)))):
                cgutils.do_boundscheck(context, builder, end, view.nitems)
    return builder.gep(view.data, [index])


def _lane_range(builder: Any, first: Any, count: Any, lanes: int) -> Any:
    first, count = (_repeat(builder, builder.trunc(each, INT32), lanes) for each in (first, count))
    numbers = ir.VectorType(INT32, lanes)(list(range(lanes)))
    return builder.icmp_unsigned("<", builder.sub(numbers, first), count)


# Memory. Arrays are flat and contiguous, and an index is never negative.


@instruction
def lanes(_: Any, array: Any) -> tuple[Any, Emitter]:
    """Return how many of an array's numbers fill a vector. It is a compile-time constant."""
    return types.int64(array), lambda *_: INT64(VectorType(array.dtype).lanes)


@instruction
def splat(_: Any, like: Any, number: Any) -> tuple[Any, Emitter]:
    """Return a vector with one number in every lane, in the dtype of the array or vector `like`."""
    vector = VectorType(like.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[1], number, vector)

    return vector(like, number), emit


@instruction
def load(_: Any, array: Any, index: Any) -> tuple[Any, Emitter]:
    """Return `array[index : index + lanes]`."""
    vector = VectorType(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values, INT64(vector.lanes))
        return builder.load(builder.bitcast(address, vector.llvm.as_pointer()), align=1)

    return vector(array, types.int64), emit


@instruction
def load_splat(_: Any, array: Any, index: Any) -> tuple[Any, Emitter]:
    """Return a vector with `array[index]` in every lane."""
    vector = VectorType(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        number = builder.load(_address(context, builder, array, values, INT64(1)))
        return _repeat(builder, number, vector.lanes)

    return vector(array, types.int64), emit


@instruction
def store(_: Any, array: Any, index: Any, vector: Any) -> tuple[Any, Emitter]:
    """Set `array[index : index + lanes]`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values, INT64(vector.lanes))
        builder.store(values[2], builder.bitcast(address, vector.llvm.as_pointer()), align=1)

    return types.void(array, types.int64, vector), emit


@instruction
def load_masked(
    _: Any, array: Any, index: Any, count: Any, fill: Any, first: Any
) -> tuple[Any, Emitter]:
    """Return `array[index : index + count]` from lane `first` on, with `fill` in the others."""
    vector = VectorType(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values, values[2])
        address = builder.gep(address, [builder.neg(values[4])])
        address = builder.bitcast(address, vector.llvm.as_pointer())
        mask = _lane_range(builder, values[4], values[2], vector.lanes)
        others = _as_vector(context, builder, values[3], fill, vector)
        name = f"llvm.masked.load.{vector.suffix}.p0"
        return _call(builder, name, vector.llvm, [address, INT32(1), mask, others])

    return vector(array, types.int64, types.int64, fill, types.int64), emit


@instruction
def store_masked(_: Any, array: Any, index: Any, count: Any, vector: Any) -> tuple[Any, Emitter]:
    """Set `array[index : index + count]` from a vector's first lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values, values[2])
        address = builder.bitcast(address, vector.llvm.as_pointer())
        mask = _lane_range(builder, INT64(0), values[2], vector.lanes)
        name = f"llvm.masked.store.{vector.suffix}.p0"
        _call(builder, name, ir.VoidType(), [values[3], address, INT32(1), mask])

    return types.void(array, types.int64, types.int64, vector), emit


@instruction
def load_dealt(_: Any, vectors: Any, array: Any, index: Any, hands: Any) -> tuple[Any, Emitter]:
    """Deal the numbers from `index` on to `len(hands)` vectors in turn, like cards."""
    width, count = vectors.dtype.lanes, len(hands)
    whole = ir.VectorType(vectors.dtype.llvm.element, count * width)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values[1:], INT64(whole.count))
        numbers = builder.load(builder.bitcast(address, whole.as_pointer()), align=1)
        for i in range(count):
            hand = _pick(builder, numbers, numbers, range(i, whole.count, count))
            builder.store(hand, builder.gep(values[0], [INT64(i)]))

    return types.void(vectors, array, types.int64, hands), emit


@instruction
def store_interleaved(
    _: Any, array: Any, index: Any, vectors: Any, phases: Any
) -> tuple[Any, Emitter]:
    """Store lane 0 of `len(phases)` vectors, then their lane 1, and so on. They are 2, 4 or 8."""
    width, count = vectors.dtype.lanes, len(phases)
    order = [i * width + lane for lane in range(width) for i in range(count)]

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        level = [builder.load(builder.gep(values[2], [INT64(i)])) for i in range(count)]
        while len(level) > 2:
            pairs = zip(level[::2], level[1::2])
            level = [_pick(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        numbers = _pick(builder, level[0], level[1], order)
        address = _address(context, builder, array, values, INT64(len(order)))
        builder.store(numbers, builder.bitcast(address, numbers.type.as_pointer()), align=1)

    return types.void(array, types.int64, vectors, phases), emit


@instruction
def prefetch(_: Any, array: Any, index: Any) -> tuple[Any, Emitter]:
    """Start to fetch the cache line of `array[index]`. An index past the end does no harm."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        to_read, into_level_2, as_data = INT32(0), INT32(2), INT32(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, to_read, into_level_2, as_data])

    return types.void(array, types.int64), emit


@instruction
def transpose(_: Any, vectors: Any) -> tuple[Any, Emitter]:
    """Transpose a square of as many vectors as they have lanes, in place."""
    width = vectors.dtype.lanes
    even, odd = range(0, 2 * width, 2), range(1, 2 * width, 2)

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        slots = [builder.gep(values[0], [INT64(i)]) for i in range(width)]
        rows = [builder.load(slot) for slot in slots]
        for _ in range(width.bit_length() - 1):  # each round moves one bit from lane to row
            pairs = list(zip(rows[::2], rows[1::2]))
            rows = [_pick(builder, a, b, half) for half in (even, odd) for a, b in pairs]
        for row, slot in zip(rows, slots):
            builder.store(row, slot)

    return types.void(vectors), emit


@instruction
def tail(_: Any, array: Any, start: Any) -> tuple[Any, Emitter]:
    """Return `array[start:]`, without a slice's clamping, and without counting a reference."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        view.data = _address(context, builder, array, values, INT64(1))
        view.nitems = builder.sub(view.nitems, values[1])
        view.shape = cgutils.pack_array(builder, [view.nitems])
        return view._getvalue()

    return array(array, types.int64), emit


@instruction
def registers(_: Any, like: Any, tile: Any) -> tuple[Any, Emitter]:
    """Return room for a tile's vectors. Once the loops over it are unrolled, they are registers."""
    vector, (rows, columns) = VectorType(like.dtype), tile

    def emit(_: Any, builder: Any, *__: Any) -> Any:
        return cgutils.alloca_once(builder, vector.llvm, size=len(rows) * len(columns))

    return types.CPointer(vector)(like, tile), emit


# Arithmetic


@instruction
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> tuple[Any, Emitter]:
    """Choose lane by lane, as `numpy.where` does."""
    vector = VectorType(mask.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        choices = zip(values[1:], (if_true, if_false))
        return builder.select(
            values[0], *[_as_vector(context, builder, *c, vector) for c in choices]
        )

    return vector(mask, if_true, if_false), emit


@instruction
def sum_lanes(_: Any, vector: Any) -> tuple[Any, Emitter]:
    """Return the sum of a vector's lanes, added pairwise."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        number, name = vector.llvm.element, f"llvm.vector.reduce.fadd.{vector.suffix}"
        return _call(builder, name, number, [number(-0.0), values[0]], fastmath=("reassoc",))

    return vector.dtype(vector), emit


@instruction
def sum_lanes_of_each(_: Any, vectors: Any, tile: Any) -> tuple[Any, Emitter]:
    """Sum the lanes of each vector of a tile, and pack the totals into its first vectors.

    One step adds neighbouring lanes of two vectors at once, so it halves their number. That takes
    far fewer instructions than summing each vector by itself.
    """
    width, count = vectors.dtype.lanes, len(tile[0]) * len(tile[1])
    even, odd = range(0, 2 * width, 2), range(1, 2 * width, 2)

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        slots = [builder.gep(values[0], [INT64(i)]) for i in range(count)]
        level = [builder.load(slot) for slot in slots]
        for _ in range(width.bit_length() - 1):
            level = [
                builder.fadd(_pick(builder, a, b, even), _pick(builder, a, b, odd))
                for a, b in zip(level[::2], level[1::2] + level[-1:])
            ]
        for totals, slot in zip(level, slots):
            builder.store(totals, slot)

    return types.void(vectors, tile), emit


@instruction
def max_lanes(_: Any, vector: Any) -> tuple[Any, Emitter]:
    """Return the largest of a vector's lanes, none of which is NaN."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.{vector.suffix}"
        return _call(builder, name, vector.llvm.element, [values[0]], fastmath=("nnan",))

    return vector.dtype(vector), emit


@instruction
def precision(_: Any, vector: Any) -> tuple[Any, Emitter]:
    """Return 32 or 64, the bits of a vector's or array's numbers, as a compile-time constant."""
    return types.int64(vector), lambda *_: INT64(vector.dtype.bitwidth)


@instruction
def power_of_two(_: Any, vector: Any) -> tuple[Any, Emitter]:
    """Return `2 ** n` for whole numbers n, by writing n into the exponent bits of a float."""
    info = np.finfo(str(vector.dtype))
    integer = ir.IntType(info.bits)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        # Adding 2 ** mantissa_bits leaves n + bias in the lowest bits, ready to be shifted up.
        offset = vector.llvm.element(2.0**info.nmant + info.maxexp - 1)
        bits = builder.fadd(values[0], _repeat(builder, offset, vector.lanes))
        bits = builder.bitcast(bits, ir.VectorType(integer, vector.lanes))
        bits = builder.shl(bits, _repeat(builder, integer(info.nmant), vector.lanes))
        return builder.bitcast(bits, vector.llvm)

    return vector(vector), emit


def _llvm_function(name: str, count: int) -> Any:
    """Return the LLVM function of `count` vectors, as an instruction."""

    def emit(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type
        return _call(builder, f"llvm.{name}.{vector.suffix}", vector.llvm, list(values))

    if count == 1:
        return instruction(lambda _, x: (x(x), emit))
    return instruction(lambda _, x, y: (x(x, y), emit))


absolute = _llvm_function("fabs", 1)
nearest_whole = _llvm_function("rint", 1)
copy_sign = _llvm_function("copysign", 2)


def _define_operator(function: Any, build: Callable[..., Any], is_mask: bool = False) -> None:
    def result_type(left: Any, right: Any) -> VectorType | None:
        vector = left if isinstance(left, VectorType) else right
        return VectorType(vector.dtype, is_mask) if isinstance(vector, VectorType) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, sides = signature.return_type, zip(values, signature.args)
        return build(builder, *[_as_vector(context, builder, *side, vector) for side in sides])

    type_callable(function)(lambda _: result_type)
    for sides in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *sides)(emit)


# "contract" lets LLVM fuse a multiplication with an addition. Unlike fastmath, it keeps NaNs.
_FUSE = ("contract",)
_define_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define_operator(operator.iadd, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define_operator(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define_operator(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), is_mask=True)
_define_operator(operator.le, lambda builder, a, b: builder.fcmp_ordered("<=", a, b), is_mask=True)
_define_operator(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), is_mask=True)
