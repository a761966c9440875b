"""Functions of one element."""

import math

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, function, operator, require, require_float32
from kernelgauge.library.operators.layouts import packed, result_for


def each_element(kernels: Kernels, styles: list[str], x: Tensor, *numbers: float, **constants: float) -> Tensor:
    require_float32(x)
    require(all(map(math.isfinite, constants.values())), "a setting is not finite")
    x = packed(x)
    out = result_for(kernels, x)
    kernels.launch(styles, x, out, *map(float, numbers), step="", **constants)
    return out


def _with_no_settings(name: str, *styles: str) -> None:
    @operator(f"{name}.default")
    def handler(kernels: Kernels, x: Tensor) -> Tensor:
        return each_element(kernels, [f"{name}_{style}" for style in styles], x)


_with_no_settings("relu", "plain", "strided", "float4")
_with_no_settings("sigmoid", "plain", "float4")
_with_no_settings("tanh", "float4")
_with_no_settings("silu", "float4")
_with_no_settings("mish", "float4")
_with_no_settings("hardswish", "float4")
_with_no_settings("hardsigmoid", "plain")
_with_no_settings("abs", "plain")
_with_no_settings("exp", "plain")
_with_no_settings("log", "plain")
_with_no_settings("sqrt", "plain")
_with_no_settings("rsqrt", "plain")


@operator("leaky_relu")
def leaky_relu(kernels: Kernels, x: Tensor, negative_slope: float = 0.01) -> Tensor:
    return each_element(kernels, ["leaky_relu_plain"], x, negative_slope)


@operator("gelu")
def gelu(kernels: Kernels, x: Tensor, approximate: str = "none") -> Tensor:
    return each_element(kernels, ["gelu_tanh_plain"] if approximate == "tanh" else ["gelu_plain", "gelu_float4"], x)


@operator("softplus")
def softplus(kernels: Kernels, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return each_element(kernels, ["softplus_plain"], x, SOFTPLUS_BETA=float(beta), SOFTPLUS_THRESHOLD=float(threshold))


@operator("elu")
def elu(kernels: Kernels, x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    require(scale == input_scale == 1, "it is scaled")
    return each_element(kernels, ["elu_strided"], x, ELU_ALPHA=float(alpha))


@function(torch.selu, torch.nn.functional.selu)
def selu(kernels: Kernels, input: Tensor, inplace: bool = False) -> Tensor:
    """ATen sees only a scaled ELU."""
    result = each_element(kernels, ["selu_plain"], input)
    return input.copy_(result) if inplace else result


@operator("clamp.default")
def clamp(kernels: Kernels, x: Tensor, low: float | None = None, high: float | None = None) -> Tensor:
    has_low, has_high = low is not None, high is not None
    return each_element(kernels, ["clamp_plain"], x, low or 0, high or 0, HAS_LOW=has_low, HAS_HIGH=has_high)


@operator("clamp_min.default")
def clamp_min(kernels: Kernels, x: Tensor, low: float) -> Tensor:
    return clamp(kernels, x, low)


@operator("clamp_max.default")
def clamp_max(kernels: Kernels, x: Tensor, high: float) -> Tensor:
    return clamp(kernels, x, None, high)


@operator("hardtanh")
def hardtanh(kernels: Kernels, x: Tensor, low: float = -1, high: float = 1) -> Tensor:
    return clamp(kernels, x, low, high)


@operator("pow.Tensor_Scalar", "pow.Scalar")
def power(kernels: Kernels, x: Tensor, exponent: float) -> Tensor:
    require(isinstance(x, Tensor), "its exponent is a tensor")
    if exponent == 0.5:
        return each_element(kernels, ["sqrt_plain"], x)
    return each_element(kernels, ["pow_plain"], x, exponent, WHOLE_POWER=int(exponent) if exponent in (2, 3) else 0)
