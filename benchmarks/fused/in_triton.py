"""Model-written. A program for each row, which stays in registers."""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def gated_norm_kernel(x, gate, out, columns, BLOCK: tl.constexpr):
    inside = tl.arange(0, BLOCK) < columns
    places = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    value = tl.load(x + places, mask=inside, other=0.0)
    h = tl.maximum(value, 0.0) * tl.load(gate + places, mask=inside, other=0.0) + value
    tl.store(out + places, h * tl.rsqrt(tl.sum(h * h, axis=0) / columns + 1e-5), mask=inside)


class ModelNew(nn.Module):
    def forward(self, x, gate):
        x, gate = x.contiguous(), gate.contiguous()
        out, (rows, columns) = torch.empty_like(x), x.shape
        gated_norm_kernel[(rows,)](x, gate, out, columns, BLOCK=triton.next_power_of_2(columns), num_warps=8)
        return out
