"""Sums the right operand's rows first, which leaves a matrix-vector product.

problem: matmul_row_sum
"""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        return a @ b.sum(dim=1)
