"""Where each column's maximum is: an integer output."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return torch.argmax(x, dim=0)


rows = 64
columns = 256


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []
