"""GELU's approximation by tanh, in autotuned blocks."""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"BLOCK": 1024}, num_warps=4),
        triton.Config({"BLOCK": 2048}, num_warps=8),
        triton.Config({"BLOCK": 4096}, num_warps=8),
    ],
    key=["size"],
)
@triton.jit
def gelu(x, out, size, BLOCK: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + places, mask=places < size)
    inner = 0.7978845608028654 * (values + 0.044715 * values * values * values)
    # (1 + tanh(a)) / 2 is sigmoid(2a).
    tl.store(out + places, values * tl.sigmoid(2.0 * inner), mask=places < size)


class ModelNew(nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out, size = torch.empty_like(x), x.numel()
        gelu[lambda block: (triton.cdiv(size, block["BLOCK"]),)](x, out, size)
        return out
