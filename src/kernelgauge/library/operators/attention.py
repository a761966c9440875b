"""Attention. It is caught as a function, since each backend has fused operators of its own for it."""

import inspect
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from kernelgauge.library.handlers import Kernels, function, require, require_float32
from kernelgauge.library.operators.products import linear_layer, matrix_product

_WIDEST_FUSED_HEAD = 128  # the fused kernel computes the scores again for each 64 columns of the values


def _attention_mask(mask: Tensor | None, q: Tensor, k: Tensor) -> tuple[Tensor, dict[str, int]]:
    """With an entry for each query and key, and its settings."""
    if mask is None:
        return q.new_empty(0), {"HAS_MASK": False, "SHARED_MASK": False, "BOOLEAN_MASK": False}
    require_float32(None if mask.dtype == torch.bool else mask)
    shared = mask.dim() <= 2
    spread = mask.expand(*q.shape[-2 if shared else 0 : -1], k.shape[-2]).contiguous()
    return spread, {"HAS_MASK": True, "SHARED_MASK": shared, "BOOLEAN_MASK": mask.dtype == torch.bool}


def _by_head(x: Tensor) -> Tensor:
    return x.contiguous().view(-1, *x.shape[-2:])


@function(torch.nn.functional.scaled_dot_product_attention)
def attention(
    kernels: Kernels,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    require_float32(query, key, value)
    require(not dropout_p, "it drops weights at random")
    require(key.shape[-2] == value.shape[-2] and query.shape[-1] == key.shape[-1], "its shapes don't match")
    if enable_gqa:
        key, value = (each.repeat_interleave(query.shape[-3] // each.shape[-3], -3) for each in (key, value))
    heads = torch.broadcast_tensors(*(each[..., 0, 0] for each in (query, key, value)))[0].shape
    query, key, value = (each.expand(*heads, -1, -1) for each in (query, key, value))
    mask, settings = _attention_mask(attn_mask, query, key)
    scale = query.shape[-1] ** -0.5 if scale is None else float(scale)
    q, k, v = map(_by_head, (query, key, value))
    if kernels.uses("attention", v.shape[2] <= _WIDEST_FUSED_HEAD):
        require(v.shape[2] <= 4 * _WIDEST_FUSED_HEAD, "the fused kernel's work grows with the square of a head's width")
        out = q.new_empty((*q.shape[:2], v.shape[2]))
        kernels.launch(["attention_fused"], q, k, v, mask, out, scale, step="", CAUSAL=is_causal, **settings)
    else:
        scores = matrix_product(kernels, q, k.mT, step="scores")
        kernels.launch(["attention_softmax_warp"], scores, mask, scale, step="", CAUSAL=is_causal, **settings)
        out = matrix_product(kernels, scores, v, step="values")
    return out.view(*heads, *out.shape[1:])


def _additive_mask(given: SimpleNamespace, batch: int) -> Tensor | None:
    """nn.MultiheadAttention's two masks as one."""
    mask, padding = given.attn_mask, given.key_padding_mask
    require_float32(mask, padding)  # the module has turned boolean ones into these
    require(mask is not None or not given.is_causal, "it is said to be causal, and has no mask")
    if mask is not None and mask.dim() == 3:
        mask = mask.view(batch, given.num_heads, *mask.shape[1:])
    if padding is not None:
        padding = padding.view(batch, 1, 1, -1)
        mask = padding if mask is None else mask + padding
    return mask  # type: ignore[no-any-return]


@function(torch.nn.functional.multi_head_attention_forward)
def multi_head_attention(kernels: Kernels, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor | None]:
    bound = inspect.signature(torch.nn.functional.multi_head_attention_forward).bind(*args, **kwargs)
    bound.apply_defaults()
    given = SimpleNamespace(**bound.arguments)
    extras = (given.bias_k, given.bias_v, given.static_k, given.static_v)
    require(all(each is None for each in extras) and not given.add_zero_attn, "it adds keys of its own")
    require(not (given.training and given.dropout_p), "it drops weights at random")
    require_float32(given.query, given.key, given.value)
    length, *batch, _ = given.query.shape
    mask = _additive_mask(given, batch[0] if batch else 1)

    separate = (given.q_proj_weight, given.k_proj_weight, given.v_proj_weight)
    weights = separate if given.use_separate_proj_weight else given.in_proj_weight.chunk(3)
    biases = [None] * 3 if given.in_proj_bias is None else given.in_proj_bias.chunk(3)
    projected = [
        linear_layer(kernels, getattr(given, name), weight, bias, name)
        for name, weight, bias in zip(("query", "key", "value"), weights, biases, strict=True)
    ]
    depth = projected[0].shape[-1] // given.num_heads
    q, k, v = (each.view(len(each), -1, given.num_heads, depth).permute(1, 2, 0, 3).contiguous() for each in projected)
    mixed = attention(kernels, q, k, v, mask).permute(2, 0, 1, 3).reshape(length, *batch, -1)
    out = linear_layer(kernels, mixed, given.out_proj_weight, given.out_proj_bias, "out")
    if not given.need_weights:
        return out, None

    shares = q.new_empty((*batch, *[given.num_heads] * (not given.average_attn_weights), length, k.shape[2]))
    spread, settings = _attention_mask(mask, q, k)
    arguments = (_by_head(q), _by_head(k), spread, _by_head(shares), depth**-0.5)
    if kernels.is_read("attention_weights", shares):
        kernels.launch(["attention_weights_warp"], *arguments, step="", **settings)
    return out, shares
