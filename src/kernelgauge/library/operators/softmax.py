"""Softmax, its logarithm, and the logarithm of its denominator."""

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, operator, require, require_float32
from kernelgauge.library.operators.layouts import Dims, along, as_rows, axes_in, offered, reduced_shape


@operator("_softmax")
def softmax(kernels: Kernels, x: Tensor, dim: int, half_to_float: bool = False) -> Tensor:
    require_float32(x)
    job, grouped = along(kernels, "softmax", x, axes_in(x, dim))
    length = grouped.shape[1]
    # Three passes are fast only while the second and third find their data in the cache.
    if grouped.dim() == 3:
        styles = offered(job, plain=length <= 24, online=True)
    else:
        styles = offered(job, warp=length <= 1024, tree=1024 < length <= 8192, online=length > 4096)
    out = x.new_empty(x.shape)
    safety = {"SAFE_SOFTMAX": False} if kernels.choose(styles) == "softmax_rows_warp" else {}
    kernels.launch(styles, grouped, out, step="", **safety)
    return out


@operator("_safe_softmax")
def safe_softmax(kernels: Kernels, x: Tensor, dim: int, dtype: object = None) -> Tensor:
    require_float32(x)
    require(dtype in (None, torch.float32), "it converts to another type")
    require(axes_in(x, dim) == [x.dim() - 1], "it is not along the last axis")
    out = x.new_empty(x.shape)
    kernels.launch(["softmax_rows_warp"], as_rows(x, [x.dim() - 1]), out, SAFE_SOFTMAX=True)
    return out


@operator("_log_softmax")
def log_softmax(kernels: Kernels, x: Tensor, dim: int, half_to_float: bool = False) -> Tensor:
    return _in_logarithms(kernels, "log_softmax", x, axes_in(x, dim), list(x.shape))


@operator("logsumexp")
def logsumexp(kernels: Kernels, x: Tensor, dims: Dims, keepdim: bool = False) -> Tensor:
    axes = axes_in(x, dims)
    return _in_logarithms(kernels, "logsumexp", x, axes, reduced_shape(x, axes, keepdim))


def _in_logarithms(kernels: Kernels, name: str, x: Tensor, axes: list[int], shape: list[int]) -> Tensor:
    require_float32(x)
    job, grouped = along(kernels, name, x, axes)
    out = x.new_empty(shape)
    short_rows = grouped.dim() == 2 and grouped.shape[1] <= 1024
    kernels.launch(offered(job, warp=short_rows, online=not short_rows), grouped, out)
    return out
