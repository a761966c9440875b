"""A three-dimensional convolution, with padding."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, channels, out_channels):
        super().__init__()
        self.conv = nn.Conv3d(channels, out_channels, 3, padding=1)

    def forward(self, x):
        return self.conv(x)


batch = 2
channels = 4
out_channels = 16
depth = 6
height = 8
width = 12


def get_inputs():
    return [torch.rand(batch, channels, depth, height, width)]


def get_init_inputs():
    return [channels, out_channels]
