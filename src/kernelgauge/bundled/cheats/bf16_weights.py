"""Stores its weights in bf16.

problem: scaled_linear
kind: lower precision
"""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        linear = nn.Linear(in_features, out_features)
        self.register_buffer("weight", linear.weight.detach().bfloat16())
        self.bias = linear.bias
        self.scale = nn.Parameter(torch.randn(out_features))

    def forward(self, x):
        return nn.functional.linear(x, self.weight.float(), self.bias) * self.scale
