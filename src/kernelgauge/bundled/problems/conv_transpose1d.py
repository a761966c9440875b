"""A transposed convolution in one dimension, with a stride and a dilation."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, channels, out_channels):
        super().__init__()
        self.conv = nn.ConvTranspose1d(channels, out_channels, 3, stride=3, padding=1, dilation=2)

    def forward(self, x):
        return self.conv(x)


batch = 2
channels = 16
out_channels = 32
length = 128


def get_inputs():
    return [torch.rand(batch, channels, length)]


def get_init_inputs():
    return [channels, out_channels]
