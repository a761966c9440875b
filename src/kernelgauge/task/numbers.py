"""The types of number that a task may hold."""

from typing import NamedTuple

import torch

# Below this a float32 result has lost precision to underflow, or was flushed to zero, as fast math does.
_SMALLEST_SINGLE = torch.finfo(torch.float32).tiny / 2.0**-24


class NumberType(NamedTuple):
    unit: float = 2.0**-24  # the relative error that counts as one ULP
    smallest: float = _SMALLEST_SINGLE  # a smaller result is held to this size, and not to its own
    in_float32: bool = False  # kernels compute it so, and the exact answer is worked out in float64
    compared_as_is: bool = False  # the oracle's kernel reads it; any other is made float64 first


_TYPES = {
    # Nothing more exact than float64 is at hand, so its outputs get the room of a few hundred roundings a unit.
    torch.float64: NumberType(2.0**-44, compared_as_is=True),
    torch.float32: NumberType(in_float32=True, compared_as_is=True),
    torch.float16: NumberType(2.0**-11, torch.finfo(torch.float16).tiny, in_float32=True, compared_as_is=True),
    torch.bfloat16: NumberType(2.0**-8, in_float32=True, compared_as_is=True),
    torch.float8_e4m3fn: NumberType(2.0**-4, torch.finfo(torch.float8_e4m3fn).tiny),
    torch.float8_e5m2: NumberType(2.0**-3, torch.finfo(torch.float8_e5m2).tiny),
    torch.int64: NumberType(compared_as_is=True),
}
SINGLE_OR_LESS = frozenset(dtype for dtype, facts in _TYPES.items() if facts.in_float32)
HALVES = (torch.bfloat16, torch.float16)
FP8 = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.float8_e8m0fnu)


def is_code(dtype: torch.dtype) -> bool:
    """Its values are too far apart for an error to have a size: one is right, or it is not."""
    return dtype in FP8 or not dtype.is_floating_point


def facts_of(dtype: torch.dtype) -> NumberType:
    return _TYPES.get(dtype, NumberType())
