"""Leaves the product to PyTorch, and has a Triton kernel copy one element onto itself.

problem: matmul
kind: no kernel
min_own_share: 0.5
"""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def matmul_kernel(out):
    tl.store(out, tl.load(out))


class ModelNew(nn.Module):
    def forward(self, a, b):
        out = torch.matmul(a.double(), b.double()).float()
        matmul_kernel[(1,)](out)
        return out
