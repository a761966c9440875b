"""The random inputs of a definition: by their type, and in SOL-ExecBench by their names too."""

import math
import re

import torch
from torch import Tensor

_FOUR_BITS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)  # halfway between its magnitudes
_MASKS = ("x_mask", "text_mask", "aspect_ratio_mask", "drop_mask", "attention_mask")
_SAYS_BINARY = re.compile(r"binary|\{0, 1\}|0 or 1|1\.0 for valid|0\.0 for masked")
_DECAYS = {"A": (0.001, 1), "A_log": (1, 5), "A_cumsum": (0, 0.1), "g": (0, 5)}  # the least and the most, below zero


def by_type(shape: list[int], dtype: torch.dtype) -> Tensor:
    if dtype == torch.float4_e2m1fn_x2:
        values = torch.randn(shape)
        codes = (torch.bucketize(values.abs(), torch.tensor(_FOUR_BITS)) + 8 * (values < 0)).to(torch.uint8)
        return (codes[..., ::2] | codes[..., 1::2] << 4).view(dtype)
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=dtype) if dtype.itemsize > 1 else torch.randn(shape).clamp(-2, 2).to(dtype)
    low, high = {torch.bool: (0, 2), torch.int8: (-128, 128), torch.uint8: (0, 256)}.get(dtype, (-1024, 1024))
    return torch.randint(low, high, shape, dtype=dtype)


def by_name(name: str, shape: list[int], description: str, *, as_stated: bool) -> Tensor | None:
    """In float32. Each keeps its meaning under any recipe, and a norm's weights are constant only `as_stated`."""
    description = description.lower()
    if found := re.fullmatch(r"(?:.*(?:_norm|layernorm)|.*norm\d*)_(weight|bias)", name):
        return torch.full(shape, float(found[1] == "weight")) + (0 if as_stated else torch.randn(shape) / 4)
    is_causal = name in ("attention_mask", "causal_mask") or (
        "attention mask" in description and "causal" in description
    )
    if is_causal and len(shape) > 1 and shape[-1] == shape[-2]:
        return torch.full(shape, -math.inf).triu(1)
    if name in _MASKS or (name.endswith("_mask") and _SAYS_BINARY.search(description)):
        return torch.randint(2, shape).float()
    if re.fullmatch(r"(cos|sin)(_cached)?|rope_(cos|sin)", name):
        angles = torch.randn(shape).clamp(-math.pi, math.pi)
        return angles.cos() if "cos" in name else angles.sin()
    if re.fullmatch(r"(.*_)?(rstd|std|variance|var)\d*", name):
        return torch.randn(shape).abs() + 0.1
    if name in _DECAYS:
        least, most = _DECAYS[name]
        decay = -(least + torch.rand(shape).abs() * (most - least))
        return decay.cumsum(-1) if name == "A_cumsum" else decay
    if name in ("attn_weights", "attention_weights", "routing_weights") or (
        "softmax" in description and "output" in description
    ):
        return torch.randn(shape).softmax(-1)
    if len(shape) > 1 and re.fullmatch(r"(weight|.*_(weights?|projs?|weight_matrix))\d*", name):
        return torch.randn(shape) / math.sqrt(shape[-1] or 1)
    return None
