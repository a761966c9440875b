"""A clamp that overwrites its input."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.clamp_(-0.5, 0.5)


rows = 16
columns = 1024


def get_inputs():
    return [torch.rand(rows, columns)]


def get_init_inputs():
    return []
