"""What our C++ `torch::Tensor` calls in Python. See build/native/host/tensor.cpp."""

import functools
from typing import Any

import torch

DTYPES = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.float32, torch.float64, torch.bool, torch.bfloat16]
DTYPES += [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu, torch.float4_e2m1fn_x2]
DTYPES += [torch.uint16, torch.uint32, torch.uint64]
MEMORY_FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d]

_DTYPE_INDEX = {dtype: index for index, dtype in enumerate(DTYPES)}
# These take the same arguments in Python as in C++, and are called on nearly every launch.
_DIRECT = {"empty", "empty_like", "zeros", "zeros_like", "ones", "ones_like", "full", "full_like", "tensor"}
_Options = dict[str, Any]


def describe(tensor: object) -> tuple[int, tuple[int, ...], tuple[int, ...], int, bool, bool]:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"incompatible function arguments: {type(tensor).__name__} was passed for a torch::Tensor")
    dtype = dtype_index(tensor.dtype)
    return tensor.data_ptr(), tensor.shape, tensor.stride(), dtype, tensor.is_cuda, tensor.is_contiguous()


def dtype_index(dtype: torch.dtype) -> int:
    return _DTYPE_INDEX.get(dtype, len(DTYPES))


def dtype_of(index: int) -> torch.dtype:
    return DTYPES[index]


def options_of(dtype: int | None, on_device: bool | None, memory_format: int | None) -> _Options:
    options: _Options = {}
    if dtype is not None:
        options["dtype"] = DTYPES[dtype]
    if on_device is not None:
        options["device"] = "cuda" if on_device else "cpu"
    if memory_format is not None:
        options["memory_format"] = MEMORY_FORMATS[memory_format]
    return options


def call_operator(name: str, given: tuple[Any, ...]) -> Any:
    """C++ passes an operator's arguments in the order of its schema. `()` stands for `{}`."""
    options: _Options = {}
    arguments = []
    for argument in given:
        if type(argument) is dict:
            options.update(argument)
        elif isinstance(argument, torch.dtype):
            options["dtype"] = argument
        else:
            arguments.append(argument)
    if name in _DIRECT:
        shape_is_one_number = name == "full" and isinstance(arguments[0], int)
        return getattr(torch, name)(*([arguments[:1], *arguments[1:]] if shape_is_one_number else arguments), **options)
    if name == "to":
        return arguments[0].to(*arguments[1:], **options)
    if name.endswith("_out"):
        name, options = name.removesuffix("_out"), {**options, "out": arguments.pop(0)}
    for overload, parameters in _overloads(name):
        if (bound := _bind(parameters, arguments, options)) is not None:
            return overload(**bound)
    raise TypeError(f"no overload of at::{name} takes ({', '.join(type(each).__name__ for each in given)})")


@functools.cache
def _overloads(name: str) -> list[tuple[Any, list[tuple[str, str, bool]]]]:
    packet = getattr(torch.ops.aten, name)
    overloads = [getattr(packet, each) for each in packet.overloads()]
    return [
        (overload, [(each.name, str(each.type), each.has_default_value()) for each in overload._schema.arguments])
        for overload in overloads
        if torch._C._dispatch_has_kernel(overload.name())  # the rest are TorchScript's
    ]


def _bind(parameters: list[tuple[str, str, bool]], arguments: list[Any], options: _Options) -> _Options | None:
    names = {name for name, _, _ in parameters}
    open_parameters = [each for each in parameters if each[0] not in options and each[0] != "out"]
    if not names >= set(options) or len(arguments) > len(open_parameters) or ("out" in names) != ("out" in options):
        return None
    if not all(has_default for _, _, has_default in open_parameters[len(arguments) :]):
        return None
    bound = dict(options)
    for (name, kind, _), argument in zip(open_parameters, arguments, strict=False):
        optional = kind.startswith("Optional[")
        kind = kind[len("Optional[") : -1] if optional else kind
        if argument is None or (type(argument) is tuple and not kind.startswith("List")):
            if not optional:
                return None
            argument = None
        elif kind.startswith("List") and type(argument) is int:
            argument = [argument]
        elif not isinstance(argument, _PYTHON_TYPES.get(kind.partition("[")[0], ())):
            return None
        bound[name] = argument
    return bound


_PYTHON_TYPES: dict[str, type | tuple[type, ...]] = {
    "Tensor": torch.Tensor,
    "List": (list, tuple),
    "int": int,
    "bool": int,
    "float": (int, float),
    "number": (int, float),
    "str": str,
}


def assign(tensor: torch.Tensor, values: torch.Tensor | float) -> None:
    tensor[...] = values


def is_contiguous(tensor: torch.Tensor, memory_format: int) -> bool:
    return tensor.is_contiguous(memory_format=MEMORY_FORMATS[memory_format])


def requires_grad(tensor: torch.Tensor) -> bool:
    return tensor.requires_grad


def item(tensor: torch.Tensor) -> float:
    return tensor.item()


truncate = int


# The emulator replaces these functions of torch.cuda, so they are looked up on each call.
def current_stream() -> Any:
    return torch.cuda.current_stream()


def default_stream() -> Any:
    return torch.cuda.default_stream()


def new_stream() -> Any:
    return torch.cuda.Stream()


def set_stream(stream: Any) -> None:
    torch.cuda.set_stream(stream)


def stream_handle(stream: Any) -> int:
    return int(stream.cuda_stream)


def blas_handle() -> int:
    return int(torch.cuda.current_blas_handle())
