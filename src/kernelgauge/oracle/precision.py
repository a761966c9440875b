"""The precision that a task works in, and what tensor cores do in it."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from kernelgauge.task.numbers import FP8, HALVES

# Hopper adds 32 products of fp8 at a time, each cut to this many bits below the largest of them and the sum so far.
_FP8_STEP, _FP8_BITS = 32, 13


class Precision(NamedTuple):
    working: torch.dtype | None = None  # the half type that a kernel may round the operands of a product to
    multiplies_fp8: bool = False
    in_half_throughout: bool = False  # so it may add or multiply two halves as halves
    in_float32: bool = False  # where the reference turns to float64 to be exact, a kernel need not


def precision_of(held: Iterable[Tensor], results: Iterable[Tensor]) -> Precision:
    """`held` are a task's inputs and weights. A single number among them is a setting."""
    given, left = [each.dtype for each in held if each.numel() > 1], {each.dtype for each in results}
    eights = sum(each in FP8 for each in given)
    # Kernels widen fp8 to the type that they answer in.
    usable = [*given, *left, torch.bfloat16] if eights and not set(given) & set(HALVES) else given
    working = next((each for each in usable if each in HALVES), None)
    working = torch.bfloat16 if working and torch.bfloat16 in given else working
    is_half = bool(working) and left <= set(HALVES)
    return Precision(working, eights > 1, is_half, torch.float64 not in (*given, *left))


def fp8_sum_errors(terms: Tensor) -> Tensor:
    """For each row of products. It is worked out beside the exact running sum, which is near enough to the real one."""
    steps = torch.nn.functional.pad(terms.double(), (0, -terms.shape[1] % _FP8_STEP)).view(len(terms), -1, _FP8_STEP)
    after = steps.sum(2).cumsum(1)
    before = after - steps.sum(2)
    grid = _last_place(before.abs().maximum(steps.abs().amax(2)))[..., None]
    lost = ((steps / grid).trunc() * grid - steps).sum((1, 2))
    # A sum that has passed a power of two loses a bit too: half a place, on average.
    return lost - (after.sign() * (_last_place(after.abs()) - grid[..., 0]).clamp(min=0) / 2).sum(1)


def _last_place(size: Tensor) -> Tensor:
    return (size.clamp(min=1e-300).log2().floor() - _FP8_BITS).exp2()
