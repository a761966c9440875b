"""Sums, means, vector norms and extremes, along any axes."""

import math

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, operator, require, require_float32
from kernelgauge.library.operators.activations import each_element, power
from kernelgauge.library.operators.layouts import Dims, along, axes_in, offered, reduced_shape

# An H100 holds about 8,000 warps, or 1,000 blocks of 256 threads. Fewer rows than that leave it idle.
_ROWS_FOR_WARPS = 8192
_ROWS_FOR_BLOCKS = 1024
_BLOCK_STYLES = {"sum": "tree", "mean": "shuffle", "max": "tree"}
_ADDS_ATOMICALLY = ("sum", "mean", "norm")


def reduce_along(kernels: Kernels, name: str, x: Tensor, dims: Dims, keepdim: bool, dtype: object = None) -> Tensor:
    require_float32(x)
    require(dtype in (None, torch.float32), "it converts to another type")
    axes = axes_in(x, dims)
    out = x.new_empty(reduced_shape(x, axes, keepdim))
    _reduce_into(kernels, name, x, axes, out)
    return out


def _reduce_into(kernels: Kernels, name: str, x: Tensor, axes: list[int], out: Tensor) -> None:
    job, grouped = along(kernels, name, x, axes)
    length, results = grouped.shape[1], out.numel()
    if grouped.dim() == 3:
        can_share = name == "sum" and length >= 64
        styles = offered(job, plain=not can_share or results >= 8 * _ROWS_FOR_WARPS, tiled=can_share)
    else:
        is_fast = {"warp": length <= 1024 or results >= _ROWS_FOR_WARPS}
        if name in _BLOCK_STYLES:
            is_fast[_BLOCK_STYLES[name]] = length > 1024 and (length <= 8192 or results >= _ROWS_FOR_BLOCKS)
        if name in _ADDS_ATOMICALLY:
            is_fast["atomic"] = length > 8192
        styles = offered(job, **is_fast) or [f"{job}_{_BLOCK_STYLES.get(name, 'warp')}"]
    rows = {"MANY_ROWS": len(axes) < x.dim()} if kernels.choose(styles).endswith("_atomic") else {}
    kernels.launch(styles, grouped, out, step="", **rows)


@operator("sum.default", "sum.dim_IntList")
def summed(kernels: Kernels, x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: object = None) -> Tensor:
    return reduce_along(kernels, "sum", x, dims, keepdim, dtype)


@operator("mean.default", "mean.dim")
def averaged(kernels: Kernels, x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: object = None) -> Tensor:
    return reduce_along(kernels, "mean", x, dims, keepdim, dtype)


@operator("linalg_vector_norm", "norm.Scalar", "norm.ScalarOpt_dim")
def vector_norm(
    kernels: Kernels, x: Tensor, order: float | None = 2, dims: Dims = None, keepdim: bool = False, dtype: object = None
) -> Tensor:
    if order is None or order == 2:
        return reduce_along(kernels, "norm", x, dims, keepdim, dtype)
    require(order > 0, "its order is not positive")
    sizes = each_element(kernels, ["abs_plain"], x)
    if order in (1, math.inf):
        return reduce_along(kernels, "sum" if order == 1 else "max", sizes, dims, keepdim, dtype)
    return power(kernels, summed(kernels, power(kernels, sizes, order), dims, keepdim, dtype), 1 / order)


def _extremes(name: str) -> None:
    @operator(f"a{name}", f"{name}.default")
    def values(kernels: Kernels, x: Tensor, dims: Dims = None, keepdim: bool = False) -> Tensor:
        return reduce_along(kernels, name, x, dims, keepdim)

    @operator(f"arg{name}")
    def indices(kernels: Kernels, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        require_float32(x)
        axes = axes_in(x, dim)
        out = x.new_empty(reduced_shape(x, axes, keepdim), dtype=torch.int64)
        _reduce_into(kernels, f"arg{name}", x, axes, out)
        return out

    @operator(f"{name}.dim")
    def both(kernels: Kernels, x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
        """Most models drop one of the two, and no fault could show in the kernel for that one."""
        require_float32(x)
        axes = axes_in(x, dim)
        shape = reduced_shape(x, axes, keepdim)
        results = x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)
        for each, out in zip((name, f"arg{name}"), results, strict=True):
            if kernels.is_read(f"{each}_rows", out) | kernels.is_read(f"{each}_columns", out):
                _reduce_into(kernels, each, x, axes, out)
        return results


_extremes("max")
_extremes("min")
