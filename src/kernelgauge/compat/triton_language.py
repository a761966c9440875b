"""Make `triton.language` mean what the interpreter's operations do. For Triton 3.6 and 3.7."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

_REAL_APPLY = interpreter.ReduceScanOpInterface.apply


@contextlib.contextmanager
def interpreted_language(semantic: Any, function_of: Callable[[Any], Callable[..., Any]]) -> Iterator[None]:
    """Only for the launch, since the compiler needs the language as it was."""

    def as_method(kernel: Any, tensor: Any, owner: object = None) -> Any:
        return kernel if tensor is None else functools.partial(kernel, tensor)

    interpreter.interpreter_builder, interpreter.interpreter_semantic = semantic.builder, semantic
    scope = interpreter._patch_lang(types.SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    try:
        scope.set_attr(JITFunction, "__call__", lambda kernel, *args, **named: function_of(kernel)(*args, **named))
        scope.set_attr(JITFunction, "__get__", as_method)
        # Version 3.6's own fails with numpy 2.4.
        scope.set_attr(tl.tensor, "__index__", lambda tensor: int(tensor.handle.data.item()))
        # Its own call the combining function once for each element.
        scope.set_attr(interpreter.ReduceOps, "generic_reduce", _reduce)
        scope.set_attr(interpreter.ScanOps, "generic_scan", _scan)
        scope.set_attr(interpreter.ReduceScanOpInterface, "apply", _apply)
        yield
    finally:
        scope.restore()


def _apply(operation: Any, inputs: Any) -> Any:
    """It hands the combining functions that it knows to numpy, which would add up the bits of a bfloat16."""
    if isinstance(inputs, tuple) and any(each.dtype.is_bf16() or each.dtype.is_fp8() for each in inputs):
        operation.combine_fn = functools.partial(operation.combine_fn)
    return _REAL_APPLY(operation, inputs)


def _reduce(reduction: Any, inputs: Any) -> list[Any]:
    axis, shape = reduction.axis, inputs[0].handle.data.shape
    arrays = [
        each.handle.data.ravel() if axis is None else numpy.moveaxis(each.handle.data, axis, 0) for each in inputs
    ]
    while len(arrays[0]) > 1:
        arrays = _combined(reduction, inputs, [each[::2] for each in arrays], [each[1::2] for each in arrays])
    reduced = numpy.empty(shape, bool).any(axis, keepdims=bool(reduction.keep_dims)).shape
    return [reduction.to_tensor(each.reshape(reduced), was.dtype) for each, was in zip(arrays, inputs, strict=True)]


def _scan(scan: Any, inputs: Any) -> list[Any]:
    arrays = [numpy.moveaxis(each.handle.data, scan.axis, -1) for each in inputs]
    places = numpy.arange(arrays[0].shape[-1])
    for shift in (2**power for power in range((len(places) - 1).bit_length())):
        joined = _combined(scan, inputs, [numpy.roll(each, shift, -1) for each in arrays], arrays)
        arrays = [numpy.where(places >= shift, new, old) for new, old in zip(joined, arrays, strict=True)]
    pairs = zip(arrays, inputs, strict=True)
    return [scan.to_tensor(numpy.moveaxis(each, -1, scan.axis), was.dtype) for each, was in pairs]


def _combined(operation: Any, inputs: Any, left: list[Any], right: list[Any]) -> list[Any]:
    operands = [operation.to_tensor(each, was.dtype) for each, was in zip(left + right, [*inputs] * 2, strict=True)]
    results = operation.combine_fn(*operands)
    return [each.handle.data for each in (results if isinstance(results, tuple) else [results])]
