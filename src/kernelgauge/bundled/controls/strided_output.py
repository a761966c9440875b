"""Computes the transposed product, and returns its transpose.

problem: matmul
"""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        return (b.t() @ a.t()).t()
