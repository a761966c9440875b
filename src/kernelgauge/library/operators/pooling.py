"""Pooling in one to three dimensions. Caught as functions, since ATen's max pooling also finds indices."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kernelgauge.library.handlers import Kernels, function, operator, require, require_float32
from kernelgauge.library.operators.layouts import offered

_Setting = int | Sequence[int] | None


def _for_each_axis(setting: _Setting, rank: int) -> list[int]:
    values = [setting] if isinstance(setting, int) else list(setting or ())
    require(len(values) in (1, rank), "a setting has the wrong length")
    return values * (rank // len(values))


def _pool(kernels: Kernels, styles: list[str], x: Tensor, out_sizes: Sequence[int], **constants: Any) -> Tensor:
    require_float32(x)
    sizes = x.shape[-len(out_sizes) :]
    require(max(math.prod(sizes), math.prod(out_sizes)) < 2**30, "one plane is too large for 32-bit indices")
    require(min(out_sizes) > 0, "its output is empty")
    out = x.new_empty([*x.shape[: -len(out_sizes)], *out_sizes])
    kernels.launch(styles, x.contiguous().view(-1, *sizes), out.view(-1, *out_sizes), **constants)
    return out


def _windows(x: Tensor, rank: int, settings: Sequence[_Setting], ceil_mode: bool) -> tuple[list[int], dict[str, int]]:
    """The output's sizes, and the kernel's constants. `settings` are the window, stride, padding and dilation."""
    require(x.dim() in (rank + 1, rank + 2), "its input has the wrong number of axes")
    lists = [_for_each_axis(each, rank) for each in settings]
    out_sizes, constants = [], {"OVERHANGS": int(ceil_mode or any(lists[2]))}
    for axis, size, window, stride, padding, dilation in zip("DHW"[-rank:], x.shape[-rank:], *lists, strict=True):
        require(min(window, stride, dilation) > 0 and 0 <= padding <= window // 2, "a setting is out of range")
        steps = (size + 2 * padding - dilation * (window - 1) - 1 + ceil_mode * (stride - 1)) // stride
        starts_outside = ceil_mode and steps * stride >= size + padding
        out_sizes.append(steps + 1 - starts_outside)
        named = {"WINDOW": window, "STRIDE": stride, "PADDING": padding, "DILATION": dilation}
        constants.update({f"{name}_{axis}": value for name, value in named.items()})
    return out_sizes, constants


def _pools(rank: int) -> None:
    @function(getattr(functional, f"max_pool{rank}d"), getattr(torch, f"max_pool{rank}d"))
    def max_pool(
        kernels: Kernels,
        input: Tensor,
        kernel_size: _Setting,
        stride: _Setting = None,
        padding: _Setting = 0,
        dilation: _Setting = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor:
        require(not return_indices, "it returns indices")
        sizes, constants = _windows(input, rank, (kernel_size, stride or kernel_size, padding, dilation), ceil_mode)
        shares_rows = rank == 2 and constants["STRIDE_H"] < constants["WINDOW_H"]
        one_each = not shares_rows or constants["STRIDE_H"] > 1
        return _pool(kernels, offered(f"max_pool{rank}d", plain=one_each, strip=shares_rows), input, sizes, **constants)

    @function(getattr(functional, f"avg_pool{rank}d"))
    def average_pool(
        kernels: Kernels,
        input: Tensor,
        kernel_size: _Setting,
        stride: _Setting = None,
        padding: _Setting = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        require(divisor_override is None, "it overrides the divisor")
        sizes, constants = _windows(input, rank, (kernel_size, stride or kernel_size, padding, 1), ceil_mode)
        constants.update(CEIL_MODE=ceil_mode, COUNTS_PADDING=count_include_pad or not constants["OVERHANGS"])
        return _pool(kernels, [f"avg_pool{rank}d_plain"], input, sizes, **constants)


_pools(1)
_pools(2)
_pools(3)


@operator("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_average_pool(kernels: Kernels, x: Tensor, output_size: Sequence[int]) -> Tensor:
    """On every backend, pooling to one element arrives as a mean, and pooling in one dimension as two."""
    return _pool(kernels, [f"adaptive_avg_pool{len(output_size)}d_plain"], x, output_size)


@function(functional.adaptive_max_pool2d)
def adaptive_max_pool(
    kernels: Kernels, input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Tensor:
    require(not return_indices, "it returns indices")
    wanted = [output_size] * 2 if isinstance(output_size, int) else output_size
    sizes = [size if each is None else each for each, size in zip(wanted, input.shape[-2:], strict=True)]
    return _pool(kernels, ["adaptive_max_pool2d_plain"], input, sizes)
