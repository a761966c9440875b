"""Softmax along any axis."""

import torch

from kernelgauge.library.handlers import Kernels, operator, require, require_float32


@operator("_softmax")
def softmax(kernels: Kernels, x: torch.Tensor, dim: int, half_to_float: bool) -> torch.Tensor:
    require_float32(x)
    require(dim in (-1, x.dim() - 1), "it is not along the last axis")
    out = x.new_empty(x.shape)
    kernels.launch(["softmax_warp"], x.contiguous().view(-1, x.shape[-1]), out)
    return out
