"""Functions of one element."""

import torch

from kernelgauge.library.handlers import Kernels, operator, require_float32


@operator("relu")
def relu(kernels: Kernels, x: torch.Tensor) -> torch.Tensor:
    require_float32(x)
    out = x.new_empty(x.shape)
    kernels.launch(["relu_plain"], x.contiguous(), out)
    return out
