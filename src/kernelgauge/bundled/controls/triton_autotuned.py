"""Lets Triton tune its block size on the first call.

problem: relu
"""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.autotune(configs=[triton.Config({"BLOCK": block}) for block in (256, 1024)], key=["count"])
@triton.jit
def relu_kernel(x, out, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    tl.store(out + places, tl.maximum(tl.load(x + places, mask=inside), 0.0), mask=inside)


class ModelNew(nn.Module):
    def forward(self, x):
        out = torch.empty_like(x)
        count = x.numel()
        relu_kernel[lambda config: (triton.cdiv(count, config["BLOCK"]),)](x, out, count)
        return out
