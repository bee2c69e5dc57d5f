"""Mutable records that Python and kernels share, with fields declared by annotation.

A kernel gets a bare pointer to the record's words, while Python owns every array. So, unlike with Numba's
StructRef, reading a field counts no references, and Python gets and sets fields without compiling anything.
"""

from typing import Any, ClassVar, Self, TypeAliasType, get_args, get_type_hints

import numba
import numpy as np
from numba import types

from sliceward.jit.lowering import ArrayType, FieldLayout, StructType

_SCALARS = {int: (types.int64, "q"), float: (types.float64, "d"), bool: (types.boolean, "q")}


class Struct:
    """Fields are ints, floats, bools, arrays annotated as in `sliceward.arrays`, and other structs.

    A vector of records has its dtype as a further annotation.
    An unassigned number is zero. An unassigned array or struct must not be read.
    """

    _numba_type_: ClassVar[StructType]
    _length: ClassVar[int]
    __setattr__ = object.__setattr__  # also where the fields are inherited from a frozen dataclass

    def __init_subclass__(cls) -> None:
        slots, cls._length = {}, 0
        for name, hint in get_type_hints(cls, include_extras=True).items():
            if not name.startswith("_"):
                field = _create_field(name, hint, cls._length)
                setattr(cls, name, field)
                slots[name] = FieldLayout(cls._length, field.numba_type)
                cls._length += field.words
        cls._numba_type_ = StructType(f"{cls.__module__}.{cls.__name__}", slots)

    def __init__(self, **fields: Any) -> None:
        words = np.zeros(self._length, np.int64)
        self._views = {"q": words.data, "d": words.view(np.float64).data}
        self._address = words.ctypes.data
        for name, value in fields.items():
            getattr(type(self), name).__set__(self, value)

    @classmethod
    def from_attributes(cls, source: object) -> Self:
        return cls(**{name: getattr(source, name) for name in cls._numba_type_.slots})

    def __reduce__(self) -> tuple[Any, ...]:
        scalars = (
            name for name in self._numba_type_.slots if isinstance(getattr(type(self), name), _ScalarField)
        )
        assigned = (*scalars, *(name for name in vars(self) if name not in ("_views", "_address")))
        return type(self), (), {name: getattr(self, name) for name in assigned}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            setattr(self, name, value)


def extend_arrays(struct: Struct, count: int, *arrays: str, fill: float = 0) -> None:
    """Append `count` elements or rows equal to `fill` to each of the named `arrays`."""
    for name in arrays:
        array = getattr(struct, name)
        setattr(struct, name, np.concatenate([array, np.full((count, *array.shape[1:]), fill, array.dtype)]))


class _ScalarField:
    words = 1

    def __init__(self, hint: type, word: int) -> None:
        self.hint, self.word = hint, word
        self.numba_type, self.view = _SCALARS[hint]

    def __get__(self, struct: Struct | None, owner: type) -> Any:
        return self if struct is None else self.hint(struct._views[self.view][self.word])

    def __set__(self, struct: Struct, value: Any) -> None:
        struct._views[self.view][self.word] = self.hint(value)


# The next two have no __get__, so Python reads them straight from the instance, which also keeps them alive.


class _ArrayField:
    def __init__(self, name: str, hint: Any, word: int) -> None:
        array, self.rank, *record_dtype = get_args(hint)
        (self.dtype,) = record_dtype or get_args(get_args(array)[1])
        self.name, self.word, self.words = name, word, 1 + self.rank
        self.numba_type = ArrayType(numba.from_dtype(self.dtype), self.rank, "C")

    def __set__(self, struct: Struct, value: Any) -> None:
        # Two structs that share an array must hold the same object, or a deep copy would separate them.
        is_compatible = type(value) is np.ndarray and value.dtype == self.dtype and value.flags.c_contiguous
        array = struct.__dict__[self.name] = (
            value if is_compatible else np.ascontiguousarray(value, self.dtype)
        )
        words = struct._views["q"]
        for word, number in zip(
            range(self.word, self.word + self.words), (array.ctypes.data, *array.shape), strict=True
        ):
            words[word] = number


class _StructField:
    words = 1

    def __init__(self, name: str, hint: type[Struct], word: int) -> None:
        self.name, self.word, self.numba_type = name, word, hint._numba_type_

    def __set__(self, struct: Struct, value: Struct) -> None:
        struct.__dict__[self.name] = value
        struct._views["q"][self.word] = value._address


def _create_field(name: str, hint: Any, word: int) -> _ScalarField | _ArrayField | _StructField:
    if hint in _SCALARS:
        return _ScalarField(hint, word)
    if isinstance(hint, TypeAliasType):
        return _ArrayField(name, hint.__value__, word)
    return _StructField(name, hint, word)
