"""Each row less its mean, and the means: two outputs."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        mean = x.mean(dim=1, keepdim=True)
        return x - mean, mean


rows = 8
columns = 8192


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []
