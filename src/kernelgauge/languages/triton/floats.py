"""Floats that numpy lacks. Triton's interpreter holds their bits as unsigned integers, and would compute on those."""

import functools

import numpy
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from kernelgauge.languages.triton.memory import Array

_FORMATS = {
    "bf16": (torch.bfloat16, torch.uint16),
    "fp8e4nv": (torch.float8_e4m3fn, torch.uint8),
    "fp8e5": (torch.float8_e5m2, torch.uint8),
}


def is_held_as_bits(dtype: tl.dtype) -> bool:
    return dtype.scalar.name in _FORMATS


def is_known(dtype: tl.dtype) -> bool:
    return not dtype.scalar.is_fp8() or is_held_as_bits(dtype)


def numbers_in(handle: TensorHandle) -> Array:
    """What it stands for, exactly."""
    name, data = handle.dtype.scalar.name, handle.data
    numbers: Array = _every_number(name)[data] if name in _FORMATS else data
    return numbers


def rounded(numbers: Array, dtype: tl.dtype, *, toward_zero: bool = False) -> TensorHandle:
    """To any float type, by default to the nearest, with ties to even."""
    if dtype.name in _FORMATS:
        kind, bits = _FORMATS[dtype.name]
        single = _as_float32(numbers)
        if dtype.is_fp8() and not toward_zero:  # a GPU saturates, even an infinity
            single = single.clip(-torch.finfo(kind).max, torch.finfo(kind).max)
        nearest = TensorHandle(torch.from_numpy(single).to(kind).view(bits).numpy(), dtype)
    else:
        nearest = TensorHandle(numbers.astype(f"float{dtype.primitive_bitwidth}"), dtype)
    if toward_zero:
        magnitudes = nearest.data.view(f"uint{dtype.primitive_bitwidth}")
        magnitudes -= abs(numbers_in(nearest)) > abs(numbers)
    return nearest


def _as_float32(numbers: Array) -> Array:
    """An inexact value gets an odd last bit, so that a second rounding does not mistake it for a tie."""
    single = numbers.astype(numpy.float32)
    if not numpy.can_cast(numbers.dtype, numpy.float32):
        exact, bits = numbers.astype(numpy.float64), single.view(numpy.uint32)
        inexact = abs(single - exact) > 0
        bits -= abs(single) > abs(exact)
        bits |= inexact
    return single


@functools.cache
def _every_number(name: str) -> Array:
    kind, bits = _FORMATS[name]
    return torch.arange(256**kind.itemsize, device="cpu").to(bits).view(kind).float().numpy()
