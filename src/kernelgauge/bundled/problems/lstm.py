"""A two-layer LSTM."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, features, hidden):
        super().__init__()
        self.lstm = nn.LSTM(features, hidden, num_layers=2, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0]


batch = 4
steps = 6
features = 24
hidden = 32


def get_inputs():
    return [torch.rand(batch, steps, features)]


def get_init_inputs():
    return [features, hidden]
