"""How kernels are compiled. Nothing in a kernel checks bounds: validate before calling one."""

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn, cast, get_type_hints

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, register_jitable

from sliceward.jit.cache import attach_cache
from sliceward.jit.pipeline import KernelCompiler
from sliceward.jit.struct import Struct

_loaded_callbacks: list[Any] = []  # an address is valid only while its function lives


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only other kernels call. It cannot allocate, and counts no references."""
    return _create_dispatcher(function, _KernelDispatcher, _nrt=False, no_cpython_wrapper=True)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that is always inlined, for the path that every request takes."""
    return _create_dispatcher(
        function, _KernelDispatcher, _nrt=False, no_cpython_wrapper=True, forceinline=True
    )


def shared_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Leave a function to Python, where it may take arrays, and also let kernels inline it."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function))


def jit_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, so threads run it on all cores."""
    return _create_dispatcher(function, _EntryPointDispatcher, _nrt=True, nogil=True)


@cache
def compile_function_pointer(function: Callable[..., int]) -> int:
    """Compile a function from structs and ints to an int on its own, to be reached through `call_function_pointer`.

    Its callers then compile without it, and it is compiled only if it is used.
    """
    *hints, _ = get_type_hints(function).values()
    signature = [numba.int64 if hint is int else hint._numba_type_ for hint in hints], numba.int64
    callback = CFunc(function, signature, {}, {"_nrt": False, "error_model": "numpy"})
    attach_cache(callback, function)
    callback.compile()
    _loaded_callbacks.append(callback)
    return int(callback.address)


@intrinsic  # type: ignore[untyped-decorator]
def call_function_pointer(context: Any, address: Any, arguments: Any) -> Any:
    """In a kernel, call the function at `address` with the tuple `arguments`."""

    def generate_code(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        values = cgutils.unpack_tuple(builder, operands[1], len(arguments))
        function_type = ir.FunctionType(ir.IntType(64), [value.type for value in values])
        return builder.call(builder.inttoptr(operands[0], function_type.as_pointer()), values)

    return numba.int64(address, arguments), generate_code


def create_dereference(struct_class: type[Struct]) -> Any:
    """Return a kernel function from the address of a live instance of `struct_class` to that instance."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda context, address: (struct_class._numba_type_(address), generate_code))


class _EntryPointDispatcher(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, args: Any, kwargs: Any) -> Any:
        """Drop literal types, or Numba compiles a kernel again for every constant argument."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kwargs)


class _KernelDispatcher(_EntryPointDispatcher):
    def __call__(self, *arguments: Any) -> NoReturn:
        """A kernel has no Python wrapper, and Numba would call the missing one and crash."""
        raise TypeError(f"only kernels can call {self.__name__}; from Python, call a @jit_entry_point")


def _create_dispatcher[Function: Callable[..., Any]](
    function: Function, kind: type[_EntryPointDispatcher], **options: bool
) -> Function:
    shared = {"nopython": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    compiler = KernelCompiler if kind is _KernelDispatcher else Compiler
    dispatcher = kind(function, targetoptions=shared | options, pipeline_class=compiler)
    attach_cache(dispatcher, function)
    return cast(Function, dispatcher)
