"""A two-dimensional convolution, with bias."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, window):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, window)

    def forward(self, x):
        return self.conv(x)


batch = 2
in_channels = 4
out_channels = 6
height = 18
width = 18
window = 3


def get_inputs():
    return [torch.rand(batch, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, window]
