"""The inner loops of the sparse kernels, as LLVM vector instructions.

numba keeps an accumulator array in memory. Explicit LLVM vectors stay in registers, on any
processor that LLVM targets.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANE_COUNT = 8
PREFETCH_DISTANCE = 24
_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_FIRST_LANE = ir.Constant(ir.VectorType(ir.IntType(32), LANE_COUNT), None)
_INDEX = ir.IntType(64)
_PREFETCH = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
_READ_INTO_L1 = [cgutils.int32_t(flag) for flag in (0, 3, 1)]


def _unpack_arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the first four arguments as array structures."""
    pairs = zip(signature.args[:4], arguments, strict=False)
    return [context.make_array(array_type)(context, builder, value) for array_type, value in pairs]


def _get_vector_pointer(builder: Any, array: Any, index: Any, offset: int) -> Any:
    vectors = builder.bitcast(array.data, _VECTOR.as_pointer())
    return builder.gep(vectors, [builder.add(index, _INDEX(offset))])


def _load_row_start(builder: Any, columns: Any, entry: Any, stride: Any) -> Any:
    column = builder.load(builder.gep(columns.data, [entry]))
    return builder.mul(builder.sext(column, _INDEX), stride)


def _broadcast_element(builder: Any, array: Any, entry: Any) -> Any:
    element = builder.load(builder.gep(array.data, [entry]))
    vector = builder.insert_element(_VECTOR(None), element, _INDEX(0))
    return builder.shuffle_vector(vector, vector, _FIRST_LANE)


def _add_product(builder: Any, total: Any, left: Any, right: Any) -> None:
    product = builder.fmul(left, right, flags=["contract"])
    new_total = builder.fadd(builder.load(total, align=4), product, flags=["contract"])
    builder.store(new_total, total, align=4)


@intrinsic(prefer_literal=True)
def sum_weighted_rows(
    _: Any, output: Any, panel: Any, columns: Any, weights: Any, stride: Any, vector_count: Any
) -> Any:
    """output[:vector_count * LANE_COUNT] = weights @ panel[columns[:len(weights)]].

    `panel` is flat, with a row every `stride` vectors. `vector_count` is a compile-time constant.
    `columns` extends into the following CSR rows, so that their panel rows are prefetched.
    """
    count = vector_count.literal_value

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        output, panel, columns, weights = _unpack_arrays(context, builder, signature, arguments)
        prefetch = cgutils.get_or_insert_function(builder.module, _PREFETCH, "llvm.prefetch.p0")
        last_entry = builder.sub(columns.nitems, _INDEX(1))
        totals = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(count)]
        with cgutils.for_range(builder, weights.nitems) as loop:
            future_entry = builder.add(loop.index, _INDEX(PREFETCH_DISTANCE))
            is_in_bounds = builder.icmp_signed("<", future_entry, last_entry)
            future_entry = builder.select(is_in_bounds, future_entry, last_entry)
            future_row = _load_row_start(builder, columns, future_entry, arguments[4])
            row = _load_row_start(builder, columns, loop.index, arguments[4])
            for offset in range(0, count, 2):  # a cache line holds two vectors
                line = _get_vector_pointer(builder, panel, future_row, offset)
                builder.call(prefetch, [builder.bitcast(line, cgutils.voidptr_t), *_READ_INTO_L1])
            weight = _broadcast_element(builder, weights, loop.index)
            for offset, total in enumerate(totals):
                values = builder.load(_get_vector_pointer(builder, panel, row, offset), align=4)
                _add_product(builder, total, weight, values)
        for offset, total in enumerate(totals):
            destination = _get_vector_pointer(builder, output, _INDEX(0), offset)
            builder.store(builder.load(total), destination, align=4)

    return types.void(output, panel, columns, weights, types.int64, vector_count), generate_code


@intrinsic(prefer_literal=True)
def add_outer_product(
    _: Any, panel: Any, columns: Any, weights: Any, values: Any, vector_count: Any
) -> Any:
    """panel[columns[:len(weights)]] += outer(weights, values), the adjoint of the row sum."""
    count = vector_count.literal_value

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        panel, columns, weights, values = _unpack_arrays(context, builder, signature, arguments)
        vectors = [
            builder.load(_get_vector_pointer(builder, values, _INDEX(0), offset), align=4)
            for offset in range(count)
        ]
        with cgutils.for_range(builder, weights.nitems) as loop:
            row = _load_row_start(builder, columns, loop.index, _INDEX(count))
            weight = _broadcast_element(builder, weights, loop.index)
            for offset, vector in enumerate(vectors):
                total = _get_vector_pointer(builder, panel, row, offset)
                _add_product(builder, total, weight, vector)

    return types.void(panel, columns, weights, values, vector_count), generate_code
