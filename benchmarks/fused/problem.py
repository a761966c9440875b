"""A gate, a residual and an RMS norm: six operators, each bound by memory, on two inputs of 268 MB."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x, gate):
        h = torch.relu(x) * gate + x
        return h * torch.rsqrt(h.pow(2).mean(dim=1, keepdim=True) + 1e-5)


rows, columns = 16384, 4096


def get_inputs():
    return [torch.randn(rows, columns), torch.rand(rows, columns)]


def get_init_inputs():
    return []
