"""From the errors of the legal runs, the bound that a result is held to."""

import math

import torch

from kernelgauge.oracle.facts import INFINITE, Bound, Comparison
from kernelgauge.task.numbers import facts_of, is_code

# An honest kernel's worst element can be several times the worst of our sample, and no legal error is quite zero.
MARGIN, LEAST_BOUND_ULP = 8, 16
# Roundings to a half type outweigh all others, and every kernel makes about as many. The least is in that type's ULPs.
_HALF_MARGIN, _LEAST_HALF_ULP = 3, 6
_SHOWS_HALF = 1 / 16  # of such a ULP, in a wider result
# Half of what rounding to fp16 costs. At 2,048, honest convolutions followed by a norm had no sharp input.
SHARP_ULP = 4096
_SHARP_HALF_ULP = 64
_SHARP_TF32_ULP = _SHARP_HALF_ULP * 2**13  # TF32 has the mantissa of fp16
# The root mean square hides small elements, so they are also held to their own size where legal error scales with it.
_RELATIVE_UP_TO_ULP = 1024
_SCALES_WITH_VALUE = 16
_NEARER_THAN_FLAT = 4
_LEFT_TO_ROUNDING = 1 / 4  # of an element, or of the root mean square


def bound_for(
    exact: torch.Tensor,
    dtype: torch.dtype,
    legal: list[Comparison],
    own: Comparison,
    working: torch.dtype | None,
    tf32: bool,
) -> Bound:
    """`own` is PyTorch's error. `working` is the half type that the task works in, if any."""
    if is_code(dtype):
        judged = exact[~exact.isnan()]
        varies = bool(len(judged) and (judged != (judged[0] if exact.numel() > 1 else 0)).any())
        return Bound(0, sharp=varies and 2 * len(judged) >= exact.numel())
    worst, relative = max(each.error_ulp for each in legal), max(each.relative_ulp for each in legal)
    half_ulp = max(1, facts_of(working).unit / facts_of(dtype).unit) if working else 1
    half = dtype.itemsize == 2 or (half_ulp > 1 and worst > _SHOWS_HALF * half_ulp)
    margin, least = (_HALF_MARGIN, _LEAST_HALF_ULP * half_ulp) if half else (MARGIN, LEAST_BOUND_ULP)
    margin = MARGIN if half and margin * worst > _SHARP_HALF_ULP * half_ulp else margin  # errors feed on each other
    error_ulp = min(INFINITE, max(least, margin * worst))
    scales = not half and relative <= min(_RELATIVE_UP_TO_ULP, _SCALES_WITH_VALUE * max(4, worst))
    low, high = (float(each) for each in exact.aminmax()) if exact.numel() else (0.0, 0.0)
    # What the nearer of zeros and the best constant would err by.
    flat_ulp = min(max(high, -low), (high - low) / 2 if exact.numel() > 1 else math.inf)
    flat_ulp /= facts_of(dtype).unit * max(high, -low, facts_of(dtype).smallest)
    sharp_ulp = _SHARP_HALF_ULP * half_ulp if half else _SHARP_TF32_ULP if tf32 else SHARP_ULP
    telling_ulp = min(sharp_ulp, flat_ulp / _NEARER_THAN_FLAT)
    return Bound(
        error_ulp,
        max(_RELATIVE_UP_TO_ULP, MARGIN * relative) if scales else None,
        sharp=error_ulp < flat_ulp and error_ulp <= sharp_ulp,
        telling_ulp=telling_ulp if telling_ulp >= max(least, 2 * own.error_ulp) else None,
    )


def is_left_to_rounding(bound: Bound, dtype: torch.dtype) -> bool:
    """Such as a recurrence that diverges. In a half type, no margin would cover every honest kernel there."""
    return not is_code(dtype) and bound.error_ulp * facts_of(dtype).unit > _LEFT_TO_ROUNDING
