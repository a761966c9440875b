"""Softmax along each row."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return torch.softmax(x, dim=1)


rows = 6
columns = 8192


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []
