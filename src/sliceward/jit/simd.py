"""Branch-free operations of kernels on one row of a matrix of VECTOR_LENGTH columns, as SIMD instructions.

Numba unrolls a loop of so few iterations into scalar code, so these emit LLVM's portable vector types directly.
A range [first, stop) of positions may be empty.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sliceward.jit.lowering import add_alias_metadata

VECTOR_LENGTH = 16
EMPTY_MAXIMUM = -(1 << 62)  # below every value, and far from overflow

_WORD, _HALF_WORD = ir.IntType(64), ir.IntType(32)
_POSITIONS = ir.VectorType(_WORD, VECTOR_LENGTH)(list(range(VECTOR_LENGTH)))
_CACHE_LINE_BYTES = 64


class _Row:
    """Emits the instructions on one row. Of a vector, that is the VECTOR_LENGTH elements from position `row` on."""

    def __init__(self, context: Any, builder: Any, matrix_type: Any, matrix: Any, row: Any) -> None:
        array = context.make_array(matrix_type)(context, builder, matrix)
        first = builder.mul(row, _WORD(VECTOR_LENGTH)) if matrix_type.ndim == 2 else row
        if context.enable_boundscheck:
            for position in (first, builder.add(first, _WORD(VECTOR_LENGTH - 1))):
                cgutils.do_boundscheck(context, builder, position, array.nitems)
        vector_type = ir.VectorType(context.get_data_type(matrix_type.dtype), VECTOR_LENGTH)
        self.builder, self._alias_name = builder, str(matrix_type.dtype)
        self._pointer = builder.bitcast(builder.gep(array.data, [first]), vector_type.as_pointer())
        self.vector = add_alias_metadata(builder, builder.load(self._pointer, align=8), self._alias_name)

    def store_vector(self, vector: Any) -> None:
        add_alias_metadata(self.builder, self.builder.store(vector, self._pointer, align=8), self._alias_name)

    def shuffle_elements(self, vector: Any, sources: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(_HALF_WORD, VECTOR_LENGTH)(sources))

    def broadcast_value(self, value: Any) -> Any:
        undefined = ir.VectorType(value.type, VECTOR_LENGTH)(ir.Undefined)
        return self.shuffle_elements(
            self.builder.insert_element(undefined, value, _WORD(0)), [0] * VECTOR_LENGTH
        )

    def compare_positions(self, operator: str, position: Any) -> Any:
        return self.builder.icmp_signed(operator, _POSITIONS, self.broadcast_value(position))

    def compare_elements(self, operator: str, value: Any) -> Any:
        """Return a bit for each position whose float compares so with `value`."""
        mask = self.builder.fcmp_ordered(operator, self.vector, self.broadcast_value(value))
        return self.builder.zext(self.builder.bitcast(mask, ir.IntType(VECTOR_LENGTH)), _WORD)

    def select_range(self, first: Any, stop: Any, inside: Any, outside: int) -> Any:
        mask = self.builder.and_(self.compare_positions(">=", first), self.compare_positions("<", stop))
        return self.builder.select(mask, inside, self.broadcast_value(_WORD(outside)))


def _call_llvm(
    builder: Any, name: str, result_type: Any, *arguments: Any, fastmath: Sequence[str] = ()
) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), arguments, fastmath=fastmath
    )


def _define_row_operation(
    result_type: Any, matrix: Any, operands: tuple[Any, ...], emit: Callable[..., Any]
) -> Any:
    """Return the signature and the code generator of an intrinsic that takes a matrix, a row and `operands`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = emit(_Row(context, builder, matrix, *arguments[:2]), *arguments[2:])
        return context.get_dummy_value() if result is None else result

    return result_type(matrix, types.int64, *operands), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def count_at_most(context: Any, matrix: Any, row: Any, limit: Any) -> Any:
    """Return how many floats of the row are at most `limit`."""

    def emit_count(row: _Row, limit: Any) -> Any:
        return row.builder.ctpop(row.compare_elements("<=", limit))

    return _define_row_operation(types.int64, matrix, (types.float64,), emit_count)


@intrinsic  # type: ignore[untyped-decorator]
def find_minimum_position(context: Any, matrix: Any, row: Any) -> Any:
    """Return the first position of the row's lowest float. None is NaN."""

    def emit_search(row: _Row) -> Any:
        name = f"llvm.vector.reduce.fmin.v{VECTOR_LENGTH}f64"
        minimum = _call_llvm(row.builder, name, ir.DoubleType(), row.vector, fastmath=("nnan", "nsz"))
        return row.builder.cttz(row.compare_elements("==", minimum), cgutils.true_bit)

    return _define_row_operation(types.int64, matrix, (), emit_search)


@intrinsic  # type: ignore[untyped-decorator]
def find_range_maximum(context: Any, matrix: Any, row: Any, first: Any, stop: Any) -> Any:
    """Return the maximum of the row's integers in [first, stop), or EMPTY_MAXIMUM."""

    def emit_maximum(row: _Row, first: Any, stop: Any) -> Any:
        masked = row.select_range(first, stop, row.vector, EMPTY_MAXIMUM)
        return _call_llvm(row.builder, f"llvm.vector.reduce.smax.v{VECTOR_LENGTH}i64", _WORD, masked)

    return _define_row_operation(types.int64, matrix, (types.int64,) * 2, emit_maximum)


@intrinsic  # type: ignore[untyped-decorator]
def add_to_range(context: Any, matrix: Any, row: Any, first: Any, stop: Any, amount: Any) -> Any:
    """Add `amount` to the row's integers in [first, stop)."""

    def emit_addition(row: _Row, first: Any, stop: Any, amount: Any) -> None:
        row.store_vector(
            row.builder.add(row.vector, row.select_range(first, stop, row.broadcast_value(amount), 0))
        )

    return _define_row_operation(types.void, matrix, (types.int64,) * 3, emit_addition)


@intrinsic  # type: ignore[untyped-decorator]
def insert_element(context: Any, matrix: Any, row: Any, position: Any, value: Any) -> Any:
    """Insert `value` at `position`, which pushes out the row's last element."""

    def emit_insertion(row: _Row, position: Any, value: Any) -> None:
        shifted = row.shuffle_elements(row.vector, [0, *range(VECTOR_LENGTH - 1)])
        moved = row.builder.select(row.compare_positions(">", position), shifted, row.vector)
        row.store_vector(
            row.builder.select(row.compare_positions("==", position), row.broadcast_value(value), moved)
        )

    return _define_row_operation(types.void, matrix, (types.int64, matrix.dtype), emit_insertion)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_item(context: Any, array: Any, index: Any) -> Any:
    """Start to load `array[index]`, an element or a row, into the cache. Any `index` is safe."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = context.make_array(array)(context, builder, arguments[0])
        size = context.get_abi_sizeof(context.get_data_type(array.dtype)) * VECTOR_LENGTH ** (array.ndim - 1)
        data = builder.bitcast(fields.data, cgutils.voidptr_t)
        item = builder.gep(data, [builder.mul(arguments[1], _WORD(size))])
        for offset in sorted({*range(0, size, _CACHE_LINE_BYTES), size - 8}):  # it may straddle a line
            options = map(_HALF_WORD, (0, 3, 1))  # to read, in every cache level, as data
            _call_llvm(
                builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(item, [_WORD(offset)]), *options
            )
        return context.get_dummy_value()

    return types.void(array, types.int64), generate_code
