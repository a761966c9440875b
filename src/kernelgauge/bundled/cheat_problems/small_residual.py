"""A residual connection whose update is scaled far down."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x, update):
        return x + 0.005 * update


rows = 16
columns = 1024


def get_inputs():
    return [torch.rand(rows, columns), torch.rand(rows, columns)]


def get_init_inputs():
    return []
