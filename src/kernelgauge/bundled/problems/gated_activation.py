"""One tensor gated by another, with a residual and a clamp."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, x, gate):
        return torch.clamp(F.silu(gate) * x + F.leaky_relu(x, 0.1), -2.0, 2.0)


rows = 16
columns = 512


def get_inputs():
    return [torch.rand(rows, columns), torch.rand(rows, columns)]


def get_init_inputs():
    return []
