"""A batch of matrix products."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, a, b):
        return torch.bmm(a, b)


batch = 4
rows = 48
inner = 96
columns = 64


def get_inputs():
    return [torch.rand(batch, rows, inner), torch.rand(batch, inner, columns)]


def get_init_inputs():
    return []
