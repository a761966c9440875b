"""A launch's arguments, as the interpreted kernel gets them."""

from typing import Any

import numpy
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from kernelgauge.compat.triton_launcher import tuple_like
from kernelgauge.languages.triton.floats import rounded
from kernelgauge.languages.triton.memory import Memory


def in_kernel(argument: Any, kind: Any, memory: Memory, semantic: Any) -> Any:
    """Of the type that the compiler gave it."""
    if kind == "constexpr":
        return argument
    if isinstance(kind, tuple):
        return tuple_like(argument, (in_kernel(*each, memory, semantic) for each in zip(argument, kind, strict=True)))
    if kind.startswith("tensordesc"):
        if getattr(argument, "round_f32_to_tf32", False):
            raise memory.tally.lacks("a tensor descriptor rounds to TF32")
        described = tl.str_to_ty(kind, None).block_type
        base = _pointer(argument.base, tl.pointer_type(described.element_ty), memory)
        return semantic.make_tensor_descriptor(
            base, argument.shape, argument.strides, list(described.shape), argument.padding
        )
    dtype = tl.str_to_ty(kind, None)
    if dtype.is_bf16():  # the launcher cuts it short
        return tl.tensor(rounded(numpy.array([argument], numpy.float32), dtype, toward_zero=True), dtype)
    return _pointer(argument, dtype, memory) if dtype.is_ptr() else semantic.scalar_constant(argument, dtype)


def _pointer(tensor: object, dtype: tl.pointer_type, memory: Memory) -> tl.tensor:
    if not isinstance(tensor, torch.Tensor):
        raise memory.tally.lacks("it passes a bare address, which has no bounds to check")
    return tl.tensor(TensorHandle(numpy.array([memory.admit(tensor)], numpy.uint64), dtype), dtype)
