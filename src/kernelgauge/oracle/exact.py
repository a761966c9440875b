"""Run a reference in float64, whatever types it names."""

import math
from typing import Any

import torch

from kernelgauge.compat.dispatch import EagerDispatchMode
from kernelgauge.task.numbers import SINGLE_OR_LESS

_MOST_UNFOLDED = 2**30  # elements


def _by_unfolding(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, *geometry: Any) -> torch.Tensor:
    """In float64, cuDNN's transposed convolution is very slow. PyTorch's own unfolds each image for a GEMM."""
    channels = max(1, _MOST_UNFOLDED // max(1, math.prod(x.shape[2:]) * math.prod(weight.shape[2:])))
    weights = weight.split(channels, 1)
    biases = [None] * len(weights) if bias is None else bias.split(channels)
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        parts = [torch.ops.aten.convolution(x, *each, *geometry) for each in zip(weights, biases, strict=True)]
    finally:
        torch.backends.cudnn.enabled = enabled
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


class InFloat64(EagerDispatchMode):
    """Also the tensors that forward() makes or casts itself, and those that the model holds unregistered."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if torch.Tag.nondeterministic_seeded in func.tags:
            if func.overloadpacket.__name__ in ("rand_like", "randn_like"):  # a float64 draw would give other numbers
                kwargs["dtype"] = kwargs.get("dtype") or torch.float32
        elif kwargs.get("dtype") in SINGLE_OR_LESS:
            kwargs["dtype"] = torch.float64
        written = func._schema.is_mutable
        args = [
            each.double()
            if isinstance(each, torch.Tensor) and each.dtype in SINGLE_OR_LESS and not (written and i == 0)
            else each
            for i, each in enumerate(args)
        ]
        is_transposed = func is torch.ops.aten.convolution.default and args[6] and args[8] == 1
        result = _by_unfolding(*args) if is_transposed and args[0].is_cuda else func(*args, **kwargs)
        return (
            result.double()
            if isinstance(result, torch.Tensor) and result.dtype in SINGLE_OR_LESS and not written
            else result
        )
