"""The comparison that other benchmarks make: an absolute and a relative tolerance, against PyTorch's own result."""

from collections.abc import Callable

import torch
from torch import Tensor

_PIECE = 2**24  # elements at a time


def beyond(got: Tensor, expected: Tensor, allowed: Callable[[Tensor, Tensor], Tensor | float]) -> tuple[int, float]:
    """How many elements err by more than is `allowed` for their two magnitudes, and the largest error."""
    count, worst = 0, 0.0
    for ours, theirs in zip(got.reshape(-1).split(_PIECE), expected.reshape(-1).split(_PIECE), strict=True):
        ours, theirs = (each.float() if each.is_floating_point() else each.double() for each in (ours, theirs))
        error = torch.where(ours == theirs, 0, ours - theirs).abs_()
        count += int((~(error <= allowed(ours.abs(), theirs.abs()))).sum())
        worst = max(worst, float(error.nan_to_num(0).max())) if len(error) else worst
    return count, worst


def is_finite(values: Tensor) -> bool:
    return all(each.float().isfinite().all() for each in values.reshape(-1).split(_PIECE))


def describe(count: int, worst: float, total: int, tolerance: str) -> str:
    return f"{count:,} of {total:,} elements are past {tolerance}, and the largest error is {worst:.3g}"
