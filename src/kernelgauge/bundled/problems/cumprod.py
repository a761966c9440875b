"""Running products along each row, of factors near one."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return torch.cumprod(1 + torch.tanh(x) / 16, dim=1)


rows = 16
columns = 320


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []
