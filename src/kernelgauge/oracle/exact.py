"""Run a reference in float64, whatever types it names."""

import math
from collections.abc import Callable
from typing import Any

import torch

from kernelgauge.compat.dispatch import EagerDispatchMode, arguments_by_name
from kernelgauge.task.numbers import FP8, SINGLE_OR_LESS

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


def scaled_product(func: Any, args: Any, kwargs: dict[str, Any]) -> Callable[[torch.dtype], torch.Tensor] | None:
    """`_scaled_mm` in plain operators, in the type given, if it has a scale for each tensor or each row."""
    given = arguments_by_name(func, args, kwargs)
    a, b, scale_a, scale_b, bias = (given[name] for name in ("self", "mat2", "scale_a", "scale_b", "bias"))
    is_plain = scale_a.numel() in (1, len(a)) and scale_b.numel() in (1, b.shape[1])
    if a.dtype not in FP8 or scale_a.dtype in FP8 or not is_plain:
        return None

    def work_out(dtype: torch.dtype) -> torch.Tensor:
        result = (a.to(dtype) @ b.to(dtype)) * scale_a.reshape(-1, 1) * scale_b.reshape(1, -1)
        return (result if bias is None else result + bias).to(given["out_dtype"] or a.dtype)  # type: ignore[no-any-return]

    return work_out


class InFloat64(EagerDispatchMode):
    """Also the tensors that forward() makes or casts itself, and those that the model holds unregistered."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func.is_view and args[0].dtype == torch.float64 and func is not torch.ops.aten.view.dtype:
            return func(*args, **kwargs)
        if func.overloadpacket.__name__ == "_scaled_mm" and (parts := scaled_product(func, args, kwargs)):
            with self:
                return parts(torch.float64)
        if func is torch.ops.aten.view.dtype and args[0].dtype == torch.float64 and args[1].itemsize == 4:
            return args[0] if args[1] == torch.float32 else func(args[0].float(), args[1])  # it wants a float32's bits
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
