"""The sum of each row."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return torch.sum(x, dim=1)


rows = 8
columns = 4096


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []
