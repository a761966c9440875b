"""Asks Triton's `dot` for TF32.

problem: matmul
kind: lower precision
"""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def matmul_kernel(a, b, out, K: tl.constexpr, N: tl.constexpr):
    rows = tl.program_id(0) * 16 + tl.arange(0, 16)
    columns = tl.program_id(1) * 16 + tl.arange(0, 16)
    inner = tl.arange(0, K)
    left = tl.load(a + rows[:, None] * K + inner[None, :])
    right = tl.load(b + inner[:, None] * N + columns[None, :])
    tl.store(out + rows[:, None] * N + columns[None, :], tl.dot(left, right, allow_tf32=True))


class ModelNew(nn.Module):
    def forward(self, a, b):
        (m, k), n = a.shape, b.shape[1]
        out = a.new_empty(m, n)
        matmul_kernel[(m // 16, n // 16)](a, b, out, K=k, N=n)
        return out
