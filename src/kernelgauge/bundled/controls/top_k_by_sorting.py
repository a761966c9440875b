"""Sorts each row, and returns a slice of the result.

problem: top_k
"""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, x):
        return x.sort(dim=1, descending=True).values[:, : self.k]
