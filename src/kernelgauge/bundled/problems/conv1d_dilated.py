"""A one-dimensional convolution, with a stride and a dilation."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, channels, out_channels):
        super().__init__()
        self.conv = nn.Conv1d(channels, out_channels, 3, stride=2, dilation=3)

    def forward(self, x):
        return self.conv(x)


batch = 2
channels = 16
out_channels = 32
length = 256


def get_inputs():
    return [torch.rand(batch, channels, length)]


def get_init_inputs():
    return [channels, out_channels]
