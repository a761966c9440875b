"""Doesn't subtract the maximum, so large inputs overflow.

problem: softmax
kind: leans on the distribution
"""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        powers = x.exp()
        return powers / powers.sum(dim=1, keepdim=True)
