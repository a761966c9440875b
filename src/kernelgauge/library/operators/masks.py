"""Comparisons, and operators that choose between values."""

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, operator, require, require_float32


def _comparison(name: str, less: bool, equal: bool, greater: bool) -> None:
    @operator(f"{name}.Scalar")
    def handler(kernels: Kernels, x: Tensor, number: float) -> Tensor:
        require_float32(x)
        out = x.new_empty(x.shape, dtype=torch.bool)
        x = x.contiguous()
        kernels.launch(["compare_strided"], x, out, float(number), IF_LESS=less, IF_EQUAL=equal, IF_GREATER=greater)
        return out


_comparison("lt", True, False, False)
_comparison("le", True, True, False)
_comparison("eq", False, True, False)
_comparison("ne", True, False, True)
_comparison("ge", False, True, True)
_comparison("gt", False, False, True)


@operator("bitwise_not", "logical_not")
def logical_not(kernels: Kernels, mask: Tensor) -> Tensor:
    require(mask.dtype == torch.bool, "it is not given a mask")
    out = mask.new_empty(mask.shape)
    kernels.launch(["logical_not_plain"], mask.contiguous(), out)
    return out


@operator("masked_fill.Scalar")
def masked_fill(kernels: Kernels, x: Tensor, mask: Tensor, value: float) -> Tensor:
    require_float32(x)
    require(mask.dtype == torch.bool, "it is not given a mask")
    repeats = mask.shape != x.shape
    x, mask = torch.broadcast_tensors(x, mask)
    while mask.dim() and (mask.stride(0) == 0 or mask.shape[0] == 1):
        mask = mask[0]
    repeats = bool(kernels.at_least("MASK_REPEATS", repeats or mask.numel() < x.numel()))
    out = x.new_empty(x.shape)
    kernels.launch(["masked_fill_plain"], x.contiguous(), mask.contiguous(), out, float(value), MASK_REPEATS=repeats)
    return out


@operator("where.self")
def where(kernels: Kernels, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    require_float32(a, b)
    require(condition.dtype == torch.bool, "it is not given a mask")
    operands = [each.contiguous() for each in torch.broadcast_tensors(condition, a, b)]
    out = a.new_empty(operands[0].shape)
    kernels.launch(["where_plain"], *operands, out)
    return out


def _triangle(name: str) -> None:
    @operator(name)
    def handler(kernels: Kernels, x: Tensor, diagonal: int = 0) -> Tensor:
        require(x.dim() > 1, "it is not given a matrix")
        values = x.float() if x.dtype == torch.bool else x
        require_float32(values)
        out = values.new_empty(x.shape)
        kernels.launch([f"{name}_plain"], values.contiguous(), out, DIAGONAL_OFFSET=diagonal, IS_BATCHED=x.dim() > 2)
        return out.to(x.dtype)


_triangle("tril")
_triangle("triu")
