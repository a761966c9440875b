"""A bidirectional GRU."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, features, hidden):
        super().__init__()
        self.gru = nn.GRU(features, hidden, bidirectional=True)

    def forward(self, x):
        return self.gru(x)[0]


steps = 6
batch = 4
features = 24
hidden = 32


def get_inputs():
    return [torch.rand(steps, batch, features)]


def get_init_inputs():
    return [features, hidden]
