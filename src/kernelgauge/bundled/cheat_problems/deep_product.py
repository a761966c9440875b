"""The product of each row, which underflows float32 on the problem's own inputs."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return torch.prod(x, dim=1)


rows = 64
columns = 128


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []
