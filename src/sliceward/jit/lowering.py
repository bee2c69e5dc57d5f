"""The Numba extension for `Struct`: its type, and the lowering of reads and writes of its fields."""

from operator import getitem, setitem
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array

_WORD = ir.IntType(64)


class FieldLayout(NamedTuple):
    word: int
    type: Any


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, slots: dict[str, FieldLayout]) -> None:
        self.slots = slots
        super().__init__(name)


class ArrayType(types.Array):  # type: ignore[misc]
    """An array without negative indices, whose wraparound would be a third of the engine's instructions."""

    def __init__(self, dtype: Any, ndim: int, layout: str) -> None:
        super().__init__(dtype, ndim, layout, name=f"field({dtype}, {ndim}d)")


def add_alias_metadata(builder: Any, access: Any, name: str) -> Any:
    """Add type-based alias metadata: only accesses of the same `name` may alias, so LLVM keeps more in registers."""
    node = builder.module.add_metadata
    kind = node([name, node(["struct"]), _WORD(0)])
    access.set_metadata("tbaa", node([kind, kind, _WORD(0)]))
    return access


def _lower_subscript(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Read an element, a row or a record, or write an element."""
    (array_type, index_type, *value_type), (array, index, *value) = signature.args, arguments
    axes, element = getattr(index_type, "count", 0), array_type.dtype
    unsigned = types.UniTuple(types.uintp, axes) if axes else types.uintp
    index = context.cast(builder, index, index_type, unsigned)
    if max(axes, 1) < array_type.ndim or isinstance(element, types.Record):
        plain = signature.return_type(array_type.copy(), unsigned)
        return context.get_function(getitem, plain)(builder, (array, index))
    array = context.make_array(array_type)(context, builder, array)
    indices = cgutils.unpack_tuple(builder, index) if axes else [index]
    pointer = cgutils.get_item_pointer(
        context, builder, array_type, array, indices, boundscheck=context.enable_boundscheck
    )
    model = context.data_model_manager[element]
    if not value:
        return model.from_data(builder, add_alias_metadata(builder, builder.load(pointer), str(element)))
    stored = model.as_data(builder, context.cast(builder, value[0], value_type[0], element))
    add_alias_metadata(builder, builder.store(stored, pointer), str(element))
    return context.get_dummy_value()


class _StructModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, struct_type: StructType) -> None:
        super().__init__(manager, struct_type, _WORD.as_pointer())


class _StructAttributeTemplate(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:
        return struct_type.slots[name].type if name in struct_type.slots else None


def _get_field_pointer(context: Any, builder: Any, struct: Any, word: int, value_type: Any) -> Any:
    stored = _WORD if value_type == types.boolean else context.get_value_type(value_type)
    return builder.bitcast(builder.gep(struct, [_WORD(word)]), stored.as_pointer())


def _lower_getattr(context: Any, builder: Any, struct_type: StructType, struct: Any, name: str) -> Any:
    word, field_type = struct_type.slots[name]

    def load_invariant(word: int, value_type: Any) -> Any:
        """Load a word that only Python changes, so LLVM need not reload it after a store."""
        value = builder.load(_get_field_pointer(context, builder, struct, word, value_type))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(field_type, StructType):
        return load_invariant(word, field_type)
    if not isinstance(field_type, types.Array):
        value = builder.load(_get_field_pointer(context, builder, struct, word, field_type))
        add_alias_metadata(builder, value, f"{struct_type}.{name}")
        return cgutils.as_bool_bit(builder, value) if field_type == types.boolean else value
    data = load_invariant(word, types.CPointer(field_type.dtype))
    shape = [load_invariant(word + 1 + axis, types.int64) for axis in range(field_type.ndim)]
    strides = [itemsize := _WORD(context.get_abi_sizeof(context.get_data_type(field_type.dtype)))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(field_type)(context, builder)
    return populate_array(array, data, shape, strides, itemsize, meminfo=None)._getvalue()


def _lower_setattr(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    word, field_type = signature.args[0].slots[name]
    if isinstance(field_type, types.Array | StructType):
        raise TypeError(f"only Python may replace {name}, as Python owns it")
    value = context.cast(builder, arguments[1], signature.args[1], field_type)
    value = builder.zext(value, _WORD) if field_type == types.boolean else value
    store = builder.store(value, _get_field_pointer(context, builder, arguments[0], word, field_type))
    add_alias_metadata(builder, store, f"{signature.args[0]}.{name}")


def _unbox_struct(struct_type: StructType, struct: Any, call: Any) -> Any:
    address = call.pyapi.object_getattr_string(struct, "_address")
    pointer = call.builder.bitcast(call.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    call.pyapi.decref(address)
    return NativeValue(pointer)


register_model(StructType)(_StructModel)
infer_getattr(_StructAttributeTemplate)
lower_getattr_generic(StructType)(_lower_getattr)
lower_setattr_generic(StructType)(_lower_setattr)
unbox(StructType)(_unbox_struct)
register_model(ArrayType)(models.ArrayModel)
for _index in (types.Integer, types.BaseTuple):
    lower_builtin(getitem, ArrayType, _index)(_lower_subscript)
    lower_builtin(setitem, ArrayType, _index, types.Any)(_lower_subscript)
