"""Tensors as the memory-bound kernels take them."""

import math
from collections.abc import Sequence

import torch

from kernelgauge.library.handlers import Kernels, require

Dims = int | Sequence[int] | None


def best_job(kernels: Kernels, *jobs: str) -> str:
    """The first of these, which are all right at this shape, unless the stated sizes called for a later one."""
    return next((job for job in jobs[1:] if kernels.uses(job, False)), jobs[0])


def offered(job: str, **is_fast: bool) -> list[str]:
    return [f"{job}_{style}" for style, fast in is_fast.items() if fast]


def memory_order(x: torch.Tensor) -> list[int]:
    strides = x.stride()
    return sorted(range(x.dim()), key=lambda axis: -strides[axis])


def packed(x: torch.Tensor) -> torch.Tensor:
    """With no gaps, and aligned for float4. The axes keep their order in memory, as PyTorch keeps it in results."""
    gapless = x.is_contiguous() or x.permute(memory_order(x)).is_contiguous()
    return x if gapless and x.storage_offset() % 4 == 0 else x.clone()


def result_for(kernels: Kernels, x: torch.Tensor) -> torch.Tensor:
    """Where an elementwise kernel writes: over its packed input, if the operator is in place."""
    return x if x is kernels.target else torch.empty_like(x)


def axes_in(x: torch.Tensor, dims: Dims) -> list[int]:
    """None, or an empty list, means all."""
    listed = [dims] if isinstance(dims, int) else list(dims or range(x.dim()))
    require(all(-max(1, x.dim()) <= axis < max(1, x.dim()) for axis in listed), "an axis is out of range")
    return sorted(axis % x.dim() for axis in listed if x.dim())


def reduced_shape(x: torch.Tensor, axes: list[int], keepdim: bool) -> list[int]:
    return [1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdim or axis not in axes]


def as_rows(x: torch.Tensor, axes: list[int]) -> torch.Tensor:
    moved = x.permute([*(axis for axis in range(x.dim()) if axis not in axes), *axes])
    return moved.contiguous().view(-1, math.prod(x.shape[axis] for axis in axes))


def along(kernels: Kernels, name: str, x: torch.Tensor, axes: list[int]) -> tuple[str, torch.Tensor]:
    """The job `<name>_rows` with a matrix, or `<name>_columns` with three axes, of which the middle one is `axes`."""
    if axes and axes[-1] - axes[0] == len(axes) - 1:
        x = x.contiguous().view(math.prod(x.shape[: axes[0]]), -1, math.prod(x.shape[axes[-1] + 1 :]))
    else:
        x = as_rows(x, axes).unsqueeze(2)
    if x.shape[2] > 1 or kernels.uses(f"{name}_columns", False):
        return f"{name}_columns", x
    return f"{name}_rows", x.squeeze(2)
