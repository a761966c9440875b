"""The losses that ATen has one operator for. The rest arrive as arithmetic and reductions."""

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, operator, require, require_float32

_NOT_REDUCED, _MEAN_REDUCED = 0, 1


def _total_loss(kernels: Kernels, style: str, x: Tensor, target: Tensor, reduction: int, **constants: float) -> Tensor:
    require_float32(x, target)
    require(reduction != _NOT_REDUCED, "it is not reduced")
    out = x.new_empty(())
    operands = [each.contiguous() for each in torch.broadcast_tensors(x, target)]
    kernels.launch([style], *operands, out, step="", TAKES_MEAN=reduction == _MEAN_REDUCED, **constants)
    return out


@operator("mse_loss")
def mse_loss(kernels: Kernels, x: Tensor, target: Tensor, reduction: int = _MEAN_REDUCED) -> Tensor:
    return _total_loss(kernels, "mse_loss_atomic", x, target, reduction)


@operator("smooth_l1_loss")
def smooth_l1_loss(
    kernels: Kernels, x: Tensor, target: Tensor, reduction: int = _MEAN_REDUCED, beta: float = 1.0
) -> Tensor:
    return _total_loss(kernels, "smooth_l1_loss_atomic", x, target, reduction, LOSS_BETA=float(beta))


@operator("nll_loss_forward")
def nll_loss(
    kernels: Kernels, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int
) -> tuple[Tensor, Tensor]:
    require_float32(x)
    require(reduction != _NOT_REDUCED, "it is not reduced")
    require(weight is None, "its classes have weights")
    require(target.dtype == torch.int64 and target.shape == x.shape[:-1], "it has no label for each row")
    results = x.new_empty(()), x.new_empty(())
    given = x.contiguous().view(-1, x.shape[-1]), target.contiguous()
    takes_mean = reduction == _MEAN_REDUCED
    kernels.launch(["nll_loss_tree"], *given, *results, TAKES_MEAN=takes_mean, IGNORED_LABEL=ignore_index)
    return results
