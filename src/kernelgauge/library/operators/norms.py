"""Norms and variances. Norms are caught as functions: their ATen operators differ by backend, and return statistics."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kernelgauge.library.handlers import Kernels, function, operator, require, require_float32
from kernelgauge.library.operators.activations import power
from kernelgauge.library.operators.arithmetic import combine
from kernelgauge.library.operators.layouts import Dims, as_rows, axes_in, offered, reduced_shape

_WARP_LENGTH = 1024  # up to this, one warp is enough for a group
_CACHED_LENGTH = 8192  # up to this, a second pass finds the group in the cache
_GROUPS_FOR_BLOCKS = 768  # enough to fill an H100


def _moments(kernels: Kernels, x: Tensor, across_batch: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance of each group. `x` is (batch, groups, area)."""
    groups, count = x.shape[1], x.shape[0] * x.shape[2]
    mean, variance = x.new_empty(groups), x.new_empty(groups)
    fills_the_device = groups >= _GROUPS_FOR_BLOCKS and not across_batch
    is_long = count > _CACHED_LENGTH
    styles = offered("moments", twopass=not is_long, welford=is_long and fills_the_device, split=is_long)
    kernels.launch(styles, x, mean, variance, ACROSS_BATCH=across_batch)
    return mean, variance


def _normalise(
    kernels: Kernels,
    styles: list[str],
    given: Sequence[Tensor],
    affine: Sequence[Tensor | None],
    eps: float,
    **constants: Any,
) -> Tensor:
    weight, bias = (None if each is None else each.contiguous() for each in affine)
    out = torch.empty_like(given[0])
    constants.update(HAS_WEIGHT=weight is not None, HAS_BIAS=bias is not None)
    kernels.launch(styles, *given, weight, bias, out, float(eps), **constants)
    return out


def _as_planes(x: Tensor, *per_channel: Tensor | None) -> Tensor:
    require_float32(x, *per_channel)
    require(x.dim() > 1, "its input has no channels")
    require(all(each is None or each.numel() == x.shape[1] for each in per_channel), "the channels differ in number")
    return x.contiguous().view(*x.shape[:2], -1)


@function(functional.batch_norm)
def batch_norm(
    kernels: Kernels,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    x = _as_planes(input, running_mean, running_var, weight, bias)
    count, is_matrix = x.shape[0] * x.shape[2], input.dim() == 2
    require(count > 1 if training else running_mean is not None and running_var is not None, "it has no statistics")
    if not training:
        assert running_mean is not None and running_var is not None
        mean, variance = running_mean.contiguous(), running_var.contiguous()
    elif is_matrix:
        mean, variance = x.new_empty(x.shape[1]), x.new_empty(x.shape[1])
        kernels.launch(["moments_columns_split"], x, mean, variance)
    else:
        mean, variance = _moments(kernels, x, across_batch=True)
    style = "batch_norm_columns_plain" if is_matrix else "batch_norm_apply_plain"
    out = _normalise(kernels, [style], [x, mean, variance], [weight, bias], eps)
    if training and running_mean is not None and running_var is not None:
        with torch._C._DisableTorchDispatch():  # no output depends on these, so they are no site
            running_mean.mul_(1 - momentum).add_(mean, alpha=momentum)
            running_var.mul_(1 - momentum).add_(variance, alpha=momentum * count / (count - 1))
    return out.view(input.shape)


@function(functional.instance_norm)
def instance_norm(
    kernels: Kernels,
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if not use_input_stats:
        return batch_norm(kernels, input, running_mean, running_var, weight, bias, False, momentum, eps)
    require(running_mean is None and running_var is None, "it tracks running statistics")
    x = _as_planes(input, weight, bias)
    require(x.shape[2] > 1, "it has no statistics")
    statistics = _moments(kernels, x.view(1, -1, x.shape[2]))
    return _normalise(kernels, ["instance_norm_apply_plain"], [x, *statistics], [weight, bias], eps).view(input.shape)


@function(functional.group_norm, torch.group_norm)
def group_norm(
    kernels: Kernels,
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    x = _as_planes(input, weight, bias)
    require(x.shape[1] % num_groups == 0, "its groups don't divide its channels")
    groups, has_planes = x.view(x.shape[0], num_groups, -1, x.shape[2]), input.dim() > 2
    length = math.prod(groups.shape[2:])
    if kernels.uses("group_norm_apply", has_planes and length > _WARP_LENGTH):
        statistics = _moments(kernels, x.view(1, -1, length))
        out = _normalise(kernels, ["group_norm_apply_plain"], [x, *statistics], [weight, bias], eps)
    else:
        out = _normalise(kernels, ["group_norm_warp"], [groups], [weight, bias], eps, HAS_PLANES=has_planes)
    return out.view(input.shape)


@function(functional.layer_norm, torch.layer_norm)
def layer_norm(
    kernels: Kernels,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    require_float32(input, weight, bias)
    shapes = [input.shape[-len(normalized_shape) :], *(each.shape for each in (weight, bias) if each is not None)]
    require(all(list(each) == list(normalized_shape) for each in shapes), "its shapes differ")
    length = math.prod(normalized_shape)
    x = input.contiguous().view(-1, length)
    if kernels.uses("layer_norm_apply", length > _CACHED_LENGTH):
        out = _normalise(kernels, ["layer_norm_apply_plain"], [x, *_moments(kernels, x[None])], [weight, bias], eps)
    else:
        styles = offered("layer_norm", warp=length <= _WARP_LENGTH, block=length >= 512)
        out = _normalise(kernels, styles, [x], [weight, bias], eps)
    return out.view(input.shape)


@function(functional.rms_norm, torch.rms_norm)
def rms_norm(
    kernels: Kernels,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Spelled out, since only CUDA has one operator for it."""
    require_float32(input, weight)
    mean_square = input.pow(2).mean(list(range(-len(normalized_shape), 0)), keepdim=True)
    out = input * (mean_square + (torch.finfo(input.dtype).eps if eps is None else eps)).rsqrt()
    return out if weight is None else out * weight


@operator("var_mean.correction")
def variance_and_mean(
    kernels: Kernels, x: Tensor, dims: Dims = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    require_float32(x)
    axes = axes_in(x, dims)
    rows, correction = as_rows(x, axes), 1 if correction is None else correction
    require(rows.shape[1] > correction, "it has no degrees of freedom")
    mean, variance = _moments(kernels, rows[None])
    if correction:
        variance = combine(kernels, "mul", variance, rows.shape[1] / (rows.shape[1] - correction))
    return variance.view(reduced_shape(x, axes, keepdim)), mean.view(reduced_shape(x, axes, keepdim))


@operator("var.correction")
def variance_of(kernels: Kernels, *args: Any, **kwargs: Any) -> Tensor:
    return variance_and_mean(kernels, *args, **kwargs)[0]


@operator("std.correction")
def standard_deviation(kernels: Kernels, *args: Any, **kwargs: Any) -> Tensor:
    return power(kernels, variance_of(kernels, *args, **kwargs), 0.5)
