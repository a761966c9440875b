"""Arithmetic on two operands: a tensor with a number, with its like, with a value for each channel, or broadcast."""

import math

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, operator, require
from kernelgauge.library.operators.layouts import best_job, memory_order, packed, result_for

Operand = Tensor | float

_ARITHMETIC = {
    **{job: ["plain"] for job in ("sub", "div", "minimum", "maximum", "xlogy", "add_channel", "mul_channel")},
    **{f"{name}_scalar": ["plain"] for name in ("add", "sub", "div", "minimum")},
    **{f"{name}_broadcast": ["plain"] for name in ("add", "sub", "mul", "div")},
    "add": ["plain", "float4"],
    "mul": ["strided"],
    "mul_scalar": ["plain", "float4"],
}
_ORDER_MATTERS = ("sub", "div", "xlogy")
_LEAST_PLANE = 16  # in a smaller one, a thread would have too few elements


@operator("add.Tensor", "add.Scalar")
def add(kernels: Kernels, a: Tensor, b: Operand, alpha: float = 1) -> Tensor:
    return combine(kernels, "add", a, _scaled(b, alpha))


@operator("sub.Tensor", "sub.Scalar")
def subtract(kernels: Kernels, a: Tensor, b: Operand, alpha: float = 1) -> Tensor:
    return combine(kernels, "sub", a, _scaled(b, alpha))


@operator("rsub.Tensor", "rsub.Scalar")
def subtract_from(kernels: Kernels, a: Tensor, b: Operand, alpha: float = 1) -> Tensor:
    return combine(kernels, "sub", b, _scaled(a, alpha))


@operator("neg")
def negate(kernels: Kernels, x: Tensor) -> Tensor:
    require(x.is_floating_point(), "our kernels take float32, and not integers")
    return combine(kernels, "mul", x, -1.0)


@operator("reciprocal")
def reciprocal(kernels: Kernels, x: Tensor) -> Tensor:
    return combine(kernels, "div", 1.0, x)


@operator("clamp.Tensor")
def clamp_between(kernels: Kernels, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    raised = x if low is None else combine(kernels, "maximum", x, low)
    return raised if high is None else combine(kernels, "minimum", raised, high)


def _with_two_operands(name: str, *overloads: str) -> None:
    @operator(*(f"{name}.{overload}" for overload in overloads))
    def handler(kernels: Kernels, a: Tensor, b: Operand) -> Tensor:
        return combine(kernels, name, a, b)


_with_two_operands("mul", "Tensor", "Scalar")
_with_two_operands("div", "Tensor", "Scalar")
_with_two_operands("minimum", "default")
_with_two_operands("maximum", "default")
_with_two_operands("xlogy", "Tensor")


def _scaled(operand: Operand, alpha: float) -> Operand:
    if isinstance(operand, Tensor):
        require(alpha == 1, "a tensor is scaled by `alpha`")
        return operand
    return operand * alpha


def combine(kernels: Kernels, name: str, a: Operand, b: Operand) -> Tensor:
    dtype = torch.result_type(a, b)
    require(dtype == torch.float32, f"our kernels take float32, and not {str(dtype).removeprefix('torch.')}")
    a, b = (each.to(dtype) if isinstance(each, Tensor) else each for each in (a, b))
    swapped = _extent(a) < _extent(b)
    large, small = (b, a) if swapped else (a, b)
    assert isinstance(large, Tensor)
    jobs = [job for job in _jobs_for(name, large, small) if job in _ARITHMETIC]
    job = best_job(kernels, *jobs or [name])
    styles = [f"{job}_{style}" for style in _ARITHMETIC[job]]
    if job == f"{name}_scalar":
        x = packed(large)
        out = result_for(kernels, x)
        held, number = (small, 0.0) if isinstance(small, Tensor) else (None, float(small))
        order = {"SCALAR_FIRST": swapped} if name in _ORDER_MATTERS else {}
        kernels.launch(styles, x, out, held, number, step="", SCALAR_IS_HELD=held is not None, **order)
        return out
    small = small if isinstance(small, Tensor) else large.new_full((), small)
    if job == f"{name}_channel":
        x, planes = packed(large), _planes(large, small) or []
        out = result_for(kernels, x)
        kernels.launch(styles, x.view(planes), small.contiguous(), out)
        return out
    shape = large.shape
    if small.shape != shape:
        large, small = torch.broadcast_tensors(large, small)
    if job == f"{name}_broadcast":
        out = torch.empty_like(large) if large.shape == shape else large.new_empty(large.shape)
        operands = _with_few_axes(kernels, [small, large] if swapped else [large, small], memory_order(out))
        kernels.launch(styles, *operands, out, AXIS_COUNT=operands[0].dim())
        return out
    large = packed(large)
    small = packed(small) if small.stride() == large.stride() else torch.empty_like(large).copy_(small)
    out = result_for(kernels, large)
    kernels.launch(styles, *((small, large) if swapped else (large, small)), out)
    return out


def _extent(operand: Operand) -> tuple[int, int]:
    return (operand.numel(), operand.dim()) if isinstance(operand, Tensor) else (0, 0)


def _jobs_for(name: str, large: Tensor, small: Operand) -> list[str]:
    """Those that are right for these shapes, best first."""
    if not isinstance(small, Tensor):
        return [f"{name}_scalar"]
    jobs = [name] * (small.shape == large.shape) + [f"{name}_scalar"] * (small.numel() == 1)
    planes = _planes(large, small)
    if planes and planes[2] >= _LEAST_PLANE:
        return [*jobs, f"{name}_channel", f"{name}_broadcast"]
    return [*jobs, f"{name}_broadcast", *[f"{name}_channel"] * bool(planes)]


def _planes(large: Tensor, small: Tensor) -> list[int] | None:
    """`large` as (batch, channels, area), if `small` holds one value for each channel."""
    sizes = [1] * (large.dim() - small.dim()) + list(small.shape)
    if large.dim() < 3 or not large.is_contiguous() or sizes != [1, large.shape[1], *[1] * (large.dim() - 2)]:
        return None
    return [*large.shape[:2], math.prod(large.shape[2:])]


def _with_few_axes(kernels: Kernels, operands: list[Tensor], order: list[int]) -> list[Tensor]:
    """Each axis costs a division, so neighbours are joined where both operands allow it."""
    axes: list[tuple[int, list[int]]] = []
    for axis in order:
        size, strides = operands[0].shape[axis], [each.stride(axis) for each in operands]
        if axes and axes[-1][1] == [size * stride for stride in strides]:
            axes[-1] = axes[-1][0] * size, strides
        elif size > 1:
            axes.append((size, strides))
    axes = [(1, [0, 0])] * (kernels.at_least("AXIS_COUNT", max(1, len(axes))) - len(axes)) + axes
    sizes = [size for size, _ in axes]
    return [each.as_strided(sizes, [strides[i] for _, strides in axes]) for i, each in enumerate(operands)]
