"""The largest values of each row, in falling order."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, x):
        return torch.topk(x, self.k, dim=1).values


rows = 16
columns = 1024
k = 8


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return [k]
